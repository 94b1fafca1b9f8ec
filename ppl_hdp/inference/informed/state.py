"""The global state of a model with keywords or covariates, whose first topics are not exchangeable.

Slot k is stick k throughout the *head*: the sticks that have keywords or coefficients of their own, or all
sticks of a truncation. Without a truncation, the remainder after the head is a GEM again, and is stored in
the later slots as `GlobalState` stores all of psi. `stick_psi` holds the head and then that remainder.
"""

import numpy as np

from ppl_hdp.inference.conditionals import sticks
from ppl_hdp.inference.conditionals.concentrations import build_gamma_ratio_terms
from ppl_hdp.inference.conditionals.global_state import GlobalState
from ppl_hdp.inference.conditionals.statistics import SufficientStatistics
from ppl_hdp.inference.draws import SavedState
from ppl_hdp.inference.informed.keyword_tokens import KeywordTokens
from ppl_hdp.inference.informed.prevalence import Prevalence, draw_document_tables
from ppl_hdp.inference.protocols import Sweep
from ppl_hdp.inference.token_gibbs.document import DocumentFactors
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.models.informed import count_coefficient_rows
from ppl_hdp.numerics.randomness import draw_key
from ppl_hdp.numerics.simd import pad_to_lanes


class InformedState(GlobalState):
    """The statistics include the keywords' pseudo-tokens, except in `documents`."""

    sweep: Sweep  # from whose topics `update` counts each document's tables
    factors: DocumentFactors | None = None

    def __init__(self, model: AdmixtureModel, tokens: KeywordTokens, rng_state: np.ndarray) -> None:
        lengths = np.diff(tokens.doc_starts)[: tokens.document_count]
        super().__init__(model, lengths, tokens.num_terms, rng_state, plain_sticks=True)
        self.tokens = tokens
        self.prevalence: Prevalence | None = None
        row_count = 1
        if (covariates := model.prior_data.covariates) is not None:
            row_count = count_coefficient_rows(self.topic_limit, model.stick_breaking)
            self.prevalence = Prevalence(covariates, row_count, tokens.corpus_token_count)
        self.head_count = self.topic_limit or max(model.keyword_count, row_count - 1)
        stick_count = self.topic_limit or self.head_count + 1
        self.row_of_stick = np.minimum(np.arange(stick_count), row_count - 1)

    def initialize(self, statistics: SufficientStatistics) -> None:
        self.stick_psi = self._sum_by_stick(statistics.topic_tokens / statistics.topic_tokens.sum())
        self._refresh_factors()
        super().initialize(statistics)

    def update(self, statistics: SufficientStatistics) -> None:
        if self.prevalence is None or self.factors is None:
            super().update(statistics)
            return
        prior = self.alpha.value * self.psi
        tables = draw_document_tables(
            self.tokens, self.sweep.topics, prior, self.factors, draw_key(self.rng_state)
        )
        self.alpha.update(self.rng_state, tables.by_slot.sum(), self.length_terms)
        self.update_beta(statistics)
        rng = np.random.default_rng(draw_key(self.rng_state))
        exposures = self.prevalence.update(rng, tables.by_row, self._sum_row_weights())
        # psi sums to 1, so exp(-psi . exposures) is proportional to exp(psi . (max - exposures)). That is
        # the generating function of Poisson counts, given which psi is conjugate as it is given tables.
        latent_tables = rng.poisson(self.stick_psi * (exposures.max() - exposures)[self.row_of_stick])
        self._draw_psi(tables.by_slot, latent_tables)
        self._refresh_factors()

    def draw_ordered_psi(self, occupied: np.ndarray, rng_state: np.ndarray) -> np.ndarray:
        if self.topic_limit is not None:
            return self.stick_psi.copy()
        remainder = max(self.stick_psi[-1], 1e-300)
        tail = self._order_weights(self.psi[occupied[occupied >= self.head_count]] / remainder, rng_state)
        return np.append(self.stick_psi[:-1], remainder * tail)

    def export_state(self) -> SavedState:
        return super().export_state() | ({} if self.prevalence is None else self.prevalence.export_state())

    def restore_state(self, state: SavedState) -> None:
        super().restore_state(state)
        if self.prevalence is not None:
            self.prevalence.restore_state(state)
        self._refresh_factors()

    def _draw_psi(self, tables: np.ndarray, latent_tables: np.ndarray | int = 0) -> None:
        stick_tables = self._sum_by_stick(tables) + latent_tables
        if not self.model.stick_breaking:
            self._draw_finite_psi(np.pad(stick_tables, (0, len(tables) - self.head_count)), self.head_count)
            return
        tail_tables = tables[self.head_count :]
        ratio_terms = sticks.build_truncated_ratio_terms(stick_tables)
        power = ratio_terms.shape[1] + int(np.count_nonzero(tail_tables))
        ratio_terms = np.hstack([ratio_terms, build_gamma_ratio_terms([tail_tables.sum()])])
        self.gamma.update(self.rng_state, power, ratio_terms)
        self.stick_psi = sticks.draw_truncated_psi(self.rng_state, stick_tables, self.gamma.value)
        self._update_threshold()
        tail = np.zeros(len(tail_tables))
        if self.topic_limit is None:
            remainder = max(self.stick_psi[-1], 1e-300)
            tail = remainder * sticks.draw_untruncated_psi(
                self.rng_state, tail_tables, self.gamma.value, self.threshold / remainder
            )
        self.psi = np.zeros(pad_to_lanes(self.head_count + len(tail)))
        self.psi[: self.head_count] = self.stick_psi[: self.head_count]
        self.psi[self.head_count : self.head_count + len(tail)] = tail

    def _sum_by_stick(self, by_slot: np.ndarray) -> np.ndarray:
        head, tail = np.split(by_slot, [self.head_count])
        return head.copy() if self.topic_limit else np.append(head, tail.sum())

    def _sum_row_weights(self) -> np.ndarray:
        return np.bincount(self.row_of_stick, self.stick_psi)

    def _refresh_factors(self) -> None:
        if self.prevalence is not None:
            self.factors = self.prevalence.compute_factors(self._sum_row_weights())
