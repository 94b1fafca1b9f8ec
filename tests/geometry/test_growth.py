import numpy as np
import pytest

from ppl_hdp import geometry


def dirichlet(concentration, terms=3):
    return lambda rng, size: rng.dirichlet(np.full(terms, concentration), size)


@pytest.mark.parametrize(
    ("terms", "means"),
    [(2, [2, 2, 2, 2]), (3, [5.6579, 10.3548, 14.9689, 19.5750]), (4, [8.3996, 25.8095, 51.3616, 84.8832])],
)
def test_exact_means(terms, means):
    found = [geometry.expected_extreme_points(size, terms) for size in (10, 100, 1000, 10_000)]
    np.testing.assert_allclose(found, means, atol=5e-5)


def test_five_points_in_a_tetrahedron_match_the_closed_form():
    volume = 13 / 720 - np.pi**2 / 15015  # of a random tetrahedron within it
    assert geometry.expected_extreme_points(5, 4) == pytest.approx(5 * (1 - volume), abs=1e-7)


def test_few_points_are_all_extreme_and_unknown_means_are_refused():
    assert geometry.expected_extreme_points(7, 7) == 7
    assert geometry.simulate_extreme_points(7, 7, repeats=5, seed=0).tolist() == [7] * 5
    assert geometry.simulate_extreme_points(6, 5, repeats=50, seed=0).min() >= 5
    with pytest.raises(ValueError, match="no exact mean"):
        geometry.expected_extreme_points(100, 5)


@pytest.mark.parametrize("terms", [2, 3, 4])
def test_the_asymptotic_formula_is_the_leading_term_of_the_exact_mean(terms):
    """The mean tends to a polynomial of degree J - 2 in log n; that difference isolates its leading term."""
    sizes = [10**4, 10**5, 10**6]
    exact = [geometry.expected_extreme_points(size, terms) for size in sizes]
    asymptotic = [geometry.asymptotic_extreme_points(size, terms) for size in sizes]
    np.testing.assert_allclose(np.diff(asymptotic, terms - 2), np.diff(exact, terms - 2), rtol=5e-3)


@pytest.mark.parametrize(
    ("terms", "concentration", "size", "repeats", "mean", "error"),
    [
        (5, 1, 100, 20, 45.1, 0.1),
        (5, 1, 1000, 10, 120.8, 0.3),
        (5, 1, 10_000, 3, 246.9, 0.6),
        (3, 0.1, 100, 60, 12.76, 0.04),
        (3, 0.1, 1000, 30, 19.53, 0.09),
        (3, 0.1, 10_000, 15, 26.3, 0.2),
        (3, 5, 100, 60, 9.22, 0.03),
        (3, 5, 1000, 30, 12.22, 0.04),
        (3, 5, 10_000, 15, 14.99, 0.09),
    ],
)
def test_simulated_means(terms, concentration, size, repeats, mean, error):
    sampler = dirichlet(concentration, terms)
    counts = geometry.simulate_extreme_points(size, terms, sampler, repeats=repeats, seed=0)
    variance = mean * (0.5 if terms == 3 else 1)  # about; too few repeats to estimate it
    assert abs(counts.mean() - mean) < 4 * np.sqrt(variance / repeats + error**2)


def test_variance_and_normal_limit():
    assert geometry.extreme_points_variance(100) == pytest.approx(3.5728, abs=5e-5)
    counts = geometry.simulate_extreme_points(100, 3, repeats=600, seed=0)
    assert counts.var() == pytest.approx(3.5728, rel=4 * np.sqrt(2 / 600))
    assert geometry.normal_limit_gap(counts) < 0.06  # about 0.1 without the continuity correction
    assert geometry.normal_limit_gap(np.random.default_rng(0).geometric(0.2, 600)) > 0.1


def test_growth_gives_the_ratio_to_the_uniform_case():
    row = geometry.hull_growth([100], 3, dirichlet(0.1), repeats=60, seed=0).loc[100]
    assert row["uniform"] == pytest.approx(10.3548, abs=1e-4)
    assert abs(row["ratio"] - 12.76 / 10.3548) < 4 * row["ratio_se"] < 0.15
    row = geometry.hull_growth([30], 5, dirichlet(1, 5), repeats=20, seed=0).loc[30]
    assert abs(row["ratio"] - 1) < 4 * row["ratio_se"] < 0.2
    with pytest.raises(ValueError, match="shape"):
        geometry.hull_growth([10], 4, dirichlet(1, 3))


def test_exchangeability_bound():
    assert geometry.exchangeability_bound(10, 3) == pytest.approx(7 / 25)
    assert geometry.exchangeability_bound(100, 10) == pytest.approx(0.37184349, abs=5e-9)
    assert geometry.exchangeability_bound(365, 23) == pytest.approx(0.50729723, abs=5e-9)
    assert geometry.exchangeability_bound(5, 1) == 0
    assert geometry.exchangeability_bound(10**15, 2) == pytest.approx(1e-15, rel=1e-9, abs=0)
    with pytest.raises(ValueError, match="cannot exceed"):
        geometry.exchangeability_bound(3, 4)


def test_contraction_constants():
    assert geometry.contraction_constant([0.5, 0.3, 0.2]) == pytest.approx(0.7663, abs=5e-5)
    assert geometry.contraction_constant([0.5, 0.3, 0.2], of="mean") == pytest.approx(0.5419, abs=5e-5)
