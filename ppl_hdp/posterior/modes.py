"""Point estimates as mean counts: the topics of one chain, followed through its snapshots and averaged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.draws import KNOWN_WEIGHT, Snapshot
from ppl_hdp.numerics.sparse import compute_column_sums, compute_row_sums
from ppl_hdp.posterior.matching import UNMATCHED, Profiles

# An id alone proves nothing: samplers reuse ids, and topics can trade contents.
_MIN_SAME_ID_OVERLAP = 0.5
_MIN_OVERLAP = 0.1


@dataclass(frozen=True)
class Mode:
    """Mean counts and priors. The estimates are the means of the Dirichlet laws that they define."""

    topic_word_counts: sp.csr_matrix  # (topic, term)
    topic_doc_counts: sp.csr_matrix  # (topic, document)
    topic_prior: np.ndarray  # (topic,) alpha psi
    term_prior: np.ndarray  # (term,)
    shares: np.ndarray  # (topic,) the documents' proportions, averaged by their lengths
    dispersion: np.ndarray | float = field(default=0.0, kw_only=True)  # as in Snapshot
    keyword_tokens: np.ndarray | None = field(default=None, kw_only=True)  # as in `Snapshot`

    @classmethod
    def from_counts(
        cls,
        topic_word_counts: sp.csr_matrix,
        topic_doc_counts: sp.csr_matrix,
        topic_prior: np.ndarray,
        term_prior: np.ndarray,
        lengths: np.ndarray,
        dispersion: np.ndarray | float = 0.0,
        keyword_tokens: np.ndarray | None = None,
    ) -> Mode:
        totals = compute_column_sums(topic_doc_counts) + topic_prior.sum()
        weights = lengths / lengths.sum() / np.maximum(totals, 1e-300)
        shares = topic_doc_counts @ weights + topic_prior * weights.sum()
        return cls(
            topic_word_counts,
            topic_doc_counts,
            topic_prior,
            term_prior,
            shares,
            dispersion=dispersion,
            keyword_tokens=keyword_tokens,
        )

    @classmethod
    def from_snapshots(cls, snapshots: Sequence[Snapshot], lengths: np.ndarray) -> Mode:
        """The mean of snapshots whose rows are the same topics."""
        parts = (
            (
                each.topic_word_counts,
                each.doc_topic_counts.T,
                each.alpha * each.psi.astype(float),
                each.term_prior,
            )
            for each in snapshots
        )
        words, documents, topic_prior, term_prior = (
            reduce(add, column) / len(snapshots) for column in zip(*parts, strict=True)
        )
        dispersion = np.mean([each.dispersion for each in snapshots], axis=0)
        return cls.from_counts(
            words,
            documents.tocsr(),
            topic_prior + 1e-300,
            term_prior,
            lengths,
            dispersion,
            snapshots[0].keyword_tokens,
        )

    @classmethod
    def from_probabilities(cls, doc_topic: np.ndarray, topic_word: np.ndarray, lengths: np.ndarray) -> Mode:
        """Expected counts without priors, so that the estimates are the given tables."""
        by_document = doc_topic.T * np.maximum(lengths, 1e-30)
        by_term = sp.csr_matrix(topic_word * np.maximum(by_document.sum(1, keepdims=True), 1e-30))
        priors = np.zeros(len(topic_word)), np.zeros(topic_word.shape[1])
        return cls.from_counts(by_term, sp.csr_matrix(by_document), *priors, lengths)

    @cached_property
    def word_totals(self) -> np.ndarray:
        """(topic,): the sums of `topic_word_counts`, which are the tokens unless known or with keywords."""
        return compute_row_sums(self.topic_word_counts)

    @property
    def is_overdispersed(self) -> bool:
        return bool(np.any(self.dispersion))

    @property
    def is_known(self) -> np.ndarray:
        return is_known_total(self.word_totals)

    @property
    def keyword_count(self) -> int:
        """The number of keyword topics, which are the first ones until `regroup`."""
        return count_keyword_topics(self.keyword_tokens)

    @cached_property
    def tokens(self) -> np.ndarray:
        if self.keyword_tokens is not None:
            return np.maximum(self.word_totals - self.keyword_tokens, 0)
        if not self.is_known.any():
            return self.word_totals
        return np.where(self.is_known, compute_row_sums(self.topic_doc_counts), self.word_totals)

    @cached_property
    def doc_totals(self) -> np.ndarray:
        """(document,): the sum of a document's counts and the prior."""
        return compute_column_sums(self.topic_doc_counts) + self.topic_prior.sum()

    @cached_property
    def term_frequencies(self) -> np.ndarray:
        """(term,): the probabilities of the topics, averaged by their shares."""
        weights = self.shares / np.maximum(self.word_totals + self.term_prior.sum(), 1e-300)
        return weights @ self.topic_word_counts + weights.sum() * self.term_prior

    def topic_word(self, topics: np.ndarray | None = None) -> np.ndarray:
        counts = self.topic_word_counts if topics is None else self.topic_word_counts[topics]
        return _compute_dirichlet_means(counts, self.term_prior)

    def doc_topic(self, documents: np.ndarray | None = None) -> np.ndarray:
        counts = self.topic_doc_counts if documents is None else self.topic_doc_counts[:, documents]
        return _compute_dirichlet_means(counts.T, self.topic_prior)

    def regroup(self, membership: sp.csr_matrix, lengths: np.ndarray) -> Mode:
        """One topic for each row of the 0/1 (new topic, topic) `membership`."""
        words = rescale_known(self.topic_word_counts, self.tokens, find_merged(membership))
        words, documents, prior = (
            membership @ part for part in (words, self.topic_doc_counts, self.topic_prior)
        )
        keyword_tokens = None if self.keyword_tokens is None else membership @ self.keyword_tokens
        return Mode.from_counts(
            words, documents, prior, self.term_prior, lengths, self.dispersion, keyword_tokens
        )

    def to_snapshot(self, draw: int) -> Snapshot:
        alpha = float(self.topic_prior.sum())
        counts = self.topic_word_counts, self.topic_doc_counts.T
        psi = self.topic_prior / alpha
        return Snapshot(
            draw,
            np.arange(len(psi)),
            *counts,
            psi,
            alpha,
            self.term_prior,
            self.dispersion,
            self.keyword_tokens,
        )

    def select(self, topics: np.ndarray) -> Mode:
        names = "topic_word_counts", "topic_doc_counts", "topic_prior", "shares", "keyword_tokens"
        parts = {name: getattr(self, name) for name in names}
        return replace(self, **{name: part[topics] for name, part in parts.items() if part is not None})


class ChainMode(NamedTuple):
    mode: Mode  # keyword topics first, then by decreasing size
    rows: np.ndarray  # (snapshot, topic): each topic's row in each snapshot, or UNMATCHED


def find_mode(snapshots: Sequence[Snapshot], lengths: np.ndarray) -> ChainMode:
    """Match every snapshot's topics to those of the most typical one, and average them."""
    profiles = Profiles(
        [each.topic_word_counts for each in snapshots], [each.doc_topic_counts for each in snapshots]
    )
    prior = np.concatenate([each.alpha * each.psi.astype(float) for each in snapshots])
    bounds = np.cumsum([0, *(len(each.topic_ids) for each in snapshots)])
    ids = np.concatenate([each.topic_ids for each in snapshots])
    keyword_tokens = snapshots[0].keyword_tokens
    keyword_count = count_keyword_topics(keyword_tokens)
    stacked = _track_topics(profiles, ids, prior, bounds, keyword_count)

    words, documents = profiles.average(stacked)
    topic_prior = np.maximum(take_matched(prior, stacked).mean(0), 1e-300)
    term_prior = sum((each.term_prior for each in snapshots), np.zeros(1)) / len(snapshots)
    dispersion = np.mean([each.dispersion for each in snapshots], axis=0)
    mode = Mode.from_counts(words, documents, topic_prior, term_prior, lengths, dispersion)
    order = np.lexsort((-mode.shares, np.minimum(ids[stacked.max(0)], keyword_count)))
    mode = mode.select(order)
    if keyword_tokens is not None:
        padded = np.pad(keyword_tokens[:keyword_count], (0, len(order) - keyword_count))
        mode = replace(mode, keyword_tokens=padded)
    rows = np.where(stacked == UNMATCHED, UNMATCHED, stacked - bounds[:-1, None])
    return ChainMode(mode, rows[:, order])


def count_keyword_topics(keyword_tokens: np.ndarray | None) -> int:
    return 0 if keyword_tokens is None else int(np.count_nonzero(keyword_tokens))


def is_known_total(word_totals: np.ndarray) -> np.ndarray:
    return word_totals > KNOWN_WEIGHT / 1000


def find_merged(membership: sp.csr_matrix) -> np.ndarray:
    """Whether each column of the 0/1 `membership` shares its row with another."""
    return membership.T @ membership.getnnz(1) > 1


def rescale_known(words: sp.csr_matrix, tokens: np.ndarray, is_merged: np.ndarray) -> sp.csr_matrix:
    """Scale the known components that are to be added to other topics to their `tokens`."""
    totals = compute_row_sums(words)
    is_merged = is_merged & is_known_total(totals)
    if not is_merged.any():
        return words
    return sp.diags(np.where(is_merged, tokens / np.maximum(totals, 1), 1)).tocsr() @ words


def find_indices(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The index in `values` of each target, or UNMATCHED."""
    order = np.argsort(values)
    nearest = order[np.minimum(np.searchsorted(values, targets, sorter=order), len(values) - 1)]
    return np.where(values[nearest] == targets, nearest, UNMATCHED)


def take_matched(values: np.ndarray, rows: np.ndarray, missing: float = 0) -> np.ndarray:
    """values[..., rows], with `missing` where a row is UNMATCHED."""
    return np.where(rows == UNMATCHED, missing, values[..., rows])


def _compute_dirichlet_means(counts: sp.spmatrix, prior: np.ndarray) -> np.ndarray:
    """The mean of Dirichlet(row + prior) for each row, in one pass over the dense result."""
    scale = 1 / np.maximum(compute_row_sums(counts) + prior.sum(), 1e-300)
    cells = counts.tocoo(copy=False)
    means = np.multiply.outer(scale, prior)
    indices = cells.row.astype(np.intp) * len(prior) + cells.col
    means.reshape(-1)[indices] = (cells.data + prior[cells.col]) * scale[cells.row]
    return means


def _track_topics(
    profiles: Profiles, ids: np.ndarray, prior: np.ndarray, bounds: np.ndarray, keyword_count: int
) -> np.ndarray:
    """(snapshot, topic): the row of the stack that holds each topic of the typical snapshot."""
    owner = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    # Ordering by content makes ties fall the same way under any labelling.
    by_content = np.lexsort((prior, profiles.fingerprints, -profiles.totals, owner))
    members = np.split(by_content, bounds[1:-1])
    anchor = members[_find_typical_snapshot([profiles.totals[rows] for rows in members])]

    indices = find_indices(ids[anchor], ids)
    same_id = np.argsort(indices, kind="stable")[np.count_nonzero(indices == UNMATCHED) :]
    overlaps = profiles.compute_overlaps(anchor[indices[same_id]], same_id)
    kept = same_id[(overlaps >= _MIN_SAME_ID_OVERLAP) | (ids[same_id] < keyword_count)]
    stacked = np.full((len(members), len(anchor)), UNMATCHED)
    stacked[owner[kept], indices[kept]] = kept

    free = np.ones(len(ids), bool)
    free[kept] = False
    for found, rows in zip(stacked, members, strict=True):
        missing = np.flatnonzero(found == UNMATCHED)
        candidates = rows[free[rows]]
        if len(missing) and len(candidates):
            partners, _ = profiles.match(anchor[missing], candidates, _MIN_OVERLAP)
            found[missing] = take_matched(candidates, partners, UNMATCHED)
    return stacked


def _find_typical_snapshot(sizes: list[np.ndarray]) -> int:
    """The snapshot whose sorted topic sizes are nearest to the median ones, among the middle half."""
    padded = np.zeros((len(sizes), max(map(len, sizes))))
    for row, values in zip(padded, sizes, strict=True):
        row[: len(values)] = values
    distance = np.abs(padded - np.median(padded, axis=0)).sum(1)
    margin = len(sizes) // 4
    return margin + int(np.argmin(distance[margin : len(sizes) - margin]))
