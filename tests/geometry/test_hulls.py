import numpy as np
import pytest
from scipy.optimize import minimize

from ppl_hdp import geometry

VERTICES = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]])


@pytest.mark.parametrize(("size", "terms"), [(1, 4), (3, 3), (4, 300), (20, 20)])
def test_choquet_measure_inverts_mixing(size, terms):
    rng = np.random.default_rng(size)
    vertices = rng.dirichlet(np.ones(terms), size)
    weights = rng.dirichlet(np.full(size, 0.2), 10)
    np.testing.assert_allclose(geometry.choquet_measure(weights @ vertices, vertices), weights, atol=1e-9)
    np.testing.assert_allclose(geometry.choquet_measure(vertices[0], vertices), np.eye(size)[0], atol=1e-9)


def test_choquet_measure_names_dependent_vertices_and_outside_points():
    vertices = np.vstack([np.eye(4)[:3], [0.5, 0, 0.5, 0]])
    assert geometry.dependent_vertices(vertices).tolist() == [0, 2, 3]
    with pytest.raises(ValueError, match="not unique: vertices '0', '2', '3' "):
        geometry.choquet_measure([0.2, 0.3, 0.5, 0], vertices)
    square = [[0, 0], [0, 1], [1, 0], [1, 1]]  # all extreme, and still no simplex
    with pytest.raises(ValueError, match="not unique"):
        geometry.choquet_measure([0.5, 0.5], square)
    with pytest.raises(ValueError, match="outside the hull"):
        geometry.choquet_measure([1, 0, 0], VERTICES)
    with pytest.raises(ValueError, match="2 coordinates"):
        geometry.choquet_measure([1, 0], VERTICES)


@pytest.mark.parametrize(("size", "dims"), [(8, 3), (4, 9)])
def test_distance_agrees_with_a_general_optimiser(size, dims):
    rng = np.random.default_rng(dims)
    vertices = rng.normal(size=(size, dims))
    for point in 2 * rng.normal(size=(4, dims)):
        best = minimize(
            lambda weights, point=point: ((weights @ vertices - point) ** 2).sum(),
            np.full(size, 1 / size),
            bounds=[(0, 1)] * size,
            constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
            tol=1e-12,
        )
        assert geometry.distance_to_hull(point, vertices) == pytest.approx(np.sqrt(best.fun), abs=1e-5)


def test_hausdorff_distance_is_between_hulls_and_at_most_root_two():
    corners = np.eye(3)
    assert geometry.hausdorff_distance(corners[:1], corners[1:2]) == pytest.approx(np.sqrt(2))
    assert geometry.hausdorff_distance(corners, corners[:2]) == pytest.approx(np.sqrt(1.5))
    assert geometry.hausdorff_distance(corners, np.vstack([corners, VERTICES])) < 1e-12


@pytest.mark.parametrize(("size", "expected"), [(100, 0.170), (1000, 0.053), (10_000, 0.016)])
def test_random_hulls_tend_to_the_simplex(size, expected):
    rng = np.random.default_rng(size)
    gaps = [geometry.hausdorff_distance(rng.dirichlet(np.ones(3), size), np.eye(3)) for _ in range(40)]
    assert np.mean(gaps) == pytest.approx(expected, abs=4 * np.std(gaps) / np.sqrt(40) + 5e-4)


def test_principal_components_keep_no_direction_of_rounding_noise():
    rng = np.random.default_rng(0)
    points = rng.dirichlet(np.ones(3), 30) @ rng.dirichlet(np.ones(50), 3)
    scores, explained = geometry.principal_components(points, 5)
    assert scores.shape == (30, 2)
    assert explained.sum() == pytest.approx(1)
    assert geometry.extreme_points(scores).tolist() == geometry.extreme_points(points).tolist()
