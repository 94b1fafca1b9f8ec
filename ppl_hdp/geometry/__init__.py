"""The convex geometry of mixtures: extreme points, Choquet measures, random hulls and bounds."""

from ppl_hdp.geometry.bounds import contraction_constant, exchangeability_bound
from ppl_hdp.geometry.expected import (
    asymptotic_extreme_points,
    expected_extreme_points,
    extreme_points_variance,
)
from ppl_hdp.geometry.extreme import extreme_points, hausdorff_distance
from ppl_hdp.geometry.hulls import choquet_measure, dependent_vertices, distance_to_hull, nearest_in_hull
from ppl_hdp.geometry.projection import principal_components
from ppl_hdp.geometry.random_hulls import (
    hull_growth,
    normal_limit_cdf,
    normal_limit_gap,
    simulate_extreme_points,
)

__all__ = [
    "asymptotic_extreme_points",
    "choquet_measure",
    "contraction_constant",
    "dependent_vertices",
    "distance_to_hull",
    "exchangeability_bound",
    "expected_extreme_points",
    "extreme_points",
    "extreme_points_variance",
    "hausdorff_distance",
    "hull_growth",
    "nearest_in_hull",
    "normal_limit_cdf",
    "normal_limit_gap",
    "principal_components",
    "simulate_extreme_points",
]
