import itertools
import tracemalloc

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
import scipy.sparse as sp
from numpyro import handlers
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import stats

import ppl_hdp as ph
from ppl_hdp.models.cells import as_cells, log_likelihood
from ppl_hdp.models.distributions import build_prior_distribution
from ppl_hdp.models.priors import GammaPrior, tabulate
from ppl_hdp.models.programs import mixture
from ppl_hdp.models.simplex import convert_to_raw
from ppl_hdp.models.simulation import draw_counts, simulate
from ppl_hdp.models.sticks import sample_gem
from tests.support import TINY, assert_mean_close


def test_predictive_simulates_corpora_with_the_models_moments():
    predictive = Predictive(ph.HDP(3, alpha=2.0, beta=0.5, gamma=1.0), num_samples=3000, parallel=True)
    sites = jax.device_get(
        jax.jit(lambda key: predictive(key, lengths=np.array([2, 0, 9]), num_terms=4))(jax.random.key(0))
    )
    assert (sites["counts"].sum(-1) == [2, 0, 9]).all()
    assert_mean_close(sites["psi"], [0.5, 0.25, 0.25])
    same_topic = 1 / 3 + 2 / 3 * (1 / 3 + 2 / 9)  # copied within the document, or drawn twice from psi
    assert_mean_close(sites["counts"][:, 0].max(-1) == 2, same_topic * 1.5 / 3 + (1 - same_topic) / 4)


def test_short_and_long_simulated_documents_have_multinomial_moments():
    rng = np.random.default_rng(0)
    theta = rng.dirichlet(np.ones(3), 4)
    phi = rng.dirichlet(np.ones(12), 3)
    lengths = np.array([2, 10**9, 0, 1])
    counts = draw_counts(rng, np.tile(theta, (20_000, 1)), phi, np.tile(lengths, 20_000))
    draws = counts.toarray().reshape(-1, 4, 12)
    assert (draws.sum(-1) == lengths).all()
    mean = lengths[:, None] * theta @ phi
    assert_mean_close(draws, mean)
    assert_mean_close((draws - mean) ** 2, mean * (1 - theta @ phi))


def test_simulate_allocates_no_dense_table():
    model = ph.Admixture(3, alpha=1.0, beta=0.1, symmetric=True)
    tracemalloc.start()
    try:
        counts = simulate(model, 4000, 10_000, 5).counts
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert counts.shape == (4000, 10_000) and counts.sum() == 20_000
    assert peak_bytes < 4000 * 10_000


def test_simulated_counts_have_the_multinomial_density():
    model = ph.Admixture(2, alpha=1.0, beta=1.0, symmetric=True)
    simulation = simulate(model, 3, 4, [5, 0, 9])
    values = simulation.truth | {"counts": simulation.counts.toarray()}
    site = log_density(model, (), {"lengths": np.array([5, 0, 9]), "num_terms": 4}, values)[1]["counts"]
    expected = stats.multinomial.logpmf(values["counts"], [5, 0, 9], values["theta"] @ values["phi"])
    np.testing.assert_allclose(site["fn"].log_prob(site["value"]), expected, atol=1e-4)


@pytest.mark.parametrize("length", [-1, 2.5, [1, 2]])
def test_simulate_refuses_bad_lengths(length):
    with pytest.raises(ValueError, match="length"):
        simulate(ph.Admixture(2), 3, 4, length)


def test_a_call_without_counts_or_sizes_says_what_it_needs():
    with pytest.raises(ValueError, match="lengths="):
        jax.eval_shape(handlers.seed(ph.Admixture(2, 1.0, 1.0, symmetric=True), 0))


@pytest.mark.parametrize("shape", [(4, 5), (300, 400)], ids=["by product", "by gathering"])
def test_likelihood_equals_the_dense_sum(shape):
    rng = np.random.default_rng(0)
    counts = rng.poisson(min(1, 200 / np.prod(shape)), shape)
    theta = rng.dirichlet(np.ones(3), shape[0])
    phi = rng.dirichlet(np.ones(shape[1]), 3)
    found = jax.jit(log_likelihood)(as_cells(sp.csr_matrix(counts)), theta, phi)
    np.testing.assert_allclose(found, (counts * np.log(theta @ phi)).sum(1), rtol=1e-5)


def test_no_array_of_the_density_or_its_gradient_is_as_large_as_the_table():
    documents = 20_000
    terms = 30_000
    topics = 50
    rng = np.random.default_rng(0)
    cells = rng.integers(0, documents, 400_000), rng.integers(0, terms, 400_000)
    counts = sp.csr_matrix((np.ones(400_000, int), cells), (documents, terms))
    shapes = {"theta_raw": (documents, topics), "phi_raw": (topics, terms), "psi_raw": (topics - 1,)}
    gradient = jax.grad(lambda sites: log_density(ph.HDP(topics, 1.0, 1.0, 1.0), (counts,), {}, sites)[0])
    traced = jax.make_jaxpr(gradient)(
        {name: jax.ShapeDtypeStruct(shape, "float32") for name, shape in shapes.items()}
    )

    def sizes(jaxpr):
        for equation in jaxpr.eqns:
            yield from (variable.aval.size for variable in equation.outvars)
            for inner in equation.params.values():
                yield from sizes(getattr(inner, "jaxpr", inner)) if hasattr(inner, "eqns") else ()

    assert max(sizes(traced.jaxpr)) <= (documents + terms) * topics


def test_density_and_gradient_stay_finite_from_tiny_to_huge_concentrations():
    def program(alpha, beta, gamma):
        mixture(alpha * sample_gem("psi", gamma, 4), beta, TINY)

    evaluate = jax.jit(
        jax.value_and_grad(lambda values, sites: log_density(program, values, {}, sites)[0], (0, 1))
    )
    rng = np.random.default_rng(0)
    for values in itertools.product([1e-6, 1.0, 1e4], repeat=3):
        drops = rng.exponential(size=3) / values[2]
        sites = {"psi_raw": drops + np.log(-np.expm1(-drops))}
        psi = np.exp(-np.r_[0, drops.cumsum()]) * np.r_[-np.expm1(-drops), 1]
        for name, shapes in {
            "theta_raw": np.tile(values[0] * psi, (3, 1)),
            "phi_raw": np.full((4, 3), values[1]),
        }.items():
            logs = np.log(rng.gamma(shapes + 1)) - rng.exponential(size=shapes.shape) / np.maximum(
                shapes, 1e-25
            )
            sites[name] = convert_to_raw(logs - logs.max(1, keepdims=True))
        assert all(np.isfinite(part).all() for part in jax.tree.leaves(evaluate(values, sites))), values


def test_a_saved_prior_is_the_distribution_it_was_made_from():
    points = np.array([0.2, 1.0, 6.0])

    def evaluate(key):
        law = build_prior_distribution(tabulate(GammaPrior(2.0, 0.5)))
        return law.log_prob(points), law.sample(key, (2000,))

    log_prob, draws = jax.jit(evaluate)(jax.random.key(0))
    np.testing.assert_allclose(log_prob, stats.gamma(2, scale=2).logpdf(points), atol=1e-3)
    assert_mean_close(draws, 4.0)
    assert isinstance(build_prior_distribution(GammaPrior(1.0, 1.0)), dist.Gamma)
