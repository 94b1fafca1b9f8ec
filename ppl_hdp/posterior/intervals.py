"""Quantiles over all chains and snapshots, for topic proportions and word probabilities.

Given a snapshot, each such quantity has a Beta law (a mean over documents nearly so). The posterior is the
mixture of those laws, and its quantiles are simulated with a fixed seed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, stdtrit

from ppl_hdp.inference.draws import Snapshot
from ppl_hdp.numerics.generators import draw_log_gamma
from ppl_hdp.numerics.sparse import compute_column_sums, compute_row_sums
from ppl_hdp.posterior.estimates import Estimates, TopicVersion
from ppl_hdp.posterior.groups import sum_by_group
from ppl_hdp.posterior.loci import LocusMode
from ppl_hdp.posterior.matching import UNMATCHED
from ppl_hdp.posterior.modes import Mode, find_merged, rescale_known, take_matched

SIMULATIONS = 1000
MIN_MIXTURE_SNAPSHOTS = 16  # the mixture of fewer is too narrow: four cover 69 to 80% for 90%
_BLOCK_SIZE = 8192  # quantities at a time
_SORT_BLOCK_SIZE = 64  # quantities whose simulations fit in cache
_MIN_ROUNDED_SHAPE = 4
_SHAPE_STEP = 0.02  # of the logarithm; rounding changes a Gamma law's relative spread by at most 0.5%
_TINY = 1e-100


class AlignedSnapshot(NamedTuple):
    snapshot: Snapshot
    rows: np.ndarray  # (topic,): each topic's row in the snapshot, or UNMATCHED

    @property
    def doc_totals(self) -> np.ndarray:
        return compute_row_sums(self.snapshot.doc_topic_counts, float) + self.snapshot.alpha


class BetaShapes(NamedTuple):
    successes: np.ndarray  # NaN leaves the snapshot out
    failures: np.ndarray


class _LogGammas(NamedTuple):
    """The log Gamma draws of a (quantity, snapshot) are table[rows] + offsets."""

    table: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray


def compute_interval_levels(prob: float) -> np.ndarray:
    """The probabilities of the quantiles that bound a central interval."""
    if not isinstance(prob, Real) or not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, such as 0.9, not {prob!r}")
    return np.array([(1 - prob) / 2, (1 + prob) / 2])


@dataclass(frozen=True, eq=False)
class SnapshotEstimates(Estimates):
    """A topic has proportion 0 in a snapshot that lacks it, and no word probabilities there."""

    chains: list[list[AlignedSnapshot]]
    # (topic, chain, draw) shares of the tokens, which every draw records.
    load_token_shares: Callable[[], np.ndarray] | None = None

    def iterate_snapshots(self) -> Iterator[AlignedSnapshot]:
        return (aligned for chain in self.chains for aligned in chain)

    def compute_mean_quantiles(
        self, groups: np.ndarray, weights: np.ndarray, topics: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        by_group = zip(*self._fit_mean_laws(groups, weights, topics), strict=True)
        return np.stack([_compute_quantiles(BetaShapes(*shapes), levels) for shapes in by_group], axis=1)

    def compute_share_quantiles(self, lengths: np.ndarray, levels: np.ndarray) -> np.ndarray:
        if self.load_token_shares is None or sum(map(len, self.chains)) >= MIN_MIXTURE_SNAPSHOTS:
            return super().compute_share_quantiles(lengths, levels)
        # Shares move with the token counts, so the draws between snapshots can stand in for more of them.
        token_shares = self.load_token_shares()
        topics = np.arange(len(token_shares))
        shapes = self._fit_mean_laws(np.zeros(len(lengths), int), lengths / lengths.sum(), topics)
        totals = (shapes.successes + shapes.failures)[0]
        shifts = [
            token_shares[:, index] - token_shares[:, index, aligned.snapshot.draw, None]
            for index, chain in enumerate(self.chains)
            for aligned in chain
        ]
        means = np.clip((shapes.successes[0] / totals)[..., None] + np.stack(shifts, axis=1), 0, 1)
        means = means[..., :: -(-means[0].size // SIMULATIONS)]
        laws = (totals[..., None] * part for part in (means, 1 - means))
        return _compute_quantiles(BetaShapes(*(law.reshape(len(topics), -1) for law in laws)), levels)

    def compute_proportion_quantiles(
        self, documents: np.ndarray, topics: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        def compute_shapes(
            aligned: AlignedSnapshot, counts: sp.csr_matrix, totals: np.ndarray, block: slice
        ) -> BetaShapes:
            snapshot = aligned.snapshot
            rows = aligned.rows[topics[block]]
            successes = _get_cells(counts, documents[block], rows) + snapshot.alpha * snapshot.psi[rows]
            successes[rows == UNMATCHED] = 0
            return BetaShapes(successes, totals[documents[block]] - successes)

        # By rows, since finding a cell scans its line and a topic has many documents.
        functions = [
            partial(compute_shapes, each, each.snapshot.doc_topic_counts.tocsr(), each.doc_totals)
            for each in self.iterate_snapshots()
        ]
        return _compute_in_blocks(functions, len(topics), levels)

    def compute_word_quantiles(self, topics: np.ndarray, terms: np.ndarray, levels: np.ndarray) -> np.ndarray:
        def compute_shapes(aligned: AlignedSnapshot, block: slice) -> BetaShapes:
            counts = aligned.snapshot.topic_word_counts
            prior = aligned.snapshot.term_prior
            rows = aligned.rows[topics[block]]
            successes = _get_cells(counts, rows, terms[block]) + prior[terms[block]]
            successes[rows == UNMATCHED] = np.nan
            if isinstance(self.mode, LocusMode):
                totals = self.mode.genotypes.sum_within_loci(counts.toarray() + prior)[rows, terms[block]]
                return BetaShapes(successes, totals - successes)
            return BetaShapes(successes, compute_row_sums(counts, float)[rows] + prior.sum() - successes)

        functions = [partial(compute_shapes, each) for each in self.iterate_snapshots()]
        return _compute_in_blocks(functions, len(topics), levels)

    def draw_term_rates(self, documents: np.ndarray, position: float, rng: np.random.Generator) -> np.ndarray:
        """The term prior's part of each topic stays at its mean, which keeps the topics sparse."""
        snapshot = self._get_snapshot(position).snapshot
        words = snapshot.topic_word_counts
        # The random numbers must meet the topics in an order that their labels do not decide.
        keys = snapshot.psi, words @ np.arange(words.shape[1], dtype=float), compute_row_sums(words)
        order = np.lexsort(keys)
        words = words[order].sorted_indices().astype(float)
        words.data = rng.standard_gamma(words.data)
        prior = snapshot.alpha * snapshot.psi[order].astype(float)
        weights = rng.standard_gamma(snapshot.doc_topic_counts[documents][:, order].toarray() + prior)
        unused = rng.standard_gamma(max(snapshot.alpha - prior.sum(), 0), len(documents)) + 1e-300
        weights /= compute_row_sums(words) + snapshot.term_prior.sum()
        smoothing = np.outer(weights.sum(1) + unused / snapshot.term_prior.sum(), snapshot.term_prior)
        return weights @ words + smoothing

    def draw_proportions(self, position: float, rng: np.random.Generator) -> np.ndarray:
        snapshot, rows = self._get_snapshot(position)
        logs = draw_log_gamma(rng, snapshot.doc_topic_counts.toarray() + snapshot.alpha * snapshot.psi)
        weights = take_matched(np.exp(logs - logs.max(1, keepdims=True)), rows) + 1e-300 * (rows != UNMATCHED)
        return weights / weights.sum(1, keepdims=True)

    def select_versions(self, count: int) -> Iterator[TopicVersion]:
        for chain in self.chains:
            for position in space_evenly(len(chain), max(count // len(self.chains), 1)):
                snapshot, rows = chain[position]
                yield TopicVersion(Mode.from_snapshots([snapshot], chain[position].doc_totals), rows)

    def regroup(self, membership: sp.csr_matrix, lengths: np.ndarray) -> Estimates:
        means = super().regroup(membership, lengths)
        chains = [[_regroup_snapshot(aligned, membership) for aligned in chain] for chain in self.chains]
        return SnapshotEstimates(means.mode, means.agreement, chains)

    def _get_snapshot(self, position: float) -> AlignedSnapshot:
        snapshots = list(self.iterate_snapshots())
        return snapshots[min(int(position * len(snapshots)), len(snapshots) - 1)]

    def _fit_mean_laws(self, groups: np.ndarray, weights: np.ndarray, topics: np.ndarray) -> BetaShapes:
        """(group, topic, snapshot): the Beta laws with the mean and variance of each weighted mean."""
        moments = []
        for aligned in self.iterate_snapshots():
            snapshot, rows = aligned
            totals = aligned.doc_totals
            prior = snapshot.alpha * snapshot.psi.astype(float)
            squares = weights**2 / (totals + 1)
            sums = sum_by_group(snapshot.doc_topic_counts, prior, totals, groups, weights, squares)
            moments.append(take_matched(sums, rows[topics]))
        mean, variance = np.stack(moments, axis=-1)
        concentration = np.maximum(mean * (1 - mean) / np.maximum(variance, _TINY) - 1, 1e-10)
        return BetaShapes(mean * concentration, (1 - mean) * concentration)


def _compute_in_blocks(
    functions: Sequence[Callable[[slice], BetaShapes]], size: int, levels: np.ndarray
) -> np.ndarray:
    """Each function gives one snapshot's shapes for a block of the `size` quantities."""
    quantiles = np.empty((len(levels), size))
    for start in range(0, size, _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        shapes = np.array([compute_shapes(block) for compute_shapes in functions])
        quantiles[:, block] = _compute_quantiles(BetaShapes(*shapes.transpose(1, 2, 0)), levels)
    return quantiles


def space_evenly(length: int, count: int) -> np.ndarray:
    """At most `count` indices, of which one is the last."""
    return np.unique(np.linspace(length - 1, 0, min(count, length)).round().astype(int))


def sum_snapshot_topics(snapshot: Snapshot, membership: sp.csr_matrix) -> Snapshot:
    """One topic for each row of `membership`. The prior loses the topics that are in no row."""
    psi = membership @ snapshot.psi.astype(float)
    kept_mass = max(1 - snapshot.psi.sum(dtype=float) + psi.sum(), 1e-300)
    return replace(
        snapshot,
        topic_ids=np.arange(len(psi)),
        topic_word_counts=membership @ snapshot.topic_word_counts,
        doc_topic_counts=(membership @ snapshot.doc_topic_counts.T).T.tocsc(),
        psi=psi / kept_mass,
        alpha=snapshot.alpha * kept_mass,
        keyword_tokens=None if snapshot.keyword_tokens is None else membership @ snapshot.keyword_tokens,
        coefficients=None,
    )


def rescale_snapshot_known(snapshot: Snapshot, is_merged: np.ndarray) -> Snapshot:
    tokens = compute_column_sums(snapshot.doc_topic_counts)
    return replace(snapshot, topic_word_counts=rescale_known(snapshot.topic_word_counts, tokens, is_merged))


def _regroup_snapshot(aligned: AlignedSnapshot, membership: sp.csr_matrix) -> AlignedSnapshot:
    """The snapshot's unmatched topics form one last topic."""
    snapshot, rows = aligned
    matched = np.flatnonzero(rows != UNMATCHED)
    cells = np.ones(len(matched)), (matched, rows[matched])
    by_row = membership @ sp.csr_matrix(cells, (len(rows), len(snapshot.psi)))
    unmatched = ~np.isin(np.arange(len(snapshot.psi)), rows)
    snapshot = rescale_snapshot_known(snapshot, find_merged(by_row))
    summed = sum_snapshot_topics(snapshot, sp.vstack([by_row, sp.csr_matrix(unmatched)], "csr"))
    return AlignedSnapshot(summed, np.where(by_row.getnnz(1), np.arange(by_row.shape[0]), UNMATCHED))


def _get_cells(matrix: sp.spmatrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.asarray(matrix[rows, columns], dtype=float).ravel()


def _compute_quantiles(shapes: BetaShapes, levels: np.ndarray) -> np.ndarray:
    """(level, quantity): of the mixture of Beta laws whose `shapes` are (quantity, snapshot)."""
    rng = np.random.default_rng(0)
    successes, failures = shapes
    quantity_count, snapshot_count = successes.shape
    repeats = -(-SIMULATIONS // snapshot_count)
    numerators, denominators = (_draw_shared_log_gammas(rng, shape, repeats) for shape in shapes)
    offsets = (numerators.offsets - denominators.offsets).astype(np.float32)
    offsets[successes == 0] = -np.inf
    offsets[np.isnan(successes)] = np.nan  # sorted last
    ranks = np.outer(repeats * np.count_nonzero(~np.isnan(successes), axis=1), levels).astype(int)
    is_widened = 1 < snapshot_count < MIN_MIXTURE_SNAPSHOTS
    if is_widened:
        # Each snapshot's own mean gives way to a draw from the Student t prediction of a further one.
        means = np.ma.masked_invalid(successes / (successes + failures))
        shifts = (means.mean(1)[:, None] - means).filled(0).astype(np.float32)
        scales = (means.std(1, ddof=1).filled(0) * np.sqrt(1 + 1 / snapshot_count)).astype(np.float32)
        strata = (rng.permutation(snapshot_count * repeats) + 0.5) / (snapshot_count * repeats)
        deviations = stdtrit(snapshot_count - 1, strata).reshape(-1, repeats).astype(np.float32)
    quantiles = np.empty(ranks.shape)
    for start in range(0, quantity_count, _SORT_BLOCK_SIZE):
        block = slice(start, start + _SORT_BLOCK_SIZE)
        draws = numerators.table[numerators.rows[block]] - denominators.table[denominators.rows[block]]
        draws += offsets[block, :, None]
        if is_widened:  # otherwise the log odds have the same order, and only their quantiles are converted
            with np.errstate(over="ignore"):
                draws = 1 / (1 + np.exp(-draws))
            draws += shifts[block, :, None] + scales[block, None, None] * deviations
        quantiles[block] = np.take_along_axis(np.sort(draws.reshape(len(draws), -1)), ranks[block], axis=1)
    return (np.clip(quantiles, 0, 1) if is_widened else expit(quantiles)).T


def _draw_shared_log_gammas(rng: np.random.Generator, shapes: np.ndarray, repeats: int) -> _LogGammas:
    """A snapshot's quantities of about equal shape share draws: a quantile needs only a marginal law."""
    shapes = np.fmax(shapes, _TINY)
    is_rounded = shapes >= _MIN_ROUNDED_SHAPE
    logs = np.log(shapes)
    rounded = np.where(is_rounded, np.exp(np.round(logs / _SHAPE_STEP) * _SHAPE_STEP), shapes).T
    order = np.argsort(rounded)
    rounded = np.take_along_axis(rounded, order, axis=1)
    is_first = np.diff(rounded, prepend=0) > 0
    rows = np.empty_like(order)
    np.put_along_axis(rows, order, np.cumsum(is_first).reshape(order.shape) - 1, axis=1)
    distinct = rounded[is_first][:, None]
    table = draw_log_gamma(rng, np.repeat(distinct, repeats, axis=1)) - np.log(np.maximum(distinct, 1))
    return _LogGammas(table.astype(np.float32), rows.T, np.maximum(logs, 0))
