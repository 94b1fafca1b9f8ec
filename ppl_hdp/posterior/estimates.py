"""The numbers behind every `Posterior`: posterior means, and quantiles where there are draws.

Topics are addressed by index. `levels` are the probabilities of the quantiles, which form the first axis.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.posterior.modes import Mode


class TopicVersion(NamedTuple):
    """The topics as one snapshot has them."""

    mode: Mode
    rows: np.ndarray  # (topic,): each topic's row in `mode`, or UNMATCHED


@dataclass(frozen=True, eq=False)
class Estimates:
    """Point estimates alone: every quantile is NaN."""

    mode: Mode
    agreement: np.ndarray  # (topic,) between chains, from 0 to 1; NaN without two chains

    def compute_mean_quantiles(
        self, groups: np.ndarray, weights: np.ndarray, topics: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """(level, group, topic): of weighted means of proportions. Each group's `weights` sum to 1."""
        return np.full((len(levels), groups.max() + 1, len(topics)), np.nan)

    def compute_share_quantiles(self, lengths: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(level, topic): of the proportions averaged by the documents' `lengths`."""
        groups = np.zeros(len(lengths), int)
        topics = np.arange(len(self.mode.shares))
        return self.compute_mean_quantiles(groups, lengths / lengths.sum(), topics, levels)[:, 0]

    def compute_proportion_quantiles(
        self, documents: np.ndarray, topics: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """(level, pair): of the proportion of topics[i] in documents[i]."""
        return np.full((len(levels), len(topics)), np.nan)

    def compute_word_quantiles(self, topics: np.ndarray, terms: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(level, pair): of the probability of terms[i] in topics[i]."""
        return np.full((len(levels), len(topics)), np.nan)

    def draw_term_rates(self, documents: np.ndarray, position: float, rng: np.random.Generator) -> np.ndarray:
        """(document, term): unnormalised probabilities under the draw at `position`, from 0 to 1."""
        return self.mode.doc_topic(documents) @ self.mode.topic_word()

    def draw_proportions(self, position: float, rng: np.random.Generator) -> np.ndarray:
        """(document, topic) under the draw at `position`, from 0 to 1."""
        return self.mode.doc_topic()

    def select_versions(self, count: int) -> Iterator[TopicVersion]:
        """About `count` versions whose differences are the topics' uncertainty, and at least one a chain."""
        yield TopicVersion(self.mode, np.arange(len(self.mode.shares)))

    def regroup(self, membership: sp.csr_matrix, lengths: np.ndarray) -> Estimates:
        """Sum the topics by the rows of the 0/1 `membership`. Topics in no row leave the proportions."""
        tokens = membership.multiply(self.mode.tokens + 1e-300).tocsr()
        agreement = tokens @ self.agreement / (tokens @ np.ones(len(self.agreement)))
        return Estimates(self.mode.regroup(membership, lengths), agreement)


@dataclass(frozen=True, eq=False)
class WeightEstimates(Estimates):
    """Draws of the proportions themselves, on topics that are taken as exact."""

    draws: np.ndarray  # (chain, draw, document, topic)

    def compute_mean_quantiles(
        self, groups: np.ndarray, weights: np.ndarray, topics: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        averaging = sp.csr_matrix((weights, (groups, np.arange(len(groups)))))
        means = np.array([averaging @ draw for chain in self.draws for draw in chain])
        return np.quantile(means[..., topics], levels, axis=0)

    def compute_proportion_quantiles(
        self, documents: np.ndarray, topics: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        blocks = np.array_split(np.arange(len(topics)), len(topics) // 1024 + 1)
        draws = (self.draws[:, :, documents[block], topics[block]] for block in blocks)
        return np.hstack([np.quantile(block, levels, axis=(0, 1)) for block in draws])

    def draw_term_rates(self, documents: np.ndarray, position: float, rng: np.random.Generator) -> np.ndarray:
        return self.draw_proportions(position, rng)[documents] @ self.mode.topic_word()

    def draw_proportions(self, position: float, rng: np.random.Generator) -> np.ndarray:
        chain_count, draw_count = self.draws.shape[:2]
        return self.draws[divmod(int(position * (chain_count * draw_count - 1)), draw_count)]

    def regroup(self, membership: sp.csr_matrix, lengths: np.ndarray) -> Estimates:
        means = super().regroup(membership, lengths)
        draws = self.draws @ membership.T.toarray().astype(self.draws.dtype) + np.float32(1e-30)
        return WeightEstimates(means.mode, means.agreement, draws / draws.sum(-1, keepdims=True))
