"""The updates that every Gibbs sampler shares: table counts, concentrations and psi, given the statistics.

Topics are stored in slots. Only the empty topics whose weight is above a threshold get one, so neither a wide
truncation nor the lack of one costs time. A sweep moves tokens among the slots above the threshold and
leaves the other slots' tokens fixed. That is an exact Gibbs step, since the threshold does not depend on the
assignments, and every topic is eventually updated, since psi is redrawn each time.
"""

import math

import numpy as np

from ppl_hdp.inference.conditionals import sticks
from ppl_hdp.inference.conditionals.concentrations import (
    Concentration,
    build_gamma_ratio_terms,
    build_length_terms,
    sum_log_gamma_ratios,
)
from ppl_hdp.inference.conditionals.statistics import SufficientStatistics, sum_log_rising_factorials
from ppl_hdp.inference.conditionals.tables import draw_tables
from ppl_hdp.inference.draws import SavedState
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.numerics.compiled import compile_cached
from ppl_hdp.numerics.randomness import draw_dirichlet


class GlobalState:
    """alpha, beta, gamma and psi of one chain. `psi` has an entry a slot, and grows when slots run out.

    With `plain_sticks` every stick of a truncation has a slot and no labels are swapped, as in Algorithm 2
    of Terenin, Magnusson and Jonsson (2020).
    """

    def __init__(
        self,
        model: AdmixtureModel,
        doc_lengths: np.ndarray,
        num_terms: int,
        rng_state: np.ndarray,
        plain_sticks: bool = False,
    ) -> None:
        self.model = model
        self.num_terms = num_terms
        self.rng_state = rng_state
        self.plain_sticks = plain_sticks
        self.topic_limit = model.topic_limit
        self.length_terms = build_length_terms(doc_lengths)
        self.alpha = Concentration(model.alpha, 10.0)
        self.beta = Concentration(model.beta, min(0.5, 200 / num_terms))
        self.gamma = Concentration(model.concentrations.get("gamma", 1.0), 5.0)
        self.psi = np.zeros(0)
        self.threshold = 0.0
        self.threshold_scale = 1.0  # far smaller for a sampler that cannot leave a closed slot's tokens fixed
        # With a topic_limit: all the weights in stick order, and the stick of each slot.
        self.stick_psi = np.zeros(0)
        self.stick_of_slot = np.zeros(0, np.int64)

    def initialize(self, statistics: SufficientStatistics) -> None:
        """Draw everything for assignments that no sweep made. Occupied slots must be below topic_limit."""
        sizes = statistics.topic_tokens
        self.psi = sizes / sizes.sum()
        self.stick_of_slot = np.arange(len(sizes))
        self.update(statistics)

    def update(self, statistics: SufficientStatistics) -> None:
        tables = draw_tables(self.rng_state, *statistics.documents, self.alpha.value * self.psi)
        self.alpha.update(self.rng_state, tables.sum(), self.length_terms)
        self.update_beta(statistics)
        self._draw_psi(tables)

    def update_beta(self, statistics: SufficientStatistics) -> None:
        if self.beta.prior is not None:
            tables = draw_tables(self.rng_state, *statistics.terms, np.array([self.beta.value]))[0]
            ratio_terms = build_gamma_ratio_terms(statistics.topic_tokens)
            self.beta.update(self.rng_state, tables, ratio_terms, self.num_terms)

    def compute_doc_prior(self) -> np.ndarray:
        """alpha psi for each slot; zero where the slot is closed for the next sweep."""
        return self.alpha.value * self.psi * (self.psi >= self.threshold)

    def share_weight(self, slot: int, other: int, share: float) -> None:
        """Pool two slots' weights and give `other` this share. `update` must follow."""
        total = self.psi[slot] + self.psi[other]
        self.psi[slot] = total * (1 - share)
        self.psi[other] = total * share
        if self.topic_limit is not None and self.stick_of_slot[other] < 0:
            self.stick_of_slot[other] = np.setdiff1d(np.arange(self.topic_limit), self.stick_of_slot)[0]

    def count_tail_tokens(self, sizes: np.ndarray) -> int:
        """Those of a truncation's last topic, given each slot's."""
        if not self.model.stick_breaking or self.topic_limit is None:
            return 0
        slots = sizes.nonzero()[0]
        return math.ceil(sizes[slots[self.stick_of_slot[slots] == self.topic_limit - 1]].sum())

    def _draw_psi(self, tables: np.ndarray) -> None:
        if self.topic_limit is None:
            self._draw_untruncated_psi(tables)
        elif self.model.stick_breaking:
            self._draw_truncated_psi(tables, self.topic_limit)
        else:
            self._draw_finite_psi(tables, self.topic_limit)

    def _update_threshold(self) -> None:
        threshold = _compute_threshold(self.alpha.value, self.gamma.value, self.length_terms)
        self.threshold = self.threshold_scale * threshold

    def _draw_finite_psi(self, tables: np.ndarray, topic_count: int) -> None:
        if self.model.symmetric:
            self.stick_psi = np.full(topic_count, 1 / topic_count)
        else:
            self.stick_psi = draw_dirichlet(self.rng_state, 1.0 + tables[:topic_count])
        self.psi = np.zeros(len(tables))
        self.psi[:topic_count] = self.stick_psi

    def _draw_untruncated_psi(self, tables: np.ndarray) -> None:
        ratio_terms = build_gamma_ratio_terms([tables.sum()])
        self.gamma.update(self.rng_state, int(np.count_nonzero(tables)), ratio_terms)
        self._update_threshold()
        self.psi = sticks.draw_untruncated_psi(self.rng_state, tables, self.gamma.value, self.threshold)

    def _draw_truncated_psi(self, tables: np.ndarray, stick_count: int) -> None:
        slots = np.flatnonzero(tables)
        positions = self.stick_of_slot[slots]
        if len(slots) and positions.max() < stick_count - 1 and not self.plain_sticks:
            # Before the last stick the untruncated distribution of the order is exact, so this needs no test.
            proposal = sticks.draw_positions(self.rng_state, tables[slots], self.gamma.value)
            positions = proposal if proposal.max() < stick_count - 1 else positions
        stick_tables = np.zeros(stick_count, np.int64)
        stick_tables[positions] = tables[slots]
        slot_of_stick = np.full(stick_count, -1)
        slot_of_stick[positions] = slots
        if not self.plain_sticks:
            sticks.swap_neighbours(self.rng_state, stick_tables, slot_of_stick, self.gamma.value)
        if self.gamma.prior is not None:
            ratio_terms = sticks.build_truncated_ratio_terms(stick_tables)
            self.gamma.update(self.rng_state, ratio_terms.shape[1], ratio_terms)
        self.stick_psi = sticks.draw_truncated_psi(self.rng_state, stick_tables, self.gamma.value)
        if not self.plain_sticks:
            self._update_threshold()
        is_empty = slot_of_stick < 0
        weights = np.zeros(len(tables))
        weights[slot_of_stick[~is_empty]] = self.stick_psi[~is_empty]
        self.psi, slot_of_stick[is_empty] = sticks.allocate_slots(
            weights, tables, self.stick_psi[is_empty], self.threshold
        )
        allocated = np.flatnonzero(slot_of_stick >= 0)
        self.stick_of_slot = np.full(len(self.psi), -1)
        self.stick_of_slot[slot_of_stick[allocated]] = allocated

    def draw_ordered_psi(self, occupied: np.ndarray, rng_state: np.ndarray) -> np.ndarray:
        """psi in stick order, which is random only without a truncation."""
        return self._order_weights(self.psi[occupied], rng_state)

    def _order_weights(self, occupied_weights: np.ndarray, rng_state: np.ndarray) -> np.ndarray:
        if self.topic_limit is not None:
            return self.stick_psi.copy()
        drawn = sticks.draw_stick_order(rng_state, occupied_weights, self.gamma.value)
        return drawn[0][drawn[1].argsort()]

    def compute_log_joint(self, statistics: SufficientStatistics) -> float:
        """log p(words, assignments, psi, concentrations), up to a constant, with theta and phi summed out.

        With a truncation the density is that of the sticks; without, that of the occupied topics' weights.
        """
        alpha = self.alpha.value
        beta = self.beta.value
        gamma = self.gamma.value
        total = (
            self.alpha.compute_log_prior() + self.beta.compute_log_prior() + self.gamma.compute_log_prior()
        )
        log_numerator = sum_log_rising_factorials(*statistics.documents, alpha * self.psi)
        total += log_numerator + sum_log_gamma_ratios(alpha, self.length_terms)
        total += sum_log_rising_factorials(*statistics.terms, np.array([beta]))
        total += sum_log_gamma_ratios(beta * self.num_terms, build_gamma_ratio_terms(statistics.topic_tokens))
        if not self.model.stick_breaking:
            return total
        if self.topic_limit is None:
            free_count, remainder, log_product = _summarize_occupied_weights(
                self.psi, statistics.topic_tokens
            )
            total -= log_product
        else:
            free_count = self.topic_limit - 1
            remainder = self.stick_psi[-1]
        return total + free_count * math.log(gamma) + (gamma - 1) * math.log(max(remainder, 1e-300))

    def export_state(self) -> SavedState:
        return {
            "scalars": np.array([self.alpha.value, self.beta.value, self.gamma.value, self.threshold]),
            "stream": self.rng_state,
            "psi": self.psi,
            "stick_psi": self.stick_psi,
            "stick_of_slot": self.stick_of_slot,
        }

    def restore_state(self, state: SavedState) -> None:
        self.alpha.value, self.beta.value, self.gamma.value, self.threshold = map(float, state["scalars"])
        self.rng_state[:] = state["stream"]
        self.psi = np.array(state["psi"])
        self.stick_psi = np.array(state["stick_psi"])
        self.stick_of_slot = np.array(state["stick_of_slot"])


@compile_cached
def _compute_threshold(alpha: float, gamma: float, length_terms: np.ndarray) -> float:
    """A fraction of the weight of a one-table topic: smaller when empty topics are few, hence cheap."""
    expected_tables = 0.0
    for index in range(length_terms.shape[1]):
        length = length_terms[1, index]
        expected_tables += length_terms[2, index] * (1 + alpha * math.log1p((length - 1) / (alpha + 1)))
    return 0.5 * (gamma + 1) / (gamma + 100) / (expected_tables + gamma)


@compile_cached
def _summarize_occupied_weights(psi: np.ndarray, topic_tokens: np.ndarray) -> tuple[int, float, float]:
    """Their number, 1 minus their sum, and the log of their product."""
    count = 0
    remainder = 1.0
    log_product = 0.0
    for slot in range(len(topic_tokens)):
        if topic_tokens[slot]:
            count += 1
            remainder -= psi[slot]
            log_product += math.log(psi[slot])
    return count, remainder, log_product
