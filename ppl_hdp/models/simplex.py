"""Unconstrained coordinates for simplex sites, in which gradient samplers neither diverge nor underflow.

A simplex is a vector of positive weights divided by their sum. The sum is free, so it gets a Gamma law of
about the number of tokens that inform the row: each weight is then an expected count. A coordinate is the
square root of a large weight, whose posterior spread is the same at any count, and the double logarithm of
a small one, whose prior spread is the same at any concentration.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.nn import log_sigmoid, log_softmax, logsumexp, softmax, softplus
from jax.scipy.special import gammaln
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from ppl_hdp.numerics.generators import MIN_CONCENTRATION


def sample_simplex(name: str, distribution: dist.Dirichlet, tokens: ArrayLike = 0.0) -> jax.Array:
    """`numpyro.sample(name, distribution)` through the unconstrained site `{name}_raw`.

    Parameters
    ----------
    name : str
        The name of the deterministic site that holds the simplex.
    distribution : numpyro.distributions.Dirichlet
        The prior.
    tokens : float or array
        The approximate number of observations for each row. It affects mixing, never the posterior.

    Returns
    -------
    jax.Array
    """
    raw = numpyro.sample(f"{name}_raw", RawDirichlet(distribution.concentration, tokens))
    return numpyro.deterministic(name, convert_to_simplex(raw))


@jax.jit
def convert_to_simplex(raw: jax.Array) -> jax.Array:
    return softmax(compute_log_weights(raw))


class RawDirichlet(dist.Distribution):
    """The distribution of `raw` under which convert_to_simplex(raw) is Dirichlet(concentration)."""

    support = constraints.real_vector
    pytree_data_fields = ("concentration", "tokens")

    def __init__(self, concentration: ArrayLike, tokens: ArrayLike = 0.0) -> None:
        self.concentration = jnp.maximum(concentration, MIN_CONCENTRATION)
        self.tokens = jnp.asarray(tokens, self.concentration.dtype)
        *rows, size = self.concentration.shape
        super().__init__(jnp.broadcast_shapes(tuple(rows), self.tokens.shape), (size,))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        simplex_key, total_key = jax.random.split(key)
        shape = self.shape(sample_shape)
        log_simplex = log_softmax(jax.random.loggamma(simplex_key, self.concentration, shape))
        log_total = jax.random.loggamma(total_key, self._compute_mean_total(), shape[:-1])
        return convert_to_raw(log_simplex + log_total[..., None])

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> jax.Array:
        raw = jnp.asarray(value)
        logs = compute_log_weights(raw)
        log_total = logsumexp(logs, axis=-1)
        entries = self.concentration * logs - gammaln(self.concentration) + _log_jacobian(raw)
        total = (self.tokens + 1) * log_total - jnp.exp(log_total) - gammaln(self._compute_mean_total())
        return entries.sum(-1) + total + gammaln(self.concentration.sum(-1))

    def _compute_mean_total(self) -> jax.Array:
        return self.concentration.sum(-1) + self.tokens + 1


def compute_log_weights(raw: jax.Array) -> jax.Array:
    """Rises like 2 log(raw / 2) and falls like -4 exp(-raw)."""
    half = 2 * jnp.exp(-_log_softplus(raw))
    return -2 * _inverse_softplus(half)


@jax.jit
def convert_to_raw(logs: ArrayLike) -> jax.Array:
    """The inverse of `compute_log_weights`."""
    return _inverse_softplus(2 / softplus(-jnp.asarray(logs) / 2))


def _log_jacobian(raw: jax.Array) -> jax.Array:
    log_root = _log_softplus(raw)
    return jnp.log(4.0) + log_sigmoid(raw) - 2 * log_root - jnp.log(-jnp.expm1(-2 * jnp.exp(-log_root)))


def _log_softplus(x: jax.Array) -> jax.Array:
    # Below -20 the function is the identity, and the quotient in its gradient would overflow.
    return jnp.where(x < -20, x, jnp.log(softplus(jnp.maximum(x, -20))))


def _inverse_softplus(x: jax.Array) -> jax.Array:
    return x + jnp.log(-jnp.expm1(-x))
