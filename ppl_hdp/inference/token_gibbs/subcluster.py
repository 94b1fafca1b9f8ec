"""Sub-cluster splits and merges, after Chang and Fisher (NeurIPS 2014). Approximate.

Sweeps are restricted to the occupied topics. Each topic carries two sub-topics that are sampled along with
it, and new topics arise only when those are promoted. The Hastings ratio substitutes the product of the
tokens' conditionals for the probability of proposing a split, so the chain is not exact.
"""

import math

import numpy as np

from ppl_hdp.inference.draws import SavedState
from ppl_hdp.inference.initialization.split_merge import SplitMergeProposer
from ppl_hdp.inference.token_gibbs.chain import TokenChain
from ppl_hdp.inference.token_gibbs.partially_collapsed import PartiallyCollapsedSweep
from ppl_hdp.models.admixtures import MAX_TOPICS
from ppl_hdp.numerics.randomness import draw_key

_RESTART_PROBABILITY = 0.05  # that a sweep reinitializes a topic's sub-topics, which can get stuck


class SubclusterChain(TokenChain):
    sweep_class = PartiallyCollapsedSweep

    def initialize(self, topics: np.ndarray) -> None:
        super().initialize(topics)
        self.sides = self.rng.integers(0, 2, len(topics), np.uint8)

    def compute_doc_prior(self) -> np.ndarray:
        prior = self.state.alpha.value * self.state.psi
        prior[self._find_empty_slots()] = 0
        return prior

    def _find_empty_slots(self) -> np.ndarray:
        sizes = self.statistics.topic_tokens
        return np.flatnonzero(np.pad(sizes, (0, len(self.state.psi) - len(sizes))) == 0)

    def step(self) -> None:
        super().step()
        state = self.state
        rng = np.random.default_rng(draw_key(state.rng_state))
        prior = state.alpha.value * state.psi
        proposer = SplitMergeProposer(
            self.tokens, self.topics, prior, state.beta.value, state.gamma.value, self.parallel
        )
        occupied = rng.permutation(np.flatnonzero(proposer.sizes))
        restart = rng.random(len(occupied)) < _RESTART_PROBABILITY
        split_evidence = proposer.advance_sides(occupied, self.sides, restart, state.rng_state)
        changed = False
        if rng.random() < 0.5:
            capacity = (state.topic_limit or MAX_TOPICS) - len(occupied)
            # A topic has one split to propose, but the reverse merge picks one of len(occupied) partners.
            accepted = occupied[split_evidence - math.log(len(occupied)) > np.log(rng.random(len(occupied)))]
            for topic, slot in zip(accepted[:capacity], self._find_empty_slots(), strict=False):
                proposer.split_topic(topic, slot)
                state.share_weight(topic, slot, np.count_nonzero(self.topics == slot) / proposer.sizes[topic])
                changed = True
        elif len(occupied) > 1:
            pairs = occupied[: len(occupied) // 2 * 2].reshape(-1, 2)
            log_odds = math.log(len(occupied) - 1) - proposer.score_pairs(pairs)
            for first, second in pairs[log_odds > np.log(rng.random(len(pairs)))]:
                self.sides[self.topics == first] = 0
                self.sides[self.topics == second] = 1
                proposer.merge_topics(first, second)
                state.share_weight(first, second, 0.0)
                changed = True
        if changed:
            self.rebuild_sweep(self.topics, len(state.psi))
            self.statistics = self.compute_statistics()
            state.update(self.statistics)
            self.recorder.update_ids(self.statistics)

    def export_state(self) -> SavedState:
        return super().export_state() | {"sides": self.sides}

    def restore_state(self, state: SavedState) -> None:
        super().restore_state(state)
        self.sides = np.array(state["sides"], np.uint8)
        self.statistics = self.compute_statistics()
