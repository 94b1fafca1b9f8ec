"""The global state of a model with known components, which hold the first slots.

psi divides among the M known components and the learnt part as Dirichlet(1 / M, ..., 1 / M, 1). The learnt
part then divides as it does without known components, so its updates are those of `GlobalState`.
"""

import numpy as np

from ppl_hdp.inference.conditionals.global_state import GlobalState
from ppl_hdp.inference.conditionals.statistics import SufficientStatistics
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.numerics.randomness import draw_dirichlet


def create_global_state(
    model: AdmixtureModel, doc_lengths: np.ndarray, num_terms: int, rng_state: np.ndarray
) -> GlobalState:
    state_class = KnownGlobalState if model.known_count else GlobalState
    return state_class(model, doc_lengths, num_terms, rng_state)


class KnownGlobalState(GlobalState):
    """`topic_limit`, `stick_psi` and `stick_of_slot` describe the learnt part.

    The `terms` of the statistics must leave the known components out.
    """

    def __init__(
        self, model: AdmixtureModel, doc_lengths: np.ndarray, num_terms: int, rng_state: np.ndarray
    ) -> None:
        super().__init__(model, doc_lengths, num_terms, rng_state)
        self.known_count = model.known_count
        if self.topic_limit is not None:
            self.topic_limit -= self.known_count

    def update_beta(self, statistics: SufficientStatistics) -> None:
        super().update_beta(statistics._replace(topic_tokens=statistics.topic_tokens[self.known_count :]))

    def draw_ordered_psi(self, occupied: np.ndarray, rng_state: np.ndarray) -> np.ndarray:
        """The known components come first."""
        known = self.psi[: self.known_count]
        learnt_share = max(1 - known.sum(), 1e-300)
        learnt = self.psi[occupied[occupied >= self.known_count]] / learnt_share
        return np.append(known, learnt_share * self._order_weights(learnt, rng_state))

    def count_tail_tokens(self, sizes: np.ndarray) -> int:
        return super().count_tail_tokens(sizes[self.known_count :])

    def _draw_psi(self, tables: np.ndarray) -> None:
        known_tables, learnt_tables = np.split(tables, [self.known_count])
        if self.model.symmetric:
            weights = np.append(np.ones(self.known_count), self.topic_limit or 0)
            weights /= weights.sum()
        else:
            shapes = self.model.known_shapes + np.append(known_tables, learnt_tables.sum())
            weights = draw_dirichlet(self.rng_state, shapes)
        self.psi = np.zeros(len(learnt_tables))
        if self.topic_limit != 0:
            super()._draw_psi(learnt_tables)
        self.threshold *= weights[-1]
        self.psi = np.append(weights[:-1], weights[-1] * self.psi)
