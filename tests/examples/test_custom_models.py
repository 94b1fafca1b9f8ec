import jax
import numpy as np
from scipy import stats

from examples import custom_covariate, custom_prior
from tests.support import assert_mean_close


def test_the_non_conjugate_example_matches_importance_sampling_from_its_prior():
    counts = np.array([[3, 0], [0, 2], [1, 1]])
    rng = np.random.default_rng(0)
    size = 300_000
    log_alpha = rng.normal(size=size)
    log_gamma = rng.normal(custom_prior.CORRELATION * log_alpha, np.sqrt(1 - custom_prior.CORRELATION**2))
    beta = 0.5 * np.abs(rng.standard_cauchy(size))
    stick = rng.beta(1, np.exp(log_gamma)).clip(1e-9, 1 - 1e-9)
    theta = rng.beta(np.exp(log_alpha) * stick, np.exp(log_alpha) * (1 - stick), (3, size))
    phi = rng.beta(beta, beta, (2, size))
    first_term = theta * phi[0] + (1 - theta) * phi[1]
    weights = (first_term ** counts[:, :1] * (1 - first_term) ** counts[:, 1:]).prod(0)
    expected = np.average([log_alpha, log_gamma, np.log(beta), stick], 1, weights)

    draws = jax.jit(lambda key: custom_prior.sample(key, counts, 2, warmup=200, draws=2500))(
        jax.random.key(0)
    )
    logs = [np.log(draws[name]) for name in ("alpha", "gamma", "beta")]
    assert_mean_close(np.transpose([*logs, draws["psi"][:, 0]]), expected)


def test_the_covariate_example_recovers_its_effect_with_honest_intervals():
    fits = np.array([custom_covariate.fit_planted_effects(seed, warmup=80, draws=120) for seed in range(10)])
    errors = fits.mean(1) - custom_covariate.EFFECT
    assert np.abs(errors.mean(0)).max() < 0.1
    # Each fit has two free effects, so the squared standardised errors are about chi-squared with 20 degrees.
    low, high = stats.chi2(20).ppf([0.0005, 0.9995]) / 20
    assert low < np.mean((errors / fits.std(1)) ** 2) < high
