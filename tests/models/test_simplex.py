import jax
import numpy as np
import pytest
from scipy import stats

from ppl_hdp.models.simplex import RawDirichlet, compute_log_weights, convert_to_raw, convert_to_simplex
from tests.support import assert_mean_close


def test_coordinates_invert_from_far_below_underflow_to_heavy_counts():
    logs = np.array([-1e20, -1e6, -800.0, -3.0, 0.0, 5.0, 28.0])
    with jax.enable_x64():
        np.testing.assert_allclose(
            jax.jit(compute_log_weights)(convert_to_raw(logs)), logs, rtol=1e-8, atol=1e-9
        )


def test_density_is_a_dirichlet_times_the_law_of_the_total():
    concentration = np.array([0.05, 1.0, 7.0])
    tokens = 30.0
    raws = np.random.default_rng(0).uniform(-1.5, 12, (5, 3))
    with jax.enable_x64():
        found = jax.jit(RawDirichlet(concentration, tokens).log_prob)(raws)
        weights, above, below = np.exp(
            jax.jit(compute_log_weights)(np.stack([raws, raws + 1e-6, raws - 1e-6]))
        )
    totals = weights.sum(1)
    expected = stats.dirichlet(concentration).logpdf((weights / totals[:, None]).T) - 2 * np.log(totals)
    expected += stats.gamma(concentration.sum() + tokens + 1).logpdf(totals)
    assert found == pytest.approx(expected + np.log((above - below) / 2e-6).sum(1), abs=1e-5)


def test_draws_have_the_dirichlet_moments():
    concentration = np.array([0.01, 0.5, 2.0])
    sample = jax.jit(lambda key: convert_to_simplex(RawDirichlet(concentration, 9.0).sample(key, (4000,))))
    draws = np.asarray(sample(jax.random.key(0)))
    law = stats.dirichlet(concentration)
    assert_mean_close(np.c_[draws, draws**2], np.r_[law.mean(), law.var() + law.mean() ** 2])
