"""The interfaces of a sampler: the runner drives a `Chain`, and a token chain drives a `Sweep`."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.conditionals.statistics import SweepResult
from ppl_hdp.inference.draws import ChainDraws, SavedState, Snapshot
from ppl_hdp.inference.settings import Settings
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.numerics.threads import Parallel

if TYPE_CHECKING:
    from distributed import Client

type ProgressCallback = Callable[[float], None]
type ChainFactory = Callable[[np.random.SeedSequence], Chain]


def ignore_progress(fraction: float) -> None:
    pass


class Chain(Protocol):
    """One Markov chain. Its draws depend on its seed, and never on the number of threads."""

    @classmethod
    def build_factory(
        cls,
        model: AdmixtureModel,
        counts: sp.csr_matrix,
        settings: Settings,
        parallel: Parallel,
        cluster: Client | None,
    ) -> ChainFactory:
        """Called once a run, to build what its chains share. Only a `shardable` sampler gets a `cluster`."""
        return partial(cls, model, counts, settings, parallel=parallel)  # type: ignore[call-arg]

    def warm_up(self, on_progress: ProgressCallback = ignore_progress) -> int:
        """Initialize the chain, and return the number of sweeps. `on_progress` may raise to cancel."""

    def export_warmup_state(self) -> SavedState:
        """Called from `on_progress`: a state with the key "warmup_counters", or {} if not resumable."""
        return {}

    def resume_warmup(self, state: SavedState, on_progress: ProgressCallback) -> int:
        """Finish the warm-up from an `export_warmup_state`, on a chain that the factory has just built."""
        return self.warm_up(on_progress)

    def step(self) -> None:
        """Make one transition."""

    def record_draw(self, draws: ChainDraws) -> None:
        """Append the current state's summary to `draws`."""

    def take_snapshot(self, draw: int) -> Snapshot:
        """The current state's count matrices."""

    def export_state(self) -> SavedState:
        """What `restore_state` needs to continue with the same draws. The next step may change the arrays."""

    def restore_state(self, state: SavedState) -> None:
        """Continue from `state`, on a chain that the factory has just built."""


class Sweep(Protocol):
    """Redraws every token's topic, given the global parameters."""

    @property
    def topics(self) -> np.ndarray:
        """Each token's slot, in the order of `Tokens`."""

    @property
    def slot_count(self) -> int: ...

    def __call__(self, prior: np.ndarray, beta: float, rng_state: np.ndarray) -> SweepResult:
        """`prior` is alpha psi by slot, and may be longer than `slot_count`.

        A slot with prior 0 is closed: its tokens stay, and none enters. One with a negative prior is emptied.
        """

    def count_term_topics(self) -> sp.csr_matrix:
        """The (term, slot) counts."""

    def export_state(self) -> SavedState:
        """Whatever the next draws depend on besides `topics`."""

    def restore_state(self, state: SavedState) -> None: ...
