"""The models' NumPyro programs, which define every sampler's target, and their pieces."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from ppl_hdp.data.corpus import as_corpus
from ppl_hdp.models.cells import PaddedCells, as_cells, log_likelihood, overdispersed_log_likelihood
from ppl_hdp.models.distributions import MixtureCounts, build_prior_distribution
from ppl_hdp.models.genotype_program import sample_drift_prior, sample_locus_simplices
from ppl_hdp.models.informed_program import sample_informed_priors
from ppl_hdp.models.known import KnownComponents
from ppl_hdp.models.priors import LOG_DISPERSION_BOUNDS, Hyperparameter, is_fixed
from ppl_hdp.models.simplex import sample_simplex
from ppl_hdp.models.sticks import GEM, choose_truncation, sample_gem, sample_sticks
from ppl_hdp.numerics.generators import MIN_CONCENTRATION


class GlobalPrior(Protocol):
    """What a program reads from `HDP` and `Admixture`, which import this module."""

    @property
    def concentrations(self) -> dict[str, Hyperparameter]: ...
    @property
    def topic_limit(self) -> int | None: ...
    @property
    def stick_breaking(self) -> bool: ...
    @property
    def symmetric(self) -> bool: ...
    @property
    def known(self) -> KnownComponents | None: ...
    @property
    def known_count(self) -> int: ...
    @property
    def known_shapes(self) -> np.ndarray: ...
    @property
    def is_overdispersed(self) -> bool: ...
    @property
    def dispersion(self) -> Hyperparameter: ...
    @property
    def is_informed(self) -> bool: ...
    @property
    def keyword_count(self) -> int: ...


def admixture_program(
    model: GlobalPrior,
    counts: Any = None,
    *,
    lengths: ArrayLike | None = None,
    num_terms: int | None = None,
    raw: bool | None = None,
    covariates: Any = None,
) -> None:
    """Condition on `counts`, or simulate the site "counts" for documents of these `lengths`.

    With `raw`, the default when there are counts, psi, theta and phi are deterministic functions of
    unconstrained sites that suit NUTS and SVI. Without it they are sample sites. `covariates` is a table
    for `prevalence=`, by default the metadata of `counts`.
    """
    raw = counts is not None if raw is None else raw
    alpha, beta, psi = global_sites(model, raw=raw)
    if (genotypes := getattr(counts, "genotypes", None)) is not None and not is_fixed(
        model.concentrations["beta"]
    ):
        beta = sample_drift_prior(genotypes, psi.shape[-1], beta)
    known = model.known
    if known is not None and counts is not None and not isinstance(counts, PaddedCells | jax.Array):
        counts = as_corpus(counts)
        known = known.align(counts.terms)
    if model.is_informed:
        psi, beta = sample_informed_priors(model, psi, beta, counts, num_terms, covariates)
    mixture(
        alpha * psi,
        beta,
        counts,
        lengths=lengths,
        num_terms=num_terms,
        raw=raw,
        known=None if known is None else known.build_probabilities(known.table.shape[1]),
        dispersion=(
            sample_dispersions(model.dispersion, counts, num_terms) if model.is_overdispersed else None
        ),
    )


def global_sites(model: GlobalPrior, *, raw: bool = True) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Sample alpha, beta, gamma and psi from the priors of `model`.

    Parameters
    ----------
    model : HDP or Admixture
        Defines the priors and the truncation.
    raw : bool
        Whether psi is a function of the unconstrained site `psi_raw`.

    Returns
    -------
    alpha, beta, psi : jax.Array
    """
    alpha = sample_concentration("alpha", model.concentrations["alpha"])
    beta = sample_concentration("beta", model.concentrations["beta"])
    size = get_program_topic_count(model)
    if model.symmetric:
        return alpha, beta, numpyro.deterministic("psi", jnp.full(size, 1 / size))
    if not model.known_count:
        return alpha, beta, _sample_learnt_psi("psi", model, size, raw)
    learnt_count = size - model.known_count
    psi = _sample_dirichlet("psi_parts", model.known_shapes[:size], 0.0, raw)
    if learnt_count:
        psi = jnp.append(psi[:-1], psi[-1] * _sample_learnt_psi("psi_learnt", model, learnt_count, raw))
    return alpha, beta, numpyro.deterministic("psi", psi)


def mixture(
    document_prior: ArrayLike,
    term_prior: ArrayLike,
    counts: Any = None,
    *,
    lengths: ArrayLike | None = None,
    num_terms: int | None = None,
    raw: bool | None = None,
    known: ArrayLike | None = None,
    dispersion: ArrayLike | None = None,
) -> None:
    """Sample theta, phi and the counts, with the assignments summed out.

    Parameters
    ----------
    document_prior : array of shape (topic,) or (document, topic)
        The Dirichlet concentration of theta.
    term_prior : float, or array of shape (term,) or (topic, term)
        The Dirichlet concentration of phi.
    counts : Corpus or array-like, optional
        The counts to condition on. With `loci`, phi has one simplex a locus.
    lengths : array of shape (document,), optional
        Without `counts`: the tokens of each simulated document.
    num_terms : int, optional
        Without `counts`: the size of the simulated vocabulary.
    raw : bool, optional
        Whether theta and phi are functions of unconstrained sites. By default they are if `counts` is given.
    known : array of shape (component, term), optional
        The first rows of phi. The others are then the site `phi_learnt`.
    dispersion : float or array of shape (term,), optional
        The variance of Gamma noise on each document's term probabilities. With `counts` the noise is
        integrated out, given the site `log_scale`: the log of a document's expected over its observed length.
    """
    genotypes = getattr(counts, "genotypes", None)
    cells = None if counts is None else as_cells(counts if genotypes is None else counts.counts)
    if cells is not None and lengths is None and num_terms is None:
        lengths = cells.lengths
        num_terms = cells.shape[1]
    elif cells is not None or lengths is None or num_terms is None or jnp.ndim(lengths) != 1:
        raise ValueError("give either counts, or lengths= (one a document) and num_terms= to simulate them")
    raw = cells is not None if raw is None else raw
    lengths = jnp.asarray(lengths, float)
    num_topics = jnp.shape(document_prior)[-1]

    if genotypes is not None:
        if known is not None or dispersion is not None:
            raise ValueError('genotypes take neither known= nor likelihood="overdispersed"')
        phi = sample_locus_simplices("phi", genotypes, jnp.ones((num_topics, num_terms)) * term_prior)
    else:
        tokens = (lengths.sum() if cells is None else cells.corpus_tokens) / num_topics
        phi = _sample_phi(jnp.ones(num_terms) * term_prior, num_topics, known, tokens, raw)
    with numpyro.plate("document", len(lengths)):
        theta = _sample_dirichlet("theta", document_prior, lengths, raw)
        if cells is None:
            numpyro.sample("counts", MixtureCounts(theta, phi, lengths.astype(int), dispersion))
        else:
            observe_counts(cells, theta, phi, dispersion)


def observe_counts(
    cells: PaddedCells, theta: jax.Array, phi: jax.Array, dispersion: ArrayLike | None
) -> None:
    """The factor "counts", inside the plate of the documents."""
    if dispersion is None:
        numpyro.factor("counts", log_likelihood(cells, theta, phi))
    else:
        log_scale = numpyro.sample("log_scale", dist.ImproperUniform(dist.constraints.real, (), ()))
        numpyro.factor("counts", overdispersed_log_likelihood(cells, theta @ phi, log_scale, dispersion))


def sample_concentration(name: str, value: Hyperparameter) -> jax.Array:
    """A sample site for a prior, a deterministic one for a number."""
    if is_fixed(value):
        return numpyro.deterministic(name, jnp.asarray(value, float))
    return numpyro.sample(name, build_prior_distribution(value))


def get_program_topic_count(model: GlobalPrior) -> int:
    """The length of psi in the program: an array needs a truncation even where the model has none."""
    return model.topic_limit or model.known_count + model.keyword_count + choose_truncation(
        model.concentrations["gamma"]
    )


def sample_dispersions(prior: Hyperparameter, counts: Any, num_terms: int | None) -> jax.Array:
    median = sample_concentration("dispersion", prior)
    if is_fixed(prior):
        return median
    spread = numpyro.sample("dispersion_spread", dist.HalfNormal(1.0))
    with numpyro.plate("term", (num_terms or 1) if counts is None else as_cells(counts).shape[1]):
        scores = numpyro.sample("dispersion_scores", dist.Normal())
    logs = jnp.clip(jnp.log(median) + spread * scores, *LOG_DISPERSION_BOUNDS)
    return numpyro.deterministic("dispersions", jnp.exp(logs))


def _sample_learnt_psi(name: str, model: GlobalPrior, size: int, raw: bool) -> jax.Array:
    if model.stick_breaking:
        gamma = sample_concentration("gamma", model.concentrations["gamma"])
        return sample_gem(name, gamma, size) if raw else numpyro.sample(name, GEM(gamma, size))
    if raw:
        return sample_sticks(name, jnp.arange(size - 1, 0, -1))
    return numpyro.sample(name, dist.Dirichlet(jnp.ones(size)))


def _sample_phi(
    prior: jax.Array, num_topics: int, known: ArrayLike | None, tokens: ArrayLike, raw: bool
) -> jax.Array:
    if known is None:
        with numpyro.plate("topic", num_topics):
            return _sample_dirichlet("phi", prior, tokens, raw)
    phi = jnp.asarray(known)
    if phi.shape[1] != prior.shape[-1]:
        raise ValueError(f"known has {phi.shape[1]:,} columns for {prior.shape[-1]:,} terms")
    if num_topics > len(phi):
        with numpyro.plate("topic", num_topics - len(phi)):
            learnt_prior = prior[len(phi) :] if prior.ndim == 2 else prior
            phi = jnp.vstack([phi, _sample_dirichlet("phi_learnt", learnt_prior, tokens, raw)])
    return numpyro.deterministic("phi", phi)


def _sample_dirichlet(name: str, concentration: ArrayLike, tokens: ArrayLike, raw: bool) -> jax.Array:
    prior = dist.Dirichlet(jnp.maximum(concentration, MIN_CONCENTRATION))
    return sample_simplex(name, prior, tokens) if raw else numpyro.sample(name, prior)
