"""The base of the chains that never visit a token: their state, and how it is recorded."""

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.cell_gibbs.allocation import Allocation, compute_log_predictive, split_cells
from ppl_hdp.inference.conditionals.known_state import create_global_state
from ppl_hdp.inference.conditionals.statistics import SufficientStatistics
from ppl_hdp.inference.draws import KNOWN_WEIGHT, ChainDraws, Snapshot
from ppl_hdp.inference.protocols import Chain
from ppl_hdp.inference.recording import Recorder
from ppl_hdp.inference.settings import Settings
from ppl_hdp.models.admixtures import MAX_TOPICS, AdmixtureModel
from ppl_hdp.numerics.cells import CellList
from ppl_hdp.numerics.randomness import create_rng_state, draw_key
from ppl_hdp.numerics.simd import pad_to_lanes
from ppl_hdp.numerics.sparse import compute_row_sums
from ppl_hdp.numerics.threads import Parallel, serial

if TYPE_CHECKING:
    from ppl_hdp.inference.token_gibbs.chain import TokenChain

_MIN_KNOWN_OVERLAP = 0.5


class AllocatedChain(Chain):
    """The global parameters, and an allocation of each cell's count to topics."""

    def __init__(
        self,
        model: AdmixtureModel,
        counts: sp.csr_matrix,
        settings: Settings,
        seed: np.random.SeedSequence,
        parallel: Parallel = serial,
    ) -> None:
        self.model = model
        self.counts = counts
        self.settings = settings
        self.seed = seed
        self.parallel = parallel
        self.known = model.build_known_columns(counts.shape[1])
        self.reset_state(model, counts, create_rng_state(seed))

    def reset_state(self, model: AdmixtureModel, counts: sp.csr_matrix, rng_state: np.ndarray) -> None:
        self.cells = CellList.from_matrix(counts)
        self.lengths = compute_row_sums(counts, np.int64)
        self.state = create_global_state(model, self.lengths, counts.shape[1], rng_state)
        self.recorder = Recorder(self.state)

    def initialize_from_chain(self, source: TokenChain | AllocatedChain, counts: sp.csr_matrix) -> None:
        """Begin on `counts` from the mean topics and the concentrations of `source`, largest topic first."""
        snapshot = source.take_snapshot(0)
        is_known = np.arange(len(snapshot.psi)) < source.model.known_count
        order = np.argsort(np.where(is_known, -np.inf, -snapshot.psi), kind="stable")
        theta = (snapshot.doc_topic_counts.toarray() + snapshot.alpha * snapshot.psi)[:, order]
        phi = snapshot.topic_word_counts.toarray().T[:, order] + snapshot.term_prior[:, None]
        phi /= phi.sum(0)
        if self.model.known_count > source.model.known_count:
            theta, phi = _insert_known(theta, phi, self.known, self.model.topic_limit or MAX_TOPICS)
        source_state = source.state  # `source` may be this chain
        self.reset_state(self.model, counts, self.state.rng_state)
        for name in self.model.concentrations:
            getattr(self.state, name).value = getattr(source_state, name).value
        allocation = split_cells(self.spawn_rng(), self.cells, theta, phi)
        self.set_allocation(allocation, pad_to_lanes(max(theta.shape[1], self.model.min_slot_count)))
        self.state.initialize(self.statistics)
        self.recorder.update_ids(self.statistics)

    def spawn_rng(self) -> np.random.Generator:
        """A new generator each time, so that `rng_state` is the only random state to save."""
        return np.random.default_rng(draw_key(self.state.rng_state))

    def set_allocation(self, allocation: Allocation, slot_count: int) -> None:
        self.allocation = allocation
        self.doc_topic, self.term_topic = allocation.compute_margins(self.cells, slot_count)
        learnt_terms = self.term_topic[:, self.model.known_count :]
        self.statistics = SufficientStatistics.from_margins(self.doc_topic, learnt_terms)

    def compute_log_predictive(self) -> float:
        state = self.state
        psi = state.psi[: self.doc_topic.shape[1]]
        term_topic = self.term_topic
        if known_count := self.model.known_count:
            term_topic = np.hstack([KNOWN_WEIGHT * self.known, term_topic[:, known_count:]])
        return compute_log_predictive(
            self.cells,
            self.allocation,
            self.doc_topic,
            term_topic,
            state.alpha.value,
            state.beta.value,
            psi,
        )

    def record_draw(self, draws: ChainDraws) -> None:
        self.recorder.record_draw(draws, self.statistics, self.compute_log_predictive())

    def take_snapshot(self, draw: int) -> Snapshot:
        return self.recorder.take_snapshot(
            draw, sp.csc_matrix(self.term_topic), sp.csc_matrix(self.doc_topic)
        )


def _insert_known(
    theta: np.ndarray, phi: np.ndarray, known: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Put the `known` columns first. They replace the topics that resemble them, and any beyond `limit`."""
    overlaps = np.array([np.minimum(phi, column[:, None]).sum(0) for column in known.T])
    closeness = overlaps.max(0)
    is_kept = closeness < _MIN_KNOWN_OVERLAP
    is_kept[np.argsort(closeness)[limit - known.shape[1] :]] = False
    weights = theta[:, ~is_kept] @ np.eye(known.shape[1])[overlaps.argmax(0)[~is_kept]]
    weights += 0.1 * theta.mean(1, keepdims=True)
    return np.hstack([weights, theta[:, is_kept]]), np.hstack([known, phi[:, is_kept]])
