"""The richest cheap model: the fewest components that still describe the data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.checks import validate_integer
from ppl_hdp.data.corpus import as_corpus
from ppl_hdp.files import PathLike
from ppl_hdp.geometry import extreme_points, principal_components
from ppl_hdp.inference.em.initialization import SuccessiveProjectionInitializer
from ppl_hdp.inference.em.optimizer import EM, EMFit, Factors
from ppl_hdp.inference.genotypes.size_search import SizeSearch
from ppl_hdp.inference.samplers import validate_genotype_size
from ppl_hdp.numerics.generators import resolve_seed
from ppl_hdp.numerics.threads import Parallel, open_parallel_map
from ppl_hdp.results.progress import Progress, show_progress
from ppl_hdp.results.storage.checkpoint import open_checkpoint
from ppl_hdp.selection.richest_cheap.checkpoint import SearchState
from ppl_hdp.selection.richest_cheap.goodness_of_fit import is_testable, tabulate_goodness_of_fit
from ppl_hdp.selection.richest_cheap.maximum_likelihood import drop_empty_margins, fit_from_scratch
from ppl_hdp.selection.richest_cheap.pruning import refit_smaller
from ppl_hdp.selection.richest_cheap.result import (
    RichestCheapModel,
    Search,
    select_from_path,
    validate_tolerance,
)
from ppl_hdp.selection.richest_cheap.scores import HeldOutScorer, Score, build_path_table

MAX_COMPONENTS = 500
_MAX_PATH_BYTES = 200e6  # memory for the fits stored along the path


def richest_cheap_model(
    data: Any,
    max_components: int = 20,
    *,
    method: str = "prune",
    tolerance: float | None = None,
    dims: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress = True,
    checkpoint: PathLike | None = None,
) -> RichestCheapModel:
    """Choose a number of components up to `max_components`, and fit them by maximum likelihood.

    Parameters
    ----------
    data : Corpus or array-like
        Document-term counts, in any form that `fit` accepts.
    max_components : int
        The largest size to try, at most 500.
    method : {"prune", "hull"}
        "prune" drops one component at a time and selects the smallest size whose held-out loss is not
        significantly above the best, or on a small table a larger one if the G² test requires it.
        "hull" is Caprio and Mukherjee's procedure: fit `max_components`, project them on `dims` principal
        directions, count the extreme points and refit that many.
    tolerance : float, optional
        For "prune": select the smallest size within this many nats a token of the best instead. 0.01 is about
        1% of perplexity.
    dims : int, optional
        For "hull": the number of principal directions, 5 by default.
    seed : int, optional
        Makes the result reproducible. By default a random seed is drawn.
    threads : int, optional
        The number of threads. By default every core is used.
    progress : bool or callable
        Whether to show a progress bar, or a function that receives the completed fraction.
    checkpoint : path, optional
        A file that is kept up to date during the search. The same call made again continues from it, with
        the same answer. At the end it holds the model, which `load` opens.

    Returns
    -------
    RichestCheapModel
    """
    if method not in ("prune", "hull"):
        raise ValueError(f"method must be 'prune' or 'hull', not {method!r}")
    if validate_integer("max_components", max_components) > MAX_COMPONENTS:
        raise ValueError(f"max_components can be at most {MAX_COMPONENTS}; for more, fit an HDP")
    if validate_tolerance(tolerance) is not None and method == "hull":
        raise ValueError("tolerance belongs to method 'prune'; the hull method holds nothing out")
    if dims is not None and method == "prune":
        raise ValueError("dims belongs to method 'hull'")
    dims = validate_integer("dims", 5 if dims is None else dims)
    corpus = as_corpus(data)
    options = {"method": method, "max_components": int(max_components), "seed": resolve_seed(seed)}
    options |= {"dims": dims} if method == "hull" else {}
    if method == "hull":
        corpus.require_counts("method 'hull'")
    with (
        open_checkpoint(checkpoint) as file,
        show_progress("Choosing a size", progress) as on_progress,
        open_parallel_map(threads) as parallel,
    ):
        state = SearchState(corpus, options, file)
        if (finished := state.restore(any_seed=seed is None)) is not None:
            model = RichestCheapModel._unpack(finished)
            if method == "hull":
                return model
            return select_from_path(replace(model._search, corpus=corpus), None, tolerance, threads)
        if method == "hull":
            model = _search_by_hull(state, parallel, on_progress)
        else:
            search_path = _search_by_pruning if corpus.genotypes is None else _search_by_growing
            model = select_from_path(search_path(state, parallel, on_progress), None, tolerance, threads)
        if file is not None:
            saved = model._pack()
            file.write(saved._replace(header=saved.header | state.options).write, force=True)
        return model


def _build_search(state: SearchState, path: pd.DataFrame) -> Search:
    explained = principal_components(state.fits[max(state.fits)].components, 1).explained
    options = state.options
    return Search(
        state.corpus, "prune", options["max_components"], options["seed"], explained, path, state.fits
    )


def _search_by_growing(
    state: SearchState, parallel: Parallel, on_progress: Callable[[float], None]
) -> Search:
    genotypes = state.corpus.genotypes
    assert genotypes is not None
    max_size = validate_genotype_size(min(state.options["max_components"], *genotypes.shape))
    rng = np.random.default_rng(state.options["seed"])
    search = SizeSearch(genotypes, max_size, rng, parallel)
    copy_count = search.held_out.genotypes.sample_totals.sum()
    if not 0 < copy_count < genotypes.sample_totals.sum():
        raise ValueError("the calls are too few to hold some out and choose a size")
    state.restore_rng(rng)
    for fit in search.iterate_sizes(on_progress, [score.multinomial.sum() for score in state.scores]):
        # A whole call is held out, so no score can be overdispersed.
        state.scores.append(Score(fit.log_likelihoods, fit.log_likelihoods))
        state.fits[len(state.scores)] = Factors(*fit.ancestry)
        state.record(rng)
    return _build_search(state, build_path_table(state.scores, float(copy_count), genotypes.shape, None))


def _search_by_pruning(
    state: SearchState, parallel: Parallel, on_progress: Callable[[float], None]
) -> Search:
    counts = drop_empty_margins(state.corpus)
    rng = np.random.default_rng(state.options["seed"])
    largest = min(state.options["max_components"], *counts.shape)  # more could not be identified
    held_out = HeldOutScorer(counts, rng)
    em = EM(held_out.train, parallel)
    initializer = SuccessiveProjectionInitializer(held_out.train, largest, rng)
    stride = int(np.ceil(2 * largest**2 * sum(counts.shape) / _MAX_PATH_BYTES))
    cumulative_cost = np.cumsum(np.arange(largest, 0, -1) + 16.0)
    fits = state.fits  # every `stride`-th size, and the latest
    state.restore_rng(rng)
    larger = held_out.cells.predict(fits[min(fits)]) if fits else None
    for size in range(min(fits, default=largest + 1) - 1, 0, -1):
        fits[size] = refit_smaller(em, initializer, size, fits.get(size + 1))
        fitted = held_out.cells.predict(fits[size])
        if larger is not None:
            state.scores.append(held_out.score(larger, fitted))
            if (largest - size - 1) % stride:
                del fits[size + 1]
        larger = fitted
        state.record(rng)
        on_progress(0.95 * cumulative_cost[largest - size] / cumulative_cost[-1])
    assert larger is not None
    scores = [held_out.score(larger, larger), *state.scores[::-1]]
    goodness_of_fit = tabulate_goodness_of_fit(counts, fits) if is_testable(counts) else None
    return _build_search(state, build_path_table(scores, held_out.tokens, counts.shape, goodness_of_fit))


def _search_by_hull(
    state: SearchState, parallel: Parallel, on_progress: Callable[[float], None]
) -> RichestCheapModel:
    corpus = state.corpus
    max_components, dims, seed = (state.options[key] for key in ("max_components", "dims", "seed"))
    em = EM(drop_empty_margins(corpus), parallel)
    rng = np.random.default_rng(seed)
    state.restore_rng(rng)
    if not state.fits:
        state.fits[max_components], objective, iterations, converged = fit_from_scratch(
            em, max_components, rng
        )
        state.values = {"fit": [float(objective), int(iterations), bool(converged)]}
        state.record(rng)
    fit = EMFit(state.fits[max_components], *state.values["fit"])
    on_progress(0.8)
    scores, explained = principal_components(fit.factors.components, dims)
    size = len(extreme_points(scores))
    kept_dims = scores.shape[1]
    reason = (
        f"Of {max_components} fitted components, {size} are extreme in the leading {kept_dims} principal "
        f"directions, which hold {explained[:kept_dims].sum():.0%} of their variance."
    )
    search = Search(corpus, "hull", max_components, seed, explained, None, {})
    return RichestCheapModel(
        search, fit_from_scratch(em, size, rng) if size < max_components else fit, reason
    )
