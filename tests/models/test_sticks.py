import jax
import numpy as np
import pytest
from scipy import stats

from ppl_hdp.models.priors import GammaPrior
from ppl_hdp.models.sticks import GEM, StickLogits, choose_truncation, compute_stick_logits, stick_breaking
from tests.support import assert_mean_close


def test_densities_are_those_of_beta_sticks():
    sticks = np.array([0.5, 0.2, 0.75])
    gamma = 2.5

    @jax.jit
    def evaluate():
        psi = stick_breaking(sticks)
        return (
            psi,
            GEM(gamma, 4).log_prob(psi),
            StickLogits(np.full(3, gamma)).log_prob(compute_stick_logits(psi)),
        )

    psi, of_weights, of_logits = evaluate()
    of_sticks = stats.beta(1, gamma).logpdf(sticks).sum()
    assert psi == pytest.approx(np.array([0.5, 0.1, 0.3, 0.1]), rel=1e-5)
    assert of_weights == pytest.approx(of_sticks - np.log(0.5 * 0.4), rel=1e-4)
    assert of_logits == pytest.approx(of_sticks + np.log(sticks * (1 - sticks)).sum(), rel=1e-4)


def test_draws_have_geometric_means_and_the_last_takes_the_rest():
    draws = jax.jit(lambda key: GEM(2.0, 3).sample(key, (4000,)))(jax.random.key(0))
    assert_mean_close(draws, [1 / 3, 2 / 9, 4 / 9])


@pytest.mark.parametrize("gamma", [0.01, 1.0, 30.0, GammaPrior(2.0, 0.5)])
def test_the_default_truncation_leaves_a_negligible_tail(gamma):
    rng = np.random.default_rng(0)
    size = choose_truncation(gamma)
    values = rng.gamma(2.0, 2.0, (2000, 1)) if isinstance(gamma, GammaPrior) else gamma
    remainders = np.cumprod(rng.beta(values, 1, (2000, size - 1)), 1)
    assert np.mean(remainders[:, -1] > 1e-6) < 0.02
    assert size <= 3 or np.mean(remainders[:, size // 2] > 1e-6) > 0.02


def test_a_gamma_too_large_for_any_array_asks_for_max_topics():
    with pytest.raises(ValueError, match="max_topics"):
        choose_truncation(1e4)
