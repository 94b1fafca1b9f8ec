"""The corpus on JAX's default device. Blocks that its memory cannot hold stay on the host, and stream."""

import threading

import jax
import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.jax_gibbs.assignments import SLOT_MULTIPLE
from ppl_hdp.inference.jax_gibbs.layout import FIRST_TIER_LENGTH, Array, Layout
from ppl_hdp.inference.jax_gibbs.state import build_constants
from ppl_hdp.inference.memory import MemoryLimit, check_memory
from ppl_hdp.inference.samplers import estimate_topic_count
from ppl_hdp.inference.token_gibbs.tokens import Tokens
from ppl_hdp.models.admixtures import MAX_TOPICS, AdmixtureModel

MAX_TABLE_CELLS = 2**31 - 1  # terms times slots: flat indices are 32-bit
_TEMPORARY_TABLES = 7  # (term, slot) arrays of a sweep, besides each chain's counts
_BLOCK_WORKSPACE = 2**31  # bytes


class DeviceCorpus:
    """Shared by a run's chains. They sweep under `lock`, so that only one has temporary arrays."""

    def __init__(
        self, model: AdmixtureModel, counts: sp.csr_matrix, tokens: Tokens, chain_count: int = 1
    ) -> None:
        free_bytes = get_device_memory()
        table_bytes = estimate_table_bytes(model, counts, chain_count)
        limit = MemoryLimit(free_bytes, "the device's memory")
        check_memory(table_bytes, 'use fewer chains, topics or terms, or backend="numba"', limit)
        free_bytes -= table_bytes
        self.lock = threading.Lock()
        self.constants = jax.device_put(build_constants(model, tokens))
        self.layout = Layout(tokens, max(estimate_topic_count(counts, model) // 2, FIRST_TIER_LENGTH))
        self.blocks = self.layout.blocks
        for index, block in enumerate(self.blocks):
            free_bytes -= block.terms.size * (7 + 2 * chain_count)
            if free_bytes >= 0:
                self.blocks[index] = jax.device_put(block)

    def put_topics(self, topics: np.ndarray) -> list[Array]:
        """By block, each in the memory that holds its tokens."""
        return [
            values if isinstance(block.terms, np.ndarray) else jax.device_put(values)
            for block, values in zip(self.blocks, self.layout.pack_topics(topics), strict=True)
        ]


def get_device_memory() -> int:
    """In bytes. JAX reports no limit for a CPU, whose memory the runner checks."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 2**62)


def estimate_table_bytes(model: AdmixtureModel, counts: sp.csr_matrix, chain_count: int) -> int:
    """The device memory that cannot stream."""
    cell_count = counts.shape[1] * choose_slot_count(model, estimate_topic_count(counts, model))
    return 4 * cell_count * (_TEMPORARY_TABLES + chain_count) + 64 * counts.shape[0] + _BLOCK_WORKSPACE


def choose_slot_count(model: AdmixtureModel, topic_count: int) -> int:
    """Each new number costs a compilation, so an HDP gets spare slots, and one of few sizes."""
    count = max(topic_count, model.min_slot_count)
    if model.stick_breaking:
        count = _round_up(count + count // 4, 1 << max(count.bit_length() - 2, 0))
        count = max(min(count, model.topic_limit or 2 * MAX_TOPICS), topic_count)
    return _round_up(count, SLOT_MULTIPLE)


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
