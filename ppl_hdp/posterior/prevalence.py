"""The prior of new documents under `prevalence=`, given their encoded covariates."""

import numpy as np
from scipy.special import softmax

from ppl_hdp.inference.draws import ChainDraws, Snapshot
from ppl_hdp.posterior.alignment import Alignment
from ppl_hdp.posterior.intervals import space_evenly
from ppl_hdp.posterior.modes import take_matched

_AVERAGED_SNAPSHOTS = 16


def compute_snapshot_priors(chain: ChainDraws, snapshot: Snapshot, covariates: np.ndarray) -> np.ndarray:
    """(document, topic + 1): the last column is for all topics without tokens."""
    assert snapshot.coefficients is not None
    logits = snapshot.coefficients[:, 0] + covariates @ snapshot.coefficients[:, 1:].T
    return chain.scalars["alpha"][snapshot.draw] * softmax(logits, axis=1)


def compute_mean_priors(alignment: Alignment, covariates: np.ndarray) -> np.ndarray:
    """(document, topic), averaged over the reference chain as the point estimates are."""
    chain = alignment.chains[alignment.reference_chain]
    rows = alignment.modes[alignment.reference_chain].rows
    positions = space_evenly(len(rows), _AVERAGED_SNAPSHOTS)
    total = np.full((len(covariates), rows.shape[1]), 1e-300)
    for position in positions:
        priors = compute_snapshot_priors(chain, chain.snapshots[position], covariates)
        total += take_matched(priors, rows[position])
    return total / len(positions)
