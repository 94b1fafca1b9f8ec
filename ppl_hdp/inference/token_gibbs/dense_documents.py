"""The token loop given phi for few topics: BATCH_SIZE documents are open, and a batch has a token of each."""

from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.conditionals.statistics import CountHistogram
from ppl_hdp.inference.token_gibbs.document import count_document, flush_document, get_token_range
from ppl_hdp.inference.token_gibbs.token_batches import (
    BATCH_SIZE,
    Batch,
    BatchBuffers,
    DenseWeights,
    allocate_batch_buffers,
    count_open_rows,
    get_pick,
    pick_topics,
    set_offsets,
)
from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE, DocumentBlock, TokenArrays
from ppl_hdp.numerics.compiled import compile_cached_loop
from ppl_hdp.numerics.simd import allocate_aligned, make_opaque, prefetch

_PREFETCH_DISTANCE = 16  # tokens: a cache line of `terms`


class DenseBuffers(NamedTuple):
    """The last five have an entry for each open document."""

    batch: BatchBuffers
    doc_counts: np.ndarray
    scaled_prior: np.ndarray
    docs: np.ndarray
    tokens: np.ndarray
    ends: np.ndarray
    topics: np.ndarray
    next_terms: np.ndarray

    @classmethod
    def allocate(cls, slot_count: int, count_dtype: type) -> DenseBuffers:
        return cls(
            allocate_batch_buffers(slot_count),
            allocate_aligned(BATCH_SIZE * slot_count, dtype=count_dtype),
            allocate_aligned(slot_count),
            *(
                np.zeros(BATCH_SIZE, dtype)
                for dtype in (np.int64, np.int64, np.int64, TOPIC_DTYPE, np.uint32)
            ),
        )


@compile_cached_loop
def sweep_dense_documents(
    corpus: TokenArrays,
    topics: np.ndarray,
    block: DocumentBlock,
    phi: np.ndarray,
    prior: np.ndarray,
    scale: np.ndarray,
    key: int,
    token_offset: int,
    buffers: DenseBuffers,
    output: CountHistogram,
) -> int:
    """Returns `used` as `add_count` does."""
    batch_buffers, doc_counts, scaled_prior, docs, tokens, ends, old_topics, next_terms = buffers
    slot_count = len(prior)
    for slot in range(slot_count):
        scaled_prior[slot] = scale[slot] * prior[slot]
    weights = DenseWeights(phi, np.float32(0), doc_counts, scale, scaled_prior, None, count_open_rows(prior))
    counter = token_offset + corpus.starts[block.first_doc * corpus.group_count]
    next_doc = block.first_doc
    size = used = 0
    while True:
        lane = 0
        while lane < size:  # the last open document takes the lane of a finished one
            if tokens[np.uint64(lane)] < ends[np.uint64(lane)]:
                lane = make_opaque(lane + 1)
                continue
            used = flush_document(
                corpus, topics, docs[lane], doc_counts[lane * slot_count :][:slot_count], output, used
            )
            size -= 1
            docs[lane] = docs[size]
            tokens[lane] = tokens[size]
            ends[lane] = ends[size]
            for slot in range(np.uint64(slot_count)):
                doc_counts[np.uint64(lane * slot_count) + slot] = doc_counts[
                    np.uint64(size * slot_count) + slot
                ]
            doc_counts[size * slot_count :][:slot_count] = 0
        while size < BATCH_SIZE and next_doc < block.end_doc:
            docs[size] = next_doc
            tokens[size], ends[size] = get_token_range(corpus, next_doc)
            count_document(corpus, topics, next_doc, doc_counts[size * slot_count :])
            size += tokens[size] < ends[size]
            next_doc += 1
        if size == 0:
            return used

        lane = 0
        while lane < size:
            token = np.uint64(tokens[np.uint64(lane)])
            prefetch(corpus.terms, tokens[np.uint64(lane)] + _PREFETCH_DISTANCE)
            old_topics[np.uint64(lane)] = old = topics[token]
            next_terms[np.uint64(lane)] = corpus.terms[token + np.uint64(1)]
            set_offsets(batch_buffers, lane, lane * slot_count, corpus.terms[token] * slot_count)
            doc_counts[np.uint64(lane * slot_count + old)] -= 1
            lane = make_opaque(lane + 1)
        pick_topics(Batch(size, counter, old_topics, next_terms), weights, key, batch_buffers)
        counter += size
        lane = 0
        while lane < size:
            new, _ = get_pick(batch_buffers, lane)
            if prior[old_topics[np.uint64(lane)]] == 0:  # a closed slot keeps its tokens
                new = make_opaque(np.int64(old_topics[np.uint64(lane)]))
            topics[np.uint64(tokens[np.uint64(lane)])] = new
            tokens[np.uint64(lane)] += 1
            doc_counts[np.uint64(lane * slot_count + new)] += 1
            lane = make_opaque(lane + 1)
