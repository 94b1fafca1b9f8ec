"""Themes of chains that agree on a few topics: each is the same topic in all chains' own draws."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.numerics.sparse import compute_column_sums, compute_row_sums
from ppl_hdp.posterior.alignment import MAJOR_SHARE, Alignment, match_modes
from ppl_hdp.posterior.matching import UNMATCHED
from ppl_hdp.posterior.modes import Mode, take_matched

MAX_TOPICS = 100  # more are not a consensus that anyone could read
_MIN_OVERLAP = 0.5
# Overdispersed counts leave no tail of noise topics, so a small topic counts if it is well determined.
_SMALL_SHARE = 0.02
_MIN_SMALL_OVERLAP = 0.7
_MIN_RELATIVE_SIZE = 0.5  # a small topic's lowest decile over its mean; the prior's own topics come and go
_MIN_PEAK_PROPORTION = 0.01  # of a small topic, in the document that has the most of it
_MIN_KNOWN_PEAK_PROPORTION = 0.05  # an absent known component matches in every chain
_MIN_KNOWN_AFFINITY = 0.8  # Bhattacharyya coefficient, for a topic to join a known component


class Consensus(NamedTuple):
    """The major topics of one chain that most other chains have too."""

    mode: Mode
    partners: np.ndarray  # (chain, topic): the topic's index in each chain's mode, or UNMATCHED

    @property
    def share(self) -> float:
        return float(self.mode.shares.sum())


def find_consensus(alignment: Alignment) -> Consensus:
    """That of the chain whose supported topics hold the most tokens."""
    modes = [each.mode for each in alignment.modes]
    sizes = [len(mode.shares) for mode in modes]
    partners = [np.tile(np.arange(size), (len(modes), 1)) for size in sizes]
    overlaps = [np.zeros((len(modes), size)) for size in sizes]
    for first, second in combinations(range(len(modes)), 2):
        matches = match_modes(modes[first], modes[second])
        found = np.flatnonzero(matches.partners != UNMATCHED)
        partners[first][second], overlaps[first][second] = matches
        partners[second][first] = UNMATCHED
        partners[second][first, matches.partners[found]] = found
        overlaps[second][first, matches.partners[found]] = matches.overlaps[found]
    if alignment.reference.is_overdispersed:
        _discount_transient_topics(alignment, partners, overlaps)
    candidates = []
    for mode, own_partners, own_overlaps in zip(modes, partners, overlaps, strict=True):
        supported = np.flatnonzero(_is_supported(mode, own_overlaps))
        topics = supported if len(supported) else np.array([0])
        candidates.append(Consensus(mode.select(topics), own_partners[:, topics]))
    if alignment.reference.is_overdispersed:
        return max(candidates, key=lambda each: each.share + _SMALL_SHARE * len(each.mode.shares))
    # Shares that differ only by minor topics tie, and the best-fitting chain wins.
    return max(
        candidates, key=lambda each: each.share + 0.01 * (each is candidates[alignment.reference_chain])
    )


def _discount_transient_topics(
    alignment: Alignment, partners: list[np.ndarray], overlaps: list[np.ndarray]
) -> None:
    """Zero the overlaps of small topics whose size nears 0. Their means are flat, and so match each other."""
    is_transient = []
    for chain, (mode, rows) in zip(alignment.chains, alignment.modes, strict=True):
        sizes = [
            take_matched(compute_column_sums(snapshot.doc_topic_counts), own_rows)
            for snapshot, own_rows in zip(chain.snapshots, rows, strict=True)
        ]
        is_unsteady = np.quantile(sizes, 0.1, axis=0) < _MIN_RELATIVE_SIZE * np.mean(sizes, axis=0)
        is_transient.append(is_unsteady & (mode.shares < _SMALL_SHARE) & ~mode.is_known)
    for own, own_partners, own_overlaps in zip(is_transient, partners, overlaps, strict=True):
        own_overlaps[:, own] = 0
        for other, row, other_partners in zip(is_transient, own_overlaps, own_partners, strict=True):
            row[take_matched(other, other_partners) > 0] = 0


def _is_supported(mode: Mode, overlaps: np.ndarray) -> np.ndarray:
    """For each topic, given its (chain, topic) `overlaps` with its partners."""
    min_overlaps = np.full(len(mode.shares), _MIN_OVERLAP)
    is_present = mode.shares >= MAJOR_SHARE
    if mode.is_overdispersed or mode.is_known.any():
        is_large = mode.shares >= _SMALL_SHARE
        peaks = mode.topic_doc_counts.multiply(1 / mode.doc_totals).max(1).toarray().ravel()
        if mode.is_overdispersed and len(overlaps) > 1:
            min_overlaps[~is_large] = _MIN_SMALL_OVERLAP
            is_present = is_large | (peaks >= _MIN_PEAK_PROPORTION)
        is_present = np.where(mode.is_known, is_large | (peaks >= _MIN_KNOWN_PEAK_PROPORTION), is_present)
    is_shared = np.count_nonzero(overlaps >= min_overlaps, axis=0) >= len(overlaps) // 2
    return (is_present & is_shared) | (np.arange(len(mode.shares)) < mode.keyword_count)


def take_reference_topics(alignment: Alignment) -> Consensus:
    """All topics of the best-fitting chain, supported or not."""
    return Consensus(alignment.reference, alignment.matches.partners)


def assign_topics(topic_word_counts: sp.csr_matrix, rows: np.ndarray, consensus: Consensus) -> np.ndarray:
    """The theme of each topic: the one whose `rows` entry it is, else the nearest in Hellinger distance."""
    themes = np.zeros(topic_word_counts.shape[0], int)
    unmatched = np.setdiff1d(np.arange(len(themes)), rows)
    if len(unmatched):
        counts = consensus.mode.topic_word_counts
        affinity = (topic_word_counts[unmatched].sqrt() @ counts.sqrt().T).toarray()
        affinity = affinity / np.sqrt(compute_row_sums(counts) + 1e-300)
        min_affinity = _MIN_KNOWN_AFFINITY * np.sqrt(compute_row_sums(topic_word_counts[unmatched]))[:, None]
        themes[unmatched] = (
            affinity - min_affinity * (consensus.mode.is_known & (affinity < min_affinity))
        ).argmax(1)
    themes[rows[rows != UNMATCHED]] = np.flatnonzero(rows != UNMATCHED)
    return themes


def find_snapshot_rows(alignment: Alignment, consensus: Consensus, chain: int) -> np.ndarray:
    """(snapshot, theme): the row of each theme's topic in that chain's snapshots, or UNMATCHED."""
    return take_matched(alignment.modes[chain].rows, consensus.partners[chain], UNMATCHED)
