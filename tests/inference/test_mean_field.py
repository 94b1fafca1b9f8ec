import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.sparse as sp

from ppl_hdp.inference.gradient.svi import BATCH_DOCUMENTS, Guide, fit_guide


def program(cells):
    centre = numpyro.sample("centre", dist.Normal(0.0, 0.1))
    with numpyro.plate("document", cells.shape[0]):
        local = numpyro.sample("own", dist.Normal(centre, 1.0).expand([1]).to_event(1))
        numpyro.factor("counts", -(cells.lengths > 0).astype(float) * (cells.lengths - local[:, 0]) ** 2 / 2)


def test_minibatches_reach_the_best_guide_of_a_normal_model():
    """Its means are the posterior's, and its precisions the diagonal of the posterior's."""
    size = 2 * BATCH_DOCUMENTS + 5
    rng = np.random.default_rng(0)
    table = rng.integers([1, 0, 0], 4, (size, 3))
    start = Guide(
        {"centre": np.zeros(()), "own": np.zeros((size, 1))},
        {"centre": np.ones(()), "own": np.ones((size, 1))},
    )
    guide = fit_guide(program, sp.csr_matrix(table), start, ["own"], 3000, rng, lambda fraction: None)
    centre = table.sum() / 2 / (100 + size / 2)
    assert guide.means["centre"] == pytest.approx(centre, abs=0.05)
    assert guide.scales["centre"] == pytest.approx((100 + size) ** -0.5, rel=0.25)
    assert np.abs(guide.means["own"][:, 0] - (centre + table.sum(1)) / 2).mean() < 0.1
    assert guide.scales["own"].mean() == pytest.approx(0.5**0.5, rel=0.05)
