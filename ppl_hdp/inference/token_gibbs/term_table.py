"""Dense term-topic counts and their collapsed token loop, for few topics.

A batch's tokens share neither a document nor a term, so only the topic sizes couple them. Each is proposed
with the whole batch subtracted from the sizes, which can only overstate a weight, and is accepted with the
ratio of the true weight to that one. So it either makes an exact Gibbs step or keeps its topic, with a
probability that does not depend on that topic. About BATCH_SIZE tokens a tile are rejected, at any tile size.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.conditionals.statistics import CountHistogram, add_count
from ppl_hdp.inference.token_gibbs.batch_schedule import BatchSchedule, get_schedule
from ppl_hdp.inference.token_gibbs.document import (
    DocumentFactors,
    Tile,
    TileParameters,
    compute_document_prior,
)
from ppl_hdp.inference.token_gibbs.token_batches import (
    BATCH_SIZE,
    Batch,
    BatchBuffers,
    DenseWeights,
    allocate_batch_buffers,
    count_open_rows,
    get_offsets,
    get_pick,
    get_totals,
    pick_topics,
    set_offsets,
)
from ppl_hdp.inference.token_gibbs.tokens import CompressedArrays, Tokens
from ppl_hdp.numerics import fast_math
from ppl_hdp.numerics.compiled import compile_cached, compile_cached_loop, compile_inline
from ppl_hdp.numerics.simd import (
    LANES,
    WORD_BITS,
    allocate_aligned,
    broadcast_scalar,
    compare_equal,
    compare_nonzero,
    count_bits,
    find_lowest_bit,
    keep_first,
    load,
    make_opaque,
    store,
    take_maximum,
)
from ppl_hdp.numerics.simd_codes import log_lanes, sum_lanes

_MAX_SLOTS = 320
_MAX_CACHED_CELLS = 1_500_000
_MAX_CELLS_PER_TOKEN = 12  # every sweep reads both tables whole
_MAX_UNCACHED_CELLS_PER_TOKEN = 2.5
_MIN_BATCH_SIZE = 4
_MIN_NORMALIZER = np.finfo(np.float32).tiny


def should_use_dense_counts(tokens: Tokens, slot_count: int) -> bool:
    """Whether a sweep is faster than over lists. One long document or frequent term keeps batches small."""
    min_batch_count = max(tokens.max_document_length, tokens.term_totals.max())
    cell_count = tokens.num_terms * slot_count
    max_ratio = _MAX_CELLS_PER_TOKEN if cell_count <= _MAX_CACHED_CELLS else _MAX_UNCACHED_CELLS_PER_TOKEN
    return (
        slot_count <= _MAX_SLOTS
        and cell_count <= max_ratio * len(tokens)
        and len(tokens.doc_starts) * slot_count <= _MAX_CELLS_PER_TOKEN * len(tokens)
        and _MIN_BATCH_SIZE * tokens.group_count * min_batch_count <= len(tokens) < 2**32
    )


class _Tables(NamedTuple):
    """Flat (term, topic) and (document, topic) arrays, padded by WORD_BITS."""

    terms: np.ndarray
    docs: np.ndarray
    doc_priors: np.ndarray | None = None


class _TableBuffers(NamedTuple):
    batch: BatchBuffers
    vectors: np.ndarray


class TermTable:
    """Dense counts, with the interface of `TermLists`."""

    def __init__(self, tokens: Tokens, topics: np.ndarray, slot_count: int) -> None:
        self.tokens = tokens
        self._topics = topics
        self._is_stale = False  # sweeps write only `ordered_topics`
        self.shape = (tokens.num_terms, slot_count)
        dtype = tokens.choose_count_dtype(tokens.term_totals.max())
        row_counts = (tokens.num_terms, len(tokens.doc_starts) - 1)
        self.tables = _Tables(
            *(allocate_aligned(each * slot_count + WORD_BITS, dtype=dtype) for each in row_counts)
        )
        _add_tokens(self.tables, slot_count, tokens.terms, tokens.doc_starts.copy(), topics)
        self.doc_priors = allocate_aligned(len(self.tables.docs))  # never paged in without `DocumentFactors`
        self.ordered_topics: dict[Tile, np.ndarray] = {}  # in the order of each tile's schedule
        self.buffers = [
            _TableBuffers(allocate_batch_buffers(slot_count), allocate_aligned(3, slot_count))
            for _ in range(tokens.group_count)
        ]

    @property
    def topics(self) -> np.ndarray:
        if self._is_stale:
            for tile, ordered_topics in self.ordered_topics.items():
                _scatter_topics(ordered_topics, get_schedule(self.tokens, tile).tokens, self._topics)
            self._is_stale = False
        return self._topics

    def sweep_tile(
        self, tile: Tile, parameters: TileParameters, output: CountHistogram, factors: DocumentFactors | None
    ) -> tuple[float, int]:
        schedule = get_schedule(self.tokens, tile)
        if tile not in self.ordered_topics:
            self.ordered_topics[tile] = np.pad(self._topics[schedule.tokens], (0, BATCH_SIZE))
        self._is_stale = True
        tables = self.tables
        if factors is not None:
            _fill_doc_priors(tile, parameters.prior, factors, self.doc_priors)
            tables = tables._replace(doc_priors=self.doc_priors)
        # Each tile has its own range of the random number generator's counters.
        block_size = self.tokens.count_tokens(tile.first_doc, tile.end_doc)
        first_token = self.tokens.count_tokens(0, tile.first_doc)
        counter = first_token * self.tokens.group_count + tile.first_group * block_size
        buffers = self.buffers[tile.first_group]
        log_sum = _sweep_tile(schedule, self.ordered_topics[tile], tables, parameters, counter, buffers)
        if not tile.is_last:
            return log_sum, 0
        slot_count = self.shape[1]
        return log_sum, _fill_histogram(
            tables.docs, tile.first_doc * slot_count, tile.end_doc * slot_count, output
        )

    def to_matrix(self) -> sp.csr_matrix:
        return sp.csr_matrix(_compress_table(self.tables.terms, *self.shape), self.shape)

    def compute_histogram(self) -> CountHistogram:
        output = CountHistogram.allocate(1, len(self.tokens))
        return output.trim(_fill_histogram(self.tables.terms, 0, self.shape[0] * self.shape[1], output))


@compile_cached_loop
def _sweep_tile(
    schedule: BatchSchedule,
    ordered_topics: np.ndarray,
    tables: _Tables,
    parameters: TileParameters,
    counter: int,
    buffers: _TableBuffers,
) -> float:
    key, prior, beta, _, mass, topic_tokens = parameters
    batch_buffers, vectors = buffers
    slot_count = len(prior)
    smoothing = np.float32(parameters.smoothing)
    proposal_sizes = vectors[0]
    weights = DenseWeights(
        tables.terms,
        np.float32(beta),
        tables.docs,
        vectors[1],
        vectors[2],
        tables.doc_priors,
        count_open_rows(prior),
    )
    has_closed_tokens = False
    for slot in range(slot_count):
        has_closed_tokens |= prior[slot] == 0 and topic_tokens[slot] > 0
    log_sum = 0.0
    position = 0
    for size in schedule.sizes:
        batch = Batch(
            np.int64(size),  # type: ignore[arg-type]
            counter + position,
            ordered_topics[np.uint64(position) :],
            schedule.terms[np.uint64(position + size) :],
        )
        index = 0
        while index < batch.size:
            doc = schedule.docs[np.uint64(position + index)] * slot_count
            row = schedule.terms[np.uint64(position + index)] * slot_count
            old = batch.topics[np.uint64(index)]
            set_offsets(batch_buffers, index, doc, row)
            tables.docs[np.uint64(doc + old)] -= 1
            tables.terms[np.uint64(row + old)] -= 1
            topic_tokens[old] -= 1
            index = make_opaque(index + 1)
        offset = 0
        while offset < slot_count:
            sizes = load(topic_tokens, offset) + broadcast_scalar(smoothing)
            scale = load(mass, offset) / sizes
            store(proposal_sizes, offset, sizes)
            store(weights.scale, offset, scale)
            store(weights.scaled_prior, offset, scale * load(prior, offset))
            offset = make_opaque(offset + LANES)

        pick_topics(batch, weights, key, batch_buffers)
        totals = take_maximum(get_totals(batch_buffers), broadcast_scalar(_MIN_NORMALIZER))
        log_sum += sum_lanes(keep_first(log_lanes(totals), batch.size))
        index = 0
        while index < batch.size:
            doc, row = get_offsets(batch_buffers, index)
            new, uniform = get_pick(batch_buffers, index)
            old = batch.topics[np.uint64(index)]
            proposal_size = proposal_sizes[np.uint64(new)]
            if uniform * proposal_size < np.float32(BATCH_SIZE):  # otherwise it is accepted in any batch
                acceptance = proposal_size / (proposal_size + _count_other_tokens(batch, index, new))
                # The totals overstate the normalizers. Weighted by its rarity, this branch corrects them.
                log_sum += fast_math.log(acceptance) * max(proposal_size / BATCH_SIZE, 1)
                if 1 - uniform > acceptance and prior[old] > 0:  # under a negative prior a token must leave
                    new = np.int64(old)  # type: ignore[assignment]
            if has_closed_tokens and prior[old] == 0:  # a closed slot keeps its tokens
                new = make_opaque(np.int64(old))
            batch.topics[np.uint64(index)] = new
            topic_tokens[np.uint64(new)] += 1
            tables.docs[np.uint64(doc + new)] += 1
            tables.terms[np.uint64(row + new)] += 1
            index = make_opaque(index + 1)
        position += batch.size
    return log_sum


@compile_inline
def _count_other_tokens(batch: Batch, index: int, topic: int) -> np.float32:
    """How many of the batch's tokens, besides the one at `index`, have `topic`."""
    others = ((1 << batch.size) - 1) ^ (1 << index)
    return np.float32(count_bits(compare_equal(batch.topics, 0, topic) & others))


@compile_cached_loop
def _scatter_topics(ordered_topics: np.ndarray, tokens: np.ndarray, topics: np.ndarray) -> None:
    for position in range(len(tokens)):
        topics[tokens[position]] = ordered_topics[position]


@compile_cached_loop
def _fill_doc_priors(tile: Tile, prior: np.ndarray, factors: DocumentFactors, output: np.ndarray) -> None:
    for doc in range(tile.first_doc, tile.end_doc):
        compute_document_prior(prior, factors, doc, output[doc * len(prior) :])


@compile_cached_loop
def _add_tokens(
    tables: _Tables, slot_count: int, terms: np.ndarray, doc_starts: np.ndarray, topics: np.ndarray
) -> None:
    for doc in range(len(doc_starts) - 1):
        for token in range(np.uint64(doc_starts[doc]), np.uint64(doc_starts[doc + 1])):
            tables.terms[np.uint64(terms[token] * slot_count + topics[token])] += 1
            tables.docs[np.uint64(doc * slot_count + topics[token])] += 1


@compile_cached
def _compress_table(table: np.ndarray, term_count: int, slot_count: int) -> CompressedArrays:
    entry_count = 0
    for offset in range(0, term_count * slot_count, WORD_BITS):
        entry_count += count_bits(compare_nonzero(table, offset))
    counts = np.empty(entry_count, np.int32)
    indices = np.empty(entry_count, np.int32)
    offsets = np.zeros(term_count + 1, np.int64)
    entry = np.uint64(0)
    for offset in range(0, term_count * slot_count, WORD_BITS):
        mask = compare_nonzero(table, offset)
        while mask:
            cell = np.uint64(offset + find_lowest_bit(mask))
            counts[entry] = table[cell]
            indices[entry] = cell % np.uint64(slot_count)
            offsets[cell // np.uint64(slot_count) + np.uint64(1)] += 1
            mask &= mask - 1
            entry += np.uint64(1)
    for term in range(term_count):
        offsets[term + 1] += offsets[term]
    return CompressedArrays(counts, indices, offsets)


@compile_cached_loop
def _fill_histogram(table: np.ndarray, first: int, end: int, output: CountHistogram) -> int:
    """Add the non-zero counts of table[first:end], whose columns are the rows of `output`."""
    histogram, large = output
    row_count = np.uint64(len(histogram))
    used = 0
    for offset in range(first, end, WORD_BITS):
        mask = compare_nonzero(table, offset)
        if end - offset < WORD_BITS:
            mask &= (1 << (end - offset)) - 1
        while mask:
            cell = np.uint64(offset + find_lowest_bit(mask))
            used = add_count(histogram, large, used, cell % row_count, table[cell])
            mask &= mask - 1
    return used
