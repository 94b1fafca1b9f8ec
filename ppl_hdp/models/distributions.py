"""NumPyro distributions for the package's own priors and for simulated counts."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.nn import logsumexp
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from ppl_hdp.models.priors import GammaPrior, Hyperparameter, TabulatedPrior


def build_prior_distribution(prior: Hyperparameter) -> dist.Distribution:
    """The prior of a concentration as a NumPyro distribution."""
    if isinstance(prior, GammaPrior):
        return dist.Gamma(prior.concentration, prior.rate)
    return Tabulated(prior) if isinstance(prior, TabulatedPrior) else prior


class Tabulated(dist.Distribution):
    """A user's prior as it comes back from a saved fit."""

    pytree_data_fields = ("grid", "log_density")
    pytree_aux_fields = ("bounds",)

    def __init__(self, table: TabulatedPrior) -> None:
        size = len(table.log_density)
        self.bounds = float(np.exp(table.lower)), float(np.exp(table.upper))
        self.grid = jnp.linspace(table.lower, table.upper, size)
        log_density = jnp.asarray(np.maximum(table.log_density - table.log_density.max(), -1e30))
        spacing = (table.upper - table.lower) / (size - 1)
        self.log_density = log_density - logsumexp(log_density) - np.log(spacing)
        super().__init__()

    @property
    def support(self) -> Any:  # type: ignore[override]
        return constraints.interval(*self.bounds)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        mass = jnp.cumsum(jnp.exp(self.log_density))
        return jnp.exp(jnp.interp(jax.random.uniform(key, sample_shape) * mass[-1], mass, self.grid))

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> jax.Array:
        return jnp.interp(jnp.log(value), self.grid, self.log_density) - jnp.log(value)


class MixtureCounts(dist.Distribution):
    """Multinomial(lengths, theta @ phi). It stores the factors, so `simulate` can avoid their product.

    With a `dispersion`, the probabilities are multiplied by Gamma noise of that variance and normalised.
    """

    pytree_data_fields = ("theta", "phi", "lengths", "dispersion")

    def __init__(
        self, theta: jax.Array, phi: jax.Array, lengths: jax.Array, dispersion: ArrayLike | None = None
    ) -> None:
        self.theta = theta
        self.phi = phi
        self.lengths = lengths
        self.dispersion = dispersion
        super().__init__(jnp.shape(theta)[:-1], jnp.shape(phi)[-1:])

    @property
    def support(self) -> Any:  # type: ignore[override]
        return constraints.multinomial(self.lengths)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        # JAX draws by binomials, so unlike NumPyro's sampler its time does not grow with the counts.
        probabilities = jnp.broadcast_to(self.theta @ self.phi, self.shape(sample_shape))
        if self.dispersion is not None:
            key, noise_key = jax.random.split(key)
            size = 1 / jnp.asarray(self.dispersion)
            log_noise = jax.random.loggamma(noise_key, size, probabilities.shape) - jnp.log(size)
            probabilities = jax.nn.softmax(jnp.log(probabilities) + log_noise)
        return jax.random.multinomial(key, jnp.asarray(self.lengths, float), probabilities).astype(int)

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> jax.Array:
        if self.dispersion is not None:
            raise ValueError("overdispersed counts have no closed-form density: pass counts to the model")
        return dist.MultinomialProbs(self.theta @ self.phi, self.lengths).log_prob(value)
