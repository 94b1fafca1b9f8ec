"""Each term's or document's unordered list of topics and counts, in flat arrays with spare capacity."""

from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.conditionals.statistics import CountHistogram, add_count
from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE, CompressedArrays
from ppl_hdp.numerics.compiled import compile_cached, compile_cached_loop, compile_inline
from ppl_hdp.numerics.simd import LANES, compare_equal, find_lowest_bit


class ListArrays(NamedTuple):
    """The length of a list is stored in `counts`, just before its start."""

    starts: np.ndarray
    topics: np.ndarray
    counts: np.ndarray


def allocate_lists(max_lengths: np.ndarray) -> ListArrays:
    """Empty lists, each with a spare entry. Vector loads may read past the last."""
    capacities = max_lengths.astype(np.int64) + 2
    size = int(capacities.sum()) + 2 * LANES
    starts = np.cumsum(capacities) - capacities + 1
    return ListArrays(starts, np.zeros(size, TOPIC_DTYPE), np.zeros(size, np.int32))


@compile_inline
def find_entry(topics: np.ndarray, start: int, end: int, topic: int) -> int:
    """The index of `topic` in topics[start:end]; at least `end` if it is absent."""
    mask = compare_equal(topics, start, topic)
    while mask == 0 and start + LANES < end:
        start += LANES
        mask = compare_equal(topics, start, topic)
    return start + find_lowest_bit(mask)


@compile_inline
def add_token(topics: np.ndarray, counts: np.ndarray, start: int, topic: int) -> None:
    end = start + counts[np.uint64(start - 1)]
    entry = find_entry(topics, start, end, topic)
    if entry < end:
        counts[np.uint64(entry)] += 1
    else:
        topics[np.uint64(end)] = topic
        counts[np.uint64(end)] = 1
        counts[np.uint64(start - 1)] += 1


@compile_inline
def remove_token(topics: np.ndarray, counts: np.ndarray, start: int, entry: int) -> None:
    """If that empties `entry`, the list's last entry replaces it."""
    remaining = counts[np.uint64(entry)] - 1
    length = counts[np.uint64(start - 1)]
    source = np.uint64(start + length - 1 if remaining == 0 else entry)
    counts[np.uint64(entry)] = remaining
    topics[np.uint64(entry)] = topics[source]
    counts[np.uint64(entry)] = counts[source]
    counts[np.uint64(start - 1)] = length - (remaining == 0)


@compile_cached_loop
def add_tokens(lists: ListArrays, terms: np.ndarray, topics: np.ndarray) -> None:
    for token in range(len(topics)):
        add_token(lists.topics, lists.counts, lists.starts[terms[token]], topics[token])


@compile_cached
def compress_lists(lists: ListArrays) -> CompressedArrays:
    starts, list_topics, list_counts = lists
    offsets = np.zeros(len(starts) + 1, np.int64)
    for term in range(len(starts)):
        offsets[term + 1] = offsets[term] + list_counts[starts[term] - 1]
    counts = np.empty(offsets[-1], np.int32)
    indices = np.empty(offsets[-1], np.int32)
    for term in range(len(starts)):
        for entry in range(offsets[term], offsets[term + 1]):
            source = np.uint64(entry - offsets[term] + starts[term])
            counts[np.uint64(entry)] = list_counts[source]
            indices[np.uint64(entry)] = list_topics[source]
    return CompressedArrays(counts, indices, offsets)


@compile_cached_loop
def fill_histogram(lists: ListArrays, output: CountHistogram) -> int:
    used = 0
    for start in lists.starts:
        for entry in range(start, start + lists.counts[start - 1]):
            used = add_count(output.histogram, output.large, used, 0, lists.counts[np.uint64(entry)])
    return used
