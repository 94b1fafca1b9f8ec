"""Held-out tokens, each size's score on them, and the choice of a size."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.inference.em.optimizer import CompressedCells
from ppl_hdp.numerics.cells import thin_counts
from ppl_hdp.numerics.sparse import compute_column_sums, compute_row_sums
from ppl_hdp.selection.richest_cheap.goodness_of_fit import select_adequate_size

HELD_OUT_SHARE = 0.2
_TUNING_CELLS = 30_000
_TUNING_COST = 2.0  # nats that tuning the shrinkage on the held-out tokens can gain by chance
_SIZE_THRESHOLD = 1.5
_OVERDISPERSION_THRESHOLD = 3.0  # standard errors that a gain must exceed


class Score(NamedTuple):
    """The log probability of each document's held-out tokens, in two ways."""

    multinomial: np.ndarray
    overdispersed: np.ndarray


class HeldOutScorer:
    """Holds out a fifth of the tokens, and scores fits to the rest, `train`.

    A fit is shrunk towards the next smaller one and the corpus's frequencies, or the noise in the weights
    would hide weak components. The overdispersed score is Dirichlet-multinomial: it lets a document repeat
    its own terms, which otherwise ever more components would be spent on.
    """

    def __init__(self, counts: sp.csr_matrix, rng: np.random.Generator) -> None:
        held_out = thin_counts(rng, counts, HELD_OUT_SHARE)
        if not 0 < held_out.data.sum() < counts.data.sum():
            raise ValueError(f"{counts.data.sum()} tokens are too few to hold some out and choose a size")
        self.train = counts - held_out
        self.cells = CompressedCells(held_out)
        self.documents = held_out.tocoo().row
        self.counts = held_out.data.astype(float)
        self.tokens = float(held_out.data.sum())
        totals = compute_column_sums(self.train, float) + 0.5
        lengths = compute_row_sums(self.train, float)
        train_counts = np.asarray(self.train[self.documents, held_out.indices]).ravel()
        self._features = np.array(
            [(totals / totals.sum())[held_out.indices], train_counts, lengths[self.documents]]
        )
        self._tuning_cells = rng.permutation(held_out.nnz)[:_TUNING_CELLS]

    def score(self, fitted: np.ndarray, smaller: np.ndarray) -> Score:
        """From the held-out cells' probabilities under a fit, and under the fit of the next smaller size."""
        columns = np.vstack([fitted, smaller, self._features])
        return Score(
            self._score_with_tuned_shrinkage(columns, overdispersed=False),
            self._score_with_tuned_shrinkage(columns, overdispersed=True),
        )

    def _score_with_tuned_shrinkage(self, columns: np.ndarray, overdispersed: bool) -> np.ndarray:
        from scipy.optimize import minimize

        sample = columns[:, self._tuning_cells]
        sample_counts = self.counts[self._tuning_cells]

        def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            probabilities, gradients = _predict(parameters, sample)
            return -sample_counts @ np.log(probabilities), -gradients @ (sample_counts / probabilities)

        start = [0.8, 0.5, np.log1p(columns[-1].mean())][: 2 + overdispersed]
        bounds = [(0, 1), (0, 1), (-5, 40)][: len(start)]
        best = minimize(compute_loss, start, jac=True, bounds=bounds, options={"ftol": 1e-13, "gtol": 1e-2}).x
        log_probabilities = self.counts * np.log(_predict(best, columns)[0])
        return np.bincount(self.documents, log_probabilities, self.train.shape[0])


def _predict(parameters: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and their gradient. A third parameter is the log of a Dirichlet concentration."""
    fit_weight, larger_weight = parameters[:2]
    fitted, smaller, average, train_counts, lengths = columns
    blend = larger_weight * fitted + (1 - larger_weight) * smaller
    shrunk = fit_weight * blend + (1 - fit_weight) * average
    gradients = [blend - average, fit_weight * (fitted - smaller)]
    if len(parameters) == 2:
        return shrunk, np.array(gradients)
    concentration = np.exp(parameters[2])
    total = concentration + lengths
    probabilities = (concentration * shrunk + train_counts) / total
    return probabilities, np.array([*gradients, shrunk - probabilities]) * (concentration / total)


def build_path_table(
    scores: list[Score], tokens: float, shape: tuple[int, int], goodness_of_fit: pd.DataFrame | None
) -> pd.DataFrame:
    """One row for each size from 1. `attrs["overdispersed"]` says which score `loss` is."""
    multinomial, overdispersed = (np.array(column) for column in zip(*scores, strict=True))
    multinomial_size = _select_size(multinomial)
    overdispersed_size = _select_size(overdispersed)
    gain = overdispersed[overdispersed_size - 1] - multinomial[multinomial_size - 1]
    is_overdispersed = _is_overdispersed(gain, overdispersed_size, multinomial_size, shape[1])
    size = held_out_size = overdispersed_size if is_overdispersed else multinomial_size
    if goodness_of_fit is not None:
        size = select_adequate_size(goodness_of_fit, held_out_size, shape)
        is_overdispersed &= size == held_out_size

    selected = overdispersed if is_overdispersed else multinomial
    gaps = selected[selected.sum(axis=1).argmax()] - selected
    columns = {"loss": -selected.sum(axis=1), "excess": gaps.sum(axis=1), "se": _compute_standard_error(gaps)}
    columns |= {"multinomial_loss": -multinomial.sum(axis=1)} if is_overdispersed else {}
    path = pd.DataFrame(columns, pd.RangeIndex(1, len(scores) + 1, name="components")) / tokens
    if goodness_of_fit is not None:
        path = path.join(goodness_of_fit)
    path["chosen"] = path.index == size
    path.attrs = {"overdispersed": is_overdispersed, "chosen_by_g2": size != held_out_size}
    return path


def _is_overdispersed(gain: np.ndarray, overdispersed_size: int, multinomial_size: int, terms: int) -> bool:
    """As many components as terms fit anything, so overruling them takes more evidence."""
    if multinomial_size >= terms and overdispersed_size == 1:
        return False
    threshold = (
        _SIZE_THRESHOLD if overdispersed_size < multinomial_size < terms else _OVERDISPERSION_THRESHOLD
    )
    return bool(gain.sum() > threshold * _compute_standard_error(gain) + _TUNING_COST)


def _select_size(scores: np.ndarray) -> int:
    """The smallest size that is not significantly worse than the best. Row 0 is size 1."""
    gaps = scores[scores.sum(axis=1).argmax()] - scores
    return 1 + int(
        np.argmax(gaps.sum(axis=1) <= _SIZE_THRESHOLD * _compute_standard_error(gaps) + _TUNING_COST)
    )


def _compute_standard_error(differences: np.ndarray) -> np.ndarray:
    """The standard error of their sum over the documents."""
    return differences.std(axis=-1) * np.sqrt(differences.shape[-1])
