"""The geometry, beside SciPy and scikit-learn. Qhull is given only points that it counts correctly."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import ConvexHull
from sklearn.decomposition import PCA

from benchmarks.calls.jobs import Job
from ppl_hdp import geometry

SHAPES = {  # points, terms
    "100 points, 3 terms": (100, 3),
    "100,000 points, 3 terms": (100_000, 3),
    "10,000 points, 5 terms": (10_000, 5),
    "1,000 points, 8 terms": (1000, 8),
    "300 points, 20,000 terms": (300, 20_000),
}
REPEATS = 10


def build_jobs(shape: tuple[int, int], directory: Path) -> Iterator[Job]:
    size, terms = shape
    rng = np.random.default_rng(0)
    points = rng.dirichlet(np.ones(terms), size)
    low = terms < 10
    yield Job(
        "`extreme_points`",
        lambda: geometry.extreme_points(points),
        {"Qhull": lambda: ConvexHull(points[:, 1:]).vertices} if low else {},
    )
    if terms <= 5:

        def count_with_qhull() -> list[int]:
            samples = (rng.dirichlet(np.ones(terms), size) for _ in range(REPEATS))
            return [len(ConvexHull(item[:, 1:]).vertices) for item in samples]

        yield Job(
            "`simulate_extreme_points`",
            lambda: geometry.simulate_extreme_points(size, terms, repeats=REPEATS, seed=0),
            {"Qhull": count_with_qhull},
        )
    vertices = points[: min(terms, 20)]
    mixtures = rng.dirichlet(np.ones(len(vertices)), size) @ vertices
    yield Job(
        "`choquet_measure`",
        lambda: geometry.choquet_measure(mixtures, vertices),
        {"SciPy's nnls": lambda: [nnls(vertices.T, point) for point in mixtures]},
    )
    yield Job("`distance_to_hull`", lambda: geometry.distance_to_hull(points, vertices))
    yield Job("`hausdorff_distance`", lambda: geometry.hausdorff_distance(points, vertices))
    yield Job(
        "`principal_components`",
        lambda: geometry.principal_components(points, 2),
        {"scikit-learn": lambda: PCA(2).fit_transform(points)},
    )
