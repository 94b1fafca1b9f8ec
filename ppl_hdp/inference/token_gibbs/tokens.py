"""The corpus as one entry a token, document by document, and the counts that assignments imply."""

import mmap
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.numerics.compiled import compile_cached

TOPIC_DTYPE = np.uint16
LOOKAHEAD = 4  # padding after the last token, so that loops may prefetch without a bounds check


class TokenArrays(NamedTuple):
    """The fields of `Tokens` that kernels read."""

    terms: np.ndarray
    starts: np.ndarray
    group_count: int


class DocumentBlock(NamedTuple):
    first_doc: int
    end_doc: int


class CompressedArrays(NamedTuple):
    """The arrays of a CSR or CSC matrix, in the order that SciPy takes them."""

    counts: np.ndarray
    indices: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True)
class Tokens:
    """Terms are partitioned into groups of about equal frequency; a document's tokens are sorted by group."""

    terms: np.ndarray  # (token + LOOKAHEAD,)
    starts: np.ndarray  # (document * group_count + 1,): the first token of each group of each document
    group_of_term: np.ndarray
    term_totals: np.ndarray
    group_count: int
    schedules: dict[Any, Any] = field(default_factory=dict, init=False)  # the cache of `get_schedule`

    @classmethod
    def from_counts(cls, counts: sp.csr_matrix, group_count: int = 1) -> Tokens:
        matrix = CompressedArrays(counts.data, counts.indices, counts.indptr)
        term_totals = _sum_columns(matrix, counts.shape[1])
        rank = np.argsort(np.argsort(-term_totals, kind="stable")) % (2 * group_count)
        group_of_term = np.minimum(rank, 2 * group_count - 1 - rank)  # snake order balances a Zipf law
        terms = np.zeros(int(term_totals.sum()) + LOOKAHEAD, np.uint32)
        starts = np.zeros(counts.shape[0] * group_count + 1, np.int64)
        _expand_counts(matrix, group_of_term, TokenArrays(terms, starts, group_count))
        _release_pages(counts.indices)
        _release_pages(counts.data)
        return cls(terms, starts, group_of_term, term_totals, group_count)

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def num_terms(self) -> int:
        return len(self.term_totals)

    @property
    def doc_starts(self) -> np.ndarray:
        return self.starts[:: self.group_count]

    @cached_property
    def max_document_length(self) -> int:
        return int(np.diff(self.doc_starts).max())

    @cached_property
    def arrays(self) -> TokenArrays:
        return TokenArrays(self.terms, self.starts, self.group_count)

    def choose_count_dtype(self, max_count: int = 0) -> type:
        """The kernels' narrowest type that holds a document's counts, and any up to `max_count`."""
        return np.uint16 if max(self.max_document_length, max_count) < 2**16 else np.int32

    def count_tokens(self, first_doc: int, end_doc: int) -> int:
        return int(self.doc_starts[end_doc] - self.doc_starts[first_doc])

    def select_documents(self, mask: np.ndarray) -> Tokens:
        terms = self.terms[: len(self)][np.repeat(mask, np.diff(self.doc_starts))]
        starts = np.append(0, np.cumsum(np.diff(self.starts)[np.repeat(mask, self.group_count)]))
        totals = np.bincount(terms, minlength=self.num_terms)
        return Tokens(np.pad(terms, (0, LOOKAHEAD)), starts, self.group_of_term, totals, self.group_count)

    def split_documents(self, count: int) -> list[DocumentBlock]:
        """`count` blocks with about equal numbers of tokens."""
        edges = np.searchsorted(self.doc_starts, np.linspace(0, len(self), count + 1))
        edges[-1] = len(self.doc_starts) - 1
        return [DocumentBlock(*pair) for pair in pairwise(edges.tolist())]

    def count_doc_topics(self, topics: np.ndarray, slot_count: int) -> sp.csc_matrix:
        arrays = _count_by_topic(self.doc_starts.copy(), topics, slot_count)
        return sp.csc_matrix(arrays, shape=(len(self.doc_starts) - 1, slot_count))


def _release_pages(array: object) -> None:
    """Release the pages of a read-only memory map: sweeps never read the count matrix again."""
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") and memoryview(array).readonly:
        array.madvise(mmap.MADV_DONTNEED)


@compile_cached
def _count_by_topic(doc_starts: np.ndarray, topics: np.ndarray, slot_count: int) -> CompressedArrays:
    """The first pass sizes each topic's column, so that nothing is copied."""
    last_doc = np.zeros(slot_count, np.int32)
    offsets = np.zeros(slot_count + 1, np.int64)
    for doc in range(1, len(doc_starts)):
        for topic in topics[doc_starts[doc - 1] : doc_starts[doc]]:
            offsets[np.uint64(topic + 1)] += last_doc[topic] != doc
            last_doc[topic] = doc
    cursors = np.zeros(slot_count, np.int64)
    for slot in range(slot_count):
        last_doc[slot] = 0
        cursors[slot] = offsets[slot] - 1
        offsets[slot + 1] += offsets[slot]
    documents = np.zeros(offsets[-1], np.int32)
    counts = np.zeros(offsets[-1], np.int32)
    for doc in range(1, len(doc_starts)):
        for topic in topics[doc_starts[doc - 1] : doc_starts[doc]]:
            cursors[topic] += last_doc[topic] != doc
            last_doc[topic] = doc
            entry = np.uint64(cursors[topic])
            documents[entry] = doc - 1
            counts[entry] += 1
    return CompressedArrays(counts, documents, offsets)


@compile_cached
def _sum_columns(matrix: CompressedArrays, column_count: int) -> np.ndarray:
    """SciPy would copy the counts to widen them."""
    totals = np.zeros(column_count, np.int64)
    for cell in range(len(matrix.indices)):
        totals[matrix.indices[cell]] += matrix.counts[cell]
    return totals


@compile_cached
def _expand_counts(matrix: CompressedArrays, group_of_term: np.ndarray, output: TokenArrays) -> None:
    counts, indices, offsets = matrix
    terms, starts, group_count = output
    token = 0
    for doc in range(len(offsets) - 1):
        for group in range(group_count):
            for cell in range(offsets[doc], offsets[doc + 1]):
                if group_of_term[indices[cell]] == group:
                    for _ in range(counts[cell]):
                        terms[token] = indices[cell]
                        token += 1
            starts[doc * group_count + group + 1] = token
