import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import betainc, gammaln

from ppl_hdp.diagnostics.convergence import ess
from ppl_hdp.inference.choquet.moves import _exceeds_threshold
from ppl_hdp.inference.choquet.sampler import sample_weights
from tests.support import assert_mean_close

VERTICES = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]])
DEPENDENT = np.vstack([VERTICES, [0.4, 0.4, 0.2], [0.7, 0.2, 0.1]])
WITH_ZEROS = np.array([[0.5, 0.5, 0], [0, 0.3, 0.7], [0, 1.0, 0]])


def sample_draws(vertices, prior, counts, draws=40_000, **options):
    options = {"chains": 1, "warmup": 100, "seed": 0, **options}
    table = sp.csr_matrix(np.atleast_2d(counts))
    return sample_weights(vertices, np.asarray(prior, float), table, draws=draws, **options)[0, :, 0]


def enumerate_label_posterior(vertices, prior, counts):
    """Every table of label totals with its probability; given one, the weights are Dirichlet."""
    tables = {(0,) * len(prior): 1.0}
    for term in np.repeat(np.arange(len(counts)), counts):
        grown = {}
        for (table, mass), vertex in itertools.product(tables.items(), range(len(prior))):
            key = (*table[:vertex], table[vertex] + 1, *table[vertex + 1 :])
            grown[key] = grown.get(key, 0) + mass * vertices[vertex, term]
        tables = {key: mass for key, mass in grown.items() if mass > 0}
    shapes = np.array(list(tables)) + np.asarray(prior, float)
    logs = np.log(list(tables.values())) + gammaln(shapes).sum(axis=1)
    masses = np.exp(logs - logs.max())
    return shapes, masses / masses.sum()


def assert_exact(vertices, prior, counts):
    shapes, masses = enumerate_label_posterior(vertices, prior, counts)
    total = shapes[0].sum()
    draws = sample_draws(vertices, prior, counts).astype(float)
    mean = masses @ shapes / total
    assert_mean_close(draws, mean)
    assert_mean_close(draws**2, masses @ (shapes * (shapes + 1)) / total / (total + 1))
    assert_mean_close(draws < mean, masses @ betainc(shapes, total - shapes, mean))


def test_the_reference_posterior():
    mean = [0.496393, 0.258369, 0.245238]
    shapes, masses = enumerate_label_posterior(VERTICES, np.ones(3), [5, 3, 2])
    np.testing.assert_allclose(masses @ shapes / 13, mean, atol=1e-6)
    assert_mean_close(sample_draws(VERTICES, np.ones(3), [5, 3, 2]), mean)


@pytest.mark.parametrize(
    ("vertices", "prior", "counts"),
    [
        (VERTICES, [1, 1, 1], [30, 20, 15]),
        (VERTICES, [1, 1, 1], [1, 0, 40]),
        (VERTICES, [0.1, 0.1, 0.1], [25, 20, 15]),
        (VERTICES, [0.02, 0.5, 3], [9, 1, 1]),
        (VERTICES, [1e-4, 2e-4, 5e-4], [3, 3, 2]),
        (VERTICES, [1e4, 2e4, 5e3], [5, 3, 2]),
        (VERTICES, [0.3, 0.05, 0.8], [1, 1, 0]),
        (DEPENDENT, [1, 1, 1, 1, 1], [7, 5, 3]),
        (DEPENDENT, [0.05, 0.1, 0.2, 0.3, 0.01], [9, 5, 2]),
        (WITH_ZEROS, [0.2, 0.05, 0.5], [1, 12, 6]),
    ],
)
def test_matches_enumeration(vertices, prior, counts):
    assert_exact(vertices, prior, counts)


@pytest.mark.parametrize("seed", range(4))
def test_matches_enumeration_on_random_documents(seed):
    rng = np.random.default_rng(seed)
    vertices = rng.dirichlet(np.full(150, 0.5), 3)
    counts = rng.multinomial(rng.integers(5, 90), rng.dirichlet(np.ones(3)) @ vertices)
    assert_exact(vertices, np.exp(rng.normal(size=3)), counts)


@pytest.mark.parametrize("prior", [1.0, 0.3])
def test_matches_quadrature_at_the_boundary_with_a_million_tokens(prior):
    vertices = np.array([[0.5, 0.3, 0.2], [0.45, 0.3, 0.25]])
    counts = np.array([499_900, 300_000, 200_100])
    weight = ((np.arange(20_000) + 0.5) / 20_000) ** (1 / prior) * 0.2  # even steps of the prior's mass
    logs = np.log(np.column_stack([1 - weight, weight]) @ vertices) @ counts + (prior - 1) * np.log1p(-weight)
    density = np.exp(logs - logs.max())
    draws = sample_draws(vertices, [prior, prior], counts)[:, 1] * 1000
    assert_mean_close(draws, 1000 * density @ weight / density.sum())


@pytest.mark.parametrize("tokens", [200, 10**6, 10**12])
@pytest.mark.parametrize("vertices", [VERTICES, DEPENDENT, 0.02 * VERTICES + 0.98 / 3])
def test_mixes_at_any_length_on_close_or_dependent_vertices(vertices, tokens):
    counts = np.random.default_rng(0).multinomial(tokens, [0.6, 0.4, 0] @ vertices[:3])
    assert ess(sample_draws(vertices, np.ones(len(vertices)), counts, 4000).T[:, None]).min() > 200


def test_the_series_never_decides_otherwise_than_the_logarithms():
    import numba

    from ppl_hdp.inference.choquet.sums import expand_log_series

    @numba.njit
    def exceeds(slopes, powers, step, threshold):
        ratios = np.empty(len(slopes))
        series = expand_log_series(slopes, np.ones(len(slopes)), powers, ratios, len(slopes))
        return _exceeds_threshold(series, ratios, powers, len(slopes), step, threshold)

    rng = np.random.default_rng(0)
    for _ in range(2000):
        singles = rng.choice([0, 3, 150])
        powers = np.r_[np.ones(singles), rng.choice([-0.9, 2, 50], 2)]
        slopes = rng.uniform(-1, 1, len(powers))
        step = rng.uniform(-1, 1) ** 3
        offset = rng.choice([-1, 1]) * 10 ** rng.uniform(-8, 0)
        assert exceeds(slopes, powers, step, powers @ np.log1p(step * slopes) + offset) == (offset < 0)
