"""Each document's multinomial likelihood with its Dirichlet proportions integrated out.

The posterior of the proportions is a mixture of Dirichlet laws, one for each assignment of the tokens. So a
few of them, from a short exact chain, make an importance sampler whose cost does not follow the counts' size.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln

from ppl_hdp.inference.choquet.sampler import sample_weights
from ppl_hdp.numerics.generators import draw_log_gamma

SAMPLE_COUNT = 256
_KERNEL_COUNT = 32
# A kernel takes this part of its assignment's counts. The prior itself bounds the importance weights.
_TEMPERATURES = np.repeat([1.0, 0.4, 0.1, 0.0], [14, 11, 6, 1])
_WARMUP = 5


class MarginalEstimates(NamedTuple):
    log_likelihoods: np.ndarray  # (document,) with the multinomial coefficients
    variances: np.ndarray  # (document,) of their Monte Carlo error


def estimate_log_marginals(
    rng: np.random.Generator, components: np.ndarray, prior: np.ndarray, counts: sp.csr_matrix
) -> MarginalEstimates:
    """For (component, term) `components` and proportions from Dirichlet(`prior`). Unbiased before the log."""
    seed = int(rng.integers(2**63))
    draws = sample_weights(
        components, prior, counts, chains=1, warmup=_WARMUP, draws=_KERNEL_COUNT, seed=seed
    )
    weights = draws[0].astype(float).transpose(1, 0, 2)
    table = counts.toarray().astype(float)
    assigned = weights * ((table[:, None] / (weights @ components + 1e-300)) @ components.T)
    shapes = prior + _TEMPERATURES[:, None] * assigned  # (document, kernel, component)
    logs = draw_log_gamma(rng, np.tile(shapes, (1, SAMPLE_COUNT // _KERNEL_COUNT, 1)))
    logs -= _add_logs(logs)[..., None]
    # The kernels' densities relative to the prior's.
    normalizers = _compute_log_beta(prior) - _compute_log_beta(shapes)
    log_ratios = _add_logs(logs @ (shapes - prior).transpose(0, 2, 1) + normalizers[:, None])
    log_likelihoods = (np.log(np.exp(logs) @ components + 1e-300) @ table[..., None])[..., 0]
    log_weights = log_likelihoods - log_ratios + np.log(_KERNEL_COUNT)
    totals = _add_logs(log_weights)
    variances = np.exp(2 * (log_weights - totals[:, None])).sum(1) - 1 / SAMPLE_COUNT
    coefficients = gammaln(table.sum(1) + 1) - gammaln(table + 1).sum(1)
    return MarginalEstimates(totals - np.log(SAMPLE_COUNT) + coefficients, variances)


def _add_logs(logs: np.ndarray) -> np.ndarray:
    """Over the last axis. SciPy's logsumexp takes several times as long."""
    largest = logs.max(-1, keepdims=True)
    return largest[..., 0] + np.log(np.exp(logs - largest).sum(-1))


def _compute_log_beta(shapes: np.ndarray) -> np.ndarray:
    return gammaln(shapes).sum(-1) - gammaln(shapes.sum(-1))
