"""One split and one scorer for every library: perplexity by document completion."""

from typing import NamedTuple

import numba
import numpy as np
import scipy.sparse as sp


class Split(NamedTuple):
    train: sp.csr_matrix
    observed: sp.csr_matrix
    scored: sp.csr_matrix
    terms: np.ndarray  # the columns kept
    is_test: np.ndarray  # the rows held out


def split(counts: sp.csr_matrix, seed: int = 0) -> Split:
    """Hold out a tenth of the documents and observe half of their tokens. Drop terms unseen in training."""
    rng = np.random.default_rng(seed)
    is_test = np.zeros(counts.shape[0], bool)
    is_test[rng.permutation(len(is_test))[: len(is_test) // 10]] = True
    terms = np.unique(counts[~is_test].indices)
    known = counts[:, terms]
    test = known[is_test]
    observed = sp.csr_matrix(
        (rng.binomial(test.data, 0.5), test.indices.copy(), test.indptr.copy()), test.shape
    )
    observed.eliminate_zeros()
    return Split(known[~is_test], observed, test - observed, terms, is_test)


def compute_perplexity(predictive: np.ndarray, scored: sp.csr_matrix) -> float:
    rows, columns, counts = sp.find(scored)
    return float(np.exp(-np.average(np.log(np.asarray(predictive)[rows, columns]), weights=counts)))


def score_topics(topic_word: np.ndarray, shares: np.ndarray, data: Split) -> float:
    """Scores a library's topics alone, under whichever total concentration suits them best."""
    by_term = np.asarray(topic_word, np.float32).T.clip(1e-20, order="C")
    by_term /= by_term.sum(0, dtype=float).astype(np.float32)
    base = np.asarray(shares, np.float32).clip(1e-12)
    priors = np.float32([[3], [10], [30]]) * base / base.sum()
    log_scores = np.zeros(len(priors))
    for observed, scored in zip(data.observed, data.scored, strict=True):
        proportions = np.array(
            [
                _infer_proportions(by_term[observed.indices], observed.data.astype(np.float32), p)
                for p in priors
            ]
        )
        log_scores += scored.data @ np.log(by_term[scored.indices] @ proportions.T)
    return float(np.exp(-log_scores.max() / data.scored.sum()))


@numba.njit(fastmath=True, cache=True)
def _infer_proportions(likelihood: np.ndarray, counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """A damped fixed point in which each token's own share is left out of its document's totals."""
    responsibilities = np.zeros_like(likelihood)
    totals = np.zeros_like(prior)
    weights = np.empty_like(prior)
    for iteration in range(40):
        step = np.float32(0.5 if iteration else 1)
        updated = np.zeros_like(prior)
        for cell in range(len(counts)):
            norm = np.float32(0)
            for topic in range(len(prior)):
                others = max(totals[topic] - responsibilities[cell, topic], np.float32(0))
                weights[topic] = likelihood[cell, topic] * (others + prior[topic])
                norm += weights[topic]
            for topic in range(len(prior)):
                responsibilities[cell, topic] += step * (
                    weights[topic] / norm - responsibilities[cell, topic]
                )
                updated[topic] += counts[cell] * responsibilities[cell, topic]
        totals = updated
    return (totals + prior) / (totals + prior).sum()
