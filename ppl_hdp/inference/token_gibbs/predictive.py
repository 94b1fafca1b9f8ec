"""The leave-one-out normalizer for the sweeps that draw phi.

A draw of phi is conditioned on the token that it would predict, so these sweeps' own normalizers overstate
the fit. This pass evaluates the collapsed sampler's normalizer, with each token left out of the counts.

On all tokens it costs up to 70% of a sweep, so a large corpus is evaluated on a fixed systematic sample.
The terms' log frequencies, whose sum over the corpus is known, are the control variate.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from ppl_hdp.inference.token_gibbs.document import count_document, get_token_range, multiply_product
from ppl_hdp.inference.token_gibbs.tokens import CompressedArrays, DocumentBlock, TokenArrays
from ppl_hdp.inference.token_gibbs.topic_lists import find_entry
from ppl_hdp.numerics.compiled import compile_cached
from ppl_hdp.numerics.randomness import hash_counter
from ppl_hdp.numerics.simd import (
    LANES,
    broadcast_scalar,
    compute_prefix_sum,
    extract_lane,
    gather,
    keep_first,
    load,
    make_opaque,
    store,
)

MIN_SAMPLE_SIZE = 100_000  # tokens
MAX_STRIDE = 32


class TokenSample(NamedTuple):
    """Every `stride`-th token of each document, from a pseudo-random first one."""

    stride: int
    token_count: int
    inverse_totals: np.ndarray
    control_sum: float

    @classmethod
    def from_totals(cls, term_totals: np.ndarray) -> TokenSample:
        token_count = int(term_totals.sum())
        stride = min(max(token_count // MIN_SAMPLE_SIZE, 1), MAX_STRIDE)
        inverse_totals = (1 / np.maximum(term_totals, 1)).astype(np.float32)
        return cls(stride, token_count, inverse_totals, float(xlogy(term_totals, term_totals).sum()))


class SampleSum(NamedTuple):
    log_sum: float  # of each sampled token's normalizer divided by its term's total
    size: int


def estimate_sum(sample: TokenSample, block_sums: list[SampleSum]) -> float:
    """The sum of log normalizers over the whole corpus."""
    log_sums, sizes = zip(*block_sums, strict=True)
    return sample.control_sum + sample.token_count * sum(log_sums) / sum(sizes)


@compile_cached
def sum_log_normalizers(
    corpus: TokenArrays,
    topics: np.ndarray,
    block: DocumentBlock,
    token_offset: int,
    sample: TokenSample,
    term_counts: CompressedArrays,
    topic_tokens: np.ndarray,
    prior: np.ndarray,
    beta: float,
) -> SampleSum:
    terms, _, _ = corpus
    list_counts, list_topics, offsets = term_counts
    stride, _, inverse_totals, _ = sample
    doc_counts = np.zeros(len(prior), np.float32)
    weights = np.zeros(len(prior), np.float32)
    scale = np.zeros(len(prior), np.float32)
    reduced_scale = np.zeros(len(prior), np.float32)
    smoothing = beta * (len(offsets) - 1)
    for slot in range(len(prior)):
        scale[slot] = 1 / (topic_tokens[slot] + smoothing)
        reduced_scale[slot] = 1 / (max(topic_tokens[slot] - 1, 0) + smoothing)
    log_part = 0.0
    product = 1.0
    size = 0
    for doc in range(block.first_doc, block.end_doc):
        count_document(corpus, topics, doc, doc_counts)
        totals = broadcast_scalar(0.0)
        for offset in range(0, len(prior), LANES):
            row = (load(doc_counts, offset) + load(prior, offset)) * load(scale, offset)
            store(weights, offset, row)
            totals = totals + row
        weight_sum = extract_lane(compute_prefix_sum(totals), LANES - 1)
        first_token, end_token = get_token_range(corpus, doc)
        phase = np.int64(hash_counter(0, first_token + token_offset) % np.uint64(stride))
        for token in range(first_token + phase, end_token, stride):
            term = terms[np.uint64(token)]
            topic = topics[np.uint64(token)]
            entry = start = offsets[term]
            end = offsets[np.uint64(term + 1)]
            own_weight = weights[topic]
            weights[topic] = 0  # subtracting it afterwards would cancel the other topics' digits
            totals = broadcast_scalar(0.0)
            while entry < end:
                row = load(list_counts, entry) * gather(weights, list_topics, entry)
                totals = totals + keep_first(row, end - entry)
                entry += make_opaque(LANES)
            weights[topic] = own_weight
            own_count = list_counts[np.uint64(find_entry(list_topics, start, end, topic))]
            own = (own_count - 1 + beta) * (doc_counts[topic] - 1.0 + prior[topic]) * reduced_scale[topic]
            others = extract_lane(compute_prefix_sum(totals), LANES - 1) + beta * (weight_sum - own_weight)
            log_part, product = multiply_product(log_part, product, (own + others) * inverse_totals[term])
            size += 1
        for slot in range(len(prior)):
            doc_counts[slot] = 0
    return SampleSum(log_part + math.log(product), size)
