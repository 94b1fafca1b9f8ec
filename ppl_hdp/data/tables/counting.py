"""Reading a table's cells as counts."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse as sp

from ppl_hdp.data.counts import describe_invalid_count, find_invalid_counts
from ppl_hdp.data.options import format_option, quote_value
from ppl_hdp.data.tables.cells import EMPTY, NUMBER
from ppl_hdp.data.tables.table import ABSENT, Table

_BLOCK_CELLS = 1 << 22


def get_cell_counts(table: Table, fill_value: int | None) -> np.ndarray:
    """The count of each distinct cell; 0 where it is empty, or where `validate_counts` refuses it."""
    values = np.where(np.isin(table.cells.kind, (EMPTY, NUMBER)), table.cells.number, fill_value or 0)
    values[find_invalid_counts(values)] = 0
    return values.astype(np.int32 if values.max() < 2**31 else np.int64)


def read_counts(table: Table, columns: Sequence[int], fill_value: int | None) -> sp.csr_matrix:
    values = get_cell_counts(table, fill_value)
    return sp.vstack([sp.csr_matrix(values[codes]) for codes in _iterate_blocks(table, columns)], "csr")


def validate_counts(table: Table, columns: Sequence[int], fill_value: int | None) -> None:
    """Raise an error that names the first cell of `columns` that is not a count. An empty cell is 0."""
    cells = table.cells
    used = np.zeros(len(cells.kind), bool)
    for codes in _iterate_blocks(table, columns):
        used[codes] = True

    def locate_first(mask: np.ndarray) -> tuple[str, int]:
        row, index = divmod(int(mask[table.codes.take(columns, axis=1)].argmax()), len(columns))
        return table.describe_cell(row, columns[index]), int(table.codes[row, columns[index]])

    is_number = used & (cells.kind == NUMBER)
    is_empty = used & (cells.kind == EMPTY)
    # A table where every number reads like 2.000 has three decimals; beside a plain 5, it may mean thousands.
    ambiguous = used & cells.ambiguous
    if ambiguous.any() and ((is_number & ~ambiguous).any() or "," in "".join(cells.text[ambiguous])):
        location, code = locate_first(ambiguous)
        raise ValueError(
            f"{location}: {cells.text[code]} may have decimals or thousands; "
            f"name the decimal mark with {format_option('decimal', ',')} or {format_option('decimal', '.')}"
        )
    if (invalid := is_number & find_invalid_counts(cells.number)).any():
        location, code = locate_first(invalid)
        raise ValueError(f"{location}: {describe_invalid_count(cells.number[code])}")
    if (unknown := used & ~is_number & ~is_empty).any():
        location, code = locate_first(unknown)
        if fill_value is None:
            raise ValueError(
                f"{location}: {quote_value(cells.text[code])} is not a count; correct "
                "it, or give the count of "
                f"missing and suppressed cells, as in {format_option('fill_value', 0)}"
            )
        table.notes.append(f"Read cells that are not numbers as {fill_value}, the first at {location}.")
    if is_empty[ABSENT] and is_empty.sum() == 1:
        location, _ = locate_first(is_empty)
        raise ValueError(f"{location}: the row ends before this column, so its counts may be shifted")
    if is_empty.any():
        table.notes.append(f"Read empty cells as 0, the first at {locate_first(is_empty)[0]}.")


def _iterate_blocks(table: Table, columns: Sequence[int]) -> Iterator[np.ndarray]:
    step = max(1, _BLOCK_CELLS // len(columns))
    for start in range(0, len(table), step):
        yield table.codes[start : start + step].take(columns, axis=1)
