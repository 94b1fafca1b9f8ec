"""The tokens as rectangular blocks, since a compiled program has fixed shapes.

Documents are divided into tiers by length. A tier's documents are packed into rows as wide as its longest
one, and its rows into blocks of one shape. A sweep takes one step for each column of a block.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE, Tokens
from ppl_hdp.numerics.compiled import compile_cached

PADDING = 255  # the document index of an unused entry
FIRST_TIER_LENGTH = 128
_TIER_RATIO = 4
_BLOCK_TOKENS = 2**24

type Array = jax.Array | np.ndarray  # a block that streams through the device is kept in NumPy arrays


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TokenBlock:
    terms: Array  # (row, column)
    documents: Array  # (row, column): the index within the row, or PADDING
    # The most documents in a row if sweeps keep (document, topic) counts, and otherwise 0.
    dense_count: int = field(metadata={"static": True})


class _Placement(NamedTuple):
    """Where a block's documents are, in the corpus and in the flattened block."""

    shape: tuple[int, int]
    token_starts: np.ndarray
    block_starts: np.ndarray
    lengths: np.ndarray


class Layout:
    """`blocks`, and the conversion of topics between their order and that of `tokens`.

    Tiers wider than `max_sparse_width` are dense: a token costs the number of slots, not the width.
    """

    def __init__(self, tokens: Tokens, max_sparse_width: int) -> None:
        self.token_count = len(tokens)
        self.blocks: list[TokenBlock] = []
        self._placements: list[_Placement] = []
        lengths = np.diff(tokens.doc_starts)
        tiers = np.searchsorted(FIRST_TIER_LENGTH * _TIER_RATIO ** np.arange(14), lengths)
        for tier in np.unique(tiers[lengths > 0]):
            members = np.flatnonzero((tiers == tier) & (lengths > 0))
            self._add_tier(tokens, members[np.argsort(lengths[members], kind="stable")], max_sparse_width)

    def _add_tier(self, tokens: Tokens, members: np.ndarray, max_sparse_width: int) -> None:
        starts = tokens.doc_starts[members]
        lengths = tokens.doc_starts[members + 1] - starts
        width = int(lengths[-1])
        rows, columns, indices = _pack_rows(lengths)
        dense_count = int(indices.max()) + 1 if width > max_sparse_width else 0
        row_count = int(rows.max()) + 1
        block_count = -(-row_count // max(_BLOCK_TOKENS // width, 1))
        block_rows = -(-row_count // block_count)
        for block_index in range(block_count):
            chosen = np.flatnonzero(rows // block_rows == block_index)
            block_starts = rows[chosen] % block_rows * width + columns[chosen]
            placement = _Placement((block_rows, width), starts[chosen], block_starts, lengths[chosen])
            documents = np.full(placement.shape, PADDING, np.uint8)
            _fill_ranges(indices[chosen], documents.ravel(), block_starts, placement.lengths)
            self._placements.append(placement)
            self.blocks.append(TokenBlock(_pack_values(tokens.terms, placement), documents, dense_count))

    def pack_topics(self, topics: np.ndarray) -> list[Array]:
        return [_pack_values(topics, placement) for placement in self._placements]

    def unpack_topics(self, block_topics: list[Array]) -> np.ndarray:
        topics = np.empty(self.token_count, TOPIC_DTYPE)
        for values, placement in zip(jax.device_get(block_topics), self._placements, strict=True):
            _copy_ranges(
                values.ravel(), placement.block_starts, topics, placement.token_starts, placement.lengths
            )
        return topics


def _pack_values(values: np.ndarray, placement: _Placement) -> np.ndarray:
    packed = np.zeros(placement.shape, values.dtype)
    _copy_ranges(values, placement.token_starts, packed.ravel(), placement.block_starts, placement.lengths)
    return packed


@compile_cached
def _pack_rows(lengths: np.ndarray) -> np.ndarray:
    """Each document's row, first column and index in the row, for increasing `lengths`.

    A row takes the longest document left while that fits, and then the shortest.
    """
    width = lengths[-1]
    result = np.empty((3, len(lengths)), np.int64)
    shortest = 0
    longest = len(lengths) - 1
    row = column = index = 0
    while shortest <= longest:
        if column + lengths[shortest] > width:
            row += 1
            column = index = 0
        if column + lengths[longest] <= width:
            document = longest
            longest -= 1
        else:
            document = shortest
            shortest += 1
        result[0, document] = row
        result[1, document] = column
        result[2, document] = index
        column += lengths[document]
        index += 1
    return result


@compile_cached
def _copy_ranges(
    source: np.ndarray,
    source_starts: np.ndarray,
    target: np.ndarray,
    target_starts: np.ndarray,
    lengths: np.ndarray,
) -> None:
    for index in range(len(lengths)):
        source_start = np.uint64(source_starts[index])
        target_start = np.uint64(target_starts[index])
        for offset in range(np.uint64(lengths[index])):
            target[target_start + np.uint64(offset)] = source[source_start + np.uint64(offset)]


@compile_cached
def _fill_ranges(values: np.ndarray, target: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> None:
    for index in range(len(lengths)):
        for position in range(starts[index], starts[index] + lengths[index]):
            target[position] = values[index]
