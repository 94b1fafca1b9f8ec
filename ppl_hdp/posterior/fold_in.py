"""Topic proportions and next-token probabilities of new documents."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.numerics.simd import pad_to_lanes
from ppl_hdp.numerics.sparse import compute_row_sums
from ppl_hdp.numerics.threads import open_parallel_map
from ppl_hdp.posterior.cvb0 import infer_document_topics
from ppl_hdp.posterior.matching import Rows
from ppl_hdp.posterior.prevalence import compute_snapshot_priors

_MIN_PRIOR = 1e-15  # so that products stay normal in float32
_BLOCK_SIZE = 32
# On real corpora, each doubling of the minimum lowered the perplexity by about a percent.
_MIN_POOLED_SNAPSHOTS = 32
_MAX_POOLED_SNAPSHOTS = 64
_POOLED_TOPICS = 2000


class Topics(NamedTuple):
    """phi_k ~ Dirichlet(counts[k] + term_prior), and a document's proportions ~ Dirichlet(prior)."""

    counts: sp.csr_matrix  # (topic, term)
    term_prior: np.ndarray
    prior: np.ndarray  # (topic,) or (new document, topic)

    def get_priors(self, block: slice) -> np.ndarray:
        """One row for all documents of `block`, or one for each."""
        return self.prior[None] if self.prior.ndim == 1 else self.prior[block]


def fold_in(topics: Topics, counts: sp.csr_matrix, threads: int | None) -> np.ndarray:
    """(document, topic) proportions of the topics as they are. An empty document gets the prior's mean."""
    solver = _Solver(topics, adapt=False)
    proportions = np.empty((counts.shape[0], topics.counts.shape[0]))
    cells = Rows.from_matrices([counts])

    def task(block: slice) -> None:
        weights = solver.solve(cells, block).tokens + topics.get_priors(block)
        proportions[block] = weights / weights.sum(1, keepdims=True)

    _run_in_blocks(task, counts.shape[0], threads)
    return proportions


def predict_next_token(members: Iterable[Topics], counts: sp.csr_matrix, threads: int | None) -> np.ndarray:
    """(document, term) probabilities, averaged over several sets of topics.

    A document's tokens are evidence on the topics too, so for that document they join the topics' counts.
    That is how the model expects a rare name, once seen, to come again.
    """
    total = np.zeros(counts.shape)
    cells = Rows.from_matrices([counts])
    for topics in members:
        _Solver(topics, adapt=True).add_predictions(cells, total, threads)
    total /= total.sum(1, keepdims=True)
    return total


def select_pooled_topics(
    chains: Sequence[ChainDraws], covariates: np.ndarray | None = None
) -> Iterator[Topics]:
    """The snapshots that a prediction averages over: evenly spaced, and more where there are few topics."""
    topic_count = max(len(chain.snapshots[-1].topic_ids) for chain in chains)
    total = np.clip(_POOLED_TOPICS // topic_count, _MIN_POOLED_SNAPSHOTS, _MAX_POOLED_SNAPSHOTS)
    per_chain = min(-(-total // len(chains)), *(len(chain.snapshots) for chain in chains))
    for chain in chains:
        for position in (np.arange(per_chain) + 0.5) * len(chain.snapshots) / per_chain:
            snapshot = chain.snapshots[int(position)]
            # One more topic stands for all those without tokens.
            counts = sp.vstack(
                [snapshot.topic_word_counts, sp.csr_matrix((1, len(snapshot.term_prior)))], "csr"
            )
            psi = snapshot.psi.astype(float)
            prior = snapshot.alpha * np.append(psi, max(1 - psi.sum(), 0))
            if covariates is not None:
                prior = compute_snapshot_priors(chain, snapshot, covariates)
            yield Topics(counts, snapshot.term_prior, prior)


class _Solution(NamedTuple):
    tokens: np.ndarray  # expected, by (document, topic)
    self_count_corrections: np.ndarray  # what each cell adds to its own term's prediction


class _Solver:
    def __init__(self, topics: Topics, adapt: bool) -> None:
        self.topics = topics
        self.totals = compute_row_sums(topics.counts, float) + topics.term_prior.sum()
        self.by_term = topics.counts.tocsc().T.astype(np.float32, copy=False)
        # The lanes past the last topic hold topics less likely than any other.
        size = len(self.totals)
        self.width = pad_to_lanes(size)
        totals = np.full(self.width, self.totals.max(), np.float32)
        totals[:size] = self.totals
        term_rows = Rows.from_matrices([self.by_term])[:3]
        self.arguments = *term_rows, topics.term_prior.astype(np.float32), totals
        self.adapt: Any = np.float32(adapt)  # the kernel annotates it as a float

    def solve(self, cells: Rows, block: slice) -> _Solution:
        starts = cells.starts[block.start : block.stop + 1]
        span = slice(starts[0], starts[-1])
        tokens = np.zeros((len(starts) - 1, self.width))
        corrections = np.zeros(span.stop - span.start)
        given_priors = self.topics.get_priors(block)
        priors = np.full((len(given_priors), self.width), _MIN_PRIOR, np.float32)
        priors[:, : len(self.totals)] = np.maximum(given_priors, _MIN_PRIOR)
        arguments = starts - starts[0], cells.columns[span], cells.counts[span], *self.arguments
        infer_document_topics(*(*arguments, priors, self.adapt, tokens, corrections))
        return _Solution(tokens[:, : len(self.totals)], corrections)

    def add_predictions(self, cells: Rows, total: np.ndarray, threads: int | None) -> None:
        def task(block: slice) -> None:
            tokens, corrections = self.solve(cells, block)
            out = total[block]
            priors = self.topics.get_priors(block)
            lengths = tokens.sum(1) + priors.sum(1)
            weights = (tokens + priors) / (tokens + self.totals) / lengths[:, None]
            out += (self.by_term @ weights.T.astype(np.float32, order="C")).T
            out += np.outer(weights.sum(1), self.topics.term_prior)
            starts = cells.starts[block.start : block.stop + 1]
            rows = np.repeat(np.arange(len(out)), np.diff(starts))
            out[rows, cells.columns[starts[0] : starts[-1]]] += corrections / lengths[rows]

        _run_in_blocks(task, len(total), threads)


def _run_in_blocks(task: Callable[[slice], None], document_count: int, threads: int | None) -> None:
    blocks = [slice(first, first + _BLOCK_SIZE) for first in range(0, document_count, _BLOCK_SIZE)]
    with open_parallel_map(threads) as parallel:
        parallel(task, blocks)
