from fractions import Fraction
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

from ppl_hdp.geometry import extreme_points, screening


def find_hull_exactly(points):
    """The hull of points of the 2-simplex by a monotone chain, without rounding."""
    exact = [[Fraction(x) for x in row] for row in points]
    planar = sorted((a / (a + b + c), b / (a + b + c), i) for i, (a, b, c) in enumerate(exact))
    found = set()
    for ordered in (planar, planar[::-1]):
        chain = []
        for x, y, index in ordered:
            while len(chain) > 1:
                (ax, ay, _), (bx, by, _) = chain[-2:]
                if (bx - ax) * (y - ay) > (by - ay) * (x - ax):
                    break
                chain.pop()
            chain.append((x, y, index))
        found |= {index for *_, index in chain}
    return sorted(found)


def find_hull_by_linear_programs(points):
    lifted = np.column_stack([points, np.ones(len(points))])
    return [
        i
        for i, point in enumerate(lifted)
        if not linprog(np.zeros(len(points) - 1), A_eq=np.delete(lifted, i, 0).T, b_eq=point).success
    ]


@pytest.mark.parametrize("concentration", [0.03, 0.1, 1, 5])
@pytest.mark.parametrize("seed", range(3))
def test_is_exact_however_close_to_the_boundary(concentration, seed):
    points = np.random.default_rng(seed).gamma(concentration, size=(400, 3))
    points /= points.sum(axis=1, keepdims=True)
    assert extreme_points(points).tolist() == find_hull_exactly(points)


@pytest.mark.parametrize("dims", [2, 3, 5])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e6, 1), (0, 1e-12), (-3e9, 1e9)])
def test_agrees_with_qhull_on_points_outside_the_simplex(dims, shift, scale):
    points = np.random.default_rng(dims).normal(size=(200, dims))
    assert extreme_points(shift + scale * points).tolist() == sorted(ConvexHull(points).vertices)


def test_agrees_with_linear_programs_on_a_flat_set_in_many_dimensions():
    rng = np.random.default_rng(0)
    points = rng.dirichlet(np.ones(5), 40) @ rng.dirichlet(np.ones(60), 5)
    assert extreme_points(points).tolist() == find_hull_by_linear_programs(points)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_mixtures_of_topics_are_not_extreme(dtype):
    rng = np.random.default_rng(1)
    topics = rng.dirichlet(np.full(500, 0.2), 12)
    mixtures = np.vstack(
        [rng.dirichlet(np.ones(6), 5) @ topics[:6], topics[7] * (1 - 1e-7) + topics[8] * 1e-7]
    )
    assert extreme_points(np.vstack([topics, mixtures]).astype(dtype)).tolist() == list(range(12))


def test_duplicates_and_points_on_faces_count_once():
    points = [[0.5, 0.5, 0], [1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0.2, 0.3, 0.5], [0, 1, 0]]
    assert extreme_points(points).tolist() == [1, 3, 4]
    grid = [(x / 10, y / 10) for x in range(1, 8) for y in range(-2, 3)]
    assert extreme_points(grid).tolist() == [0, 4, 30, 34]


def test_copies_that_differ_by_rounding_leave_one():
    points = np.random.default_rng(2).dirichlet(np.ones(4), 30)
    both = extreme_points(np.vstack([points, points * (1 + 1e-15 * np.array([1, -1, 2, 0]))]))
    assert sorted(both % 30) == extreme_points(points).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_screening_agrees_with_least_squares_alone(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    points = rng.dirichlet(np.full(rng.integers(2, 7), rng.choice([0.05, 0.3, 1, 10])), 60)
    on_faces = rng.multinomial(4, points[:20]) / 4
    points = rng.permutation(np.vstack([points, points[:20], on_faces[: 20 * (seed % 2)]]))
    screened = extreme_points(points)
    skip_screening = Mock(return_value=np.full(len(points), screening.UNDECIDED))
    monkeypatch.setattr(screening, "screen_points", skip_screening)
    assert screened.tolist() == extreme_points(points).tolist()
    skip_screening.assert_called_once()


def test_screening_classifies_all_points_in_general_position():
    points = np.random.default_rng(0).dirichlet(np.ones(5), 3000)
    statuses = screening.screen_points(points, 1e-10)
    assert np.flatnonzero(statuses != screening.INSIDE).tolist() == sorted(ConvexHull(points[:, 1:]).vertices)
    assert not (statuses == screening.UNDECIDED).any()


def test_degenerate_sets():
    assert extreme_points([[0.3, 0.7]]).tolist() == [0]
    assert extreme_points([[2.0, 5.0]] * 3).tolist() == [0]
    assert extreme_points([[3], [1], [2], [7]]).tolist() == [1, 3]
    assert extreme_points([[0, 0], [2, 2], [1, 1]]).tolist() == [0, 1]


@pytest.mark.parametrize("points", [[], [1, 2], [[1, np.nan]], [["a", "b"]], [[1, 2], [3]]])
def test_refuses_what_is_no_table_of_numbers(points):
    with pytest.raises(ValueError, match="points"):
        extreme_points(points)
