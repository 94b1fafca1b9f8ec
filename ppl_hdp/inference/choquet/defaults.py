"""The tests by which a default Choquet fit chooses its likelihood and its prior, whatever its seed."""

import math

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.choquet.joint import JointSampler
from ppl_hdp.inference.overdispersion import MIN_SIDE, is_dense_table, is_inflated
from ppl_hdp.models.choquet import Choquet

_MAX_TESTED_DOCUMENTS = 100
_MAX_TESTED_CELLS = 100_000
_REWEIGHTINGS = 4
_MIN_MEAN = 1.0  # Pearson's statistic has heavy tails in lighter cells
_MAX_TESTED_VERTICES = 100  # a flat prior adds a token to each, so more always take the learnt one
_MAX_TESTED_WORK = 1e7  # documents times vertices cubed
_MAX_SPARSITY_DOCUMENTS = 256
_SPARSITY_STAGES = 20
_BURN_IN_STAGES = 8
_MAX_SPARSE_FRACTION = 0.7  # of the weights, present
_CLEARLY_SPARSE_FRACTION = 0.3


def has_overdispersed_residuals(vertices: np.ndarray, counts: sp.csr_matrix) -> bool:
    """By Pearson's statistic, so one document is enough. False for light counts and for few terms."""
    if counts.shape[1] < MIN_SIDE or not is_dense_table(counts):
        return False
    from scipy.optimize import nnls

    row_count = min(_MAX_TESTED_DOCUMENTS, math.ceil(_MAX_TESTED_CELLS / counts.shape[1]))
    statistic = 0.0
    degrees_of_freedom = 0
    for row in _select_documents(counts, row_count).toarray().astype(float):
        means = row
        for _ in range(_REWEIGHTINGS):
            scales = 1 / np.sqrt(np.maximum(means, _MIN_MEAN))
            exposures = nnls((vertices * scales).T, row * scales, maxiter=50 * len(vertices))[0]
            means = exposures @ vertices
        is_heavy = means >= _MIN_MEAN
        if (own_degrees := np.count_nonzero(is_heavy) - np.count_nonzero(exposures)) > 0:
            statistic += ((row - means)[is_heavy] ** 2 / means[is_heavy]).sum()
            degrees_of_freedom += int(own_degrees)
    return degrees_of_freedom > 0 and is_inflated(statistic, degrees_of_freedom)


def has_sparse_weights(model: Choquet, counts: sp.csr_matrix) -> bool:
    """Whether a short chain under the learnt prior, started with every weight present, removes many for good.

    Where it does not, the data barely tell a small weight from none, and the flat prior is as accurate.
    The rates are held equal, or absent vertices would stay present at tiny weights.
    """
    size = len(model.vertices)
    if size > _MAX_TESTED_VERTICES:
        return True
    row_count = min(_MAX_SPARSITY_DOCUMENTS, math.ceil(_MAX_TESTED_WORK / size**3))
    sampler = JointSampler(model, _select_documents(counts, row_count))
    for stage in range(_SPARSITY_STAGES):
        fraction = sampler.run_pilot_stage(has_equal_rates=True)
        if fraction < _CLEARLY_SPARSE_FRACTION:
            break
        if stage >= _BURN_IN_STAGES and fraction > _MAX_SPARSE_FRACTION:
            return False
    return True


def _select_documents(counts: sp.csr_matrix, max_count: int) -> sp.csr_matrix:
    """Evenly spaced ones that are not empty."""
    rows = np.flatnonzero(counts.getnnz(1))
    return counts[rows[np.linspace(0, len(rows) - 1, min(len(rows), max_count)).astype(int)]]
