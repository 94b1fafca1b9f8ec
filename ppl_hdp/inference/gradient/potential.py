"""A NumPyro program as a function of its unconstrained sites, for NUTS and SVI."""

import threading
from collections.abc import Callable, Collection
from typing import Any

import jax
from numpyro.infer.util import potential_energy
from numpyro.primitives import Messenger

from ppl_hdp.models.cells import PaddedCells

Program = Callable[[PaddedCells], Any]
Position = dict[str, Any]  # the unconstrained value of each latent site

# NumPyro keeps one stack of handlers for all threads, and chains run in threads.
HANDLER_LOCK = threading.RLock()


def compute_potential(
    program: Program, cells: PaddedCells, position: Position, local: Collection[str] = (), weight: float = 1.0
) -> jax.Array:
    """Minus the log density. The likelihood and the `local` sites count `weight` times, for minibatches."""
    with HANDLER_LOCK:
        return potential_energy(_Weighted(program, local, weight), (cells,), {}, position)


class _Weighted(Messenger):
    def __init__(self, program: Program, local: Collection[str], weight: float) -> None:
        self.local = local
        self.weight = weight
        super().__init__(program)

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and (msg["name"] == "counts" or msg["name"] in self.local):
            msg["scale"] = self.weight
