"""Sparse matrices as arrays that compress well: column indices are delta-encoded within each row."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp


class CompressedArrays(NamedTuple):
    """The first argument of SciPy's CSR and CSC constructors."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


def pack_sparse(name: str, matrices: Sequence[sp.csr_matrix | sp.csc_matrix]) -> dict[str, np.ndarray]:
    """The concatenated rows of `matrices`. A CSC matrix gives its columns."""
    row_sizes = []
    steps = []
    values = []
    for matrix in matrices:  # one at a time, so that the work stays in the cache
        matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
        row_sizes.append(np.diff(matrix.indptr))
        row_starts = matrix.indptr[:-1][row_sizes[-1] > 0]
        step = np.empty_like(matrix.indices)
        np.subtract(matrix.indices[1:], matrix.indices[:-1], out=step[1:])
        step[row_starts] = matrix.indices[row_starts]
        steps.append(narrow_integers(step))
        values.append(narrow_integers(matrix.data))
    return {
        f"{name}_row_size": narrow_integers(np.concatenate(row_sizes)),
        f"{name}_column_step": np.concatenate(steps),
        f"{name}_value": np.concatenate(values),
    }


def unpack_sparse(
    name: str, arrays: Mapping[str, np.ndarray], row_counts: Sequence[int] | np.ndarray, column_count: int
) -> list[CompressedArrays]:
    """Invert `pack_sparse`, for matrices with these numbers of rows."""
    sizes, steps, values = (arrays[f"{name}_{part}"] for part in ("row_size", "column_step", "value"))
    offsets = np.append(0, np.cumsum(sizes, dtype=np.int64))
    bounds = np.append(0, np.cumsum(row_counts))
    if bounds[-1] != len(sizes) or not offsets[-1] == len(steps) == len(values) or sizes.min(initial=0) < 0:
        raise ValueError(f"the arrays of {name} differ in size")
    matrices = []
    for start, stop in pairwise(bounds):
        cells = slice(offsets[start], offsets[stop])
        indptr = offsets[start : stop + 1] - offsets[start]
        indices = steps[cells].astype(np.int32)
        row_starts = indptr[:-1][sizes[start:stop] > 0]
        # One cumulative sum serves all rows, once each row's first entry cancels the previous row's steps.
        indices[row_starts[1:]] -= np.add.reduceat(indices, row_starts, dtype=np.int32)[:-1]
        np.cumsum(indices, out=indices)
        if indices.view(np.uint32).max(initial=0) >= column_count:  # compiled code trusts these indices
            raise ValueError(f"{name} has a column out of range")
        matrices.append(CompressedArrays(widen_integers(values[cells]), indices, indptr))
    return matrices


def narrow_integers(values: np.ndarray) -> np.ndarray:
    """Cast small non-negative integers to the smallest dtype that holds them."""
    if values.dtype.kind in "iu" and values.size and values.min() >= 0 and (maximum := values.max()) < 2**16:
        return values.astype(np.min_scalar_type(maximum))
    return values


def widen_integers(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int32) if values.dtype in (np.uint8, np.uint16) else values
