"""The partially collapsed chain with its steps in JAX.

Its saved state is that of the Numba chain, so either can continue the other. A step updates the global
parameters before the assignments and not after, which leaves the same posterior invariant.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.conditionals.global_state import GlobalState
from ppl_hdp.inference.conditionals.sticks import TOO_MANY_TOPICS
from ppl_hdp.inference.draws import ChainDraws, SavedState
from ppl_hdp.inference.jax_gibbs.assignments import SLOT_MULTIPLE, compute_mean_weights, draw_assignments
from ppl_hdp.inference.jax_gibbs.corpus import MAX_TABLE_CELLS, DeviceCorpus, choose_slot_count
from ppl_hdp.inference.jax_gibbs.state import Statistics, SweepState, read_parameters, write_parameters
from ppl_hdp.inference.jax_gibbs.sticks import draw_parameters
from ppl_hdp.inference.jax_gibbs.sweep import SweepKeys, build_state, run_sweep, split_sweep_key, store_like
from ppl_hdp.inference.protocols import ChainFactory
from ppl_hdp.inference.settings import Settings
from ppl_hdp.inference.token_gibbs.chain import PartiallyCollapsedChain
from ppl_hdp.models.admixtures import MAX_TOPICS, AdmixtureModel
from ppl_hdp.numerics.randomness import draw_key
from ppl_hdp.numerics.threads import Parallel

if TYPE_CHECKING:
    from distributed import Client


class DeviceSweep:
    """One chain's assignments on the device. Between steps, `global_state` mirrors its parameters."""

    def __init__(
        self, corpus: DeviceCorpus, global_state: GlobalState, topics: np.ndarray, slot_count: int
    ) -> None:
        self.corpus = corpus
        self.global_state = global_state
        self.block_topics = corpus.put_topics(topics)
        self._host_topics: np.ndarray | None = topics
        self._state: SweepState | None = None  # built by the first step, once `global_state` is set
        self._set_slot_count(slot_count)

    @property
    def topics(self) -> np.ndarray:
        if self._host_topics is None:
            self._host_topics = self.corpus.layout.unpack_topics(self.block_topics)
        return self._host_topics

    def step(self) -> tuple[Statistics, float]:
        """Returns the statistics, on the host, and `log_predictive`."""
        corpus = self.corpus
        with corpus.lock:
            state = self._state or self.build_state()
            draw_key(self.global_state.rng_state)
            while True:
                keys = self._derive_keys()
                drawn = draw_parameters(keys.parameters, corpus.constants, state.parameters, state.statistics)
                if not drawn.lacks_slots:
                    break
                state = self._add_slots(state)
            output = run_sweep(
                keys, corpus.constants, corpus.blocks, state._replace(parameters=drawn.parameters)
            )
            self._state = output.state
            parameters, statistics, log_predictive = jax.device_get(
                (drawn.parameters, output.state.statistics, output.log_predictive)
            )
        self.block_topics = output.state.topics
        self._host_topics = None
        write_parameters(parameters, self.global_state)
        return statistics, float(log_predictive)

    def assign_pending_tokens(self, prior: np.ndarray) -> None:
        """Move the tokens of the slots whose `prior` is negative, given the mean phi of all the others."""
        doc_prior = np.zeros(self.slot_count, np.float32)
        doc_prior[: len(prior)] = np.maximum(prior, 0)
        draw_key(self.global_state.rng_state)
        with self.corpus.lock:
            state = self.build_state()
            weights = compute_mean_weights(state.term_counts, doc_prior, state.parameters.term_prior)
            blocks = zip(self._derive_keys().assignments, self.corpus.blocks, state.topics, strict=True)
            self.block_topics = [
                store_like(draw_assignments(key, block, topics, weights), topics)
                for key, block, topics in blocks
            ]
        self._host_topics = None

    def build_state(self) -> SweepState:
        """The keys depend on the random state alone, so this repeats the table counts of the last step."""
        parameters = jax.device_put(read_parameters(self.global_state, self.slot_count))
        corpus = self.corpus
        return build_state(
            self._derive_keys(), corpus.constants, corpus.blocks, self.block_topics, parameters
        )

    def count_term_topics(self) -> sp.csr_matrix:
        with self.corpus.lock:
            counts = np.asarray((self._state or self.build_state()).term_counts)
        cells = np.flatnonzero(counts != 0)
        offsets = np.searchsorted(cells, np.arange(len(counts) + 1) * self.slot_count)
        return sp.csr_matrix((counts.ravel()[cells], cells % self.slot_count, offsets), counts.shape)

    def export_state(self) -> SavedState:
        return {}

    def restore_state(self, state: SavedState) -> None:
        """The assignments are all of this sweep's state."""

    def _derive_keys(self) -> SweepKeys:
        return split_sweep_key(self.global_state.rng_state.view(np.uint32).copy(), len(self.block_topics))

    def _set_slot_count(self, slot_count: int) -> None:
        self.slot_count = slot_count + -slot_count % SLOT_MULTIPLE
        if self.slot_count > 2 * MAX_TOPICS:
            raise ValueError(TOO_MANY_TOPICS)
        if self.slot_count * self.global_state.num_terms > MAX_TABLE_CELLS:
            raise ValueError(
                f'backend="jax" takes at most {MAX_TABLE_CELLS:,} terms times topics: use "numba"'
            )

    def _add_slots(self, state: SweepState) -> SweepState:
        old_count = self.slot_count
        self._set_slot_count(choose_slot_count(self.global_state.model, old_count + 1))
        padding = (0, self.slot_count - old_count)
        statistics = state.statistics._replace(
            topic_tokens=np.pad(state.statistics.topic_tokens, padding),
            doc_tables=np.pad(state.statistics.doc_tables, padding),
        )
        parameters = read_parameters(self.global_state, self.slot_count)
        return SweepState(parameters, state.topics, jnp.pad(state.term_counts, ((0, 0), padding)), statistics)


class JaxChain(PartiallyCollapsedChain):
    """The warm-up's search runs on the host, on a sample of a large corpus. All else runs on the device."""

    sweep: DeviceSweep  # type: ignore[assignment]

    def __init__(self, *args: Any, corpus: DeviceCorpus, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.corpus = corpus

    @classmethod
    def build_factory(
        cls,
        model: AdmixtureModel,
        counts: sp.csr_matrix,
        settings: Settings,
        parallel: Parallel,
        cluster: Client | None,
    ) -> ChainFactory:
        tokens = cls.build_tokens(counts)
        corpus = DeviceCorpus(model, counts, tokens, settings.chains)
        return partial(cls, model, counts, settings, parallel=parallel, tokens=tokens, corpus=corpus)

    def choose_slot_count(self, topic_count: int) -> int:
        return choose_slot_count(self.model, topic_count)

    def rebuild_sweep(self, topics: np.ndarray, slot_count: int) -> None:
        vars(self).pop("sweep", None)  # frees the old sweep's memory first
        self.sweep = DeviceSweep(self.corpus, self.state, topics, slot_count)

    def assign_pending_tokens(self, topics: np.ndarray, prior: np.ndarray) -> None:
        topic_count = int(np.flatnonzero(prior > 0)[-1]) + 1
        # The first empty slot holds them, so that the chain usually keeps the shapes compiled here.
        self.rebuild_sweep(np.minimum(topics, topic_count), self.choose_slot_count(topic_count + 1))
        self.sweep.assign_pending_tokens(prior[:topic_count])

    def step(self) -> None:
        statistics, self.log_predictive = self.sweep.step()
        self.log_joint = float(statistics.log_joint)
        # After a step only `topic_tokens` is read: the device has already used the histograms' counts.
        self.statistics = statistics._replace(topic_tokens=np.array(statistics.topic_tokens, np.int64))  # type: ignore[assignment]
        self.recorder.update_ids(self.statistics)

    def record_draw(self, draws: ChainDraws) -> None:
        scalars = {"log_joint": self.log_joint, "log_predictive": self.log_predictive}
        self.recorder.record_sizes(draws, self.statistics.topic_tokens, scalars)
