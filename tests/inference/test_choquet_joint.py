"""The samplers whose documents share a sparse prior or a dispersion, against other ways to the posterior."""

import numpy as np
import pytest
import scipy.sparse as sp

import ppl_hdp as ph
from ppl_hdp.diagnostics.convergence import ess
from ppl_hdp.inference.choquet.joint import JointChain, JointSampler
from ppl_hdp.inference.choquet.sweeps import Prior
from ppl_hdp.numerics.randomness import create_rng_state
from ppl_hdp.numerics.threads import serial
from tests.support import assert_mean_close

VERTICES = np.array([[0.7, 0.2, 0.1, 0], [0.1, 0.5, 0.3, 0.1], [0.2, 0.2, 0.2, 0.4], [0.5, 0.3, 0.1, 0.1]])
COUNTS = np.array([[7, 1, 0, 0], [1, 4, 2, 3]])


def draw_sparse_prior(rng, size, document_count):
    """(draw, document, vertex) exposures. A document may have none."""
    mean = rng.beta(1, 4 / 12, (size, 1, 1)).clip(1e-9, 1 - 1e-9)
    prevalences = rng.beta(mean, 1 - mean, (size, 1, 4))
    shape = size, document_count, 4
    return (
        (rng.random(shape) < prevalences) * rng.standard_exponential(shape) / rng.gamma(2, 0.5, (size, 1, 4))
    )


def summarize(weights):
    return np.concatenate([weights, weights > 0, weights[:, :1] * weights[:, 1:]], axis=1).reshape(
        len(weights), -1
    )


def integrate_posterior(exposures, dispersion, rng):
    """By importance sampling from the prior."""
    exposures = exposures[exposures.any(2).all(1)]
    rates = exposures @ VERTICES + 1e-300
    if dispersion:
        rates *= rng.standard_gamma(1 / dispersion, rates.shape)
    likelihoods = np.exp((COUNTS * np.log(rates / rates.sum(2, keepdims=True))).sum((1, 2)))
    return likelihoods @ summarize(exposures / exposures.sum(2, keepdims=True)) / likelihoods.sum()


@pytest.mark.filterwarnings("ignore:The Choquet measure is not unique")
@pytest.mark.parametrize(("alpha", "dispersion"), [(None, None), (None, 0.3), (4, 0.3), (2, 0.3)])
def test_matches_importance_sampling(alpha, dispersion):
    rng = np.random.default_rng(0)
    is_sparse = alpha is None
    exposures = (
        draw_sparse_prior(rng, 500_000, 2) if is_sparse else rng.standard_gamma(alpha / 4, (200_000, 2, 4))
    )
    expected = integrate_posterior(exposures, dispersion, rng)
    options = {"likelihood": "overdispersed", "dispersion": dispersion} if dispersion else {}
    model = ph.Choquet(VERTICES, alpha, prior="sparse" if is_sparse else "dirichlet", **options)
    run = ph.fit(model, COUNTS, chains=1, draws=6000 if is_sparse else 3000, seed=0, progress=False)._run
    assert_mean_close(summarize(run.weights[0]), expected)
    if is_sparse and not dispersion:
        refined = run._refine(run._sampler, np.array([True, False]), serial, lambda fraction: None)
        assert not np.array_equal(refined.weights[:, :, 0], run.weights[:, :, 0])
        assert_mean_close(summarize(refined.weights[0]), expected)


def sample_fixed_prior(vertices, counts, prevalence, document_count, sweep_count):
    """(draw, vertex) weights of many copies of one document."""
    ones = np.ones(len(vertices))
    prior = Prior(prevalence * ones, (1 - prevalence) * ones, ones, np.empty(0), False)
    sampler = JointSampler(ph.Choquet(vertices), sp.csr_matrix([counts] * document_count), prior).tune()
    chain = JointChain(sampler, create_rng_state(1))
    draws = []
    for _ in range(sweep_count):
        exposures = chain.sweep(sampler.pilot_state, np.ones(document_count, np.int64), prior).exposures
        draws.append(exposures / exposures.sum(1, keepdims=True))
    return np.concatenate(np.stack(draws, axis=1))


@pytest.mark.parametrize("tokens", [10**4, 10**10])
def test_presence_matches_quadrature_at_any_length(tokens):
    vertices = np.array([[0.5, 0.3, 0.2], [0.3, 0.3, 0.4]])
    deviation = 2.5 / np.sqrt(tokens)
    counts = np.round(tokens * np.array([1 - 3 * deviation, 3 * deviation]) @ vertices).astype(int)
    weights = (np.arange(4000) + 0.5) / 4000 * 12 * deviation
    ratios = np.exp(np.log1p(np.outer(weights, vertices[1] / vertices[0] - 1)) @ counts)
    odds = ratios.mean() * 12 * deviation
    prevalence = 1 / (1 + odds)  # which makes presence a coin toss
    draws = sample_fixed_prior(vertices, counts, prevalence, 100, 400)[:, 1]
    assert_mean_close(draws > 0, 0.5)
    assert_mean_close(draws / deviation, 0.5 * ratios @ weights / ratios.sum() / deviation)


@pytest.mark.filterwarnings("ignore:The Choquet measure is not unique")
def test_swaps_identical_vertices_in_a_long_document():
    vertices = VERTICES[[0, 0, 1, 2]]
    counts = np.round(1e8 * np.array([0.6, 0, 0.4, 0]) @ vertices).astype(int)
    is_present = sample_fixed_prior(vertices, counts, 0.01, 1, 2000)[:, 0] > 0
    assert_mean_close(is_present, 0.5)
    assert ess(is_present[None]) > 400


@pytest.mark.filterwarnings("ignore:The Choquet measure is not unique")
def test_the_program_has_the_sparse_prior():
    import jax
    from numpyro import handlers

    def simulate(key):
        sites = handlers.trace(handlers.seed(ph.Choquet(VERTICES), key)).get_trace(num_documents=2)
        excess = sites["score"]["value"] + jax.numpy.log(sites["prevalence"]["value"])
        return sites["weights"]["value"], (excess.max(1) > 0).all()

    weights, is_valid = map(
        np.asarray, jax.jit(jax.vmap(simulate))(jax.random.split(jax.random.key(0), 5000))
    )
    exposures = draw_sparse_prior(np.random.default_rng(0), 200_000, 2)
    exposures = exposures[exposures.any(2).all(1)]
    expected = exposures / exposures.sum(2, keepdims=True)
    assert_mean_close(summarize(weights[is_valid]), summarize(expected).mean(0))
    assert_mean_close(weights[is_valid, 0] ** 2, (expected[:, 0] ** 2).mean(0))
