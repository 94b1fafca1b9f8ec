"""How a fit is run, and the defaults that depend on the data."""

from dataclasses import dataclass, replace

import scipy.sparse as sp

from ppl_hdp.checks import validate_integer
from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.covariates import encode_covariates
from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.inference.backends import BACKENDS, JAX_SAMPLER, choose_backend, has_gpu
from ppl_hdp.inference.memory import check_memory, estimate_memory
from ppl_hdp.inference.overdispersion import is_overdispersed
from ppl_hdp.inference.samplers import (
    SAMPLERS,
    choose_sampler,
    count_tokens,
    estimate_topic_count,
    validate_genotype_size,
)
from ppl_hdp.models.admixtures import AdmixtureModel, validate_topic_count
from ppl_hdp.numerics.generators import resolve_seed

MAX_TOKENS = 2**31 - 1  # for a sampler that visits each token: its counts are 32-bit
_TOKEN_DRAW_BUDGET = 8_000_000  # token visits, at many topics, in a chain's first draws
_GENOTYPE_DRAW_BUDGET = 50_000_000  # packed words that a chain's default draws pass over
MAX_DENSE_CELLS = 20_000_000
_DENSE_DRAWS = 200  # each takes several Hamiltonian sweeps


@dataclass(frozen=True)
class Settings:
    sampler: str = "auto"
    chains: int = 4
    warmup: int | None = None
    draws: int | None = None
    thin: int = 1
    initial_topics: int | None = None
    seed: int | None = None
    adaptive: bool = False  # `draws` was chosen by default, so the run may continue beyond it
    backend: str = "auto"
    on_gpu: bool = False  # then a machine without one continues the fit in Numba

    def __post_init__(self) -> None:
        if self.sampler != "auto" and self.sampler not in SAMPLERS:
            raise ValueError(f"sampler must be one of auto, {', '.join(SAMPLERS)}; not {self.sampler!r}")
        if self.backend not in BACKENDS:
            raise ValueError(f"backend must be one of {', '.join(BACKENDS)}; not {self.backend!r}")
        for name, minimum in {"chains": 1, "thin": 1, "warmup": 0, "draws": 1, "seed": 0}.items():
            value = getattr(self, name)
            if value is not None or name in ("chains", "thin"):
                object.__setattr__(self, name, validate_integer(name, value, minimum))
        if self.initial_topics is not None:
            topic_count = validate_topic_count("initial_topics", self.initial_topics)
            object.__setattr__(self, "initial_topics", topic_count)


def resolve_model(model: AdmixtureModel, corpus: Corpus, sampler: str) -> AdmixtureModel:
    """The model with its likelihood chosen, and its known components on the terms of `corpus`."""
    if corpus.loci is not None and (model.known_count or model.is_overdispersed):
        raise ValueError('genotypes take neither known= nor likelihood="overdispersed"')
    if model.is_informed:
        if corpus.loci is not None:
            raise ValueError("genotypes take neither keywords= nor prevalence=")
        covariates = encode_covariates(model.prevalence, corpus.metadata)
        return replace(model, likelihood="multinomial").bind(corpus.terms, corpus.text_settings, covariates)
    model = model.align_terms(corpus.terms)
    if model.likelihood != "auto":
        return model
    is_saturated = model.min_slot_count - model.known_count >= min(corpus.shape)  # it fits any noise exactly
    is_table = corpus.text_settings is None and corpus.loci is None
    is_candidate = sampler == "auto" and is_table and not is_saturated
    likelihood = "overdispersed" if is_candidate and is_overdispersed(corpus.counts) else "multinomial"
    return replace(model, likelihood=likelihood)


def resolve(settings: Settings, model: AdmixtureModel, counts: sp.csr_matrix) -> Settings:
    """The settings with every default chosen, except the length of the warm-up."""
    limit = model.topic_limit
    if limit is not None and settings.warmup == 0 and (settings.initial_topics or 0) > limit:
        raise ValueError(
            f"initial_topics is {settings.initial_topics}, but the model allows only {limit} topics"
        )
    backend = choose_backend(settings.backend, model, counts, settings.sampler)
    settings = replace(settings, backend=backend, on_gpu=backend == "jax" and has_gpu())
    if backend == "jax":
        settings = replace(settings, sampler=JAX_SAMPLER)
    if isinstance(counts, Genotypes):
        return _resolve_for_genotypes(settings, model, counts)
    if settings.sampler == "genotypes":
        raise ValueError('sampler="genotypes" needs a corpus with loci')
    sampler = choose_sampler(model, counts) if settings.sampler == "auto" else settings.sampler
    if SAMPLERS[sampler].requires_stick_breaking and not model.stick_breaking:
        raise ValueError(f'sampler="{sampler}" changes the number of topics, so it needs an HDP')
    _check_support(model, sampler, counts)
    draws = settings.draws or _choose_draw_count(model, counts, sampler)
    if SAMPLERS[sampler].visits_tokens and count_tokens(counts) > MAX_TOKENS:
        raise ValueError(
            f'this sampler visits each token and takes at most {MAX_TOKENS:,}: use sampler="cells"'
        )
    # The rest of the memory depends on where the chains run, so check_run_memory checks it.
    draw_bytes = estimate_memory(model, counts, SAMPLERS[sampler], draws).draws
    check_memory(settings.chains * draw_bytes, "use fewer chains or draws")
    return replace(settings, sampler=sampler, draws=draws, seed=resolve_seed(settings.seed))


def adopt_saved_sampler(settings: Settings, saved: Settings) -> Settings:
    """The back ends' default samplers differ, so a checkpoint from the other one keeps its own."""
    if settings.backend == saved.backend or {settings.sampler, saved.sampler} != {JAX_SAMPLER, "collapsed"}:
        return settings
    if saved.sampler == JAX_SAMPLER:
        return replace(settings, sampler=JAX_SAMPLER)
    return replace(settings, sampler=saved.sampler, backend="numba", on_gpu=False)


def _resolve_for_genotypes(settings: Settings, model: AdmixtureModel, genotypes: Genotypes) -> Settings:
    if settings.sampler not in ("auto", "genotypes"):
        raise ValueError(f'the sampler for genotypes is "genotypes" or "auto", not {settings.sampler!r}')
    validate_genotype_size(max(model.min_slot_count, settings.initial_topics or 1))
    draws = settings.draws or min(max(_GENOTYPE_DRAW_BUDGET // genotypes.codes.size, 100), 500)
    return replace(settings, sampler="genotypes", draws=draws, seed=resolve_seed(settings.seed))


def estimate_sweep_cost(counts: sp.csr_matrix) -> int:
    """In visits to a token. Heavy counts are swept by cells."""
    if isinstance(counts, Genotypes):
        return counts.codes.size // 4
    return min(count_tokens(counts), 20 * counts.nnz)


def _check_support(model: AdmixtureModel, sampler: str, counts: sp.csr_matrix) -> None:
    spec = SAMPLERS[sampler]
    if model.is_overdispersed and not spec.dense:
        raise ValueError(f'likelihood="overdispersed" needs sampler="auto" or "hmc_gibbs", not "{sampler}"')
    if model.is_informed and not spec.informed_chain_path:
        raise ValueError(f'keywords= and prevalence= need sampler="auto" or "collapsed", not "{sampler}"')
    if model.known_count and not spec.supports_known:
        names = ", ".join(name for name, other in SAMPLERS.items() if other.supports_known)
        raise ValueError(f'known= needs one of the samplers auto, {names}; not "{sampler}"')
    if spec.dense and (cell_count := counts.shape[0] * counts.shape[1]) > MAX_DENSE_CELLS:
        raise ValueError(
            f'likelihood="overdispersed" and sampler="hmc_gibbs" visit all {cell_count:,} cells and take '
            f'at most {MAX_DENSE_CELLS:,}: keep fewer terms, or use likelihood="multinomial"'
        )


def choose_token_draw_count(model: AdmixtureModel, counts: sp.csr_matrix) -> int:
    """The first draws of a token sampler: enough for a verdict, and more where sweeps are cheap."""
    relative_cost = min(max(estimate_topic_count(counts, model) / 400, 0.125), 1)
    affordable_count = int(_TOKEN_DRAW_BUDGET / (relative_cost * count_tokens(counts)))
    return min(max(affordable_count // 10 * 10, 50), 500)


def _choose_draw_count(model: AdmixtureModel, counts: sp.csr_matrix, sampler: str) -> int:
    """Most where draws aid convergence: a tiny corpus mixes fast, and a large one stays in its mode."""
    if SAMPLERS[sampler].dense:
        return _DENSE_DRAWS
    if SAMPLERS[sampler].visits_tokens and SAMPLERS[sampler].exact:
        return choose_token_draw_count(model, counts)
    cost = estimate_sweep_cost(counts)
    draws_by_max_cost = {1_500: 500, 100_000: 2000, 300_000: 1000, 4_000_000: 500}
    return next((draws for max_cost, draws in draws_by_max_cost.items() if cost <= max_cost), 250)
