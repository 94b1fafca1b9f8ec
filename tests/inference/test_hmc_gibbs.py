"""The sampler of overdispersed counts and known components against answers found without it."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats
from scipy.special import gammaln, softmax

import ppl_hdp as ph
from ppl_hdp.inference.hmc_gibbs import chain as chain_module
from ppl_hdp.inference.hmc_gibbs.completion import allocate_counts
from ppl_hdp.inference.hmc_gibbs.factorization import Factorization, Parameters
from ppl_hdp.inference.overdispersion import is_dense_table, is_overdispersed
from ppl_hdp.inference.runner import build_chain_factory
from ppl_hdp.inference.settings import Settings, resolve_model
from ppl_hdp.models.priors import GammaPrior
from ppl_hdp.numerics.generators import draw_log_gamma
from ppl_hdp.numerics.randomness import create_rng_state
from tests.support import TINY, assert_mean_close, enumerate_posterior, plant_noisy_table, planted

TABLE = np.array([[40, 3, 0], [2, 9, 21], [150, 20, 61]])
KNOWN = np.array([[0.8, 0.15, 0.05]])


def draw_dirichlet(rng, shapes):
    return softmax(draw_log_gamma(rng, shapes), -1)


def weigh_prior_draws(rng, mixtures, dispersion):
    """Importance weights for TABLE, by the model's definition: noisy probabilities, then a multinomial.

    The noise is integrated out given each document's scale, and the scale by importance sampling.
    """
    size = 1 / np.reshape(dispersion, (-1, 1, 3))
    proposal = stats.t(4, scale=0.7)
    log_scales = proposal.rvs((*mixtures.shape[:2], 1), random_state=rng)
    means = mixtures * TABLE.sum(1)[:, None] * np.exp(log_scales) + 1e-300
    logs = gammaln(TABLE + size) - gammaln(size) + TABLE * np.log(means / size)
    logs -= (TABLE + size) * np.log1p(means / size)
    return softmax(logs.sum((1, 2)) - proposal.logpdf(log_scales).sum((1, 2)))


def assert_matches_weighted_mean(draws, values, weights):
    expected = weights @ values
    errors = np.sqrt(weights**2 @ (values - expected) ** 2)
    draws = np.array(draws)
    # The importance sampler's own error, as noise that is constant within a batch.
    noise = np.random.default_rng(0).standard_normal((40, draws.shape[1]))
    noise = (noise - noise.mean(0)) * errors * np.sqrt(40)
    assert_mean_close(draws + noise.repeat(len(draws) // 40, 0), expected, min_effective_draws=100)


def test_sweeps_alone_sample_the_posterior():
    """Without the Gibbs steps, which would hide an error in the Hamiltonian and Metropolis moves."""
    rng = np.random.default_rng(0)
    shapes = np.array([1.5, 0.3])
    dispersions = np.array([1.0, 0.4, 2.0])
    theta = draw_dirichlet(rng, np.broadcast_to(shapes, (200_000, 3, 2)))
    phi = draw_dirichlet(rng, np.full((200_000, 2, 3), 0.6))
    weights = weigh_prior_draws(rng, theta @ phi, dispersions)

    factorization = Factorization(TABLE, create_rng_state(0))
    parameters = Parameters(np.full((3, 2), 20.0), np.full((3, 2), 1 / 3), dispersions)
    factorization.set_reference(parameters)
    draws = []
    for _ in range(8000):
        parameters = factorization.run_sweep(
            rng, parameters, shapes, np.full(2, 0.6), shapes.sum()
        ).parameters
        exposures, components, _ = parameters
        draws.append([*exposures[:, 0] / exposures.sum(1), *components.T.ravel()])
    assert_matches_weighted_mean(draws, np.hstack([theta[..., 0], phi.reshape(-1, 6)]), weights)


def test_a_chain_with_a_known_component_and_learnt_dispersion_samples_the_posterior():
    rng = np.random.default_rng(1)
    size = 200_000
    model = ph.Admixture(
        3, GammaPrior(6, 3), 0.7, known=KNOWN, likelihood="overdispersed", dispersion=GammaPrior(4, 4)
    )
    alpha = rng.gamma(6, 1 / 3, size)
    median = rng.gamma(4, 1 / 4, (size, 1))
    spread = np.abs(rng.standard_normal((size, 1)))
    dispersion = median * np.exp(spread * rng.standard_normal((size, 3)))
    known_weight = rng.random((size, 1))
    psi = np.hstack([known_weight, (1 - known_weight) * rng.dirichlet([1, 1], size)])
    theta = draw_dirichlet(rng, np.repeat((alpha[:, None] * psi)[:, None], 3, 1))
    mixtures = theta[..., :1] * KNOWN + theta[..., 1:] @ draw_dirichlet(rng, np.full((size, 2, 3), 0.7))
    values = np.column_stack(
        [alpha, median, spread, np.log(dispersion), known_weight, theta[..., 0], mixtures[:, 0]]
    )

    chain = build_chain_factory(model, sp.csr_matrix(TABLE), Settings("hmc_gibbs", warmup=20))(
        np.random.SeedSequence(0)
    )
    chain.warm_up()
    draws = []
    for _ in range(2400):
        chain.step()
        exposures, components, dispersions = chain.parameters
        proportions = exposures / exposures.sum(1, keepdims=True)
        known_proportions = proportions[:, np.isclose(components.T, KNOWN).all(1)].sum(1)
        state = chain.state
        draws.append(
            [
                state.alpha.value,
                chain.dispersions.median.value,
                chain.dispersions.spread,
                *np.log(dispersions),
                state.psi[0],
                *known_proportions,
                *components @ proportions[0],
            ]
        )
    assert_matches_weighted_mean(draws, values, weigh_prior_draws(rng, mixtures, dispersion))


def test_the_untruncated_hdp_matches_enumeration(monkeypatch):
    monkeypatch.setattr(chain_module, "_SWEEPS_PER_STEP", 1)
    model = ph.HDP(None, 1.5, 0.3, 1.0)
    result = ph.fit(model, TINY, sampler="hmc_gibbs", chains=1, warmup=20, draws=2400, seed=0, progress=False)
    expected, _ = enumerate_posterior(TINY, model)
    topic_counts = np.array(result.chains[0].scalars["num_topics"])
    assert_mean_close(topic_counts[:, None] == np.arange(1, 5), expected[1:5])


@pytest.mark.filterwarnings("ignore:The truncation binds")
@pytest.mark.parametrize(("sampler", "max_topics"), [("cells", 3), ("hmc_gibbs", None)])
def test_the_weight_of_a_known_component_matches_its_closed_form(sampler, max_topics):
    """With one token, psi's uniform prior is multiplied by 0.8 psi + (1 - psi) / 3."""
    model = ph.HDP(max_topics, 1.0, 1.0, 1.0, known=KNOWN)
    options = {"chains": 1, "warmup": 10, "draws": 1200, "seed": 0, "progress": False}
    result = ph.fit(model, np.array([[1, 0, 0]]), sampler=sampler, **options)
    psi = result.chains[0].psi
    assert np.allclose([each.sum() for each in psi], 1, atol=1e-5)
    assert_mean_close([each[0] for each in psi], (0.8 / 3 + 1 / 18) / (0.8 / 2 + 1 / 6))


@pytest.mark.parametrize(("trials", "probability"), [(7, 0.3), (60, 0.2), (500, 0.97), (10**11, 0.4)])
def test_allocation_is_binomial(trials, probability):
    exposures = np.tile([probability, 1 - probability], (100_000, 1))
    by_document, by_term = allocate_counts(
        create_rng_state(0), np.full((len(exposures), 1), trials), exposures, np.ones((1, 2))
    )
    assert np.array_equal(by_document.sum(0), by_term[0])
    law = stats.binom(trials, probability)
    quantiles = law.ppf([0.001, 0.02, 0.2, 0.5, 0.8, 0.98])
    assert_mean_close(by_document[:, :1] <= quantiles, law.cdf(quantiles))


@pytest.mark.parametrize("dispersion", [1e-6, 0.02, 5.0])
def test_the_log_likelihood_is_negative_binomial(dispersion):
    rng = np.random.default_rng(0)
    dispersion = dispersion * rng.lognormal(size=21)
    parameters = Parameters(rng.gamma(1, 300, (30, 3)), rng.dirichlet(np.ones(21), 3).T, dispersion)
    means = parameters.exposures @ parameters.components.T
    table = rng.poisson(means)
    expected = stats.nbinom.logpmf(table, 1 / dispersion, 1 / (1 + dispersion * means)).sum()
    expected -= stats.poisson.logpmf(table, table).sum()
    actual = Factorization(table, create_rng_state(0)).compute_log_likelihood(parameters)
    assert actual == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_overdispersion_is_detected_only_where_it_was_planted(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 9), rng.integers(40, 200), rng.integers(30, 120)
    assert is_overdispersed(plant_noisy_table(*shape, 3000, 0.03, seed)[0])
    assert not is_overdispersed(plant_noisy_table(*shape, 3000 * 10 ** (seed % 4), 0, seed)[0])


@pytest.mark.parametrize("seed", range(5))
def test_a_multinomial_table_with_nearly_as_many_components_as_documents_stays_multinomial(seed):
    assert not is_overdispersed(plant_noisy_table(8, 10, 100, 100_000, 0, seed)[0])
    assert is_overdispersed(plant_noisy_table(8, 10, 100, 100_000, 0.03, seed)[0])


def test_more_components_than_documents_are_not_taken_for_noise():
    light = planted(30, 20, 2000, 5000, seed=0)[0]
    assert is_dense_table(light) and not is_overdispersed(light)
    heavy = ph.Corpus(planted(30, 20, 200, 50_000, seed=0)[0])
    likelihoods = [resolve_model(ph.Admixture(size), heavy, "auto").likelihood for size in (5, 30)]
    assert likelihoods == ["overdispersed", "multinomial"]


def test_tiny_and_light_tables_are_never_overdispersed():
    assert not is_overdispersed(plant_noisy_table(2, 200, 6, 3000, 1.0, 0)[0])
    assert not is_overdispersed(plant_noisy_table(2, 200, 300, 100, 1.0, 0)[0])
    assert not is_overdispersed(sp.csr_matrix(1000 * np.eye(40, dtype=int)))
