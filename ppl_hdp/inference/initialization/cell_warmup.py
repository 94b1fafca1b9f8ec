"""The warm-up of a cell chain: the token warm-up on thinned counts, then stages with ever more tokens.

Each stage has four times the tokens of the last, so it begins about two posterior standard deviations from
its target. Moving straight to heavy counts would make the errors of the thinned fit permanent.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

from ppl_hdp.inference.cell_gibbs.allocated import AllocatedChain
from ppl_hdp.inference.draws import SavedState
from ppl_hdp.inference.protocols import ProgressCallback
from ppl_hdp.inference.token_gibbs.chain import TokenChain
from ppl_hdp.models.admixtures import MAX_TOPICS, AdmixtureModel
from ppl_hdp.numerics.cells import thin_counts
from ppl_hdp.numerics.sparse import compute_row_sums

_TOKENS_PER_CELL = 6  # in the first stage
_MIN_TOKENS = 20_000
_GROWTH_FACTOR = 4
_STAGE_STEPS = 24
_ROUND_STEPS = 25
_MAX_ROUNDS = 12
_LOW_RANK_ATTEMPTS = 2
_LOW_RANK_TOLERANCE = 1e-4  # nats a token below the saturated model
_PLAIN_SWEEPS = 200
_PLATEAU_TOLERANCE = 1e-5  # nats a token, from one round to the next
_MAX_DENSE_CELLS = 4_000_000


class ThinningSchedule:
    """Takes `chain` through the stages. `step` makes one transition of it."""

    def __init__(
        self, chain: AllocatedChain, step: Callable[[], None], on_progress: ProgressCallback
    ) -> None:
        self.chain = chain
        self.step = step
        self.on_progress = on_progress
        self.max_lengths = _compute_stage_lengths(chain.lengths, chain.counts.nnz)
        self.step_count = 0
        self.attempt = 0
        self.stages_done = False  # in this attempt: the chain is then on its own model and counts
        self.source_topic_count = 0  # of this attempt's token chain
        self.fits: list[float] = []  # log_predictive after each step since the stages

    def export_state(self) -> SavedState:
        """Valid only while `stages_done`."""
        counters = np.array([self.step_count, self.attempt, self.source_topic_count])
        return {"warmup_counters": counters, "warmup_fits": np.array(self.fits)}

    def restore_state(self, state: SavedState) -> None:
        self.step_count, self.attempt, self.source_topic_count = state["warmup_counters"].tolist()
        self.fits = state["warmup_fits"].tolist()
        self.stages_done = True
        self.chain.seed.spawn(self.attempt + 1)  # each attempt has used one child seed

    def warm_up(self) -> int:
        chain = self.chain
        budget = chain.settings.warmup
        stage_count = len(self.max_lengths)
        if stage_count == 1 or budget == 0:
            chain.initialize_from_chain(self._fit_tokens(chain.model, budget), chain.counts)
        elif budget is not None:
            if not self.stages_done:
                self._run_stages(
                    self._fit_tokens(chain.model, (budget + 1) // 2), budget // (4 * stage_count)
                )
            self._run_steps(budget - self.step_count)
        else:
            rank = None if chain.model.known_count else estimate_rank(chain.counts)
            while not self._run_attempt(rank):
                self.attempt += 1
                self.stages_done = False
        return self.step_count

    def _run_attempt(self, rank: int | None) -> bool:
        """Run the stages from one start until the fit plateaus. Returns whether to accept the result."""
        chain = self.chain
        model = chain.model
        topic_limit = model.topic_limit or MAX_TOPICS
        if rank and self.attempt < _LOW_RANK_ATTEMPTS:
            # A spare topic costs heavy counts no likelihood, so once created it would never be removed.
            self._run_to_plateau(lambda: self._fit_tokens(model.truncate(min(rank, topic_limit)), None))
            tolerance = _LOW_RANK_TOLERANCE + 3 * chain.counts.nnz / chain.lengths.sum()
            return _compute_saturated_fit(chain.counts) - chain.compute_log_predictive() < tolerance
        if self.attempt == (_LOW_RANK_ATTEMPTS if rank else 0):
            self._run_to_plateau(lambda: self._fit_tokens(model, None))
            has_grown = _count_topics(chain) > max(
                1.15 * self.source_topic_count, self.source_topic_count + 8
            )
            return not (model.stick_breaking and has_grown and chain.counts.shape[1] > 10)
        # Overdispersed counts need ever more topics, which are created one at a time: begin with many.
        self._run_to_plateau(
            lambda: self._fit_tokens(model, 0, min(3 * _count_topics(chain) // 2, topic_limit))
        )
        return True

    def _fit_tokens(self, model: AdmixtureModel, warmup: int | None, topic_count: int = 0) -> TokenChain:
        """A token chain on the first stage's counts: warmed up, or after plain sweeps from `topic_count`."""
        chain = self.chain
        initial_topics = topic_count or chain.settings.initial_topics
        settings = replace(chain.settings, warmup=warmup, initial_topics=initial_topics)
        counts = self._thin_documents(self.max_lengths[0])
        if model.known_count:  # they join when the cell chain takes over
            model = replace(model, known=None)
        source = TokenChain(model, counts, settings, chain.seed.spawn(1)[0], chain.parallel)
        self.step_count += source.warm_up(lambda fraction: self.on_progress(fraction / 3))
        for _ in range(_PLAIN_SWEEPS if topic_count else 0):
            source.step()
            self.step_count += 1
        return source

    def _thin_documents(self, max_length: float) -> sp.csr_matrix:
        chain = self.chain
        rng = chain.spawn_rng()
        if math.isinf(max_length):
            return chain.counts
        rates = max_length / np.maximum(compute_row_sums(chain.counts, np.int64), max_length)
        return thin_counts(rng, chain.counts, rates)

    def _run_steps(self, step_count: int, record_fits: bool = False) -> None:
        for _ in range(step_count):
            self.step()
            self.step_count += 1
            if record_fits:
                self.fits.append(self.chain.compute_log_predictive())
            self.on_progress(1 - math.exp(-self.step_count / 400))

    def _run_stages(self, source: TokenChain | AllocatedChain, stage_steps: int) -> None:
        """Run the stages under the model of `source`, and end under the chain's own."""
        chain = self.chain
        model = chain.model
        if not model.known_count:
            chain.model = source.model
        for max_length in self.max_lengths[1:]:
            chain.initialize_from_chain(source, self._thin_documents(max_length))
            self._run_steps(stage_steps)
            source = chain
        if chain.model is not model:
            chain.model = model
            chain.initialize_from_chain(chain, chain.counts)
        self.stages_done = True
        self.fits = []

    def _run_to_plateau(self, build_source: Callable[[], TokenChain]) -> None:
        if not self.stages_done:
            source = build_source()
            self.source_topic_count = _count_topics(source)
            self._run_stages(source, _STAGE_STEPS)
        while not self._has_plateaued():
            self._run_steps(1, record_fits=True)

    def _has_plateaued(self) -> bool:
        round_count, remainder = divmod(len(self.fits), _ROUND_STEPS)
        if round_count < 2 or remainder:
            return False
        previous, last = np.reshape(self.fits[-2 * _ROUND_STEPS :], (2, -1))
        tolerance = max(last.std() / 2, _PLATEAU_TOLERANCE)
        return last.mean() - previous.mean() < tolerance or round_count == _MAX_ROUNDS


def _count_topics(chain: TokenChain | AllocatedChain) -> int:
    return int(np.count_nonzero(chain.statistics.topic_tokens))


def estimate_rank(counts: sp.csr_matrix) -> int | None:
    """The rank of the table without its multinomial noise, if a wide gap in the spectrum shows it."""
    if counts.shape[0] * counts.shape[1] > _MAX_DENSE_CELLS:
        return None
    table = counts.toarray().astype(float)
    table = table[table.any(1)][:, table.any(0)]
    expected = np.outer(table.sum(1), table.sum(0) / table.sum())
    spectrum = np.linalg.svd(table / np.sqrt(expected), compute_uv=False)
    noise = np.sqrt(table.shape).sum()  # the largest singular value of entries with unit variance
    rank = int(np.count_nonzero(spectrum > 2 * noise))
    if 0 < rank <= len(spectrum) / 2 and spectrum[rank - 1] > 4 * max(spectrum[rank], noise):
        return rank
    return None


def _compute_saturated_fit(counts: sp.csr_matrix) -> float:
    """The mean log probability of a token under its own document's frequencies, which no model beats."""
    cells = counts.data.astype(float)
    lengths = compute_row_sums(counts, float)
    return float((xlogy(cells, cells).sum() - xlogy(lengths, lengths).sum()) / lengths.sum())


def _compute_stage_lengths(lengths: np.ndarray, cell_count: int) -> list[float]:
    """The maximum length of a document in each stage. The last is infinite."""
    budget = max(_TOKENS_PER_CELL * cell_count, _MIN_TOKENS)
    if lengths.sum() <= 2 * budget:
        return [math.inf]
    ordered = np.sort(lengths)
    shorter_total = np.cumsum(ordered) - ordered
    first = ((budget - shorter_total) / np.arange(len(ordered), 0, -1)).max()
    stage_count = max(round(math.log(ordered[-1] / first, _GROWTH_FACTOR)), 1)
    return [*(first * _GROWTH_FACTOR ** np.arange(stage_count)), math.inf]
