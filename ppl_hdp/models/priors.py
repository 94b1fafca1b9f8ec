"""Concentration parameters: a fixed number, one of the default priors, or any NumPyro distribution."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

MIN_VALUE = 1e-10
MAX_VALUE = 1e10
# For genotypes: the log-normal prior of a component's (1 - F) / F, where F is its drift.
DRIFT_LOG_MEAN = math.log(10)
DRIFT_LOG_SCALE = 2.0
LOG_DISPERSION_BOUNDS = (-25.0, 10.0)  # those of the terms are clipped to this range
_GRID_POINTS = 2**14

Hyperparameter = Any  # a number, a GammaPrior, a TabulatedPrior or a NumPyro distribution


@dataclass(frozen=True)
class GammaPrior:
    """A Gamma prior that needs no import of NumPyro.

    Parameters
    ----------
    concentration, rate : float
        The shape and the inverse scale: the mean is concentration / rate.
    """

    concentration: float
    rate: float


@dataclass(frozen=True, eq=False)
class TabulatedPrior:
    """The log density of log(x) on an even grid of log(x): the form that compiled code and files hold."""

    lower: float
    upper: float
    log_density: np.ndarray


def is_fixed(value: Hyperparameter) -> bool:
    return isinstance(value, Real)


def validate_concentration(name: str, value: Hyperparameter) -> Hyperparameter:
    """`value`, with a number as a float, or a ValueError that names it."""
    if isinstance(value, GammaPrior | TabulatedPrior):
        return value
    if hasattr(value, "log_prob"):
        if value.batch_shape or value.event_shape or value.is_discrete or _get_support(value)[0] < 0:
            raise ValueError(f"the prior of {name} must be a continuous distribution of one positive number")
        return value
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "iuf" or not MIN_VALUE <= number <= MAX_VALUE:
        raise ValueError(
            f"{name} must be a number from {MIN_VALUE:g} to {MAX_VALUE:g} or a NumPyro distribution, "
            f"not {value!r}"
        )
    return float(number)


def tabulate(prior: Hyperparameter) -> TabulatedPrior:
    """Any prior as a table, over the part of its support between MIN_VALUE and MAX_VALUE."""
    if isinstance(prior, TabulatedPrior):
        return prior
    low, high = (0.0, math.inf) if isinstance(prior, GammaPrior) else _get_support(prior)
    # The margin keeps the ends of the grid inside an open support.
    lower = math.log(max(low, MIN_VALUE)) + 1e-6
    upper = math.log(min(high, MAX_VALUE)) - 1e-6
    log_x = np.linspace(lower, upper, _GRID_POINTS)
    if isinstance(prior, GammaPrior):
        return TabulatedPrior(lower, upper, prior.concentration * log_x - prior.rate * np.exp(log_x))

    import jax

    with jax.enable_x64():
        log_density = np.asarray(prior.log_prob(np.exp(log_x)), dtype=float) + log_x
    return TabulatedPrior(lower, upper, np.nan_to_num(log_density, nan=-1e300, neginf=-1e300))


def _get_support(distribution: Any) -> tuple[float, float]:
    support = distribution.support
    return float(getattr(support, "lower_bound", -math.inf)), float(getattr(support, "upper_bound", math.inf))
