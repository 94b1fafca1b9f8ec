"""Posterior predictive checks: do documents simulated from the fit look like the real ones?"""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.inference.cell_gibbs.allocation import split_cells
from ppl_hdp.numerics.cells import CellList
from ppl_hdp.numerics.sparse import compute_row_sums
from ppl_hdp.posterior.estimates import Estimates

VARIATION = "variation between documents"
REPLICATES = 20
_MIN_MISFIT = 0.1  # relative to the larger value
_TARGET_CELLS = 1_000_000
_MIN_DOCUMENTS = 20
_MAX_DOCUMENTS = 200


def run_predictive_checks(estimates: Estimates, counts: sp.csr_matrix) -> pd.DataFrame:
    """Each replicate simulates one sample of the documents anew, at their own lengths, from one draw.

    `low` and `high` hold 90% of the replicates, and `p_value` is the fraction of them above the data. A
    misfit is a gap of over 10% on which all replicates agree.
    """
    rng = np.random.default_rng(0)
    candidates = np.flatnonzero(counts.getnnz(1))
    size = min(len(candidates), np.clip(_TARGET_CELLS // counts.shape[1], _MIN_DOCUMENTS, _MAX_DOCUMENTS))
    rows = np.sort(rng.choice(candidates, size, replace=False))
    lengths = compute_row_sums(counts[rows], np.int64)
    observed = pd.Series(_compute_statistics(CellList.from_matrix(counts[rows])))
    rates = (estimates.draw_term_rates(rows, position, rng) for position in np.linspace(0, 1, REPLICATES))
    if estimates.mode.is_overdispersed:
        dispersion = estimates.mode.dispersion
        rates = (each * (rng.gamma(1 / dispersion, dispersion, each.shape) + 1e-300) for each in rates)
    replicates = pd.DataFrame([_compute_statistics(_simulate_cells(each, lengths, rng)) for each in rates])
    return compare_replicates(observed, replicates)


def compare_replicates(observed: pd.Series, replicates: pd.DataFrame) -> pd.DataFrame:
    """`replicates` has a row for each replicate and a column for each statistic."""
    table = pd.DataFrame({"observed": observed, "replicated": replicates.mean()})
    table["low"] = replicates.quantile(0.05)
    table["high"] = replicates.quantile(0.95)
    table["p_value"] = ((replicates > observed).mean() + (replicates >= observed).mean()) / 2
    is_large = (table["replicated"] - observed).abs() > _MIN_MISFIT * np.maximum(
        observed, table["replicated"]
    )
    table["misfit"] = is_large & table["p_value"].isin([0, 1])
    return table.rename_axis("statistic")


def _simulate_cells(rates: np.ndarray, lengths: np.ndarray, rng: np.random.Generator) -> CellList:
    # Splitting one cell a document among the terms is a multinomial that spends no draw on absent terms.
    totals = CellList(
        np.arange(len(rates), dtype=np.int32), np.zeros(len(rates), np.int32), lengths, (len(rates), 1)
    )
    return CellList(*split_cells(rng, totals, rates, np.ones((1, rates.shape[1]))), rates.shape)


def _compute_statistics(cells: CellList) -> dict[str, float]:
    """The cells are in the order of their documents, none of which is empty."""
    document, term, count, (documents, _) = cells
    frequencies = count / np.bincount(document, count)[document]
    centroid = np.bincount(term, np.sqrt(frequencies)) / documents
    max_frequencies = np.maximum.reduceat(frequencies, np.searchsorted(document, np.arange(documents)))
    return {
        "distinct terms in a document": len(count) / documents,
        "share of a document's commonest term": max_frequencies.mean(),
        "terms counted just once in a document": np.count_nonzero(count == 1) / documents,
        "distinct terms in all sampled documents": int(np.count_nonzero(centroid)),
        VARIATION: round(float(1 - centroid @ centroid), 12),
    }
