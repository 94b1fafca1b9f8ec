"""Held-out scores of documents, and the table that ranks models by them."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.numerics.sparse import compute_column_sums

_BLOCK_CELLS = 2**24
_STACKING_TOLERANCE = 1e-9
_MAX_STACKING_STEPS = 20_000


def score_documents(
    predict: Callable[[Corpus], pd.DataFrame], observed: Corpus, scored: sp.csr_matrix
) -> np.ndarray:
    """Each document's log probability of its scored tokens, predicting a block of documents at a time."""
    scores = np.empty(len(observed))
    block_size = max(_BLOCK_CELLS // observed.shape[1], 1)
    for start in range(0, len(observed), block_size):
        block = slice(start, start + block_size)
        cells = scored[block].tocoo()
        with np.errstate(divide="ignore"):
            log_probabilities = np.log(np.asarray(predict(observed[block]))[cells.row, cells.col])
        scores[block] = np.bincount(cells.row, cells.data * log_probabilities, cells.shape[0])
    return scores


def score_genotypes(proportions: np.ndarray, frequencies: np.ndarray, scored: Genotypes) -> np.ndarray:
    """Each sample's log probability of its scored calls."""
    from ppl_hdp.inference.genotypes.likelihood import Ancestry, Likelihood

    return Likelihood(scored).evaluate(Ancestry(proportions, frequencies))


def score_unigram(train: Corpus, scored: sp.csr_matrix) -> np.ndarray:
    """The scores of the terms' overall frequencies, with half a count added to each."""
    if train.genotypes is not None:
        frequencies = train.genotypes.normalize(train.genotypes.term_totals + 0.5)
        return score_genotypes(np.ones((scored.shape[0], 1)), frequencies[None], scored)
    totals = compute_column_sums(train.counts, float) + 0.5
    return scored @ np.log(totals / totals.sum())


def rank_models(pointwise: pd.DataFrame, tokens: int) -> pd.DataFrame:
    """One row a model, best first. Differences from the best are paired by document."""
    totals = pointwise.sum().sort_values(ascending=False, kind="stable")
    scores = pointwise[totals.index]
    differences = scores.sub(scores.iloc[:, 0], axis=0)
    with np.errstate(invalid="ignore"):  # a score is -inf if a token has probability 0
        columns = {
            "elpd": totals,
            "se": np.sqrt(len(scores)) * scores.std(),
            "elpd_diff": differences.sum(),
            "dse": np.sqrt(len(scores)) * differences.std(),
            "perplexity": np.exp(-totals / tokens),
            "weight": compute_stacking_weights(scores.to_numpy()),
        }
    return pd.DataFrame(columns).rename_axis("model")


def compute_stacking_weights(scores: np.ndarray) -> np.ndarray:
    """The mixture of the models (columns) with the best total score, by EM: the problem is concave."""
    # Without the shift, the probabilities of long documents are all zero in floating point.
    relative = np.exp(scores - scores.max(1, keepdims=True))
    weights = np.full(scores.shape[1], 1 / scores.shape[1])
    for _ in range(_MAX_STACKING_STEPS):
        gradient = 1 / (relative @ weights) @ relative / len(scores)
        weights *= gradient
        if gradient.max() - 1 < _STACKING_TOLERANCE:  # an upper bound on the remaining gain per document
            break
    return weights / weights.sum()
