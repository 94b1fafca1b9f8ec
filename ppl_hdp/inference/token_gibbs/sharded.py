"""One partially collapsed chain over the workers of a Dask cluster.

Each worker keeps a range of documents. A sweep sends it the sparse term-topic counts; it draws the same phi
as every other worker, redraws its own tokens with the local kernels, and returns its own sparse counts.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.conditionals.statistics import CountHistogram, SufficientStatistics, SweepResult
from ppl_hdp.inference.draws import SavedState
from ppl_hdp.inference.token_gibbs.partially_collapsed import PartiallyCollapsedSweep, split_into_blocks
from ppl_hdp.inference.token_gibbs.predictive import SampleSum, TokenSample, estimate_sum
from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE, CompressedArrays, DocumentBlock, Tokens
from ppl_hdp.numerics.simd import LANES
from ppl_hdp.numerics.sparse import compute_column_sums
from ppl_hdp.numerics.threads import create_parallel_map

if TYPE_CHECKING:
    from distributed import Client


class _ShardReply(NamedTuple):
    counts: CompressedArrays
    documents: CountHistogram
    sample_sums: list[SampleSum]
    rng_state: np.ndarray


class Shard:
    """A Dask actor: the blocks of a local sweep that one worker runs. Its arguments arrive read-only."""

    def __init__(
        self,
        tokens: Tokens,
        topics: np.ndarray,
        slot_count: int,
        blocks: np.ndarray,
        token_offset: int,
        term_totals: np.ndarray,
        threads: int,
    ) -> None:
        self.sweep = PartiallyCollapsedSweep(
            tokens, np.array(topics), slot_count, create_parallel_map(threads)
        )
        self.sweep.blocks = [DocumentBlock(*block) for block in blocks.tolist()]
        self.sweep.token_offset = token_offset
        self.sweep.sample = TokenSample.from_totals(term_totals)

    def run_sweep(
        self,
        merged: CompressedArrays,
        topic_tokens: np.ndarray,
        prior: np.ndarray,
        beta: float,
        state: np.ndarray,
    ) -> _ShardReply:
        if len(prior) > self.sweep.slot_count:
            self.sweep.resize(len(prior))
        counts, topics, offsets = merged
        self.sweep.term_counts = CompressedArrays(
            np.pad(counts.astype(np.int32), (0, LANES)),
            np.pad(topics.astype(TOPIC_DTYPE), (0, LANES)),
            offsets.astype(np.int64),
        )
        self.sweep.topic_tokens = np.array(topic_tokens)
        rng_state = np.array(state)
        results = self.sweep.sweep_blocks(np.array(prior), beta, rng_state)
        return _ShardReply(self.get_counts(), results.documents, results.sample_sums, rng_state)

    def get_counts(self) -> CompressedArrays:
        return _narrow_arrays(*self.sweep.term_counts)

    def get_topics(self) -> np.ndarray:
        return self.sweep.topics.copy()


class ShardedSweep:
    """Gives the draws of a PartiallyCollapsedSweep. `traffic` is the bytes transferred in the last sweep."""

    def __init__(self, tokens: Tokens, topics: np.ndarray, slot_count: int, client: Client) -> None:
        self.num_terms = tokens.num_terms
        self.slot_count = slot_count
        self.traffic = 0
        self.sample = TokenSample.from_totals(tokens.term_totals)
        self.futures = []  # they keep the actors alive
        threads = client.nthreads()
        documents = np.arange(len(tokens.doc_starts) - 1)
        worker_blocks = np.array_split(np.array(split_into_blocks(tokens)), len(threads))
        for worker, blocks in zip(sorted(threads), worker_blocks, strict=True):
            if len(blocks):
                first_doc, end_doc = blocks.flat[[0, -1]]
                first, end = tokens.doc_starts[[first_doc, end_doc]].tolist()
                shard_tokens = tokens.select_documents((first_doc <= documents) & (documents < end_doc))
                data = client.scatter([shard_tokens, topics[first:end]], workers=[worker], hash=False)
                arguments = (
                    *data,
                    slot_count,
                    blocks - first_doc,
                    first,
                    tokens.term_totals,
                    threads[worker],
                )
                self.futures.append(
                    client.submit(Shard, *arguments, actor=True, workers=[worker], pure=False)
                )
        self.shards = client.gather(self.futures)
        self._merge_counts(self._call_shards("get_counts"))

    def _call_shards(self, method: str, *arguments: object) -> list[Any]:
        try:
            return [reply.result() for reply in [getattr(shard, method)(*arguments) for shard in self.shards]]
        except (OSError, ValueError, RuntimeError) as error:
            raise ConnectionError(
                f"a worker failed ({error}); resume the fit from its last checkpoint"
            ) from error

    def _merge_counts(self, parts: list[CompressedArrays]) -> None:
        first, *others = (sp.csr_matrix(part, (self.num_terms, self.slot_count), np.int32) for part in parts)
        self.counts = sum(others, first)
        self.topic_tokens = compute_column_sums(self.counts, np.int64)

    def __call__(self, prior: np.ndarray, beta: float, rng_state: np.ndarray) -> SweepResult:
        merged = _narrow_arrays(self.counts.data, self.counts.indices, self.counts.indptr)
        topic_tokens = np.pad(self.topic_tokens, (0, len(prior) - self.slot_count))
        replies: list[_ShardReply] = self._call_shards(
            "run_sweep", merged, topic_tokens, prior, beta, rng_state
        )
        self.traffic = sum(
            array.nbytes for reply in replies for array in (*merged, *reply.counts, *reply.documents)
        )
        self.slot_count = len(prior)
        rng_state[:] = replies[0].rng_state
        self._merge_counts([reply.counts for reply in replies])
        documents = CountHistogram.merge(
            [CountHistogram(*map(np.array, reply.documents)) for reply in replies]
        )
        terms = CountHistogram.from_counts(self.counts.data)
        log_normalizer = estimate_sum(self.sample, [part for reply in replies for part in reply.sample_sums])
        return SweepResult(SufficientStatistics(self.topic_tokens, documents, terms), log_normalizer)

    @property
    def topics(self) -> np.ndarray:
        return np.concatenate(self._call_shards("get_topics"))

    def count_term_topics(self) -> sp.csr_matrix:
        return self.counts.copy()

    def export_state(self) -> SavedState:
        return {}

    def restore_state(self, state: SavedState) -> None:
        """The assignments are all of this sweep's state."""


def _narrow_arrays(*arrays: np.ndarray) -> CompressedArrays:
    return CompressedArrays(*(array.astype(np.min_scalar_type(array.max(initial=0))) for array in arrays))
