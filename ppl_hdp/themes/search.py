"""Choosing the number of themes and the way to them. docs/themes.md states the rules."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.draws import Snapshot
from ppl_hdp.numerics.sparse import build_indicators, compute_column_sums
from ppl_hdp.numerics.threads import Parallel
from ppl_hdp.posterior.alignment import MAJOR_SHARE, Alignment
from ppl_hdp.posterior.intervals import rescale_snapshot_known, space_evenly, sum_snapshot_topics
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.themes import consensus as agreed
from ppl_hdp.themes.quality import find_filler, link_themes
from ppl_hdp.themes.refinement import refine_themes

MAX_THEMES = 200
_MAX_DEFAULT_THEMES = 40
_DOCUMENTS_PER_THEME = 10
_MIN_CONSENSUS_SHARE = 0.9
_MIN_SINGLE_CHAIN_SHARE = 0.97  # nothing tests its topics, so they must leave next to no tail
_MIN_GAIN = 0.1  # nats for each document and term, over a single topic
_CONSENSUS_SNAPSHOTS = 64
_POOLED_SNAPSHOTS = 2  # a chain


class ThemeSet(NamedTuple):
    """Themes in the order of the tables: keyword topics, then by share, with filler last."""

    mode: Mode
    chains: list[list[Snapshot]]  # row k of each snapshot is theme k
    members: np.ndarray  # the theme of each of the fit's topics
    colors: np.ndarray
    filler: np.ndarray
    refined: bool  # by EM, so that the snapshots are not posterior draws
    reason: str  # for their number


def find_themes(
    alignment: Alignment,
    counts: sp.csr_matrix,
    size: int | None,
    given_size: int | None,
    refine: bool,
    parallel: Parallel,
) -> ThemeSet:
    """`given_size` is a finite model's. Without `refine`, themes are always sums of whole topics."""
    shares = alignment.reference.shares
    if size is not None and size > len(shares):
        raise ValueError(f"num_themes is {size}, but the fit has only {len(shares)} topics")
    reason = "" if size is None else "Their number was given."
    if alignment.reference.keyword_count:
        centres = _select_keyword_centres(alignment, size, given_size)
        reason = reason or "They are the keyword topics and the largest other topics."
        return _sort_themes(_sum_topics(alignment, centres, None, reason))
    if size is None and refine and not _has_structure(alignment, counts):
        size = 1
        reason = "One theme predicts the tokens as well as all topics do."
    consensus = None
    if not refine or np.count_nonzero(shares >= MAJOR_SHARE) <= 2 * agreed.MAX_TOPICS:
        consensus = agreed.find_consensus(alignment)
        count = len(consensus.mode.shares)
        min_share = _MIN_CONSENSUS_SHARE if len(alignment.chains) > 1 else _MIN_SINGLE_CHAIN_SHARE
        if (size or 0) > count:
            consensus = None if refine else agreed.take_reference_topics(alignment)
        elif refine and size != 1 and (consensus.share < min_share or count > agreed.MAX_TOPICS):
            consensus = None
    if consensus is not None:
        reason = (
            reason or f"They are the topics that the chains share, with {consensus.share:.0%} of the tokens."
        )
        return _sort_themes(_sum_topics(alignment, consensus, size, reason))
    if size is None and given_size is not None and given_size <= _MAX_DEFAULT_THEMES:
        size = min(given_size, len(shares))
        reason = "Their number is the model's."
    return _sort_themes(_cluster_topics(alignment, counts, size, reason, parallel))


def _select_keyword_centres(
    alignment: Alignment, size: int | None, given_size: int | None
) -> agreed.Consensus:
    """Every keyword topic and the largest others. Each remaining topic will join the nearest of them."""
    keyword_count = alignment.reference.keyword_count
    if size is not None and size < keyword_count:
        raise ValueError(f"num_themes is {size}, but each of the {keyword_count} keyword topics is a theme")
    if size is None and given_size is not None and given_size <= keyword_count + _MAX_DEFAULT_THEMES:
        size = given_size
    elif size is None:
        consensus = agreed.find_consensus(alignment)
        if consensus.share >= _MIN_CONSENSUS_SHARE and len(consensus.mode.shares) <= _MAX_DEFAULT_THEMES:
            return consensus
        size = keyword_count + _choose_size(alignment)
    topics = np.arange(len(alignment.reference.shares))[:size]
    return agreed.Consensus(alignment.reference.select(topics), alignment.matches.partners[:, topics])


def _has_structure(alignment: Alignment, counts: sp.csr_matrix) -> bool:
    """Whether the chains predict each token from the others clearly better than a single topic does."""
    totals = compute_column_sums(counts, float)
    used = totals[totals > 0]
    betas = np.geomspace(1e-3, 1e3, 61)[:, None]
    single = (np.log((used - 1 + betas) / (used.sum() - 1 + betas * len(totals))) @ used).max()
    fitted = np.mean([chain.scalars["log_predictive"] for chain in alignment.chains]) * used.sum()
    return fitted - single > _MIN_GAIN * (np.count_nonzero(alignment.lengths) + len(used))


def _choose_size(alignment: Alignment) -> int:
    shares = alignment.reference.shares
    limits = [
        alignment.lengths.sum() ** 0.25,
        max(np.count_nonzero(alignment.lengths) / _DOCUMENTS_PER_THEME, 2),
        np.exp(-shares @ np.log(shares)),
        _MAX_DEFAULT_THEMES,
    ]
    return round(min(limits))


def _sum_topics(alignment: Alignment, consensus: agreed.Consensus, size: int | None, reason: str) -> ThemeSet:
    merged = np.arange(len(consensus.mode.shares))
    if size is not None and size < len(merged):
        from scipy.cluster.hierarchy import cut_tree

        merged = cut_tree(link_themes(consensus.mode.topic_word()), size).ravel()
    size = int(merged.max()) + 1
    chains = []
    for index, chain in enumerate(alignment.chains):
        rows = agreed.find_snapshot_rows(alignment, consensus, index)
        snapshots = []
        for position in space_evenly(len(rows), -(-_CONSENSUS_SNAPSHOTS // len(alignment.chains))):
            snapshot = chain.snapshots[position]
            themes = merged[agreed.assign_topics(snapshot.topic_word_counts, rows[position], consensus)]
            # Only a known component that is a theme by itself stays fixed.
            is_alone = np.isin(np.arange(len(themes)), rows[position][np.bincount(merged)[merged] == 1])
            snapshot = rescale_snapshot_known(snapshot, ~is_alone)
            snapshots.append(sum_snapshot_topics(snapshot, build_indicators(themes, size)))
        chains.append(snapshots)
    mode = Mode.from_snapshots([snapshot for chain in chains for snapshot in chain], alignment.lengths)
    own_rows = consensus.partners[alignment.reference_chain]
    members = merged[agreed.assign_topics(alignment.reference.topic_word_counts, own_rows, consensus)]
    colors = np.unique(merged, return_index=True)[1]  # that of the largest part
    return ThemeSet(mode, chains, members, colors, np.zeros(size, bool), False, reason)


def _cluster_topics(
    alignment: Alignment, counts: sp.csr_matrix, size: int | None, reason: str, parallel: Parallel
) -> ThemeSet:
    groups = [
        [chain.snapshots[position] for position in space_evenly(len(chain.snapshots), _POOLED_SNAPSHOTS)]
        for chain in alignment.chains
    ]
    if len(groups) == 1:  # its snapshots give at least some variation
        groups = [[snapshot] for snapshot in groups[0]]
    max_size = size or _choose_size(alignment)
    mode, replicates, members = refine_themes(
        groups, alignment.reference, counts, max_size, size is None, parallel
    )
    if size is None:
        size = len(mode.shares)
        rule = (
            "the size of the corpus" if size == max_size else "the dimensions in which the documents differ"
        )
        reason = f"The data show no small set of topics, so their number follows {rule}."
    snapshots = [each.to_snapshot(group[-1].draw) for each, group in zip(replicates, groups, strict=True)]
    chains = [[snapshot] for snapshot in snapshots] if len(alignment.chains) > 1 else [snapshots]
    return ThemeSet(mode, chains, members, np.arange(size), find_filler(mode), True, reason)


def _sort_themes(themes: ThemeSet) -> ThemeSet:
    keyword_ranks = np.minimum(np.arange(len(themes.filler)), themes.mode.keyword_count)
    order = np.lexsort((-themes.mode.shares, themes.filler, keyword_ranks))
    ranks = np.argsort(order)
    permutation = build_indicators(ranks, len(ranks)).astype(np.float32)
    chains = [[sum_snapshot_topics(snapshot, permutation) for snapshot in chain] for chain in themes.chains]
    columns = ranks[themes.members], themes.colors[order], themes.filler[order]
    return ThemeSet(themes.mode.select(order), chains, *columns, themes.refined, themes.reason)
