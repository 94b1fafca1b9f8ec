"""The NumPyro program of `Choquet`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ppl_hdp.models.cells import as_cells
from ppl_hdp.models.distributions import MixtureCounts
from ppl_hdp.models.priors import Hyperparameter
from ppl_hdp.models.programs import observe_counts, sample_dispersions
from ppl_hdp.models.simplex import sample_simplex


class LearntPrior(NamedTuple):
    prevalence_shape: float
    rate_shape: float


def choquet_program(
    vertices: np.ndarray,
    prior: LearntPrior | np.ndarray,
    dispersion: Hyperparameter | None,
    counts: Any,
    num_documents: int,
    length: int,
) -> None:
    """Condition on `counts`, or without them simulate `num_documents` documents of `length` tokens.

    An array is the concentration of a Dirichlet `prior`.
    """
    cells = None
    if counts is not None:
        cells = as_cells(counts if getattr(counts, "loci", None) is None else counts.counts)
        if cells.shape[1] != vertices.shape[1]:
            raise ValueError(
                f"the counts have {cells.shape[1]} columns, but the model needs {vertices.shape[1]}"
            )
    documents = numpyro.plate("document", num_documents if cells is None else cells.shape[0])
    noise = None if dispersion is None else sample_dispersions(dispersion, None, vertices.shape[1])
    if isinstance(prior, LearntPrior):
        weights = _sample_sparse_weights(prior, len(vertices), documents, cells is not None)
    else:
        with documents:
            lengths = () if cells is None else (cells.lengths,)
            weights = sample_simplex("weights", dist.Dirichlet(jnp.asarray(prior)), *lengths)
    with documents:
        if cells is None:
            numpyro.sample(
                "counts", MixtureCounts(weights, jnp.asarray(vertices), jnp.asarray(length), noise)
            )
        else:
            observe_counts(cells, weights, jnp.asarray(vertices), noise)


def _sample_sparse_weights(prior: LearntPrior, size: int, documents: Any, is_observed: bool) -> jax.Array:
    """An exponential score exceeds -log(prevalence) with that probability, and its excess is exponential.

    So presence needs no discrete site.
    """
    mean = numpyro.sample("mean_prevalence", dist.Beta(1.0, prior.prevalence_shape))
    with numpyro.plate("component", size):
        prevalence = numpyro.sample("prevalence", dist.Beta(mean, jnp.maximum(1 - mean, 1e-7)))
        rate = numpyro.sample("rate", dist.Gamma(prior.rate_shape, prior.rate_shape))
    with documents:
        excess = numpyro.sample("score", dist.Exponential(jnp.ones(size)).to_event(1)) + jnp.log(prevalence)
        has_vertex = excess.max(-1, keepdims=True) > 0
        if is_observed:  # a document without a vertex would have no tokens
            numpyro.factor("has_vertex", jnp.where(has_vertex[..., 0], 0.0, -jnp.inf))
        # A simulated one takes the vertex that came closest.
        exposures = jnp.where(
            has_vertex, jnp.maximum(excess, 0) / rate, jax.nn.one_hot(excess.argmax(-1), size)
        )
        return numpyro.deterministic("weights", exposures / exposures.sum(-1, keepdims=True))
