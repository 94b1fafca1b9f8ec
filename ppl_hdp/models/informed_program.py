"""The NumPyro sites of `keywords=` and `prevalence=`."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import scipy.sparse as sp
from jax.scipy.special import gammaln

from ppl_hdp.data.corpus import as_corpus
from ppl_hdp.data.covariates import Covariates, encode_covariates
from ppl_hdp.models.cells import PaddedCells
from ppl_hdp.models.informed import VARIANCE_SCALE, VARIANCE_SHAPE, count_coefficient_rows


def sample_informed_priors(
    model: Any, psi: jax.Array, beta: jax.Array, counts: Any, num_terms: int | None, metadata: Any
) -> tuple[jax.Array, jax.Array]:
    """The mean of theta and the prior of phi. Without a vocabulary, keywords are column numbers."""
    if counts is None or isinstance(counts, PaddedCells | jax.Array):
        terms = pd.RangeIndex((num_terms or 0) if counts is None else counts.shape[1])
        text_settings = None
    else:
        corpus = as_corpus(counts)
        if corpus.loci is not None:
            raise ValueError("genotypes take neither keywords= nor prevalence=")
        terms = corpus.terms
        text_settings = corpus.text_settings
        metadata = corpus.metadata if metadata is None else metadata
    if model.prevalence is not None and metadata is None:
        raise ValueError("prevalence= needs a corpus with metadata, or a call of the model with covariates=")
    covariates = encode_covariates(model.prevalence, pd.DataFrame(metadata))
    data = model.bind(terms, text_settings, covariates).prior_data
    for note in data.notes:
        warnings.warn(note, stacklevel=2)
    if data.keyword_counts is not None:
        beta = _build_keyword_prior(beta, data.keyword_counts, len(psi))
    return psi if covariates is None else _sample_prevalence(psi, covariates, model.stick_breaking), beta


def _build_keyword_prior(beta: jax.Array, keyword_counts: sp.csr_matrix, topic_count: int) -> jax.Array:
    """The (topic, term) prior of phi after observing the pseudo-tokens, whose probability is a factor."""
    keyword_count, term_count = keyword_counts.shape
    totals = np.asarray(keyword_counts.sum(1)).ravel()
    log_numerator = (gammaln(beta + keyword_counts.data) - gammaln(beta)).sum()
    log_denominator = (gammaln(term_count * beta + totals) - gammaln(term_count * beta)).sum()
    numpyro.factor("keywords", log_numerator - log_denominator)
    return beta + np.pad(keyword_counts.toarray(), ((0, topic_count - keyword_count), (0, 0)))


def _sample_prevalence(psi: jax.Array, covariates: Covariates, stick_breaking: bool) -> jax.Array:
    """The (document, topic) mean of theta."""
    row_count = count_coefficient_rows(len(psi), stick_breaking)
    variance = numpyro.sample("coefficient_variance", dist.InverseGamma(VARIANCE_SHAPE, VARIANCE_SCALE))
    normal = dist.Normal(jnp.zeros((row_count, covariates.values.shape[1])), 1.0).to_event(2)
    coefficients = jnp.sqrt(variance) * numpyro.sample("coefficients_raw", normal)
    logits = covariates.values[covariates.rows] @ numpyro.deterministic("coefficients", coefficients).T
    log_ratios = jax.nn.log_softmax(logits, axis=0)[:, np.minimum(np.arange(len(psi)), row_count - 1)]
    return jax.nn.softmax(jnp.log(jnp.maximum(psi, 1e-30)) + log_ratios)
