"""Groups of documents from a column of categories, numbers or dates."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.numerics.compiled import compile_cached
from ppl_hdp.posterior.modes import Mode

MISSING = "(missing)"


class Groups(NamedTuple):
    codes: np.ndarray  # (document,)
    names: list[object]
    positions: pd.Series | None  # each group's mean value, for numbers and dates


def group_documents(values: pd.Series, bins: int) -> Groups:
    """One group a value, in order; more than `bins` numbers or dates are cut into ranges of equal size."""
    is_ordered = values.dtype.kind in "iufM"
    if is_ordered and values.nunique() > bins:
        # Equal values share a rank, so that a year is never split between ranges.
        keys = (values.rank(method="min").astype(float) - 1) * bins // values.count()
        codes, _ = pd.factorize(keys, sort=True)
        ends = values[codes >= 0].groupby(codes[codes >= 0]).agg(["min", "max"])
        names: list[object] = [_format_range(low, high) for low, high in ends.itertuples(index=False)]
    else:
        codes, uniques = pd.factorize(values, sort=True)
        names = list(uniques)
    if (codes < 0).any():
        codes = np.where(codes < 0, len(names), codes)
        names = [*names, MISSING]
    return Groups(codes.astype(np.int64), names, values.groupby(codes).mean() if is_ordered else None)


def compute_group_means(mode: Mode, codes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(group, topic): the mean proportion, and its standard error between the documents that have weight."""
    sizes = np.bincount(codes, weights > 0)
    sums = sum_by_group(mode.topic_doc_counts, mode.topic_prior, mode.doc_totals, codes, weights, weights)
    mean, mean_times_rest = sums
    variance = np.maximum(mean * (1 - mean) - mean_times_rest, 0)
    return mean, np.sqrt(variance / np.where(sizes > 1, sizes - 1, np.nan)[:, None])


def sum_by_group(
    counts: sp.csr_matrix | sp.csc_matrix,
    prior: np.ndarray,
    totals: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    spread: np.ndarray,
) -> np.ndarray:
    """(2, group, topic): the sums of weights p and of spread p (1 - p), for p = (count + prior) / total.

    `counts` is compressed by topic. The cost is that of its cells: the prior's part, plus their corrections.
    """
    scale = 1 / totals
    first, second, third = (np.bincount(groups, each * scale) for each in (weights, spread, spread * scale))
    moments = np.array([np.outer(first, prior), np.outer(second, prior) - np.outer(third, prior**2)])
    cells = counts.indptr, counts.indices, counts.data
    _add_corrections(moments, *cells, prior, groups.astype(np.int64, copy=False), scale, weights, spread)
    return moments


@compile_cached
def _add_corrections(
    moments: np.ndarray,
    starts: np.ndarray,
    documents: np.ndarray,
    counts: np.ndarray,
    prior: np.ndarray,
    groups: np.ndarray,
    scale: np.ndarray,
    weights: np.ndarray,
    spread: np.ndarray,
) -> None:
    for topic in range(len(prior)):
        for cell in range(np.uint64(starts[topic]), np.uint64(starts[topic + 1])):
            document = np.uint64(documents[cell])
            base = prior[topic] * scale[document]
            gain = counts[cell] * scale[document]
            moments[0, groups[document], topic] += weights[document] * gain
            moments[1, groups[document], topic] += spread[document] * gain * (1 - 2 * base - gain)


def _format_range(low: object, high: object) -> str:
    return _format_value(low) if low == high else f"{_format_value(low)} to {_format_value(high)}"


def _format_value(value: object) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.10g}"
