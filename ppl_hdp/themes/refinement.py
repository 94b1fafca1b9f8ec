"""Themes of chains that hold many topics: clusters of all chains' topics, refined by EM."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.draws import Snapshot
from ppl_hdp.inference.em.optimizer import EM, Factors
from ppl_hdp.numerics.sparse import build_indicators, compute_row_sums
from ppl_hdp.numerics.threads import Parallel
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.themes.partition import (
    Partition,
    compute_centroids,
    partition_documents,
    run_k_means,
)

WEIGHT_PSEUDO_COUNT = 0.1
_TERM_PSEUDO_COUNT = 0.01
_MIN_EM_STEPS = 4  # from a good start, further steps trade the themes' coherence for likelihood
_MAX_EM_STEPS = 20
_TOKENS_PER_EM_STEP = 50  # long documents mix many subjects, so they locate topics poorly
_DOCUMENT_SHARE = 0.1  # of the start comes from the documents' own clusters, so that no theme is empty
_MAX_CELLS = 3_000_000  # of a larger corpus, a sample of the documents shapes the themes
_MIN_COUNT = 0.005  # expected counts below it are not stored


class RefinedThemes(NamedTuple):
    mode: Mode
    replicates: list[Mode]  # one from each group of snapshots alone
    members: np.ndarray  # the theme of each of the fit's own topics


def refine_themes(
    groups: Sequence[Sequence[Snapshot]],
    reference: Mode,
    counts: sp.csr_matrix,
    size: int,
    may_reduce: bool,
    parallel: Parallel,
) -> RefinedThemes:
    """`may_reduce` is that of `partition_documents`."""
    rows = sample_documents(counts)
    em = EM(counts[rows], parallel)
    partition = partition_documents(em.counts, size, may_reduce)
    size = partition.cluster_count
    snapshots = [snapshot for group in groups for snapshot in group]
    owners = np.concatenate(
        [np.full(len(each.psi), index) for index, group in enumerate(groups) for each in group]
    )
    by_term = sp.vstack([each.topic_word_counts for each in snapshots], "csr")
    by_document = sp.vstack([each.doc_topic_counts.T for each in snapshots], "csr")[:, rows]

    points, weights = _locate_topics(by_document, partition)
    start = compute_centroids(*partition)
    whole = EM(counts, parallel)

    def refine(topics: np.ndarray) -> Mode:
        indicators = build_indicators(run_k_means(points[topics], weights[topics], start), size)
        sums = [indicators @ part[topics] for part in (by_document, by_term)]
        return _build_mode(whole, _run_em(em, partition, sums))

    mode, *replicates = parallel(refine, [owners >= 0, *(owners == index for index in range(len(groups)))])
    # A topic belongs to the likeliest theme of its tokens, given their documents and their terms.
    by_both = (reference.topic_doc_counts @ mode.doc_topic()) * (
        reference.topic_word_counts @ _share_terms(mode)
    )
    members = (by_both / mode.shares).argmax(1)
    return RefinedThemes(mode, replicates, members)


def refine_partition(counts: sp.csr_matrix, size: int, parallel: Parallel) -> np.ndarray:
    """(theme, term) probabilities from these documents alone, without any chain."""
    em = EM(counts[sample_documents(counts)], parallel)
    return _run_em(em, partition_documents(em.counts, size), [])


def infer_proportions(topic_word: np.ndarray, counts: sp.csr_matrix, parallel: Parallel) -> np.ndarray:
    return EM(counts, parallel).fit_weights(topic_word, WEIGHT_PSEUDO_COUNT)


def sample_documents(counts: sp.csr_matrix) -> np.ndarray:
    rows = np.flatnonzero(counts.getnnz(1))
    size = min(len(rows), max(len(rows) * _MAX_CELLS // counts.nnz, 1000))
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))


def _locate_topics(by_document: sp.csr_matrix, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """Each topic at the mean of its documents, and its weight."""
    weighted = by_document @ sp.diags(1 / partition.weights)
    weights = compute_row_sums(weighted) + 1e-30
    return weighted @ partition.points / weights[:, None], weights


def _run_em(em: EM, partition: Partition, sums: list[sp.csr_matrix]) -> np.ndarray:
    """Start from the clusters' (theme, document) and (theme, term) `sums`, if there are any."""
    indicators = build_indicators(partition.clusters, partition.cluster_count)
    by_document = indicators.multiply(em.lengths).toarray()
    by_term = (indicators @ em.counts).toarray()
    for start, topic_sums in zip((by_document, by_term), sums, strict=False):
        start += (1 - _DOCUMENT_SHARE) * (topic_sums.toarray() * (start.sum() / topic_sums.sum()) - start)
    weights = by_document.T + WEIGHT_PSEUDO_COUNT + (0 if sums else 0.05 * em.lengths[:, None])
    factors = Factors(_normalize(weights), _normalize(by_term + _TERM_PSEUDO_COUNT))
    smoothing = WEIGHT_PSEUDO_COUNT, _TERM_PSEUDO_COUNT
    step_count = _MAX_EM_STEPS
    if sums:
        step_count = int(np.clip(em.lengths.mean() / _TOKENS_PER_EM_STEP, _MIN_EM_STEPS, _MAX_EM_STEPS))
    return em.run(factors, max_iterations=step_count, smoothing=smoothing).factors.components


def _build_mode(em: EM, components: np.ndarray) -> Mode:
    """The expected counts that give these components, and the documents' proportions of them."""
    size = len(components)
    weights = em.fit_weights(components, WEIGHT_PSEUDO_COUNT)
    by_document = weights.T * (em.lengths + size * WEIGHT_PSEUDO_COUNT) - WEIGHT_PSEUDO_COUNT
    totals = by_document.sum(1, keepdims=True) + components.shape[1] * _TERM_PSEUDO_COUNT
    by_term = components * totals - _TERM_PSEUDO_COUNT
    words, documents = (sp.csr_matrix(part * (part >= _MIN_COUNT)) for part in (by_term, by_document))
    priors = np.full(size, WEIGHT_PSEUDO_COUNT), np.full(components.shape[1], _TERM_PSEUDO_COUNT)
    return Mode.from_counts(words, documents, *priors, em.lengths)


def _share_terms(mode: Mode) -> np.ndarray:
    """(term, theme): the part of each term's tokens in each theme."""
    return _normalize(mode.topic_word().T * mode.shares)


def _normalize(table: np.ndarray) -> np.ndarray:
    return table / table.sum(1, keepdims=True)
