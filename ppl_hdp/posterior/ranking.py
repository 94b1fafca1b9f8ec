"""The largest entries in each row of a sparse matrix plus a prior, without making the rows dense."""

import numpy as np
import scipy.sparse as sp

from ppl_hdp.numerics.compiled import compile_cached, compile_inline


def find_largest(
    counts: sp.csr_matrix,
    rows: np.ndarray,
    row_prior: np.ndarray,
    prior: np.ndarray,
    scale: np.ndarray,
    top: int,
) -> tuple[np.ndarray, np.ndarray]:
    """(row, rank): the columns with the largest (count + row_prior prior) scale, and those values.

    `row_prior` has an entry a row of `counts`; `prior` and `scale` have one a column. Ties go to the first.
    """
    shape = len(rows), min(top, counts.shape[1])
    columns = np.empty(shape, np.int64)
    values = np.empty(shape)
    cells = counts.indptr, counts.indices, counts.data
    _rank_rows(*cells, rows.astype(np.int64), row_prior, prior, scale, columns, values)
    return columns, values


@compile_cached
def _rank_rows(
    starts: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
    rows: np.ndarray,
    row_prior: np.ndarray,
    prior: np.ndarray,
    scale: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    # A column without a count can only rank by its prior, so only the best of those are tried.
    top = columns.shape[1]
    last_seen = np.zeros(len(prior), np.int64)
    by_prior = np.zeros(top, np.int64)
    scratch = np.zeros(top)
    _clear(scratch)
    for column in range(len(prior)):
        _push(by_prior, scratch, top, column, prior[column] * scale[column])
    for index in range(len(rows)):
        row = rows[index]
        row_columns = columns[index]
        row_values = values[index]
        _clear(row_values)
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            cell_column = np.uint64(indices[cell])
            last_seen[cell_column] = index + 1
            _push(
                row_columns,
                row_values,
                top,
                indices[cell],
                (counts[cell] + row_prior[row] * prior[cell_column]) * scale[cell_column],
            )
        for rank in range(top):
            column = by_prior[rank]
            if last_seen[column] != index + 1:
                _push(row_columns, row_values, top, column, row_prior[row] * prior[column] * scale[column])
        for size in range(top - 1, 0, -1):
            last_column = row_columns[0]
            last_value = row_values[0]
            _replace_root(row_columns, row_values, size, row_columns[size], row_values[size])
            row_columns[size] = last_column
            row_values[size] = last_value


@compile_inline
def _clear(values: np.ndarray) -> None:
    for index in range(len(values)):
        values[index] = -1


@compile_inline
def _push(columns: np.ndarray, values: np.ndarray, size: int, column: int, value: float) -> None:
    """The two arrays are a heap with the worst entry first."""
    if _ranks_below(values[0], columns[0], value, column):
        _replace_root(columns, values, size, column, value)


@compile_inline
def _replace_root(columns: np.ndarray, values: np.ndarray, size: int, column: int, value: float) -> None:
    """Replace the heap's root, and sift the new entry down."""
    index = 0
    child = 1
    while child < size:
        if child + 1 < size and _ranks_below(
            values[child + 1], columns[child + 1], values[child], columns[child]
        ):
            child += 1
        if not _ranks_below(values[child], columns[child], value, column):
            break
        columns[index] = columns[child]
        values[index] = values[child]
        index = child
        child = 2 * child + 1
    columns[index] = column
    values[index] = value


@compile_inline
def _ranks_below(value: float, column: int, other_value: float, other_column: int) -> bool:
    return value < other_value or (value == other_value and column > other_column)
