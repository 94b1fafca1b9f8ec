"""Validation and canonical form of a count matrix, without unnecessary copies."""

import mmap
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.options import quote_value

MAX_TOKENS = 2**53  # every sum of counts is then exact in float64 too
_BLOCK_SIZE = 1 << 20  # values checked at a time, so that a memory-mapped matrix is never loaded whole
_INT32_MAX = np.iinfo(np.int32).max


def canonicalize_counts(
    matrix: Any, documents: Iterable[Any] | None = None, terms: Iterable[Any] | None = None
) -> sp.csr_matrix:
    """`matrix` as CSR with integer data, sorted indices and no stored zeros. Errors use the labels."""
    matrix = _convert_to_sparse(matrix)
    if matrix.format != "csr":
        matrix = matrix.tocoo()

    def describe_entry(entry: int) -> str:
        entries = matrix.tocoo()
        row = _describe_index(int(entries.row[entry]), documents, "document", "row")
        return f"{row}, {_describe_index(int(entries.col[entry]), terms, 'term', 'column')}"

    total = _validate_and_sum(matrix.data, describe_entry)
    dtype = np.int32 if total <= _INT32_MAX else np.int64
    if matrix.format == "coo":
        data = matrix.data.astype(dtype, copy=False)
        counts = sp.csr_matrix((data, (matrix.row, matrix.col)), shape=matrix.shape)
        counts.eliminate_zeros()
        return counts
    counts = sp.csr_matrix(matrix)
    if not (counts.has_canonical_format and counts.data.all()):
        counts = sp.csr_matrix(
            (counts.data.astype(dtype), counts.indices.copy(), counts.indptr.copy()), counts.shape
        )
        counts.sum_duplicates()
        counts.eliminate_zeros()
    elif not (_is_mapped(counts.data) and counts.data.dtype in (np.int32, np.int64)):
        counts.data = counts.data.astype(dtype, copy=False)
    return counts


def _validate_and_sum(values: np.ndarray, describe_entry: Callable[[int], str]) -> int:
    """The sum of `values`, or a ValueError that names the first one that is not a count."""
    total = 0.0
    for start in range(0, len(values), _BLOCK_SIZE):
        block = values[start : start + _BLOCK_SIZE]
        invalid = find_invalid_counts(block)
        if invalid.any():
            first = int(invalid.argmax())
            raise ValueError(
                f"{describe_entry(start + first)}: {describe_invalid_count(float(block[first]))}"
            )
        total += float(block.sum(dtype=np.float64))
    if total >= MAX_TOKENS:
        raise ValueError(f"the counts add up to {total:.3g}; the limit is 2^53")
    return int(total)


def find_invalid_counts(values: np.ndarray) -> np.ndarray:
    """Where values are negative, fractional, missing or beyond the limit."""
    if values.dtype.kind != "f":
        return values < 0
    return ~((values >= 0) & (values < np.float64(MAX_TOKENS)) & (values == np.floor(values)))


def describe_invalid_count(value: float) -> str:
    if np.isnan(value):
        return "the count is missing (NaN); fill it with 0 if nothing was counted"
    if value < 0:
        return f"the count {value:g} is negative"
    if value >= MAX_TOKENS:
        return f"the count {value:g} is beyond the limit of 2^53"
    return (
        f"{value:.15g} is not a whole number; pass raw counts, not TF-IDF, proportions or normalised values"
    )


def _describe_index(index: int, labels: Iterable[Any] | None, role: str, axis: str) -> str:
    names = [] if labels is None or isinstance(labels, pd.RangeIndex) else list(labels)
    return f"{role} {quote_value(names[index])}" if index < len(names) else f"{axis} {index}"


def _convert_to_sparse(matrix: Any) -> Any:
    if np.ma.isMaskedArray(matrix):
        matrix = np.ma.filled(matrix.astype(float), np.nan)
    if not sp.issparse(matrix):
        try:
            matrix = np.asarray(matrix)
            if matrix.dtype.kind == "O" or matrix.dtype == np.float16:
                matrix = matrix.astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "counts must be a documents × terms table of numbers, with rows of equal length"
            ) from error
    if matrix.ndim != 2:
        raise ValueError(
            f"counts must be documents × terms, not of shape {matrix.shape}; for one document use [counts]"
        )
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"counts must be real numbers, not {matrix.dtype.name}")
    return (
        matrix
        if sp.issparse(matrix)
        else sp.csr_matrix(matrix.astype(matrix.dtype.newbyteorder("="), copy=False))
    )


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)
