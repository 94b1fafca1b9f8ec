"""Stick-breaking: the truncated GEM distribution, as a NumPyro distribution and as a site of a program."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.nn import log_sigmoid
from jax.typing import ArrayLike
from numpyro.distributions import constraints
from scipy.special import gammainc, softmax

from ppl_hdp.models.priors import Hyperparameter, is_fixed, tabulate

MAX_TAIL_MASS = 1e-6
MAX_TAIL_PROBABILITY = 0.01
MAX_TRUNCATION = 4096


def stick_breaking(sticks: ArrayLike) -> jax.Array:
    """The K weights that K - 1 stick fractions leave; the last stick is 1.

    Parameters
    ----------
    sticks : array of shape (..., K - 1)
        Fractions between 0 and 1.

    Returns
    -------
    jax.Array of shape (..., K)
        Weights in stick order.
    """
    sticks = jnp.asarray(sticks)
    return jnp.exp(_compute_log_weights(jnp.log(sticks), jnp.log1p(-sticks)))


def sample_gem(name: str, gamma: ArrayLike, num_topics: int) -> jax.Array:
    """`numpyro.sample(name, GEM(gamma, num_topics))` through the sticks' logits, the site `{name}_raw`.

    Parameters
    ----------
    name : str
        The name of the deterministic site that holds the weights.
    gamma : float or array
        The concentration.
    num_topics : int
        The truncation K.

    Returns
    -------
    jax.Array of shape (..., K)
        Weights in stick order.
    """
    return sample_sticks(name, _broadcast_to_sticks(gamma, num_topics))


def sample_sticks(name: str, concentrations: ArrayLike) -> jax.Array:
    """The weights of Beta(1, concentrations[k]) sticks; K - 1, ..., 1 give a flat Dirichlet.

    Parameters
    ----------
    name : str
        The name of the deterministic site that holds the weights.
    concentrations : array of shape (..., K - 1)
        The second Beta parameter of each stick.

    Returns
    -------
    jax.Array of shape (..., K)
        Weights in stick order.
    """
    if jnp.shape(concentrations)[-1] == 0:
        return numpyro.deterministic(name, _convert_logits(jnp.asarray(concentrations, float)))
    logits = numpyro.sample(f"{name}_raw", StickLogits(concentrations))
    return numpyro.deterministic(name, _convert_logits(logits))


def compute_stick_logits(weights: ArrayLike) -> jax.Array:
    """The value of the site `{name}_raw` that gives these weights."""
    weights = jnp.asarray(weights)
    return jnp.log(weights[..., :-1]) - jnp.log(_compute_remainders(weights)[..., 1:])


class StickLogits(dist.Distribution):
    """The logits of Beta(1, gamma[k]) sticks. Unlike the sticks, they never round to an end."""

    support = constraints.real_vector
    pytree_data_fields = ("gamma",)

    def __init__(self, gamma: ArrayLike) -> None:
        self.gamma = jnp.asarray(gamma, float)
        super().__init__(self.gamma.shape[:-1], self.gamma.shape[-1:])

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        log_decrement = jax.random.exponential(key, self.shape(sample_shape)) / self.gamma
        log_decrement = jnp.maximum(log_decrement, jnp.finfo(log_decrement.dtype).tiny)
        return log_decrement + jnp.log(-jnp.expm1(-log_decrement))

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> jax.Array:
        logits = jnp.asarray(value)
        gamma = self.gamma
        return (jnp.log(gamma) + log_sigmoid(logits) + gamma * log_sigmoid(-logits)).sum(-1)


class GEM(dist.Distribution):
    """Weights in stick order from Beta(1, gamma) sticks, the last of `num_topics` set to 1.

    Parameters
    ----------
    gamma : float or array
        The concentration.
    num_topics : int
        The truncation K.
    """

    support = constraints.simplex
    pytree_data_fields = ("gamma",)

    def __init__(self, gamma: ArrayLike, num_topics: int) -> None:
        self.gamma = jnp.asarray(gamma, float)
        super().__init__(self.gamma.shape, (num_topics,))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        logits = StickLogits(_broadcast_to_sticks(self.gamma, self.event_shape[0])).sample(key, sample_shape)
        weights = _convert_logits(logits)
        return jnp.maximum(weights, jnp.finfo(weights.dtype).tiny)

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> jax.Array:
        logs = jnp.log(_compute_remainders(jnp.asarray(value)))
        num_sticks = self.event_shape[0] - 1
        return num_sticks * jnp.log(self.gamma) + (self.gamma - 1) * logs[..., -1] - logs[..., :-1].sum(-1)


def choose_truncation(gamma: Hyperparameter) -> int:
    """The fewest topics whose last holds under a millionth of the mass with prior probability 0.99."""
    if is_fixed(gamma):
        values = np.array([gamma])
        probabilities = np.ones(1)
    else:
        with jax.ensure_compile_time_eval():
            table = tabulate(gamma)
        values = np.exp(np.linspace(table.lower, table.upper, len(table.log_density)))
        probabilities = softmax(table.log_density)
    # Minus the logarithm of what k sticks leave is Gamma(k, gamma).
    for num_sticks in np.unique(np.geomspace(1, MAX_TRUNCATION - 1, 64).round().astype(int)):
        if probabilities @ gammainc(num_sticks, -values * np.log(MAX_TAIL_MASS)) < MAX_TAIL_PROBABILITY:
            return int(num_sticks) + 1
    raise ValueError(f"this gamma spreads over more than {MAX_TRUNCATION:,} topics: set max_topics")


def _broadcast_to_sticks(gamma: ArrayLike, num_topics: int) -> jax.Array:
    return jnp.asarray(gamma)[..., None] * jnp.ones(num_topics - 1)


def _convert_logits(logits: jax.Array) -> jax.Array:
    return jnp.exp(_compute_log_weights(log_sigmoid(logits), log_sigmoid(-logits)))


def _compute_log_weights(log_sticks: jax.Array, log_complements: jax.Array) -> jax.Array:
    zeros = jnp.zeros((*log_sticks.shape[:-1], 1))
    return jnp.concatenate([log_sticks, zeros], -1) + jnp.concatenate(
        [zeros, jnp.cumsum(log_complements, -1)], -1
    )


def _compute_remainders(weights: jax.Array) -> jax.Array:
    return jax.lax.cumsum(weights, axis=weights.ndim - 1, reverse=True)
