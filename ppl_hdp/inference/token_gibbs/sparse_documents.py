"""The token loop given phi for many topics, and its parts that the Pólya urn shares.

Of the weights phi_kv (m_dk + alpha psi_k), the m_dk part runs over the document's few topics. The prior's
part is the same for all tokens of a term, so its cumulative sums over blocks of topics are computed once.
"""

from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.conditionals.statistics import CountHistogram, add_count
from ppl_hdp.inference.token_gibbs.document import get_token_range
from ppl_hdp.inference.token_gibbs.tokens import LOOKAHEAD, TOPIC_DTYPE, DocumentBlock, TokenArrays
from ppl_hdp.numerics.categorical import locate_in_float64
from ppl_hdp.numerics.compiled import compile_cached_loop, compile_inline
from ppl_hdp.numerics.randomness import draw_keyed_float64
from ppl_hdp.numerics.simd import LANES, broadcast_scalar, load, make_opaque, prefetch, store
from ppl_hdp.numerics.simd_codes import sum_lanes

TOPIC_BLOCK_SIZE = 4 * LANES


class DocumentState(NamedTuple):
    counts: np.ndarray
    weights: np.ndarray  # counts times each topic's scale
    active: np.ndarray  # the topics with a non-zero count
    active_index: np.ndarray  # the inverse of `active`
    sums: np.ndarray
    block_weights: np.ndarray

    @classmethod
    def allocate(cls, slot_count: int) -> DocumentState:
        dtypes = (np.int32, float, TOPIC_DTYPE, TOPIC_DTYPE, float, np.float32)
        return cls(*(np.zeros(slot_count, dtype) for dtype in dtypes))


class PriorPart(NamedTuple):
    scaled_prior: np.ndarray
    sums: np.ndarray  # (term, block + 1): cumulative, from 0
    totals: np.ndarray  # a compact copy of the last column


@compile_cached_loop
def sum_prior_part(phi: np.ndarray, terms: np.ndarray, part: PriorPart) -> None:
    """Fill the entries of `terms`."""
    scaled_prior, sums, totals = part
    slot_count = len(scaled_prior)
    for term in terms:
        total = 0.0
        for block in range(sums.shape[1] - 1):
            lanes = broadcast_scalar(0.0)
            offset = block * TOPIC_BLOCK_SIZE
            end = min(offset + TOPIC_BLOCK_SIZE, slot_count)
            while offset < end:
                lanes = lanes + load(phi, term * slot_count + offset) * load(scaled_prior, offset)
                offset = make_opaque(offset + LANES)
            total += sum_lanes(lanes)
            sums[term, block + 1] = total
        totals[term] = total


@compile_cached_loop
def sweep_sparse_documents(
    corpus: TokenArrays,
    topics: np.ndarray,
    block: DocumentBlock,
    phi: np.ndarray,
    prior: np.ndarray,
    scale: np.ndarray,
    key: int,
    token_offset: int,
    part: PriorPart,
    document: DocumentState,
    output: CountHistogram,
) -> int:
    """Returns `used` as `add_count` does."""
    counts, _, active, _, sums, block_weights = document
    used = 0
    for doc in range(block.first_doc, block.end_doc):
        first_token, end_token = get_token_range(corpus, doc)
        active_count = open_document(document, topics[first_token:end_token], scale)
        for token in range(first_token, end_token):
            old = topics[np.uint64(token)]
            term = corpus.terms[np.uint64(token)]
            row = term * len(prior)
            later_term = corpus.terms[np.uint64(token + LOOKAHEAD)]
            prefetch(part.totals, later_term)
            document_mass = accumulate_weights(
                document, active[:active_count], old, phi, row, later_term * len(prior)
            )
            move_mass = document_mass + part.totals[term]
            total = move_mass + (counts[old] - 1) * scale[old] * phi[np.uint64(row + old)]
            target = draw_keyed_float64(key, token_offset + token) * total
            if target >= move_mass or prior[old] == 0:  # also when the term is zero in every topic
                continue
            if target < document_mass:
                new = active[np.uint64(count_at_most(sums[: active_count - 1], target))]
            else:
                new = np.uint16(_locate_in_prior_part(phi, term, part, target - document_mass, block_weights))
                if not phi[np.uint64(row + new)] * part.scaled_prior[new] > 0:  # rounding voided the draw
                    continue
            topics[np.uint64(token)] = new
            active_count = move_token(document, old, new, scale, active_count)
        used = close_document(document, active_count, output, used)
    return used


@compile_inline
def _locate_in_prior_part(
    phi: np.ndarray, term: int, part: PriorPart, target: float, weights: np.ndarray
) -> int:
    slot_count = len(part.scaled_prior)
    sums = part.sums[term]
    block = count_at_most(sums[1:-1], target)
    first = block * TOPIC_BLOCK_SIZE
    size = min(TOPIC_BLOCK_SIZE, slot_count - first)
    offset = 0
    while offset < size:
        row = load(phi, term * slot_count + first + offset) * load(part.scaled_prior, first + offset)
        store(weights, offset, row)
        offset = make_opaque(offset + LANES)
    return first + locate_in_float64(weights[:size], (target - sums[block]) / (sums[block + 1] - sums[block]))


@compile_inline
def open_document(document: DocumentState, topics: np.ndarray, scale: np.ndarray) -> int:
    """Returns the number of active topics."""
    counts, weights, active, active_index, _, _ = document
    active_count = 0
    for topic in topics:
        counts[topic] += 1
        if counts[topic] == 1:
            active[np.uint64(active_count)] = topic
            active_index[topic] = active_count
            active_count += 1
    for topic in active[:active_count]:
        weights[topic] = counts[topic] * scale[topic]
    return active_count


@compile_inline
def close_document(document: DocumentState, active_count: int, output: CountHistogram, used: int) -> int:
    """Move its counts into `output`. Returns `used` as `add_count` does."""
    for topic in document.active[:active_count]:
        used = add_count(output.histogram, output.large, used, topic, document.counts[topic])
        document.counts[topic] = document.weights[topic] = 0
    return used


@compile_inline
def accumulate_weights(
    document: DocumentState, candidates: np.ndarray, old: int, phi: np.ndarray, row: int, later_row: int
) -> float:
    """Fill `sums` with the m_dk part of `candidates` other than `old`, and prefetch it in `later_row`."""
    weights = document.weights
    old_weight = weights[old]
    weights[old] = total = 0.0
    entry = 0
    while entry < len(candidates):
        topic = candidates[np.uint64(entry)]
        prefetch(phi, later_row + topic)
        total += weights[topic] * phi[np.uint64(row + topic)]
        document.sums[np.uint64(entry)] = total
        entry = make_opaque(entry + 1)
    weights[old] = old_weight
    return total


@compile_inline
def move_token(document: DocumentState, old: int, new: int, scale: np.ndarray, active_count: int) -> int:
    """Returns the new `active_count`."""
    counts, weights, active, active_index, _, _ = document
    counts[old] -= 1
    weights[old] = counts[old] * scale[old]
    if counts[old] == 0:
        active_count -= 1
        active[active_index[old]] = last_topic = active[np.uint64(active_count)]
        active_index[last_topic] = active_index[old]
    counts[new] += 1
    weights[new] = counts[new] * scale[new]
    if counts[new] > 1:
        return active_count
    active[np.uint64(active_count)] = new
    active_index[new] = active_count
    return active_count + 1


@compile_inline
def count_at_most(values: np.ndarray, limit: float) -> int:
    count = entry = 0
    while entry < len(values):
        count += values[np.uint64(entry)] <= limit
        entry = make_opaque(entry + 1)
    return count
