"""Sparse term-topic counts and their collapsed token loop, for many topics.

A token's weight for topic k is (n_kv + beta) w_k, with w_k = (m_dk + alpha psi_k) mass_k / (n_k + V beta).
The n_kv part runs over the term's short list; the beta part needs only the sum of w or, if it is chosen,
the sums of up to sixteen blocks of topics and one block in full.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.conditionals.statistics import CountHistogram, add_count
from ppl_hdp.inference.token_gibbs.document import (
    DocumentFactors,
    Tile,
    TileParameters,
    compute_document_prior,
    get_token_range,
    multiply_product,
)
from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE, TokenArrays, Tokens
from ppl_hdp.inference.token_gibbs.topic_lists import (
    ListArrays,
    add_token,
    add_tokens,
    allocate_lists,
    compress_lists,
    fill_histogram,
    remove_token,
)
from ppl_hdp.numerics.categorical import (
    accumulate,
    choose_block_shift,
    locate,
    locate_in_blocks,
    locate_in_float64,
    sum_blocks,
)
from ppl_hdp.numerics.compiled import compile_cached_loop, compile_inline
from ppl_hdp.numerics.randomness import draw_keyed_float64
from ppl_hdp.numerics.simd import (
    LANES,
    allocate_aligned,
    broadcast_scalar,
    compare_equal,
    compute_prefix_sum,
    find_lowest_bit,
    gather,
    keep_first,
    load,
    make_opaque,
    prefetch,
    store,
)
from ppl_hdp.numerics.simd_codes import sum_lanes

_REFRESH_INTERVAL = 64  # documents; recomputing all weights bounds their sums' rounding error
_MIN_LISTED_LENGTH = 256  # tokens; counting a shorter document in each tile is as fast as keeping its list
_LIST_LOOKAHEAD = 3  # tokens
_START_LOOKAHEAD = 8  # tokens
_DOCUMENT_LOOKAHEAD = 4


class _ListBuffers(NamedTuple):
    vectors: np.ndarray
    doc_counts: np.ndarray
    block_sums: np.ndarray
    doc_topics: np.ndarray  # the topics that the open document has or had, some of them twice
    last_tokens: np.ndarray  # of each topic in the open document
    docs: ListArrays  # shared: a long document's counts, from one of its tiles to the next


class TermLists:
    """For each term, an unordered list of its topics with their counts."""

    def __init__(self, tokens: Tokens, topics: np.ndarray, slot_count: int) -> None:
        self.tokens = tokens
        self.topics = topics
        self.shape = (tokens.num_terms, slot_count)
        # A group's lists are contiguous, so that threads do not write to one cache line.
        order = np.argsort(tokens.group_of_term, kind="stable")
        lists = allocate_lists(np.minimum(tokens.term_totals[order], slot_count))
        self.lists = lists._replace(starts=lists.starts[np.argsort(order)])
        add_tokens(self.lists, tokens.terms, topics)
        lengths = np.diff(tokens.doc_starts)
        docs = allocate_lists(np.minimum(lengths, slot_count) * (lengths >= _MIN_LISTED_LENGTH))
        self.buffers = [
            _ListBuffers(
                allocate_aligned(4, slot_count),
                np.zeros(slot_count, np.int32),
                allocate_aligned(LANES, dtype=float),
                np.empty(tokens.max_document_length + slot_count + 1, TOPIC_DTYPE),
                np.empty(slot_count, np.uint64),
                docs,
            )
            for _ in range(tokens.group_count)
        ]

    def sweep_tile(
        self, tile: Tile, parameters: TileParameters, output: CountHistogram, factors: DocumentFactors | None
    ) -> tuple[float, int]:
        """Redraw a tile of one group. Returns the sum of log normalizers, and `used` as `add_count` does."""
        buffers = self.buffers[tile.first_group]
        return _sweep_tile(
            self.tokens.arrays, self.topics, self.lists, tile, parameters, buffers, output, factors
        )

    def to_matrix(self) -> sp.csr_matrix:
        """The (term, topic) counts, each row in the order of its list."""
        return sp.csr_matrix(compress_lists(self.lists), self.shape)

    def restore_order(self, matrix: sp.csr_matrix) -> None:
        """Give the lists the order that they had in an earlier `to_matrix`."""
        starts, topics, counts = self.lists
        lengths = np.diff(matrix.indptr)
        if not np.array_equal(lengths, counts[starts - 1]):
            raise ValueError("the saved state of the sampler does not belong to these counts")
        entries = np.repeat(starts - matrix.indptr[:-1], lengths) + np.arange(matrix.nnz)
        topics[entries] = matrix.indices
        counts[entries] = matrix.data

    def compute_histogram(self) -> CountHistogram:
        output = CountHistogram.allocate(1, len(self.tokens))
        return output.trim(fill_histogram(self.lists, output))


@compile_cached_loop
def _sweep_tile(
    corpus: TokenArrays,
    topics: np.ndarray,
    lists: ListArrays,
    tile: Tile,
    parameters: TileParameters,
    buffers: _ListBuffers,
    output: CountHistogram,
    factors: DocumentFactors | None,
) -> tuple[float, int]:
    terms, starts, group_count = corpus
    list_starts, list_topics, list_counts = lists
    key, prior, beta, _, mass, topic_tokens = parameters
    vectors, counts, block_sums, doc_topics, _, _ = buffers
    smoothing = np.float32(parameters.smoothing)
    scale = vectors[0]
    weights = vectors[1]
    sums = vectors[2]
    for topic in range(len(prior)):
        scale[topic] = mass[topic] / (np.float32(topic_tokens[topic]) + smoothing)
    shift = choose_block_shift(len(prior))
    log_part = 0.0
    product = 1.0
    used = 0

    for doc in range(tile.first_doc, tile.end_doc):
        segment = doc * group_count + tile.first_group
        first_token = starts[segment]
        end_token = starts[segment + 1]
        # The tile's tokens are not contiguous, so the processor does not prefetch them.
        gap = starts[min(segment + group_count, len(starts) - 1)] - end_token
        later_token = starts[min(segment + _DOCUMENT_LOOKAHEAD * group_count, len(starts) - 1)]
        prefetch(terms, later_token)
        prefetch(terms, later_token + LANES)
        prior = compute_document_prior(parameters.prior, factors, doc, vectors[3])
        if factors is not None or (doc - tile.first_doc) % _REFRESH_INTERVAL == 0:
            for offset in range(0, len(prior), LANES):
                store(weights, offset, load(prior, offset) * load(scale, offset))
            sum_blocks(weights, shift, block_sums)
        first, end = get_token_range(corpus, doc)
        is_listed = end - first >= _MIN_LISTED_LENGTH
        if tile.is_first or not is_listed:
            topic_count = _count_topics(corpus, topics, doc, buffers)
        else:
            topic_count = _load_counts(doc, buffers)
        for topic in doc_topics[:topic_count]:
            _set_weight(
                weights, block_sums, shift, topic, (np.float32(counts[topic]) + prior[topic]) * scale[topic]
            )
        weight_sum = block_sums.sum()

        for token in range(first_token, end_token):
            prefetch(list_starts, _get_later_term(terms, token + _START_LOOKAHEAD, end_token, gap))
            later_start = list_starts[_get_later_term(terms, token + _LIST_LOOKAHEAD, end_token, gap)]
            prefetch(list_topics, later_start)
            prefetch(list_counts, later_start - 1)
            prefetch(list_counts, later_start + LANES - 1)
            old = topics[np.uint64(token)]
            start = list_starts[terms[np.uint64(token)]]
            length = list_counts[np.uint64(start - 1)]

            old_weight = weights[old]
            reduced_scale = mass[old] / (np.float32(topic_tokens[old] - 1) + smoothing)
            reduced_weight = (np.float32(counts[old] - 1) + prior[old]) * reduced_scale
            others_sum = weight_sum - old_weight

            weights[old] = 0
            totals = broadcast_scalar(0.0)
            old_entry = start + length
            offset = 0
            while offset < length:
                row = load(list_counts, start + offset) * gather(weights, list_topics, start + offset)
                totals = accumulate(sums, offset, totals, keep_first(row, length - offset))
                matches = compare_equal(list_topics, start + offset, old)
                # Without a branch: a row that lacks the topic gives an entry beyond any list.
                old_entry = min(old_entry, start + offset + find_lowest_bit(matches) + ((matches == 0) << 30))
                offset = make_opaque(offset + LANES)
            stay_mass = (
                np.float32(list_counts[np.uint64(old_entry)] - 1) + np.float32(beta)
            ) * reduced_weight
            list_mass = sum_lanes(totals)
            move_mass = list_mass + beta * others_sum
            log_part, product = multiply_product(log_part, product, move_mass + stay_mass)
            target = draw_keyed_float64(key, token) * (move_mass + stay_mass)
            if not target < move_mass or prior[old] == 0:
                weights[old] = old_weight
                continue

            if target < list_mass:
                index = locate(sums, totals, compute_prefix_sum(totals), length, np.float32(target))
                if index < 0:
                    for entry in range(start, start + length):
                        sums[entry - start] = np.float32(list_counts[entry]) * weights[list_topics[entry]]
                    index = locate_in_float64(sums[:length], target / list_mass)
                new = list_topics[np.uint64(start + index)]
            else:
                index = -1
                block_sum = block_sums[old >> shift]
                block_sums[old >> shift] = block_sum - old_weight
                target = (target - list_mass) * (1 / beta)
                new = np.uint16(locate_in_blocks(weights, shift, block_sums, sums, target))
                block_sums[old >> shift] = block_sum
            if weights[new] == 0:
                weights[old] = old_weight
                continue

            if index >= 0:
                list_counts[np.uint64(start + index)] += 1
            else:
                add_token(list_topics, list_counts, start, new)
            remove_token(list_topics, list_counts, start, old_entry)
            topics[np.uint64(token)] = new
            counts[old] -= 1
            topic_tokens[old] -= 1
            scale[old] = reduced_scale
            weights[old] = reduced_weight
            doc_topics[np.uint64(topic_count)] = new
            topic_count += counts[new] == 0
            counts[new] += 1
            topic_tokens[new] += 1
            scale[new] = mass[new] / (np.float32(topic_tokens[new]) + smoothing)
            new_weight = (np.float32(counts[new]) + prior[new]) * scale[new]
            weight_sum = others_sum + reduced_weight - weights[new] + new_weight
            block_sums[old >> shift] += np.float64(reduced_weight) - old_weight
            _set_weight(weights, block_sums, shift, new, new_weight)
            if weight_sum < 1e-6 * old_weight:  # the subtraction cancelled most digits of the sum
                weight_sum = sum_blocks(weights, shift, block_sums)

        if is_listed and not tile.is_last:
            _store_counts(doc, topic_count, buffers)
        for topic in doc_topics[:topic_count]:
            if tile.is_last:
                used = add_count(output.histogram, output.large, used, topic, counts[topic])
            counts[topic] = 0
            _set_weight(weights, block_sums, shift, topic, prior[topic] * scale[topic])
    return log_part + math.log(product), used


@compile_inline
def _count_topics(corpus: TokenArrays, topics: np.ndarray, doc: int, buffers: _ListBuffers) -> int:
    """Fill the document's `doc_counts` and `doc_topics`, and return the number of its topics."""
    _, counts, _, doc_topics, last_tokens, _ = buffers
    first, end = get_token_range(corpus, doc)
    for token in range(np.uint64(first), np.uint64(end)):
        topic = topics[token]
        counts[topic] += 1
        last_tokens[topic] = token
    topic_count = 0
    for token in range(np.uint64(first), np.uint64(end)):  # in one loop, each load would wait for a store
        doc_topics[np.uint64(topic_count)] = topic = topics[token]
        topic_count += last_tokens[topic] == token
    return topic_count


@compile_inline
def _load_counts(doc: int, buffers: _ListBuffers) -> int:
    """As `_count_topics`, from the list that the document's previous tile left."""
    _, counts, _, doc_topics, _, docs = buffers
    start = docs.starts[doc]
    topic_count = np.int64(docs.counts[start - 1])
    for index in range(topic_count):
        doc_topics[np.uint64(index)] = topic = docs.topics[np.uint64(start + index)]
        counts[topic] = docs.counts[np.uint64(start + index)]
    return topic_count  # type: ignore[return-value]


@compile_inline
def _store_counts(doc: int, topic_count: int, buffers: _ListBuffers) -> None:
    """Move `doc_counts` into the document's list. Zeroing them skips a topic's second entry."""
    _, counts, _, doc_topics, _, docs = buffers
    entry = start = docs.starts[doc]
    for topic in doc_topics[:topic_count]:
        docs.topics[np.uint64(entry)] = topic
        docs.counts[np.uint64(entry)] = counts[topic]
        entry += counts[topic] > 0
        counts[topic] = 0
    docs.counts[start - 1] = entry - start


@compile_inline
def _set_weight(
    weights: np.ndarray, block_sums: np.ndarray, shift: np.uint64, topic: int, weight: np.float32
) -> None:
    block_sums[topic >> shift] += np.float64(weight) - weights[topic]
    weights[topic] = weight


@compile_inline
def _get_later_term(terms: np.ndarray, token: int, end_token: int, gap: int) -> int:
    """The term of `token`, after skipping the `gap` of other tiles' tokens that begins at `end_token`."""
    return terms[np.uint64(min(token + (gap & ((end_token - 1 - token) >> 63)), len(terms) - 1))]
