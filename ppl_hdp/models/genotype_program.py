"""The NumPyro sites of allele frequencies: one simplex for each component and locus."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.models.priors import DRIFT_LOG_MEAN, DRIFT_LOG_SCALE
from ppl_hdp.numerics.generators import MIN_CONCENTRATION


def sample_drift_prior(genotypes: Genotypes, component_count: int, beta: ArrayLike) -> jax.Array:
    """(component, term): the F model's concentrations, from "ancestral" and "drift_concentration"."""
    ancestral = sample_locus_simplices("ancestral", genotypes, jnp.ones(genotypes.shape[1]) * beta)
    prior = dist.LogNormal(DRIFT_LOG_MEAN, DRIFT_LOG_SCALE).expand([component_count]).to_event(1)
    return jnp.outer(numpyro.sample("drift_concentration", prior), ancestral)


def sample_locus_simplices(name: str, genotypes: Genotypes, concentration: jax.Array) -> jax.Array:
    """The deterministic site `name`, of the (..., term) shape of `concentration`.

    The loci of A alleles are the Dirichlet site "{name}_{A}", of shape (..., locus, A).
    """
    values = jnp.ones(concentration.shape)
    for size in np.unique(genotypes.allele_counts[genotypes.allele_counts > 1]):
        terms = genotypes.locus_bounds[:-1][genotypes.allele_counts == size, None] + np.arange(size)
        prior = dist.Dirichlet(jnp.maximum(concentration[..., terms], MIN_CONCENTRATION))
        values = values.at[..., terms].set(
            numpyro.sample(f"{name}_{size}", prior.to_event(concentration.ndim))
        )
    return numpyro.deterministic(name, values)
