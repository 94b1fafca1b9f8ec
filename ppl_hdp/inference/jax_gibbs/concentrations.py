"""The conditionals of alpha, beta and gamma given table counts, in float32.

Each is prior(x) x^tables prod Gamma(y + start) / Gamma(y + start + size), with y = scale x. Float32 cannot
hold the differences of those log gammas, so each ratio gets an auxiliary w ~ Beta(y + start, size). That
leaves prior(x) x^tables exp(y sum log w), which is slice-sampled relative to the current x.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ppl_hdp.inference.jax_gibbs.layout import Array
from ppl_hdp.inference.jax_gibbs.randomness import (
    draw_exponential,
    draw_log_gamma,
    draw_seeds,
    draw_uniform,
    split_key,
)
from ppl_hdp.inference.jax_gibbs.state import MIN_LOG_DENSITY, Priors

_SLICE_WIDTH = 6.0  # in log x
_MAX_SLICE_STEPS = 100
_STIRLING_SHIFT = 4  # the series is then accurate to 1e-6


class Conditional(NamedTuple):
    tables: Array
    scaled_value: Array  # y
    sizes: Array  # a size of 0 contributes nothing
    starts: Array | float = 0.0


class _Slice(NamedTuple):
    step_count: jax.Array
    left: jax.Array
    right: jax.Array
    accepted: jax.Array  # NaN until a proposal is accepted


def draw_concentrations(
    key: jax.Array, priors: Priors, values: Array, conditionals: list[Conditional]
) -> jax.Array:
    """All three at once: given the table counts they are independent."""
    auxiliary_key, slice_key = split_key(key, 2)
    sizes = jnp.concatenate([each.sizes.astype(jnp.float32) for each in conditionals])
    starts = [jnp.broadcast_to(each.scaled_value + each.starts, each.sizes.shape) for each in conditionals]
    first, second = draw_log_gamma(auxiliary_key, jnp.stack([jnp.concatenate(starts), jnp.maximum(sizes, 1)]))
    decrements = jnp.where(sizes > 0, jax.nn.softplus(second - first), 0)
    parts = jnp.split(decrements, np.cumsum([len(each.sizes) for each in conditionals[:-1]]))
    rates = jnp.stack(
        [each.scaled_value * part.sum() for each, part in zip(conditionals, parts, strict=True)]
    )
    tables = jnp.stack([each.tables for each in conditionals]).astype(jnp.float32)
    shifts = _run_slice_step(draw_seeds(slice_key, values.shape), priors, jnp.log(values), tables, rates)
    return jnp.where(priors.is_learnt, values * jnp.exp(shifts), values)


def compute_log_rising_factorial(start: Array, size: Array) -> jax.Array:
    """log Gamma(start + size) / Gamma(start), by Stirling's series: a difference would cancel all digits."""

    def compute_series(value: Array) -> Array:
        return (1 / 12 - 1 / (360 * value**2)) / value

    shifted = start + _STIRLING_SHIFT
    end = shifted + size
    leading = (shifted - 0.5) * jnp.log1p(size / shifted) + size * (jnp.log(end) - 1)
    shift_terms = sum(jnp.log1p(size / (start + offset)) for offset in range(_STIRLING_SHIFT))
    return leading + compute_series(end) - compute_series(shifted) - shift_terms


def compute_log_prior(priors: Priors, values: Array) -> jax.Array:
    log_values = jnp.log(values)
    log_densities = _interpolate_priors(priors, log_values) + priors.maximum - log_values
    return jnp.where(priors.is_learnt, log_densities, 0).sum()


def _run_slice_step(
    seeds: jax.Array, priors: Priors, log_values: jax.Array, tables: jax.Array, rates: jax.Array
) -> jax.Array:
    """The changes of log x, by shrinking an interval of fixed width."""
    level = _interpolate_priors(priors, log_values) - draw_exponential(seeds, 0)

    def is_unfinished(state: _Slice) -> jax.Array:
        return (jnp.isnan(state.accepted) & priors.is_learnt).any() & (state.step_count < _MAX_SLICE_STEPS)

    def shrink_interval(state: _Slice) -> _Slice:
        shift = state.left + (state.right - state.left) * draw_uniform(seeds, state.step_count + 2)
        log_likelihood = tables * shift - rates * jnp.expm1(shift)
        is_inside = _interpolate_priors(priors, log_values + shift) + log_likelihood > level
        return _Slice(
            state.step_count + 1,
            jnp.where(shift < 0, shift, state.left),
            jnp.where(shift < 0, state.right, shift),
            jnp.where(jnp.isnan(state.accepted) & is_inside, shift, state.accepted),
        )

    left = -_SLICE_WIDTH * draw_uniform(seeds, 1)
    initial = _Slice(jnp.int32(0), left, left + _SLICE_WIDTH, jnp.full_like(left, jnp.nan))
    return jnp.nan_to_num(jax.lax.while_loop(is_unfinished, shrink_interval, initial).accepted)


def _interpolate_priors(priors: Priors, log_values: jax.Array) -> jax.Array:
    """A parabola through the three nearest points of each table, as `Concentration` has it."""
    last = priors.log_density.shape[1] - 1
    position = (log_values - priors.lower) / (priors.upper - priors.lower) * last
    nearest = jnp.clip(jnp.round(position).astype(jnp.int32), 1, last - 1)
    points = jnp.take_along_axis(priors.log_density, nearest[:, None] + jnp.arange(-1, 2), 1)
    left, middle, right = points.T
    offset = position - nearest
    value = middle + offset * (right - left + offset * (right - 2 * middle + left)) / 2
    return jnp.where((jnp.abs(offset) <= 1) & (points.min(1) > MIN_LOG_DENSITY), value, -jnp.inf)
