"""The admixture with theta and phi summed out and the assignments as a site, for `AssignmentGibbs`."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from ppl_hdp.models.cells import PaddedCells, as_cells
from ppl_hdp.numerics.generators import MIN_CONCENTRATION

SITE = "assignments"


def collapsed_mixture(document_prior: ArrayLike, term_prior: ArrayLike, counts: Any) -> jax.Array:
    """The model of `mixture`, in the form that `AssignmentGibbs` samples.

    Parameters
    ----------
    document_prior : array of shape (topic,) or (document, topic)
        The Dirichlet concentration of theta.
    term_prior : float, or array of shape (term,) or (topic, term)
        The Dirichlet concentration of phi.
    counts : Corpus or array-like
        Document-term counts.

    Returns
    -------
    jax.Array of shape (document + term, topic)
        The site "assignments": the (document, topic) counts stacked on the (term, topic) counts.
    """
    return numpyro.sample(SITE, Assignments(document_prior, term_prior, as_cells(counts)))


class Assignments(dist.Distribution):
    """The joint distribution of the words and their topics, up to a factor that is free of the two priors."""

    support = constraints.independent(constraints.nonnegative_integer, 2)
    pytree_data_fields = ("document_prior", "term_prior", "cells")

    def __init__(self, document_prior: ArrayLike, term_prior: ArrayLike, cells: PaddedCells) -> None:
        (num_documents, num_terms) = cells.shape
        num_topics = jnp.shape(document_prior)[-1]
        document_prior = jnp.maximum(document_prior, MIN_CONCENTRATION)
        self.document_prior = jnp.broadcast_to(document_prior, (num_documents, num_topics))
        self.term_prior = jnp.broadcast_to(
            jnp.maximum(term_prior, MIN_CONCENTRATION), (num_topics, num_terms)
        )
        self.cells = cells
        super().__init__((), (num_documents + num_terms, num_topics))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """No token assigned yet: the site holds the data, so it has no prior to draw from."""
        return jnp.zeros(self.shape(sample_shape), int)

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> jax.Array:
        doc_topic, term_topic = jnp.split(jnp.asarray(value, float), [self.cells.shape[0]], -2)
        return _log_dirichlet_multinomial(self.document_prior, doc_topic) + _log_dirichlet_multinomial(
            self.term_prior, term_topic.mT
        )


def _log_dirichlet_multinomial(prior: jax.Array, counts: jax.Array) -> jax.Array:
    """Dirichlet-multinomial rows, each with its total as one more column."""
    prior, counts = (jnp.concatenate([rows, rows.sum(-1, keepdims=True)], -1) for rows in (prior, counts))
    terms = _log_gamma_ratio(prior, jnp.maximum(counts, 1)) - _log_gamma_ratio(prior, 1.0) + jnp.log(prior)
    terms = jnp.where(counts > 0, terms, 0)
    return (terms[..., :-1].sum(-1) - terms[..., -1]).sum(-1)


def _log_gamma_ratio(prior: jax.Array, count: ArrayLike) -> jax.Array:
    """log Gamma(prior + count) - log Gamma(count), by Stirling's series at count + 4, to within 1e-8.

    As a difference of two log Gammas it would lose, in single precision, all its digits to a heavy count.
    """

    def stirling_series(x: jax.Array) -> jax.Array:
        return (1 / 12 - (1 / 360 - 1 / 1260 / x**2) / x**2) / x

    count = jnp.asarray(count)
    shifted = count + 4
    ratio = prior * (jnp.log(shifted + prior) - 1) + (shifted - 0.5) * jnp.log1p(prior / shifted)
    steps = math.prod(1 + prior / (count + offset) for offset in range(4))
    return ratio + stirling_series(shifted + prior) - stirling_series(shifted) - jnp.log(steps)
