"""The coefficients of `prevalence=`, given the table counts of each document and topic.

Tables choose topic k with probability psi_k r_dk / Z_d, where r_dk is exp(x_d . coefficients_k) over its mean
across documents. A variable u_d ~ Gamma(tables_d, rate Z_d) removes Z_d. The rows of coefficients
are then independent, and psi has the likelihood prod psi_k^tables_k exp(-psi_k exposure_k), with
exposure_k = sum_d u_d r_dk.
"""

from typing import NamedTuple

import numpy as np

from ppl_hdp.data.covariates import Covariates
from ppl_hdp.inference.draws import SavedState
from ppl_hdp.inference.token_gibbs.document import DocumentFactors, get_token_range
from ppl_hdp.inference.token_gibbs.tokens import TokenArrays, Tokens
from ppl_hdp.models.informed import VARIANCE_SCALE, VARIANCE_SHAPE
from ppl_hdp.numerics.compiled import compile_cached_loop
from ppl_hdp.numerics.randomness import draw_keyed_float32

_INITIAL_VARIANCE = 0.05
_LEAPFROG_STEPS = 3
_STEP_SIZE_RANGE = (0.15, 0.8)  # in posterior standard deviations; drawn anew, so that no topic is stuck
_TOKENS_PER_RATIO = 4  # the token visits that cost as much as one entry of `ratios` in a Hamiltonian move
_MIN_MOVE_PROBABILITY = 0.2
_FACTOR_RANGE = (1e-30, 1e15)  # normal in float32


class TableCounts(NamedTuple):
    by_slot: np.ndarray
    by_row: np.ndarray  # (distinct row of the covariates, row of the coefficients)


class Prevalence:
    """`weights`, in all methods, is the sum of psi over the topics of each row of the coefficients."""

    def __init__(self, covariates: Covariates, row_count: int, token_count: int) -> None:
        self.covariates = covariates
        self.row_weights = covariates.row_weights
        self.variance = _INITIAL_VARIANCE
        self.coefficients = np.zeros((row_count, covariates.values.shape[1]))
        self.ratios = self.compute_ratios(self.coefficients)
        self.move_probability = max(token_count / _TOKENS_PER_RATIO / self.ratios.size, _MIN_MOVE_PROBABILITY)

    def compute_ratios(self, coefficients: np.ndarray) -> np.ndarray:
        """r, as (distinct row of the covariates, row of the coefficients)."""
        ratios = self.covariates.values @ coefficients.T
        ratios -= ratios.max(0)
        np.exp(ratios, out=ratios)
        ratios /= self.row_weights @ ratios
        return ratios

    def compute_intercepts(self) -> np.ndarray:
        """log r at zero covariates."""
        logits = self.covariates.values @ self.coefficients.T
        return -logits.max(0) - np.log(self.row_weights @ np.exp(logits - logits.max(0)))

    def compute_factors(self, weights: np.ndarray) -> DocumentFactors:
        factors = self.ratios / np.maximum(self.ratios @ weights, 1e-300)[:, None]
        return DocumentFactors(self.covariates.rows, factors.clip(*_FACTOR_RANGE).astype(np.float32))

    def update(self, rng: np.random.Generator, tables: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Redraw u, the coefficients and their variance given `TableCounts.by_row`. Returns the exposures."""
        latent = rng.standard_gamma(tables.sum(1)) / np.maximum(self.ratios @ weights, 1e-300)
        if rng.random() < self.move_probability:
            self._move_coefficients(rng, tables, weights, latent)
            scale = VARIANCE_SCALE + (self.coefficients**2).sum() / 2
            self.variance = scale / rng.standard_gamma(VARIANCE_SHAPE + self.coefficients.size / 2)
        return latent @ self.ratios

    def _move_coefficients(
        self, rng: np.random.Generator, tables: np.ndarray, weights: np.ndarray, latent: np.ndarray
    ) -> None:
        """One Hamiltonian move for each row. Its mass depends only on what the move conditions on."""
        values = self.covariates.values
        totals = tables.sum(0)
        sums = tables.T @ values
        masses = tables.T @ values**2 - sums**2 / (totals[:, None] + 1) + 1 / self.variance
        by_mean = values * self.row_weights[:, None]
        by_latent = values * latent[:, None]
        anchors = np.argmax(tables, axis=0)  # any row gives the log of the mean; this one's r is not tiny

        def evaluate(coefficients: np.ndarray, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Each row's log density and its gradient."""
            log_ratios = np.log(ratios[anchors, np.arange(len(anchors))] + 1e-300)
            rates = weights * (latent @ ratios)
            linear = sums - totals[:, None] * values[anchors] - coefficients / (2 * self.variance)
            gradient = sums - coefficients / self.variance - weights[:, None] * (ratios.T @ by_latent)
            gradient -= (totals - rates)[:, None] * (ratios.T @ by_mean)
            return (linear * coefficients).sum(1) + totals * log_ratios - rates, gradient

        low, high = np.log(_STEP_SIZE_RANGE)
        steps = np.exp(rng.uniform(low, high, (len(totals), 1))) / np.sqrt(masses)
        momenta = rng.standard_normal(masses.shape)
        position = self.coefficients
        log_density, gradient = evaluate(position, self.ratios)
        threshold = log_density - (momenta**2).sum(1) / 2 - rng.standard_exponential(len(totals))
        with np.errstate(all="ignore"):  # a diverging trajectory gives NaN, and is rejected
            for _ in range(_LEAPFROG_STEPS):
                momenta += steps / 2 * gradient
                position = position + steps * momenta
                log_density, gradient = evaluate(position, self.compute_ratios(position))
                momenta += steps / 2 * gradient
            is_accepted = log_density - (momenta**2).sum(1) / 2 > threshold
        self.coefficients = np.where(is_accepted[:, None], position, self.coefficients)
        self.ratios = self.compute_ratios(self.coefficients)

    def export_state(self) -> SavedState:
        return {"coefficients": self.coefficients, "coefficient_variance": np.array([self.variance])}

    def restore_state(self, state: SavedState) -> None:
        if state["coefficients"].shape != self.coefficients.shape:
            raise ValueError("the saved state of the sampler does not belong to these covariates")
        self.coefficients = np.array(state["coefficients"])
        self.variance = float(state["coefficient_variance"][0])
        self.ratios = self.compute_ratios(self.coefficients)


def draw_document_tables(
    tokens: Tokens, topics: np.ndarray, prior: np.ndarray, factors: DocumentFactors, key: int
) -> TableCounts:
    """`prior` is alpha psi by slot."""
    tables = TableCounts(np.zeros(len(prior), np.int64), np.zeros(factors.values.shape))
    buffers = np.zeros((2, len(prior)), np.int32)
    _count_tables(tokens.arrays, topics, prior, factors, key, buffers, tables)
    return tables


@compile_cached_loop
def _count_tables(
    corpus: TokenArrays,
    topics: np.ndarray,
    prior: np.ndarray,
    factors: DocumentFactors,
    key: int,
    buffers: np.ndarray,
    output: TableCounts,
) -> None:
    """A token opens a table with probability a / (a + the earlier tokens of its document and topic)."""
    counts = buffers[0]
    opened = buffers[1]
    last_column = np.uint64(factors.values.shape[1] - 1)
    for doc in range(len(factors.rows)):
        values = factors.values[factors.rows[doc]]
        first, end = get_token_range(corpus, doc)
        for token in range(first, end):
            topic = np.uint64(topics[np.uint64(token)])
            concentration = prior[topic] * values[min(topic, last_column)]
            opened[topic] += draw_keyed_float32(key, token) * (concentration + counts[topic]) <= concentration
            counts[topic] += 1
        by_column = output.by_row[factors.rows[doc]]
        by_token = end - first < len(counts)
        for index in range(end - first if by_token else len(counts)):
            topic = np.uint64(topics[np.uint64(first + index)] if by_token else index)
            output.by_slot[topic] += opened[topic]
            by_column[min(topic, last_column)] += opened[topic]
            opened[topic] = 0
            counts[topic] = 0
