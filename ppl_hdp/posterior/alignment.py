"""One set of topics for a whole fit: those of the best-fitting chain, found again in the others."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ppl_hdp.data.genotypes.packed import compute_lengths
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.posterior.intervals import AlignedSnapshot, SnapshotEstimates
from ppl_hdp.posterior.matching import UNMATCHED, Matches, Profiles
from ppl_hdp.posterior.modes import ChainMode, Mode, find_indices, find_mode, take_matched

MAJOR_SHARE = 0.002
MIN_OVERLAP = 0.25  # below it, a chain counts as not having the topic


class Alignment:
    """The reference topics and their rows in every chain, snapshot and draw. Work is done on demand."""

    def __init__(self, chains: Sequence[ChainDraws], counts: sp.csr_matrix) -> None:
        self.chains = chains
        self.lengths = compute_lengths(counts).astype(float)
        self.reference_chain = int(np.argmax([np.mean(each.scalars["log_predictive"]) for each in chains]))

    @cached_property
    def reference(self) -> Mode:
        return self._reference_mode.mode

    @cached_property
    def modes(self) -> list[ChainMode]:
        return [
            self._reference_mode
            if index == self.reference_chain
            else find_mode(chain.snapshots, self.lengths)
            for index, chain in enumerate(self.chains)
        ]

    @cached_property
    def matches(self) -> Matches:
        """(chain, topic): each reference topic's partner among that chain's topics, and their overlap."""
        topics = np.arange(len(self.reference.shares))
        partners = np.tile(topics, (len(self.chains), 1))
        overlaps = np.ones(partners.shape)
        for index, (mode, _) in enumerate(self.modes):
            if index != self.reference_chain:
                partners[index], overlaps[index] = match_modes(self.reference, mode)
        return Matches(partners, overlaps)

    @cached_property
    def agreement(self) -> np.ndarray:
        """(topic,): its mean overlap with its partners in the other chains."""
        others = np.delete(self.matches.overlaps, self.reference_chain, axis=0)
        return others.mean(0) if len(others) else np.full(others.shape[1], np.nan)

    def build_estimates(self) -> SnapshotEstimates:
        chains = [
            list(map(AlignedSnapshot, chain.snapshots, rows, strict=True))
            for chain, rows in zip(self.chains, self._rows, strict=True)
        ]
        return SnapshotEstimates(self.reference, self.agreement, chains, self._get_token_shares)

    @cached_property
    def token_shares(self) -> np.ndarray:
        """(topic, chain, draw): the part of the tokens in each topic, with ids from the nearest snapshot."""
        tokens = np.zeros((len(self.reference.shares), len(self.chains), len(self.chains[0])))
        for index, (chain, rows) in enumerate(zip(self.chains, self._rows, strict=True)):
            snapshot_draws = np.array([each.draw for each in chain.snapshots])
            midpoints = (snapshot_draws[1:] + snapshot_draws[:-1]) / 2
            for draw, nearest in enumerate(np.searchsorted(midpoints, np.arange(len(chain)))):
                indices = find_indices(chain.topic_ids[draw], chain.snapshots[nearest].topic_ids)
                sizes = take_matched(chain.topic_tokens[draw], indices) / chain.topic_tokens[draw].sum()
                tokens[:, index, draw] = take_matched(sizes, rows[nearest])
        return tokens

    def _get_token_shares(self) -> np.ndarray:
        """A method, since a lambda would keep results from being pickled."""
        return self.token_shares

    @cached_property
    def _reference_mode(self) -> ChainMode:
        return find_mode(self.chains[self.reference_chain].snapshots, self.lengths)

    @cached_property
    def _rows(self) -> list[np.ndarray]:
        pairs = zip(self.modes, self.matches.partners, strict=True)
        return [take_matched(mode.rows, partners, UNMATCHED) for mode, partners in pairs]


def match_modes(first: Mode, second: Mode) -> Matches:
    """For each topic of `first`, its partner in `second`. A keyword topic's partner is itself."""
    profiles = Profiles(
        [first.topic_word_counts, second.topic_word_counts], [first.topic_doc_counts, second.topic_doc_counts]
    )
    count = first.keyword_count
    keyword_topics, topics = np.split(np.arange(len(first.shares)), [count])
    partners, overlaps = profiles.match(
        topics, len(first.shares) + np.arange(count, len(second.shares)), MIN_OVERLAP
    )
    if not count:
        return Matches(partners, overlaps)
    return Matches(
        np.append(keyword_topics, np.where(partners == UNMATCHED, UNMATCHED, partners + count)),
        np.append(profiles.compute_overlaps(keyword_topics, len(first.shares) + keyword_topics), overlaps),
    )
