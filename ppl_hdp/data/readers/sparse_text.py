"""The three text formats for sparse counts: LDA-C, UCI bag of words and Matrix Market.

Declared sizes are not trusted: entries are returned as COO, whose shape allocates no memory.
"""

from itertools import chain
from typing import IO

import numpy as np
import scipy.sparse as sp

from ppl_hdp.data.limits import check_size
from ppl_hdp.data.readers.number_lines import Block, read_blocks

_MAX_DIMENSION = 2**31 - 1


def read_ldac(file: IO[str], name: str, term_count: int | None) -> sp.csr_matrix:
    """Lines of `N term:count ...`, terms counted from 0; an empty document is the line `0`."""
    terms = []
    values = []
    sizes = [np.zeros(1, np.int64)]
    max_id = -1
    max_id_line = 0
    for block in read_blocks(file, name):
        line_starts = np.cumsum(block.widths) - block.widths
        count_indices = np.flatnonzero(block.after_colon)
        # Each value must be exactly one of: the first of its line, a term, a count.
        roles = block.after_colon.astype(np.int8)
        roles[count_indices - 1] += 1
        roles[line_starts] += 1
        if (roles != 1).any():
            line = block.find_line(int((roles != 1).argmax()))
            raise ValueError(f"{name}, line {line:,}: expected the number of terms, then term:count pairs")
        pairs = block.widths // 2
        invalid = block.values[line_starts] != pairs
        if invalid.any():
            index = invalid.argmax()
            raise ValueError(
                f"{name}, line {block.lines[index]:,}: it declares {block.values[line_starts[index]]:,} "
                f"terms but lists {pairs[index]:,}"
            )
        ids = block.values[count_indices - 1]
        if ids.max(initial=-1) > max_id:
            max_id = int(ids.max())
            max_id_line = block.find_line(count_indices[ids.argmax()])
        terms.append(ids)
        values.append(block.values[count_indices])
        sizes.append(pairs)
    if not terms:
        raise ValueError(f"{name} holds no documents")
    ends = np.cumsum(np.concatenate(sizes))
    source = f"{name}, line {max_id_line:,}: term id {max_id:,}"
    if term_count is None:
        check_size(term_count := max_id + 1, int(ends[-1]), "terms", source)
    elif max_id >= term_count:
        raise ValueError(f"{source} is beyond the vocabulary of {term_count:,} terms (ids count from 0)")
    counts = sp.csr_matrix(
        (_concatenate_and_clear(values), _concatenate_and_clear(terms), ends),
        shape=(len(ends) - 1, term_count),
    )
    counts.sort_indices()
    return counts


def read_uci(file: IO[str], name: str) -> sp.coo_matrix:
    """The numbers of documents, terms and entries; then lines of `document term count`, ids from 1."""
    return _read_entries(file, name, 1, width=3, axes=("document", "term"))


def read_matrix_market(file: IO[str], name: str) -> sp.coo_matrix:
    """The matrix as the file has it, in either layout."""
    lines = enumerate(iter(file.readline, ""), 1)
    line, banner = next(((number, text) for number, text in lines if text.strip()), (1, ""))
    words = banner.lower().split()
    if len(words) != 5 or words[0].lstrip("%") != "matrixmarket":
        raise ValueError(f"{name}, line {line}: expected '%%MatrixMarket matrix coordinate integer general'")
    _, kind, layout, field, symmetry = words
    if (
        kind != "matrix"
        or layout not in ("coordinate", "array")
        or field not in ("integer", "unsigned-integer", "real", "double", "pattern")
        or symmetry not in ("general", "symmetric")
    ):
        raise ValueError(f"{name}, line {line}: a '{' '.join(words[1:])[:60]}' does not hold counts")
    if layout == "array":
        entries = _read_array(file, name, line + 1, symmetry == "symmetric")
    else:
        entries = _read_entries(file, name, line + 1, 2 if field == "pattern" else 3, ("row", "column"))
    if symmetry == "general":
        return entries
    if entries.shape[0] != entries.shape[1]:
        raise ValueError(f"{name}: a symmetric matrix must be square, not of shape {entries.shape}")
    mirrored = entries.row != entries.col
    rows = np.r_[entries.row, entries.col[mirrored]]
    columns = np.r_[entries.col, entries.row[mirrored]]
    return sp.coo_matrix((np.r_[entries.data, entries.data[mirrored]], (rows, columns)), entries.shape)


def _read_entries(
    file: IO[str], name: str, first_line: int, width: int, axes: tuple[str, str]
) -> sp.coo_matrix:
    (*shape, declared_count), body = _read_sizes(file, name, first_line, 3)
    fields: list[list[np.ndarray]] = [[np.zeros(0, np.int32)] for _ in range(3)]
    for block in body:
        if (block.widths != width).any() or block.after_colon.any():
            invalid = block.lines[block.widths != width]
            line = invalid[0] if len(invalid) else block.find_line(int(block.after_colon.argmax()))
            raise ValueError(f"{name}, line {line:,}: expected '{' '.join([*axes, 'count'][:width])}'")
        table = block.values.reshape(-1, width)
        for axis, (label, size) in enumerate(zip(axes, shape, strict=True)):
            ids = table[:, axis] - 1
            outside = (ids < 0) | (ids >= size)
            if outside.any():
                index = outside.argmax()
                raise ValueError(
                    f"{name}, line {block.lines[index]:,}: {label} {ids[index] + 1:,} "
                    f"is outside the header's 1 to {size:,}"
                )
            fields[axis].append(ids)
        fields[2].append(table[:, 2].copy() if width == 3 else np.ones(len(table), np.int32))
    rows, columns, values = map(_concatenate_and_clear, fields)
    _check_entry_count(len(values), declared_count, name)
    return sp.coo_matrix((values, (rows, columns)), tuple(shape))


def _read_array(file: IO[str], name: str, first_line: int, symmetric: bool) -> sp.coo_matrix:
    (height, width), body = _read_sizes(file, name, first_line, 2)
    values = _concatenate_and_clear([np.zeros(0, np.int32), *(block.values for block in body)])
    _check_entry_count(len(values), height * (height + 1) // 2 if symmetric else height * width, name)
    nonzero = np.flatnonzero(values)
    columns, rows = (
        [i[nonzero] for i in np.triu_indices(height)] if symmetric else np.divmod(nonzero, max(height, 1))
    )
    return sp.coo_matrix((values[nonzero], (rows, columns)), (height, width))


def _check_entry_count(actual: int, declared: int, name: str) -> None:
    if actual != declared:
        raise ValueError(f"{name}: the header declares {declared:,} entries but the file lists {actual:,}")


def _read_sizes(file: IO[str], name: str, first_line: int, size_count: int) -> tuple[list[int], chain[Block]]:
    """The first `size_count` values, which end a line, and the blocks after them."""
    sizes: list[int] = []
    for block in (rest := read_blocks(file, name, first_line)):
        lines = int(np.searchsorted(np.cumsum(block.widths), size_count - len(sizes))) + 1
        cut = int(block.widths[:lines].sum())
        sizes += block.values[:cut].tolist()
        if len(sizes) > size_count or block.after_colon[:cut].any():
            break
        if len(sizes) == size_count:
            if max(sizes[:2]) > _MAX_DIMENSION:
                raise ValueError(
                    f"{name}: the header's size {max(sizes[:2]):,} is beyond the limit of 2^31 - 1"
                )
            after = Block(
                block.values[cut:], block.after_colon[cut:], block.widths[lines:], block.lines[lines:]
            )
            return sizes, chain([after], rest)
    raise ValueError(
        f"{name}: the header must give the numbers of rows, columns{' and entries' * (size_count == 3)}"
    )


def _concatenate_and_clear(arrays: list[np.ndarray]) -> np.ndarray:
    """Concatenate and free the arrays, so that only one field is ever held twice."""
    joined = np.concatenate(arrays)
    arrays.clear()
    return joined
