"""A token chain as a pure function of a fixed number of bytes, which is what a JAX loop can carry."""

import json
from collections import deque
from threading import Lock

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.settings import Settings
from ppl_hdp.inference.token_gibbs.chain import PartiallyCollapsedChain
from ppl_hdp.models.admixtures import MAX_TOPICS, AdmixtureModel
from ppl_hdp.numerics.randomness import create_rng_state
from ppl_hdp.numerics.threads import create_parallel_map

_HEADER_BYTES = 1024
_SLOT_BYTES = 48
_SPARE_SLOTS = 4096
_MAX_CACHED_CHAINS = 64


class PackedChains:
    """Chains are cached by their bytes, since rebuilding one costs as much as a sweep."""

    def __init__(
        self, model: AdmixtureModel, counts: sp.csr_matrix, settings: Settings, threads: int
    ) -> None:
        self.arguments = model, counts, settings
        self.parallel = create_parallel_map(threads)
        tokens = int(counts.data.sum(dtype=np.int64))
        slots = 64 + (model.topic_limit or min(tokens + _SPARE_SLOTS, 2 * MAX_TOPICS))
        self.size = _HEADER_BYTES + 2 * tokens + _SLOT_BYTES * slots + 8 * counts.shape[1]
        self._cache: deque[tuple[np.ndarray, PartiallyCollapsedChain]] = deque(maxlen=_MAX_CACHED_CHAINS)
        self._lock = Lock()

    def step(self, seed: np.random.SeedSequence, packed: np.ndarray | None) -> tuple[ChainDraws, np.ndarray]:
        """One sweep from `packed`, or from the end of a warm-up, and its draw."""
        if packed is None:
            chain = PartiallyCollapsedChain(*self.arguments, seed, self.parallel)
            chain.warm_up()
        else:
            chain = self.unpack(packed)
            chain.state.rng_state[:] = create_rng_state(seed)
        chain.step()
        draws = ChainDraws()
        chain.record_draw(draws)
        result = _pack(chain.export_state(), self.size)
        if packed is not None:
            with self._lock:
                self._cache.append((result, chain))
        return draws, result

    def unpack(self, packed: np.ndarray) -> PartiallyCollapsedChain:
        with self._lock:
            for index, (cached_state, chain) in enumerate(self._cache):
                if np.array_equal(cached_state, packed):
                    del self._cache[index]
                    return chain
        chain = PartiallyCollapsedChain(*self.arguments, np.random.SeedSequence(0), self.parallel)
        chain.restore_state(_unpack(packed))
        return chain


def _pack(arrays: dict[str, np.ndarray], size: int) -> np.ndarray:
    layout = json.dumps([(name, array.dtype.str, array.shape) for name, array in arrays.items()])
    content = b"".join(
        [layout.encode().ljust(_HEADER_BYTES), *(array.tobytes() for array in arrays.values())]
    )
    if len(content) > size:
        raise ValueError("the chain has more topics than its state can hold: set max_topics")
    return np.frombuffer(content.ljust(size, b"\0"), np.uint8)


def _unpack(packed: np.ndarray) -> dict[str, np.ndarray]:
    content = packed.tobytes()
    arrays = {}
    offset = _HEADER_BYTES
    for name, dtype, shape in json.loads(content[:_HEADER_BYTES]):
        arrays[name] = np.frombuffer(content, dtype, int(np.prod(shape)), offset).reshape(shape).copy()
        offset += arrays[name].nbytes
    return arrays
