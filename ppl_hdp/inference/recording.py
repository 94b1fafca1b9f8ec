"""Turning a Gibbs sampler's state into kept draws and snapshots."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.conditionals.global_state import GlobalState
from ppl_hdp.inference.conditionals.statistics import SufficientStatistics
from ppl_hdp.inference.draws import KNOWN_WEIGHT, ChainDraws, SavedState, Snapshot
from ppl_hdp.numerics.compiled import compile_cached

_SNAPSHOT_BUDGET = 2_500_000  # non-zero counts a chain
# Successive draws are much alike, so snapshots of over _SMALL_SNAPSHOT counts are this many draws apart.
_MIN_SPACING = 8
_SMALL_SNAPSHOT = 10_000
_MIN_CAPACITY = 8  # of a short run, whatever the spacing
_MAX_SNAPSHOTS = 128


class Recorder:
    """Tracks each topic's id. Under stick breaking, a slot gets a new id whenever it fills again.

    Known components have the first ids, even while they are empty.
    """

    def __init__(self, state: GlobalState) -> None:
        self.state = state
        self.ids = np.zeros(0, np.int32)  # -1 for an empty slot
        self.next_id = 0

    def update_ids(self, statistics: SufficientStatistics) -> None:
        """Call after every sweep, kept or not."""
        sizes = statistics.topic_tokens
        if known_count := self.state.model.known_count:
            sizes = sizes + (np.arange(len(sizes)) < known_count)
        if not self.state.model.stick_breaking:
            self.ids = np.where(sizes, np.arange(len(sizes), dtype=np.int32), -1)
            return
        if len(sizes) > len(self.ids):
            self.ids = np.pad(self.ids, (0, len(sizes) - len(self.ids)), constant_values=-1)
        self.next_id = _assign_new_ids(self.ids, sizes, self.next_id)

    def record_draw(self, draws: ChainDraws, statistics: SufficientStatistics, log_predictive: float) -> None:
        joint = (
            {} if self.state.model.known_count else {"log_joint": self.state.compute_log_joint(statistics)}
        )
        self.record_sizes(draws, statistics.topic_tokens, joint | {"log_predictive": log_predictive})

    def record_sizes(self, draws: ChainDraws, sizes: np.ndarray, own_scalars: dict[str, float]) -> None:
        """`sizes` are the tokens of each slot."""
        state = self.state
        slots = sizes.nonzero()[0]
        scalars = {
            "num_topics": len(slots),
            **{name: getattr(state, name).value for name in state.model.concentrations},
            **own_scalars,
        }
        for name, value in scalars.items():
            draws.scalars.setdefault(name, []).append(value)
        # A random stream of its own, so that thinning does not change the chain.
        psi = state.draw_ordered_psi(slots, ~state.rng_state)
        draws.psi.append(_reduce_precision(psi) if state.topic_limit is None else psi)
        draws.topic_ids.append(self.ids[slots])
        draws.topic_tokens.append(sizes[slots])
        draws.tail_tokens.append(state.count_tail_tokens(sizes))

    def take_snapshot(
        self,
        draw: int,
        term_topic: sp.csc_matrix,
        doc_topic: sp.csc_matrix,
        dispersion: np.ndarray | float = 0.0,
    ) -> Snapshot:
        """The count matrices have a column for each slot. Dropping the empty ones copies nothing."""
        state = self.state
        slots = np.flatnonzero(self.ids >= 0)

        def select_occupied(counts: sp.csc_matrix) -> tuple[np.ndarray, ...]:
            return counts.data, counts.indices, counts.indptr[np.append(slots, -1)]

        topic_word = sp.csr_matrix(select_occupied(term_topic), (len(slots), state.num_terms))
        if known_count := state.model.known_count:
            known = sp.csr_matrix(KNOWN_WEIGHT * state.model.known.table.to_numpy())
            topic_word = sp.vstack([known, topic_word[known_count:]], "csr")
        return Snapshot(
            draw,
            self.ids[slots],
            topic_word,
            sp.csc_matrix(select_occupied(doc_topic), (doc_topic.shape[0], len(slots))),
            state.psi[slots],
            state.alpha.value,
            np.broadcast_to(state.beta.value, state.num_terms),
            dispersion,
        )

    def export_state(self) -> SavedState:
        return {"ids": np.append(self.ids, self.next_id)}

    def restore_state(self, state: SavedState) -> None:
        self.ids = state["ids"][:-1].astype(np.int32)
        self.next_id = int(state["ids"][-1])


def keep_snapshot(draws: ChainDraws, take_snapshot: Callable[[int], Snapshot], planned_draws: int) -> None:
    """Keep evenly spaced snapshots within a memory budget. The spacing doubles if a run outgrows its plan."""
    kept = draws.snapshots
    draw = len(draws) - 1
    if not kept:
        kept.append(take_snapshot(draw))
        return
    size = kept[0].topic_word_counts.nnz + kept[0].doc_topic_counts.nnz
    capacity = min(max(_SNAPSHOT_BUDGET // max(size, 1), 2), _MAX_SNAPSHOTS)
    if size > _SMALL_SNAPSHOT:
        capacity = min(capacity, max(planned_draws // _MIN_SPACING, _MIN_CAPACITY))
    if size > 4 * _SNAPSHOT_BUDGET:  # only one fits, and the last is the best
        if draw == planned_draws - 1:
            kept.clear()
            kept.append(take_snapshot(draw))
        return
    planned_spacing = max(planned_draws - 1, 1) if capacity == 2 else (planned_draws - 1) // capacity + 1
    if draw >= kept[-1].draw + (kept[1].draw - kept[0].draw if len(kept) > 1 else planned_spacing):
        kept.append(take_snapshot(draw))
        if len(kept) > capacity:
            kept[:] = kept[::2]


@compile_cached
def _assign_new_ids(ids: np.ndarray, topic_tokens: np.ndarray, next_id: int) -> int:
    for slot in range(len(ids)):
        if slot >= len(topic_tokens) or topic_tokens[slot] == 0:
            ids[slot] = -1
        elif ids[slot] < 0:
            ids[slot] = next_id
            next_id += 1
    return next_id


def _reduce_precision(psi: np.ndarray) -> np.ndarray:
    """As float32, with 8 significant bits past the first 256 sticks: they would fill most of a saved fit."""
    psi = psi.astype(np.float32)
    if len(psi) > 256:
        tail_bits = psi[256:].view(np.uint32)
        tail_bits[:] = (tail_bits + 0x8000) & 0xFFFF0000
        psi[psi.argmax()] += 1 - psi.sum(dtype=float)
    return psi
