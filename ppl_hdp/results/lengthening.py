"""How a fit that chose its own length continues. docs/samplers.md states the rules.

A decision depends only on the data and the draws, so it is the same at any thread count and after a resume.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ppl_hdp.diagnostics.convergence import compute_label_free_series
from ppl_hdp.diagnostics.faults import Traces
from ppl_hdp.diagnostics.verdict import Diagnosis
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.samplers import FINE_TOPIC_COUNT, SAMPLERS
from ppl_hdp.inference.settings import resolve
from ppl_hdp.posterior.alignment import MAJOR_SHARE, Alignment
from ppl_hdp.results.runs import Run

_MIN_AGREEMENT = 0.7  # of every major topic, in chains that share a mode
_MIN_RETRY_TOKENS = 500
_RETRY_VISITS = 3e8  # to a token, in all of a chain's sweeps
_RETRY_SWEEP_RANGE = (600, 24_000)
_CHEAP_DRAW_VISITS = 2e7
_MAX_WARMUP_RATIO = 4  # to the draws, counted as at least _MIN_COUNTED_DRAWS
_MIN_COUNTED_DRAWS = 500
_MAX_QUADRUPLED_DRAWS = 3000
_DRAW_VISITS = 6e8  # to a token, in all of a chain's kept draws
_ALWAYS_AFFORDABLE_DRAWS = 250
_MAX_TOKEN_DRAWS = 8000
# In this range of tokens, _SMALL_CORPUS_DRAWS take less time than importing ArviZ for a diagnosis.
_SMALL_CORPUS_TOKENS = range(1_500, 10_000)
_SMALL_CORPUS_DRAWS = 2000


def plan_continuation(
    run: Run, get_alignment: Callable[[], Alignment], diagnose: Callable[[], Diagnosis]
) -> Run | None:
    """An unfinished run that should follow `run`, or None. The costly callables are used only if needed."""
    settings = run.settings
    sampler = SAMPLERS[settings.sampler]
    if not (settings.adaptive and run.complete and sampler.exact and sampler.extends_automatically):
        return None
    if settings.chains == 1:
        return None
    traces = Traces.from_counts(compute_label_free_series(run.chains), run.corpus.matrix)
    if _can_retry(run) and (chains := _retry_faulty_chains(run, traces)):
        if _should_draw_through_modes(run):
            return replace(run, settings=replace(settings, draws=2 * len(run.chains[0])))
        return replace(run, chains=chains)
    draw_count = _choose_longer_draw_count(run)
    if draw_count is None or traces.series["effective_topics"].mean() > FINE_TOPIC_COUNT:
        return None
    alignment = get_alignment()
    if (alignment.agreement[alignment.reference.shares >= MAJOR_SHARE] < _MIN_AGREEMENT).any():
        return None  # more draws would stay in the same different modes
    if run.corpus.num_tokens not in _SMALL_CORPUS_TOKENS and diagnose().verdict != "stable":
        return None
    return replace(run, settings=replace(settings, draws=draw_count))


def _can_retry(run: Run) -> bool:
    """Whether draws may be discarded as warm-up."""
    visits_tokens = SAMPLERS[run.settings.sampler].visits_tokens
    return run.settings.warmup is None and visits_tokens and run.corpus.num_tokens >= _MIN_RETRY_TOKENS


def _should_draw_through_modes(run: Run) -> bool:
    """Where retries keep failing on a small corpus, its chains move between modes, which takes more draws."""
    draw_sweeps = len(run.chains[0]) * run.settings.thin
    max_warmup = _MAX_WARMUP_RATIO * max(draw_sweeps, _MIN_COUNTED_DRAWS)
    has_retried = max(chain.warmup for chain in run.chains) > max_warmup
    return has_retried and 2 * draw_sweeps <= min(
        _CHEAP_DRAW_VISITS / run.corpus.num_tokens, _MAX_TOKEN_DRAWS
    )


def _retry_faulty_chains(run: Run, traces: Traces) -> list[ChainDraws] | None:
    """Trending chains continue and stuck ones restart, without their draws. None if no chain does.

    A chain's warm-up grows with each retry, which bounds their number.
    """
    is_trending = traces.find_trending_chains()
    is_faulty = is_trending if is_trending.any() else traces.find_stuck_chains()
    draw_sweeps = len(run.chains[0]) * run.settings.thin
    max_sweeps = np.clip(_RETRY_VISITS / run.corpus.num_tokens, *_RETRY_SWEEP_RANGE)
    chains = list(run.chains)
    for index in np.flatnonzero(is_faulty):
        warmup = chains[index].warmup + draw_sweeps
        if warmup + draw_sweeps > max_sweeps:
            return None
        chains[index] = ChainDraws(warmup=warmup, state=chains[index].state if is_trending.any() else {})
    return chains if is_faulty.any() else None


def _choose_longer_draw_count(run: Run) -> int | None:
    """None if more draws are not affordable."""
    settings = run.settings
    token_count = run.corpus.num_tokens
    visits_tokens = SAMPLERS[settings.sampler].visits_tokens
    draw_count = len(run.chains[0])
    if token_count < _SMALL_CORPUS_TOKENS.stop:
        is_short = visits_tokens and token_count in _SMALL_CORPUS_TOKENS and draw_count < _SMALL_CORPUS_DRAWS
        return _SMALL_CORPUS_DRAWS if is_short else None
    max_count = _MAX_TOKEN_DRAWS
    if not visits_tokens:
        max_count = 4 * (resolve(replace(settings, draws=None), run.model, run.corpus.matrix).draws or 0)
    min_count = _ALWAYS_AFFORDABLE_DRAWS if run.corpus.loci is None else 0  # genotypes have far more tokens
    affordable_count = max(_DRAW_VISITS / token_count, min_count) / settings.thin
    if visits_tokens and 4 * draw_count <= min(max_count, affordable_count, _MAX_QUADRUPLED_DRAWS):
        return 4 * draw_count  # each diagnosis costs as much as many draws
    return 2 * draw_count if 2 * draw_count <= min(max_count, affordable_count) else None
