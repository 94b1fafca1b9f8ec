"""Documents' proportions without the prior's shrinkage, which would shrink every effect."""

import numpy as np
import scipy.sparse as sp

from ppl_hdp.numerics.sparse import compute_row_sums
from ppl_hdp.posterior.modes import Mode

_RIDGE_TOKENS = 10  # a direction that all tokens together barely determine keeps its posterior mean


def remove_shrinkage(mode: Mode, counts: sp.csr_matrix) -> np.ndarray:
    """(document, topic) estimates whose expectation is the true proportions. Single ones can be negative.

    A document's term frequencies are an unbiased estimate of theta phi, so their weighted least-squares
    projection on the topics is unbiased for theta, at any length.
    """
    lengths = compute_row_sums(counts, float)
    topic_word = mode.topic_word()
    scaled = topic_word / np.maximum(mode.term_frequencies, 1e-12)
    means = mode.doc_topic()
    ridge = _RIDGE_TOKENS / lengths.sum()
    projections = counts @ scaled.T / np.maximum(lengths, 1)[:, None] + ridge * means
    return np.linalg.solve(topic_word @ scaled.T + ridge * np.eye(len(scaled)), projections.T).T


def regroup_proportions(proportions: np.ndarray, membership: sp.csr_matrix) -> np.ndarray:
    """Sum the columns by `membership`, as parts of the topics that it keeps.

    A single document's total of those can be near 0, so the ratio is linearised around the mean document.
    """
    sums = proportions @ membership.T
    if membership.nnz == membership.shape[1]:
        return sums
    means = sums.mean(0)
    shares = means / means.sum()
    return shares + (sums - np.outer(sums.sum(1), shares)) / means.sum()
