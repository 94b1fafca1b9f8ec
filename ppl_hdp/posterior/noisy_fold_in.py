"""Proportions and next-token probabilities of new documents under the overdispersed likelihood.

This is mean-field variational inference for a document's exposures. Each cell is weighted by 1 / (1 +
dispersion mean), which gives the negative binomial's score equation. Nothing is random, and a document's
answer does not depend on the other documents.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.special import digamma

from ppl_hdp.posterior.modes import Mode

_MAX_ITERATIONS = 2000
_TOLERANCE = 1e-5  # total change of the proportions in an iteration
_DENSE_ITERATIONS = 100  # first, under a flat prior: a sparse one would drop components before they compete
_BLOCK_CELLS = 100_000


def infer_noisy_proportions(mode: Mode, counts: sp.csr_matrix) -> np.ndarray:
    """(document, topic). An empty document gets the prior's mean."""
    components = mode.topic_word() + 1e-12
    proportions = np.tile(mode.topic_prior / mode.topic_prior.sum(), (counts.shape[0], 1))
    rows = np.flatnonzero(counts.getnnz(1))
    block_size = _BLOCK_CELLS // counts.shape[1] + 1
    for start in range(0, len(rows), block_size):
        block = rows[start : start + block_size]
        proportions[block] = _fit_block(
            counts[block].toarray(), components, mode.topic_prior, mode.dispersion
        )
    return proportions


def predict_noisy_terms(modes: Sequence[Mode], counts: sp.csr_matrix) -> np.ndarray:
    """(document, term), averaged over `modes`. A document's tokens are evidence on its noise too."""
    table = counts.toarray()
    total = np.zeros(counts.shape)
    for mode in modes:
        mixtures = infer_noisy_proportions(mode, counts) @ mode.topic_word() + 1e-12
        lengths = table.sum(1, keepdims=True)
        totals = lengths.astype(float)
        for _ in range(20):
            rates = mixtures * (1 + mode.dispersion * table) / (1 + mode.dispersion * totals * mixtures)
            totals = lengths / rates.sum(1, keepdims=True)
        total += rates / rates.sum(1, keepdims=True)
    return total / len(modes)


def _fit_block(
    table: np.ndarray, components: np.ndarray, prior: np.ndarray, dispersion: np.ndarray | float
) -> np.ndarray:
    weights = np.outer(table.sum(1), np.full(len(prior), 1 / len(prior)))
    proportions = np.zeros(weights.shape)
    active = np.arange(len(table))
    for iteration in range(_MAX_ITERATIONS):
        means = weights @ components + 1e-100
        cell_weights = 1 / (1 + dispersion * means)
        shapes = weights * ((cell_weights * table / means) @ components.T) + prior
        rates = cell_weights @ components.T + prior.sum() / weights.sum(1, keepdims=True)
        weights = shapes / rates
        updated = weights / weights.sum(1, keepdims=True)
        is_moving = np.abs(updated - proportions[active]).sum(1) > _TOLERANCE
        proportions[active] = updated
        if iteration >= _DENSE_ITERATIONS:
            # The geometric means, scaled to keep the total.
            geometric = np.exp(digamma(shapes)) / rates + 1e-100
            weights = geometric * (weights.sum(1) / geometric.sum(1))[:, None]
        if iteration > _DENSE_ITERATIONS + 1:
            active, table, weights = (each[is_moving] for each in (active, table, weights))
            if not len(active):
                break
    return proportions
