"""The warm-up of a token chain: a heuristic search for a good mode, then exact sweeps.

Gibbs sweeps remove a needless topic far more easily than they create a missing one. So the search assigns
the tokens to too many topics, anneals beta, and merges and splits topics until few tokens move. The chain
then runs its own sampler until its fit plateaus.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.draws import SavedState
from ppl_hdp.inference.initialization.mode_search import (
    MIN_ANNEALING_SWEEPS,
    ModeSearch,
    compute_topic_entropy,
)
from ppl_hdp.inference.protocols import ProgressCallback
from ppl_hdp.inference.samplers import count_tokens, estimate_topic_count
from ppl_hdp.inference.token_gibbs.tokens import Tokens

_MAX_ANNEALING_SWEEPS = 150
_ANNEALING_VISITS = 8_000_000  # to a token
# Beside a large corpus's exact sweeps a long search costs little, and it finds a much better mode.
_CORPUS_TOKENS_PER_ANNEALING_SWEEP = 100_000
_MAX_LONG_SEARCH_COST = 25  # in sweeps of the whole corpus
_REHEATING_SWEEP_RANGE = (50, 200)
_REHEATING_VISITS = 3_000_000
_ROUND_SWEEPS = 6  # between rounds of merges and splits
_MAX_ROUNDS = 30
_STABLE_FRACTION = 0.01  # a round is stable if it moves less than this fraction of the tokens
_WINDOWS_PER_RUN = 5  # the default draws over the length of a window
_FEW_TOPICS_WINDOW = 50  # sweeps
_MAX_WINDOW_COUNT = 12
# From one window to the next, in log_predictive and in the topics' entropy. Continued over the default
# draws at a falling rate, such changes stay within the verdict's tolerances.
_PLATEAU_TOLERANCES = (0.006, 0.05)
_SMALL_CORPUS_TOKENS = 200_000
# A larger corpus is searched on a sample of its documents.
_MIN_SEARCH_TOKENS = 200_000
_MAX_SEARCH_TOKEN_RANGE = (1_000_000, 3_000_000)  # an eighth of the corpus, within this range
_SEARCH_TOKENS_PER_TOPIC = 10_000
_SAMPLE_FRACTION_RANGE = (0.02, 0.6)
_MIN_SEARCH_DOCUMENTS = 500


@dataclass
class WarmupSchedule:
    """Counts sweeps, and ends the warm-up after `budget` of them or, for None, when the fit plateaus."""

    budget: int | None
    on_progress: ProgressCallback
    sweep_count: int = 0
    window: int = _FEW_TOPICS_WINDOW
    fits: list[float] = field(default_factory=list)  # log_predictive after each exact sweep
    entropies: list[float] = field(default_factory=list)

    def choose_window(self, draw_count: int, topic_count: int) -> None:
        """`draw_count` is the default one, so that a given number does not change the warm-up."""
        self.window = min(draw_count // _WINDOWS_PER_RUN, max(topic_count, _FEW_TOPICS_WINDOW))

    def count_sweep(self) -> None:
        self.sweep_count += 1
        count = self.sweep_count
        self.on_progress(count / self.budget if self.budget else 1 - math.exp(-count / 70))

    def count_exact_sweep(self, log_predictive: float, topic_tokens: np.ndarray) -> None:
        self.fits.append(log_predictive)
        self.entropies.append(compute_topic_entropy(topic_tokens))
        self.count_sweep()

    @property
    def is_finished(self) -> bool:
        if self.budget is not None:
            return self.sweep_count >= self.budget
        window_count, remainder = divmod(len(self.fits), self.window)
        if window_count < 2 or remainder:
            return False
        previous, last = np.split(np.array([self.fits, self.entropies])[:, -2 * self.window :], 2, axis=1)
        tolerances = np.maximum(_PLATEAU_TOLERANCES, last.std(1) / 2)  # a small corpus's series are noisy
        return (
            bool((abs(last.mean(1) - previous.mean(1)) < tolerances).all())
            or window_count >= _MAX_WINDOW_COUNT
        )

    def export_state(self) -> SavedState:
        return {
            "warmup_counters": np.array([self.sweep_count, self.window]),
            "warmup_fits": np.array(self.fits),
            "warmup_entropies": np.array(self.entropies),
        }

    def restore_state(self, state: SavedState) -> None:
        self.sweep_count, self.window = state["warmup_counters"].tolist()
        self.fits = state["warmup_fits"].tolist()
        self.entropies = state.get("warmup_entropies", np.zeros(len(self.fits))).tolist()


def search_mode(
    search: ModeSearch, schedule: WarmupSchedule, counts: sp.csr_matrix, min_topic_count: int | None
) -> None:
    """Leave a good mode in `search.topics`, within the model's limit on topics."""
    budget = schedule.budget
    token_count = len(search.tokens)
    corpus_tokens = count_tokens(counts)
    annealing_sweeps = _choose_annealing_sweeps(budget, token_count, corpus_tokens)
    topic_count = _choose_initial_topic_count(counts, search.state.topic_limit, annealing_sweeps)
    search.anneal_beta(max(topic_count, min_topic_count or 1), annealing_sweeps)
    stable_rounds = 0
    for round_index in range(_MAX_ROUNDS):
        if budget is not None and schedule.sweep_count + _ROUND_SWEEPS > 0.8 * budget:
            break
        search.run_sweeps(_ROUND_SWEEPS)
        # Fine topics that need no merges gain nothing from splits or further rounds.
        is_trial = round_index == 0 and search.has_fine_topics
        moved_fraction = search.merge_and_split(allow_splits=not is_trial)
        is_stable = moved_fraction < _STABLE_FRACTION and not search.excess_topic_count
        stable_rounds = stable_rounds + 1 + is_trial if is_stable else 0
        if stable_rounds == 2:
            break
    # A short budget leaves no sweeps for rounds. Merges need none, and are cheap on a small corpus or sample.
    is_cheap = token_count < max(_SMALL_CORPUS_TOKENS, corpus_tokens / 10)
    for _ in range(_MAX_ROUNDS if stable_rounds < 2 and is_cheap else 0):
        if search.merge_and_split(allow_splits=False) < _STABLE_FRACTION:
            break
    while search.excess_topic_count:
        search.merge_and_split(allow_splits=False)
    min_sweeps, max_sweeps = _REHEATING_SWEEP_RANGE
    reheating_sweeps = min(_REHEATING_VISITS // token_count, max_sweeps)
    is_full = (
        not search.state.model.stick_breaking and np.count_nonzero(search.psi) == search.state.topic_limit
    )
    if budget is None and is_full and reheating_sweeps >= min_sweeps:
        search.reheat_alpha(reheating_sweeps)


def sample_documents(tokens: Tokens, topic_limit: int | None, rng: np.random.Generator) -> np.ndarray | None:
    """A mask of the documents to search, or None for all."""
    max_tokens = np.clip(len(tokens) / 8, *_MAX_SEARCH_TOKEN_RANGE)
    token_count = np.clip(
        _SEARCH_TOKENS_PER_TOPIC * (topic_limit or math.inf), _MIN_SEARCH_TOKENS, max_tokens
    )
    min_fraction, max_fraction = _SAMPLE_FRACTION_RANGE
    fraction = max(token_count / len(tokens), min_fraction)
    if fraction >= max_fraction:
        return None
    lengths = np.diff(tokens.doc_starts)
    sample = rng.random(len(lengths)) < max(fraction, _MIN_SEARCH_DOCUMENTS / len(lengths))
    return sample if lengths[sample].any() and not sample.all() else None


def _choose_annealing_sweeps(budget: int | None, sample_tokens: int, corpus_tokens: int) -> int:
    if budget is not None:
        sweep_count = max(budget // 2, min(budget, 30))
    else:
        affordable_count = min(_ANNEALING_VISITS // sample_tokens, _MAX_ANNEALING_SWEEPS)
        long_count = min(
            corpus_tokens // _CORPUS_TOKENS_PER_ANNEALING_SWEEP,
            round(_MAX_LONG_SEARCH_COST * corpus_tokens / sample_tokens),
        )
        sweep_count = max(MIN_ANNEALING_SWEEPS, affordable_count, long_count)
    return min(sweep_count, 2 * _MAX_ANNEALING_SWEEPS)


def _choose_initial_topic_count(counts: sp.csr_matrix, topic_limit: int | None, annealing_sweeps: int) -> int:
    """More than the posterior has, but no more than `annealing_sweeps` sweeps can separate."""
    count = min(estimate_topic_count(counts), 1000 + 25 * annealing_sweeps)
    return count if topic_limit is None else min(count, max(topic_limit + 30, int(1.5 * topic_limit)))
