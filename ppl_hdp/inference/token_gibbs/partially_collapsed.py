"""The partially collapsed sweep: draw phi, then every document independently, then count.

Given phi, P(z = k) is proportional to phi_kv (alpha psi_k + m_dk).
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.conditionals.statistics import (
    CountHistogram,
    SufficientStatistics,
    SweepResult,
    add_count,
)
from ppl_hdp.inference.draws import SavedState
from ppl_hdp.inference.token_gibbs.dense_documents import DenseBuffers, sweep_dense_documents
from ppl_hdp.inference.token_gibbs.predictive import SampleSum, TokenSample, estimate_sum, sum_log_normalizers
from ppl_hdp.inference.token_gibbs.sparse_documents import (
    TOPIC_BLOCK_SIZE,
    DocumentState,
    PriorPart,
    sum_prior_part,
    sweep_sparse_documents,
)
from ppl_hdp.inference.token_gibbs.tokens import (
    TOPIC_DTYPE,
    CompressedArrays,
    DocumentBlock,
    TokenArrays,
    Tokens,
)
from ppl_hdp.inference.token_gibbs.topic_words import PhiKeys, draw_rows, redraw_in_log_space
from ppl_hdp.numerics.compiled import compile_cached, compile_cached_loop
from ppl_hdp.numerics.randomness import draw_key
from ppl_hdp.numerics.simd import LANES, allocate_aligned
from ppl_hdp.numerics.threads import Parallel

MAX_DENSE_SLOTS = 256
_MAX_BLOCK_COUNT = 128
_MIN_BLOCK_TOKENS = 50_000
_MIN_BLOCK_DOCUMENTS = 64
_MAX_TASK_TERMS = 1024


def split_into_blocks(tokens: Tokens) -> list[DocumentBlock]:
    """The tasks of threads or workers. Their number depends on the data alone, so that the draws do too."""
    limit = min(
        len(tokens) // _MIN_BLOCK_TOKENS, len(tokens.doc_starts) // _MIN_BLOCK_DOCUMENTS, _MAX_BLOCK_COUNT
    )
    power_of_two = 1 << max(limit.bit_length() - 1, 0)
    return tokens.split_documents(max(power_of_two, tokens.group_count))


class BlockResults(NamedTuple):
    documents: CountHistogram
    terms: CountHistogram
    sample_sums: list[SampleSum]


class PartiallyCollapsedSweep:
    """Redraws `topics` in place. `term_counts` is sorted by topic within a term, and padded by LANES."""

    keeps_phi_zeroed = False

    def __init__(self, tokens: Tokens, topics: np.ndarray, slot_count: int, parallel: Parallel) -> None:
        self.tokens = tokens
        self.topics = topics
        self.parallel = parallel
        self.blocks = split_into_blocks(tokens)
        self.token_offset = 0  # of a shard in the whole corpus
        self.sample = TokenSample.from_totals(tokens.term_totals)
        self.group_terms = [
            np.flatnonzero(tokens.group_of_term == group) for group in range(tokens.group_count)
        ]
        self.task_terms = np.array_split(np.arange(tokens.num_terms), -(-tokens.num_terms // _MAX_TASK_TERMS))
        self.resize(slot_count)

    def resize(self, slot_count: int) -> None:
        self.slot_count = slot_count
        self.phi = allocate_aligned(self.tokens.num_terms * slot_count)
        self.cell_buffers = [
            np.empty((2, np.minimum(self.tokens.term_totals[terms], slot_count).sum() + 1), np.int64)
            for terms in self.group_terms
        ]
        self.dense_buffers: dict[DocumentBlock, DenseBuffers] = {}
        self.update_counts()

    def __call__(self, prior: np.ndarray, beta: float, rng_state: np.ndarray) -> SweepResult:
        if len(prior) > self.slot_count:
            self.resize(len(prior))
        documents, terms, sample_sums = self.sweep_blocks(prior, beta, rng_state)
        statistics = SufficientStatistics(self.topic_tokens, documents, terms)
        return SweepResult(statistics, estimate_sum(self.sample, sample_sums))

    def sweep_blocks(self, prior: np.ndarray, beta: float, rng_state: np.ndarray) -> BlockResults:
        """The log normalizers are those of the assignments before the sweep, whose counts a shard has."""

        def evaluate_block(block: DocumentBlock) -> SampleSum:
            return sum_log_normalizers(
                self.tokens.arrays,
                self.topics,
                block,
                self.token_offset,
                self.sample,
                self.term_counts,
                self.topic_tokens,
                np.maximum(prior, 0).astype(np.float32),
                beta,
            )

        sample_sums = self.parallel(evaluate_block, self.blocks)
        scale = self.draw_phi(prior, beta, rng_state)
        key = draw_key(rng_state)

        def sweep_block(block: DocumentBlock) -> CountHistogram:
            output = CountHistogram.allocate(self.slot_count, self.tokens.count_tokens(*block))
            return output.trim(self.draw_assignments(block, prior, scale, key, output))

        documents = CountHistogram.merge(self.parallel(sweep_block, self.blocks))
        self.release_phi()
        if prior.min() < 0:  # phi can be zero in every open slot for a term that has no token there
            self.topics[(prior < 0)[self.topics]] = prior.argmax()
        return BlockResults(documents, self.update_counts(), sample_sums)

    def draw_phi(self, prior: np.ndarray, beta: float, rng_state: np.ndarray) -> np.ndarray:
        """Returns the factor that normalizes each topic, or zero for a closed slot."""
        keys = PhiKeys(*(draw_key(rng_state) for _ in PhiKeys._fields))
        phi = self.phi.reshape(-1, self.slot_count)
        task_sums = self.parallel(
            lambda terms: draw_rows(self.phi, self.slot_count, terms, self.term_counts, beta, keys),
            self.task_terms,
        )
        sums = sum(task_sums, np.zeros(self.slot_count))
        if beta * self.tokens.num_terms < 1:
            empty = np.flatnonzero((self.topic_tokens == 0) & (prior > 0))
            redraw_in_log_space(phi, empty, beta, rng_state)
            sums[empty] = 1
        scale = np.divide(1, sums, out=np.zeros(self.slot_count), where=prior > 0).astype(np.float32)
        if self.slot_count > MAX_DENSE_SLOTS:
            shape = (len(phi), -(-self.slot_count // TOPIC_BLOCK_SIZE) + 1)
            self.prior_part = PriorPart(
                (scale * prior).astype(np.float32), np.zeros(shape), np.zeros(len(phi))
            )
            self.parallel(lambda terms: sum_prior_part(self.phi, terms, self.prior_part), self.task_terms)
        return scale

    def draw_assignments(
        self, block: DocumentBlock, prior: np.ndarray, scale: np.ndarray, key: int, output: CountHistogram
    ) -> int:
        """Returns `used` as `add_count` does."""
        arguments = (self.tokens.arrays, self.topics, block, self.phi, prior, scale, key, self.token_offset)
        if self.slot_count > MAX_DENSE_SLOTS:
            return sweep_sparse_documents(
                *arguments, self.prior_part, DocumentState.allocate(self.slot_count), output
            )
        if block not in self.dense_buffers:
            self.dense_buffers[block] = DenseBuffers.allocate(
                self.slot_count, self.tokens.choose_count_dtype()
            )
        return sweep_dense_documents(*arguments, self.dense_buffers[block], output)

    def release_phi(self) -> None:
        """A hook for a subclass that keeps phi zeroed."""

    def update_counts(self) -> CountHistogram:
        """Recount the terms' topics in the memory of phi, which is not needed until it is drawn again."""
        table = self.phi.view(np.int32)
        topic_tokens = np.zeros((self.tokens.group_count, self.slot_count), np.int64)

        def count_group(group: int) -> tuple[np.ndarray, CountHistogram]:
            dirty_rows = self.group_terms[group][: 0 if self.keeps_phi_zeroed else None]
            cells = self.cell_buffers[group]
            output = CountHistogram.allocate(1, min(len(self.tokens), 32 * cells.shape[1]))
            cell_count, used = _count_group(
                self.tokens.arrays, self.topics, group, dirty_rows, table, cells, topic_tokens[group], output
            )
            return cells[:, :cell_count], output.trim(used)

        cells, histograms = zip(*self.parallel(count_group, range(self.tokens.group_count)), strict=True)
        indices, counts = np.concatenate(cells, axis=1)
        self.term_counts = _sort_cells(indices, counts, self.tokens.num_terms, self.slot_count)
        self.topic_tokens = topic_tokens.sum(0)
        return CountHistogram.merge(histograms)

    def count_term_topics(self) -> sp.csr_matrix:
        return sp.csr_matrix(self.term_counts, (self.tokens.num_terms, self.slot_count), copy=True)

    def export_state(self) -> SavedState:
        return {}

    def restore_state(self, state: SavedState) -> None:
        """The assignments are all of this sweep's state."""


@compile_cached_loop
def _count_group(
    corpus: TokenArrays,
    topics: np.ndarray,
    group: int,
    dirty_rows: np.ndarray,
    table: np.ndarray,
    cells: np.ndarray,
    topic_tokens: np.ndarray,
    output: CountHistogram,
) -> tuple[int, int]:
    """List the non-zero cells' flat indices in cells[0] and counts in cells[1], leaving `table` zeroed."""
    terms, starts, group_count = corpus
    slot_count = len(topic_tokens)
    indices = cells[0]
    cell_count = used = 0
    for term in dirty_rows:
        for topic in range(slot_count):
            table[np.uint64(term * slot_count + topic)] = 0
    for segment in range(group, len(starts) - 1, group_count):
        for token in range(starts[segment], starts[segment + 1]):
            index = np.uint64(terms[np.uint64(token)] * slot_count + topics[np.uint64(token)])
            indices[np.uint64(cell_count)] = index
            cell_count += table[index] == 0
            table[index] += 1
    for entry in range(cell_count):
        index = np.uint64(indices[entry])
        cells[1, entry] = table[index]
        topic_tokens[index % np.uint64(slot_count)] += table[index]
        used = add_count(output.histogram, output.large, used, 0, table[index])
        table[index] = 0
    return cell_count, used


@compile_cached
def _sort_cells(cells: np.ndarray, counts: np.ndarray, term_count: int, slot_count: int) -> CompressedArrays:
    """A counting sort of the flat indices `cells`, by topic and then by term."""
    divisor = np.uint64(slot_count)
    topic_cursors = np.zeros(slot_count + 1, np.int64)
    offsets = np.zeros(term_count + 2, np.int64)
    for cell in cells:
        topic_cursors[np.int64(np.uint64(cell) % divisor) + 1] += 1
        offsets[np.int64(np.uint64(cell) // divisor) + 2] += 1
    for topic in range(slot_count):
        topic_cursors[topic + 1] += topic_cursors[topic]
    for term in range(term_count):
        offsets[term + 2] += offsets[term + 1]
    order = np.empty(len(cells), np.int64)
    for entry in range(len(cells)):
        slot = np.uint64(cells[entry]) % divisor
        order[topic_cursors[slot]] = entry
        topic_cursors[slot] += 1
    sorted_counts = np.zeros(len(cells) + LANES, np.int32)
    sorted_topics = np.zeros(len(cells) + LANES, TOPIC_DTYPE)
    for source in order:
        row = np.int64(np.uint64(cells[source]) // divisor) + 1
        sorted_counts[offsets[row]] = counts[source]
        sorted_topics[offsets[row]] = np.uint64(cells[source]) % divisor
        offsets[row] += 1
    return CompressedArrays(sorted_counts, sorted_topics, offsets[:-1])
