"""Random variates that XLA fuses into the loops that use them.

A key is two 32-bit words. Each draw has a seed, which is a hash of a key and the draw's index, and its
uniforms are hashes of that seed and a counter. Threefry would take ten times as long to run and to compile.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

_MAX_UNIFORM = np.float32(1 - 2**-24)
_MAX_GAMMA_ATTEMPTS = 32  # each succeeds with probability 0.95 or more, unless the shape is NaN


class _GammaAttempt(NamedTuple):
    attempt_count: jax.Array
    log_cubes: jax.Array  # NaN until accepted


def draw_seeds(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The barrier keeps XLA from recomputing a seed for each of its uniforms."""
    indices = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return jax.lax.optimization_barrier(hash_counter(hash_counter(key[0], indices) ^ key[1], key[1]))


def split_key(key: jax.Array, key_count: int) -> jax.Array:
    return draw_seeds(key, (key_count, 2))


def hash_counter(seeds: ArrayLike, counter: ArrayLike) -> jax.Array:
    """A Weyl sequence through a xorshift-multiply finalizer."""
    bits = jnp.asarray(seeds, jnp.uint32) + jnp.asarray(counter).astype(jnp.uint32) * np.uint32(0x9E3779B9)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x21F0AAAD)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x735A2D97)
    return bits ^ (bits >> 15)


def draw_uniform(seeds: ArrayLike, counter: ArrayLike) -> jax.Array:
    """In the open interval (0, 1), with a resolution of 2^-32 near 0."""
    return jnp.minimum((hash_counter(seeds, counter).astype(jnp.float32) + 0.5) * 2.0**-32, _MAX_UNIFORM)


def draw_exponential(seeds: ArrayLike, counter: ArrayLike) -> jax.Array:
    return -jnp.log1p(-draw_uniform(seeds, counter))


def draw_categorical(seeds: jax.Array, first_counter: int, weights: jax.Array) -> jax.Array:
    """An index of the last axis for each seed, as the minimum of exponentials with these rates.

    That is a single reduction, and unlike a running sum in float32 it keeps outcomes as rare as 1e-9.
    """
    exponentials = draw_exponential(seeds[..., None], first_counter + jnp.arange(weights.shape[-1]))
    return jax.lax.argmax(weights / exponentials, weights.ndim - 1, jnp.int32).astype(jnp.uint32)


def draw_log_gamma(key: jax.Array, shapes: jax.Array) -> jax.Array:
    """Logs of Gamma(shapes) variates, by Marsaglia and Tsang's method on the whole array at once."""
    seeds = draw_seeds(key, shapes.shape)
    is_small = shapes < 1
    scale = jnp.where(is_small, shapes + 1, shapes) - 1 / 3

    def is_unfinished(state: _GammaAttempt) -> jax.Array:
        return jnp.isnan(state.log_cubes).any() & (state.attempt_count < _MAX_GAMMA_ATTEMPTS)

    def run_attempt(state: _GammaAttempt) -> _GammaAttempt:
        counter = 3 * state.attempt_count + 1
        radius = jnp.sqrt(2 * draw_exponential(seeds, counter))
        normal = radius * jnp.cos(2 * np.pi * draw_uniform(seeds, counter + 1))
        step = normal * jax.lax.rsqrt(9 * scale)
        log_root = jnp.log1p(step)  # NaN, and so rejected, below -1
        # 1 - v + log v for v = (1 + step)^3, expanded so that a large shape cancels no digits.
        log_ratio = normal**2 / 2 + scale * (3 * (log_root - step) - step**2 * (3 + step))
        is_accepted = jnp.isnan(state.log_cubes) & (-draw_exponential(seeds, counter + 2) < log_ratio)
        return _GammaAttempt(state.attempt_count + 1, jnp.where(is_accepted, 3 * log_root, state.log_cubes))

    initial = _GammaAttempt(jnp.int32(0), jnp.full(shapes.shape, jnp.nan, jnp.float32))
    log_cubes = jax.lax.while_loop(is_unfinished, run_attempt, initial).log_cubes
    return jnp.log(scale) + log_cubes - jnp.where(is_small, draw_exponential(seeds, 0) / shapes, 0)
