"""What the token loops share: a document's topic counts, and a running product of normalizers."""

import math
from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.conditionals.statistics import CountHistogram, add_count
from ppl_hdp.inference.token_gibbs.tokens import TokenArrays, Tokens
from ppl_hdp.numerics.compiled import compile_cached_loop, compile_inline


class Tile(NamedTuple):
    """The tokens that lie in a range of documents and a range of term groups."""

    first_doc: int
    end_doc: int
    first_group: int
    end_group: int
    is_first: bool  # of its documents in this sweep
    is_last: bool  # then their counts go into the histogram


class DocumentFactors(NamedTuple):
    """Document d's prior of slot k is prior[k] values[rows[d], k]. Later slots share the last column."""

    rows: np.ndarray
    values: np.ndarray  # float32, positive


class TileParameters(NamedTuple):
    """What a collapsed tile conditions on. The last three belong to its term group."""

    key: int
    prior: np.ndarray
    beta: float
    smoothing: float  # V beta
    mass: np.ndarray
    topic_tokens: np.ndarray  # updated in place


@compile_inline
def compute_document_prior(
    prior: np.ndarray, factors: DocumentFactors | None, doc: int, output: np.ndarray
) -> np.ndarray:
    """`prior` itself for None, which Numba resolves when it compiles; else `output`, filled."""
    if factors is None:
        return prior
    values = factors.values[factors.rows[doc]]
    own_count = min(len(values), len(prior))
    for topic in range(np.uint64(own_count)):
        output[topic] = prior[topic] * values[topic]
    last_value = values[-1]
    for topic in range(np.uint64(own_count), np.uint64(len(prior))):
        output[topic] = prior[topic] * last_value
    return output


@compile_inline
def get_token_range(corpus: TokenArrays, doc: int) -> tuple[int, int]:
    return corpus.starts[doc * corpus.group_count], corpus.starts[(doc + 1) * corpus.group_count]


@compile_inline
def count_document(corpus: TokenArrays, topics: np.ndarray, doc: int, counts: np.ndarray) -> None:
    first, end = get_token_range(corpus, doc)
    for token in range(first, end):
        counts[topics[np.uint64(token)]] += 1


@compile_inline
def flush_document(
    corpus: TokenArrays, topics: np.ndarray, doc: int, counts: np.ndarray, output: CountHistogram, used: int
) -> int:
    """Move the document's `counts` into `output`, leaving zeros. Returns `used` as `add_count` does."""
    first, end = get_token_range(corpus, doc)
    by_token = end - first < len(counts)
    for index in range(end - first if by_token else len(counts)):
        topic = np.uint64(topics[np.uint64(first + index)] if by_token else index)
        used = add_count(output.histogram, output.large, used, topic, counts[topic])
        counts[topic] = 0
    return used


@compile_inline
def multiply_product(log_part: float, product: float, factor: float | np.floating) -> tuple[float, float]:
    """Multiply exp(log_part) * product by `factor`, taking a logarithm only near overflow or underflow."""
    product *= factor + 1e-45
    if not 1e-250 < product < 1e250:
        return log_part + math.log(product), 1.0
    return log_part, product


def compute_document_histogram(tokens: Tokens, topics: np.ndarray, slot_count: int) -> CountHistogram:
    """The histogram of the document-topic counts, without building their matrix."""
    output = CountHistogram.allocate(slot_count, len(tokens))
    return output.trim(_fill_histogram(tokens.arrays, topics, np.zeros(slot_count, np.int32), output))


@compile_cached_loop
def _fill_histogram(
    corpus: TokenArrays, topics: np.ndarray, counts: np.ndarray, output: CountHistogram
) -> int:
    used = 0
    for doc in range((len(corpus.starts) - 1) // corpus.group_count):
        count_document(corpus, topics, doc, counts)
        used = flush_document(corpus, topics, doc, counts, output, used)
    return used
