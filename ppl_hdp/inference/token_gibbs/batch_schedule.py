"""A fixed order of a tile's tokens, in batches whose tokens share neither a document nor a term."""

from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.token_gibbs.document import Tile
from ppl_hdp.inference.token_gibbs.token_batches import BATCH_SIZE
from ppl_hdp.inference.token_gibbs.tokens import TokenArrays, Tokens
from ppl_hdp.numerics.compiled import compile_cached

_OPEN_COUNT = BATCH_SIZE + 8  # the spare documents replace those whose next term is already in the batch


class BatchSchedule(NamedTuple):
    """`tokens`, `docs` and `terms` have an entry for each token, batch after batch."""

    tokens: np.ndarray
    docs: np.ndarray
    terms: np.ndarray  # padded by two batches, for prefetching
    sizes: np.ndarray  # of the batches, and a final 0


def get_schedule(tokens: Tokens, tile: Tile) -> BatchSchedule:
    """Built once, for all chains."""
    if tile not in tokens.schedules:
        tokens.schedules[tile] = _build_schedule(tokens.arrays, tile, tokens.num_terms)
    return tokens.schedules[tile]


@compile_cached
def _build_schedule(corpus: TokenArrays, tile: Tile, term_count: int) -> BatchSchedule:
    terms, starts, group_count = corpus
    token_count = 0
    for doc in range(tile.first_doc, tile.end_doc):
        token_count += (
            starts[doc * group_count + tile.end_group] - starts[doc * group_count + tile.first_group]
        )
    tokens = np.zeros(token_count, np.uint32)
    docs = np.zeros(token_count, np.uint32)
    ordered_terms = np.zeros(token_count + 2 * BATCH_SIZE, np.uint32)
    sizes = np.zeros(token_count + 1, np.uint8)
    batch_of_term = np.zeros(term_count, np.uint32)
    open_docs = np.zeros(_OPEN_COUNT, np.uint32)
    cursors = np.zeros(_OPEN_COUNT, np.uint32)
    ends = np.zeros(_OPEN_COUNT, np.uint32)
    next_doc = tile.first_doc
    position = batch = 0
    while position < token_count:
        for lane in range(_OPEN_COUNT):
            while cursors[lane] == ends[lane] and next_doc < tile.end_doc:
                open_docs[lane] = next_doc
                cursors[lane] = starts[next_doc * group_count + tile.first_group]
                ends[lane] = starts[next_doc * group_count + tile.end_group]
                next_doc += 1
            term = terms[cursors[lane]]
            if cursors[lane] < ends[lane] and batch_of_term[term] <= batch:
                batch_of_term[term] = batch + 1
                tokens[position] = cursors[lane]
                docs[position] = open_docs[lane]
                ordered_terms[position] = term
                cursors[lane] += 1
                position += 1
                sizes[batch] += 1
                if sizes[batch] == BATCH_SIZE:
                    break
        batch += 1
    return BatchSchedule(tokens, docs, ordered_terms, sizes[: batch + 1])
