"""What describes a topic: its top terms, typical documents, coherence, exclusivity and neighbours."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.numerics.sparse import compute_row_sums
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.posterior.ranking import find_largest

QUANTILES = (1.0, 0.75, 0.5, 0.25, 0.05)
_COHERENCE_DOCUMENTS = 50_000
_BLOCK_CELLS = 2**22
_FREX_EXCLUSIVITY_WEIGHT = 0.7
_LIFT_PSEUDO_TOKENS = 5  # or a term that occurs once would have the largest lift


class RankedTerms(NamedTuple):
    """Each is (topic, rank)."""

    terms: np.ndarray
    probabilities: np.ndarray
    scores: np.ndarray


def rank_terms(mode: Mode, topics: np.ndarray, word_count: int, method: str = "probability") -> RankedTerms:
    if method not in ("probability", "frex", "lift", "distinctive"):
        raise ValueError(f"method must be 'probability', 'frex', 'lift' or 'distinctive', not {method!r}")
    counts = mode.topic_word_counts
    totals = np.maximum(mode.word_totals + mode.term_prior.sum(), 1e-300)
    each_topic = np.ones(len(totals))
    each_term = np.ones(counts.shape[1])
    if method == "probability":
        terms, weights = find_largest(counts, topics, each_topic, mode.term_prior, each_term, word_count)
        probabilities = weights * (1 / totals[topics, None])
        return RankedTerms(terms, probabilities, probabilities)
    # Only a term with tokens in the topic gets a score.
    scores = counts[topics].astype(float)
    scores.data = _score_terms(mode, scores, totals[topics], method)
    rows = np.arange(len(topics))
    terms, values = find_largest(scores, rows, each_topic, 0 * each_term, each_term, word_count)
    held = np.asarray(counts[topics.repeat(terms.shape[1]), terms.ravel()]).reshape(terms.shape)
    return RankedTerms(terms, (held + mode.term_prior[terms]) / totals[topics, None], values)


def _score_terms(mode: Mode, counts: sp.csr_matrix, totals: np.ndarray, method: str) -> np.ndarray:
    rows = np.repeat(np.arange(len(totals)), np.diff(counts.indptr))
    probabilities = (counts.data + mode.term_prior[counts.indices]) / totals[rows]
    overall = np.maximum(mode.term_frequencies[counts.indices], 1e-300)
    if method == "distinctive":
        # The small first part orders the terms of a topic that is the whole corpus.
        return probabilities * (1e-6 + np.log(np.maximum(probabilities / overall, 1)) ** 2)
    lift = probabilities / (overall + _LIFT_PSEUDO_TOKENS / mode.tokens.sum())
    if method == "lift":
        return lift

    def compute_percentiles(values: np.ndarray) -> np.ndarray:
        """Among all terms; those without tokens in the topic are the lowest."""
        ranks = np.empty(len(values))
        ranks[np.lexsort((values, rows))] = np.arange(1, len(values) + 1)
        return 1 - (counts.indptr[rows + 1] - ranks) / counts.shape[1]

    weight = _FREX_EXCLUSIVITY_WEIGHT
    return 1 / (weight / compute_percentiles(lift) + (1 - weight) / compute_percentiles(probabilities))


def rank_documents(mode: Mode, topics: np.ndarray, document_count: int) -> tuple[np.ndarray, np.ndarray]:
    """(topic, rank): the documents with the largest proportions. The prior keeps short ones from winning."""
    scale = 1 / mode.doc_totals
    each_document = np.ones(len(scale))
    return find_largest(mode.topic_doc_counts, topics, mode.topic_prior, each_document, scale, document_count)


def rank_topics(mode: Mode, documents: np.ndarray, top: int | None) -> tuple[np.ndarray, np.ndarray]:
    """(document, rank): the topics with the largest proportions, and those proportions."""
    topics = []
    proportions = []
    for block in np.array_split(documents, len(documents) * len(mode.shares) // _BLOCK_CELLS + 1):
        table = mode.doc_topic(block)
        topics.append(np.argsort(-table, axis=1, kind="stable")[:, :top].copy())
        proportions.append(np.take_along_axis(table, topics[-1], axis=1))
    return np.vstack(topics), np.vstack(proportions)


def compute_coherence(counts: sp.csr_matrix, terms: np.ndarray) -> np.ndarray:
    """The mean normalised pointwise mutual information, over documents, of the pairs in each row of terms."""
    if terms.shape[1] < 2:
        return np.full(len(terms), np.nan)
    sample = counts[:: -(-counts.shape[0] // _COHERENCE_DOCUMENTS)]
    used, indices = np.unique(terms, return_inverse=True)
    by_term = sample[:, used].T.tocsr() > 0
    step = max(_BLOCK_CELLS // sample.shape[0], 1)
    blocks = (by_term[start : start + step].toarray() for start in range(0, len(used), step))
    bits = np.vstack([np.packbits(block, axis=1) for block in blocks])
    marginal = compute_row_sums(by_term) / sample.shape[0]

    pairs = indices.reshape(terms.shape).T[np.transpose(np.triu_indices(terms.shape[1], 1))]
    total = np.zeros(len(terms))
    for first, second in pairs:
        joint = np.bitwise_count(bits[first] & bits[second]).sum(1) / sample.shape[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            score = np.log(joint / (marginal[first] * marginal[second])) / -np.log(joint)
        # Terms that are in every document tell nothing about each other.
        total += np.select([joint == 0, joint == 1], [-1.0, 0.0], score)
    return total / len(pairs)


def compute_exclusivity(mode: Mode, terms: np.ndarray) -> np.ndarray:
    """The mean, over each topic's row of terms, of the part of that term's tokens that the topic holds."""
    topics = np.repeat(np.arange(len(terms)), terms.shape[1])
    scales = mode.tokens / np.maximum(mode.word_totals, 1e-300)  # known components' rows are not tokens
    held = np.asarray(mode.topic_word_counts[topics, terms.ravel()]).reshape(terms.shape) * scales[:, None]
    return (held / np.maximum((scales @ mode.topic_word_counts)[terms], 1e-300)).mean(1)


def compute_hellinger_distances(topic_word: np.ndarray) -> np.ndarray:
    roots = np.sqrt(topic_word)
    distances = np.sqrt(np.clip(1 - roots @ roots.T, 0, 1))
    np.fill_diagonal(distances, 0)
    return distances


def find_topics_near_quantiles(
    tokens: np.ndarray, topics_per_quantile: int, min_tokens: float
) -> tuple[np.ndarray, np.ndarray]:
    """The topics nearest in rank to each size quantile, among those large enough, and that quantile."""
    ranked = np.argsort(-tokens, kind="stable")[: np.count_nonzero(tokens >= min_tokens)]
    count = min(topics_per_quantile, len(ranked))
    centres = (1 - np.array(QUANTILES)) * (len(ranked) - 1)
    starts = np.clip(np.round(centres - (count - 1) / 2).astype(int), 0, len(ranked) - count)
    return ranked[(starts[:, None] + np.arange(count)).ravel()], np.repeat(QUANTILES, count)
