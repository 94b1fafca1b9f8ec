"""Blocked Gibbs sampling, whose cost depends on the non-zero cells and not on their counts.

A sweep draws theta and phi given the counts, splits each cell among the topics, and makes the shared global
updates. Where counts are heavy, a Hamiltonian move precedes some of the splits.
"""

import numpy as np

from ppl_hdp.inference.cell_gibbs.allocated import AllocatedChain
from ppl_hdp.inference.cell_gibbs.allocation import Allocation, draw_weights, split_cells
from ppl_hdp.inference.cell_gibbs.hmc import draw_step_count, run_hmc_step
from ppl_hdp.inference.draws import SavedState
from ppl_hdp.inference.initialization.cell_warmup import ThinningSchedule
from ppl_hdp.inference.protocols import ProgressCallback, ignore_progress
from ppl_hdp.numerics.cells import CellList


class CellChain(AllocatedChain):
    def warm_up(self, on_progress: ProgressCallback = ignore_progress) -> int:
        self.schedule = ThinningSchedule(self, self.step, on_progress)
        return self.schedule.warm_up()

    def export_warmup_state(self) -> SavedState:
        return self.export_state() | self.schedule.export_state() if self.schedule.stages_done else {}

    def resume_warmup(self, state: SavedState, on_progress: ProgressCallback) -> int:
        self.restore_state(state)
        self.schedule = ThinningSchedule(self, self.step, on_progress)
        self.schedule.restore_state(state)
        return self.schedule.warm_up()

    def step(self) -> None:
        prior = self.state.compute_doc_prior()
        rng = self.spawn_rng()
        open_slots = np.flatnonzero(prior)
        if len(open_slots):
            is_closed = prior[self.allocation.topic] == 0
            fixed = Allocation(*(array[is_closed] for array in self.allocation))
            free_counts = self.cells.count.copy()
            np.subtract.at(free_counts, fixed.cell, fixed.count)
            drawn = redraw_allocation(
                rng,
                self.cells._replace(count=free_counts),
                _select_columns(self.doc_topic, open_slots),
                _select_columns(self.term_topic, open_slots),
                prior[open_slots],
                self.state.beta.value,
                self.known[:, open_slots[open_slots < self.model.known_count]],
            )
            drawn = drawn._replace(topic=open_slots[drawn.topic].astype(np.int32))
            self.set_allocation(Allocation(*map(np.concatenate, zip(drawn, fixed, strict=True))), len(prior))
        self.state.update(self.statistics)
        self.recorder.update_ids(self.statistics)

    def export_state(self) -> SavedState:
        cell, topic, count = self.allocation
        state = {"cell": cell, "topic": topic, "count": count, "width": np.array([self.doc_topic.shape[1]])}
        return state | self.state.export_state() | self.recorder.export_state()

    def restore_state(self, state: SavedState) -> None:
        cell, topic, count = (np.array(state[key]) for key in ("cell", "topic", "count"))
        slot_count = int(state["width"][0])
        if not (
            0 <= topic.min() <= topic.max() < slot_count
            and np.array_equal(np.bincount(cell, count), self.cells.count)
        ):
            raise ValueError("the saved state of the sampler does not belong to these counts")
        self.set_allocation(Allocation(cell, topic, count), slot_count)
        self.state.restore_state(state)
        self.recorder.restore_state(state)


def redraw_allocation(
    rng: np.random.Generator,
    cells: CellList,
    doc_topic: np.ndarray,
    term_topic: np.ndarray,
    doc_prior: np.ndarray,
    term_prior: np.ndarray | float,
    known: np.ndarray | None = None,
) -> Allocation:
    """The next allocation, given the margins of the last. Each prior broadcasts against its counts.

    `known` fixes the first columns of phi, which the Hamiltonian move cannot do.
    """
    theta, phi = draw_weights(rng, doc_topic + doc_prior, term_topic + term_prior)
    if known is not None and known.size:
        phi[:, : known.shape[1]] = known
    elif step_count := draw_step_count(rng, cells):
        theta, phi = run_hmc_step(rng, cells, theta, phi, doc_prior, term_prior, step_count)
    return split_cells(rng, cells, theta, phi)


def _select_columns(counts: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Slots that were added after `counts` was computed are empty."""
    return counts.take(slots, 1, mode="clip") * (slots < counts.shape[1])
