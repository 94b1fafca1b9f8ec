"""The Gibbs step for the assignments as a block of `numpyro.infer.Gibbs`, for users' own models."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse as sp
from numpyro import handlers
from numpyro.infer.gibbs import with_conditioning
from numpyro.infer.mcmc import MCMCKernel

from ppl_hdp.data.corpus import as_corpus
from ppl_hdp.inference.cell_gibbs.chain import CellChain, redraw_allocation
from ppl_hdp.inference.informed.prior_start import match_topics_to_prior, search_from_keywords
from ppl_hdp.inference.mcmc_kernels.callbacks import call_on_host, tabulate_priors
from ppl_hdp.inference.settings import Settings
from ppl_hdp.models.admixtures import Admixture, AdmixtureModel, validate_topic_count
from ppl_hdp.models.collapsed import SITE, Assignments
from ppl_hdp.numerics.cells import CellList


class BlockState(NamedTuple):
    z: dict[str, jax.Array]
    rng_key: jax.Array


class AssignmentGibbs(MCMCKernel):
    """Updates the site "assignments" of a model that calls `collapsed_mixture`, whatever its priors are.

    Use it as `Gibbs([(AssignmentGibbs(model), ["assignments"]), (NUTS(model), None)])`.

    Parameters
    ----------
    model : callable
        The NumPyro program.
    sweeps : int, default 5
        The number of exact sweeps in an update.
    start : HDP or Admixture, optional
        Chains begin where this model's warm-up ends. The default is an `Admixture` of the program's size.
        The warm-up follows a term prior that differs between topics.
    """

    sample_field = "z"

    def __init__(
        self, model: Callable[..., Any], sweeps: int = 5, start: AdmixtureModel | None = None
    ) -> None:
        self.model = model
        self.sweeps = validate_topic_count("sweeps", sweeps)
        self.start = None if start is None else tabulate_priors(start)

    def init(
        self, rng_key: Any, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> Any:
        if set(init_params or ()) != {SITE}:
            raise ValueError(f'AssignmentGibbs is a block of numpyro.infer.Gibbs, for the sites ["{SITE}"]')
        distribution = self._get_distribution(init_params, model_args, model_kwargs)
        num_topics = distribution.event_shape[1]
        start = self.start or Admixture(num_topics)
        if not 0 < (getattr(start, "topic_limit", None) or 0) <= num_topics:
            raise ValueError(f"start must be a model of at most {num_topics} topics")

        def warm_up(
            seed: np.random.SeedSequence, counts: sp.csr_matrix, initial: np.ndarray, term_prior: np.ndarray
        ) -> np.ndarray:
            if initial.any():
                return initial
            term_prior = term_prior.astype(float)
            is_exchangeable = not num_warmup or not np.ptp(term_prior, axis=0).any()
            margins = None if is_exchangeable else search_from_keywords(start, counts, term_prior, seed)
            if margins is not None:
                return margins
            chain = CellChain(start, counts, Settings(warmup=None if num_warmup else 0), seed)
            chain.warm_up()
            margins = np.concatenate([chain.doc_topic, chain.term_topic])
            margins = np.pad(margins, ((0, 0), (0, num_topics)))
            margins = margins[:, np.argsort(-margins.sum(0))[:num_topics]]
            if is_exchangeable:
                return margins
            return margins[:, match_topics_to_prior(margins[counts.shape[0] :], term_prior)]

        rng_key, key = jax.random.split(rng_key)
        value = _call_with_counts(warm_up, distribution, key, init_params[SITE], distribution.term_prior)
        return BlockState({SITE: value}, rng_key)

    def sample(self, state: BlockState, model_args: Any, model_kwargs: Any) -> BlockState:
        distribution = self._get_distribution(state.z, model_args, model_kwargs)

        def run_sweeps(
            seed: np.random.SeedSequence, counts: sp.csr_matrix, stacked: np.ndarray, *priors: Any
        ) -> Any:
            rng = np.random.default_rng(seed)
            cells = CellList.from_matrix(counts)
            doc_topic, term_topic = np.split(stacked, [counts.shape[0]])
            doc_prior, term_prior = (prior.astype(float) for prior in priors)
            for _ in range(self.sweeps):
                allocation = redraw_allocation(rng, cells, doc_topic, term_topic, doc_prior, term_prior)
                doc_topic, term_topic = allocation.compute_margins(cells, stacked.shape[1])
            return np.concatenate([doc_topic, term_topic])

        rng_key, key = jax.random.split(state.rng_key)
        value = _call_with_counts(
            run_sweeps,
            distribution,
            key,
            state.z[SITE],
            distribution.document_prior,
            distribution.term_prior.T,
        )
        return BlockState({SITE: value}, rng_key)

    def refresh(self, state: Any, model_args: Any, model_kwargs: Any) -> Any:
        return state

    def wrap_model(self, wrapper: Callable[..., Any]) -> AssignmentGibbs:
        wrapped = copy.copy(self)
        wrapped.model = wrapper(self.model)
        return wrapped

    def _get_distribution(self, values: dict[str, Any], model_args: Any, model_kwargs: Any) -> Assignments:
        """The site's distribution given the other blocks' values."""
        sites = handlers.trace(self.model).get_trace(*model_args, **with_conditioning(model_kwargs, values))
        if not isinstance(sites[SITE]["fn"], Assignments):
            raise ValueError(f'the site "{SITE}" must come from collapsed_mixture, outside any plate')
        return sites[SITE]["fn"]


def _call_with_counts(
    function: Callable[..., Any], distribution: Assignments, key: Any, value: Any, *operands: Any
) -> Any:
    """`function(seed, counts, value, *operands)` on the host, for a result like `value`."""
    cells = distribution.cells
    value = jax.numpy.asarray(value)

    def build_matrix(count: np.ndarray) -> sp.csr_matrix:
        return as_corpus(sp.csr_matrix((count, (cells.document, cells.term)), cells.shape)).counts

    def call_with_traced_counts(seed: np.random.SeedSequence, count: np.ndarray, *rest: Any) -> Any:
        return function(seed, build_matrix(count), *rest)

    if isinstance(cells.count, jax.core.Tracer):
        return call_on_host(call_with_traced_counts, value, key, cells.count, value, *operands)
    if cells.corpus_tokens > np.iinfo(value.dtype).max:
        raise ValueError("these counts need 64-bit integers: call numpyro.enable_x64() first")
    counts = build_matrix(np.asarray(cells.count))
    return call_on_host(lambda seed, *rest: function(seed, counts, *rest), value, key, value, *operands)
