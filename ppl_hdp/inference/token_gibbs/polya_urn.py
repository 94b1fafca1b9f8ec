"""The Pólya urn sweep of Terenin, Magnusson and Jonsson (2020). Approximate: phi is not a Dirichlet draw.

phi_kv is proportional to Poisson(n_kv + beta), so most of it is zero. A token's weights are summed over
its document's topics or its term's, whichever are fewer.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.conditionals.statistics import CountHistogram
from ppl_hdp.inference.token_gibbs.document import get_token_range
from ppl_hdp.inference.token_gibbs.partially_collapsed import PartiallyCollapsedSweep
from ppl_hdp.inference.token_gibbs.sparse_documents import (
    DocumentState,
    accumulate_weights,
    close_document,
    count_at_most,
    move_token,
    open_document,
)
from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE, CompressedArrays, DocumentBlock, TokenArrays
from ppl_hdp.numerics import fast_math
from ppl_hdp.numerics.compiled import compile_cached, compile_cached_loop
from ppl_hdp.numerics.randomness import (
    draw_key,
    draw_keyed_float32,
    draw_keyed_float64,
    draw_poisson,
    draw_uniform,
)
from ppl_hdp.numerics.simd import LANES


class _SparsePhi(NamedTuple):
    """The flat (term, topic) `values`, and each term's non-zero topics in CSR order."""

    values: np.ndarray
    offsets: np.ndarray
    topics: np.ndarray
    prior_sums: np.ndarray  # the cumulative alpha psi_k phi_kv within each term


class PolyaUrnSweep(PartiallyCollapsedSweep):
    keeps_phi_zeroed = True

    def draw_phi(self, prior: np.ndarray, beta: float, rng_state: np.ndarray) -> np.ndarray:
        capacity = len(self.term_counts.indices) + int(min(1.0, 1.1 * beta) * len(self.phi)) + 1000
        offsets = np.zeros(self.tokens.num_terms + 1, np.int64)
        self.sparse_phi = _SparsePhi(self.phi, offsets, np.empty(capacity, TOPIC_DTYPE), np.empty(capacity))
        return _draw_sparse_phi(rng_state, self.term_counts, beta, prior, self.sparse_phi)

    def draw_assignments(
        self, block: DocumentBlock, prior: np.ndarray, scale: np.ndarray, key: int, output: CountHistogram
    ) -> int:
        document = DocumentState.allocate(self.slot_count)
        return _sweep_documents(
            self.tokens.arrays, self.topics, block, self.sparse_phi, prior, scale, key, document, output
        )

    def release_phi(self) -> None:
        _clear_phi(self.sparse_phi, self.slot_count)
        del self.sparse_phi


@compile_cached
def _draw_sparse_phi(
    rng_state: np.ndarray, term_counts: CompressedArrays, beta: float, prior: np.ndarray, phi: _SparsePhi
) -> np.ndarray:
    """Fill the zeroed `phi`, and return the factor that normalizes each topic.

    Poisson(n + beta) is Poisson(n) on the cells that hold tokens, plus a Poisson process over all cells.
    """
    counts, count_topics, count_offsets = term_counts
    values, offsets, topics, prior_sums = phi
    slot_count = len(prior)
    scale = np.zeros(slot_count)
    row = np.zeros(slot_count, np.float32)
    key = draw_key(rng_state)
    arrival = -math.log(draw_uniform(rng_state)) / beta
    size = arrival_count = 0
    for term in range(len(offsets) - 1):
        for cell in range(count_offsets[term], count_offsets[term + 1]):
            topics[size] = topic = count_topics[cell]
            row[topic] = draw_poisson(rng_state, float(counts[cell]))
            size += row[topic] > 0
        while arrival < slot_count:
            topics[size] = topic = np.uint16(arrival)
            size += row[topic] == 0
            row[topic] += 1
            arrival_count += 1
            arrival -= float(fast_math.log_complement(draw_keyed_float32(key, arrival_count))) / beta
        arrival -= slot_count
        offsets[term + 1] = size
        for entry in range(offsets[term], size):
            topic = topics[entry]
            scale[topic] += row[topic]
            values[term * slot_count + topic] = prior_sums[entry] = row[topic]
            row[topic] = 0
    for slot in range(slot_count):
        scale[slot] = 1 / scale[slot] if prior[slot] > 1e-200 and scale[slot] > 0 else 0
    for term in range(len(offsets) - 1):
        total = 0.0
        for entry in range(offsets[term], offsets[term + 1]):
            total += scale[topics[entry]] * prior[topics[entry]] * prior_sums[entry]
            prior_sums[entry] = total
    return scale


@compile_cached_loop
def _clear_phi(phi: _SparsePhi, slot_count: int) -> None:
    for term in range(len(phi.offsets) - 1):
        for entry in range(phi.offsets[term], phi.offsets[term + 1]):
            phi.values[term * slot_count + phi.topics[entry]] = 0


@compile_cached_loop
def _sweep_documents(
    corpus: TokenArrays,
    topics: np.ndarray,
    block: DocumentBlock,
    phi: _SparsePhi,
    prior: np.ndarray,
    scale: np.ndarray,
    key: int,
    document: DocumentState,
    output: CountHistogram,
) -> int:
    values, offsets, term_topics, prior_sums = phi
    counts, _, active, _, sums, _ = document
    used = 0
    for doc in range(block.first_doc, block.end_doc):
        first_token, end_token = get_token_range(corpus, doc)
        active_count = open_document(document, topics[first_token:end_token], scale)
        for token in range(first_token, end_token):
            old = topics[np.uint64(token)]
            term = corpus.terms[np.uint64(token)]
            start = offsets[term]
            end = offsets[term + 1]
            row = term * len(prior)
            later_row = corpus.terms[np.uint64(token + 3)] * len(prior)
            # The document's list stays in cache from token to token, so it is faster unless much longer.
            candidates = (
                active[:active_count] if active_count <= end - start + LANES else term_topics[start:end]
            )
            document_mass = accumulate_weights(document, candidates, old, values, row, later_row)
            move_mass = document_mass + (prior_sums[np.uint64(end - 1)] if end > start else 0.0)
            total = move_mass + (counts[old] - 1) * scale[old] * values[np.uint64(row + old)]
            target = draw_keyed_float64(key, token) * total
            if target >= move_mass or prior[old] == 0:  # also when the term is zero in every topic
                continue
            if target < document_mass:
                new = candidates[count_at_most(sums[: len(candidates) - 1], target)]
            else:
                new = term_topics[start + count_at_most(prior_sums[start : end - 1], target - document_mass)]
            topics[np.uint64(token)] = new
            active_count = move_token(document, old, new, scale, active_count)
        used = close_document(document, active_count, output, used)
    return used
