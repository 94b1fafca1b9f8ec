from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp

from ppl_hdp.inference.em import optimizer as em
from ppl_hdp.inference.em.initialization import SuccessiveProjectionInitializer
from ppl_hdp.numerics.threads import build_parallel_map
from tests.support import planted, recovery_error


def initialize_factors(counts, size):
    return SuccessiveProjectionInitializer(counts, size, np.random.default_rng(0)).start(size)


def run_plain_em(counts, factors, iterations):
    counts = counts.toarray()
    (weights, components) = factors
    for _ in range(iterations):
        ratios = counts / np.maximum(weights @ components, 1e-300)
        weights, components = weights * (ratios @ components.T), components * (weights.T @ ratios)
        weights, components = (factor / factor.sum(1, keepdims=True) for factor in (weights, components))
    return weights, components


def compute_log_likelihood(counts, factors):
    cells = counts.tocoo()
    return cells.data @ np.log((factors[0].astype(float) @ factors[1])[cells.row, cells.col])


@pytest.mark.parametrize("size", [1, 4, 16, 19])
def test_reports_its_likelihood_and_beats_twice_as_many_plain_steps(size):
    counts, _ = planted(5, 80, 60, 100, seed=size, sharpness=0.5)
    start = initialize_factors(counts, size)
    solver = em.EM(counts)
    solver.tolerance = 0
    fit = solver.run(start, max_iterations=30)
    assert fit.objective == pytest.approx(compute_log_likelihood(counts, fit.factors), rel=1e-6)
    assert fit.objective >= compute_log_likelihood(counts, run_plain_em(counts, start, 60)) - 0.1
    for factor in fit.factors:
        np.testing.assert_allclose(factor.sum(axis=1), 1, rtol=1e-5)


def test_ends_at_a_fixed_point_of_plain_em_and_recovers_the_topics():
    counts, truth = planted(6, 300, 200, 150, seed=0)
    fit = em.EM(counts).anneal(initialize_factors(counts, 6))
    assert fit.converged
    assert compute_log_likelihood(counts, run_plain_em(counts, fit.factors, 10)) - fit.objective < 2
    assert recovery_error(truth, fit.factors.components).max() < 0.1


def test_more_components_than_terms_reach_the_saturated_likelihood():
    counts = sp.csr_matrix(np.random.default_rng(0).integers(1, 30, (20, 3)))
    saturated = compute_log_likelihood(
        counts, (counts.toarray() / counts.toarray().sum(1, keepdims=True), np.eye(3))
    )
    assert em.EM(counts).anneal(initialize_factors(counts, 7)).objective == pytest.approx(saturated, abs=0.5)


def test_threads_and_blocks_change_nothing(monkeypatch):
    counts, _ = planted(3, 60, 40, 50, seed=0)
    whole = em.EM(counts).anneal(initialize_factors(counts, 3))
    monkeypatch.setattr(em, "_BLOCK_CELLS", 100)
    with ThreadPoolExecutor(3) as pool:
        split = em.EM(counts, build_parallel_map(pool, 3)).anneal(initialize_factors(counts, 3))
    np.testing.assert_array_equal(whole.factors.weights, split.factors.weights)
