"""Leaving out, with a note, the rows and columns of a table that are layout and not data."""

from dataclasses import replace

import numpy as np

from ppl_hdp.data.options import format_option, quote_value
from ppl_hdp.data.tables import names
from ppl_hdp.data.tables.cells import EMPTY, MISSING, NUMBER, WORD, is_suppressed
from ppl_hdp.data.tables.header import have_same_prefix, is_sentence, is_subheader
from ppl_hdp.data.tables.table import Table

_MAX_FOOTNOTES = 10
_MAX_SUBHEADERS = 3
_SAMPLE_ROWS = 100


def drop_layout_rows(table: Table, infer_header: bool) -> Table:
    """Without empty rows, unnamed empty columns, extra or repeated headers, and footnotes."""
    if table.has_header:
        table = _drop_subheaders(table, infer_header)
    non_empty = (table.cells.kind != EMPTY)[table.codes]
    if not non_empty.any():
        raise ValueError(f"{table.source} has a header but no rows")
    if len(table.names) == 1:
        return table  # where an empty row is an empty text
    named = np.array([table.has_header and bool(name) for name in table.names])
    columns = np.flatnonzero(non_empty.any(axis=0) | named)
    if len(columns) < len(table.names):
        table = replace(table, names=[table.names[index] for index in columns], codes=table.codes[:, columns])
        non_empty = non_empty[:, columns]
    keep = np.asarray(non_empty.any(axis=1))

    def skip_rows(rows: np.ndarray, description: str) -> None:
        if len(rows):
            keep[rows] = False
            more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            table.notes.append(f"Skipped {description} at {table.unit} {table.lines[rows[0]]:,}{more}.")

    skip_rows(np.flatnonzero(~keep[: np.flatnonzero(keep)[-1]]), "an empty row")
    skip_rows(_find_repeated_headers(table), "a repeat of the header")
    if not keep.any():
        raise ValueError(f"{table.source} has a header but no rows")
    footnotes = _find_footnotes(table, np.flatnonzero(keep), non_empty)
    if len(footnotes):
        skip_rows(footnotes, f"the footnote {quote_value(table.get_texts(0)[footnotes[0]])}")
    return table if keep.all() else table.select_rows(keep)


def _drop_subheaders(table: Table, infer_header: bool) -> Table:
    """Drop the rows of types, units or questions that follow the header. They name its unnamed columns."""
    rows = table.cells.text[table.codes[:_MAX_SUBHEADERS]]
    evident_count = max((index + 1 for index, row in enumerate(rows) if is_subheader(row)), default=0)
    count = evident_count
    while infer_header and count < len(rows) and _describes_columns(table, count):
        count += 1
    if not count:
        return table
    first = next(filter(None, rows[0]), "")
    advice = "" if count == evident_count else f"; {format_option('header_row')} keeps such rows"
    table.notes.append(
        f"Skipped {count} extra header row{'s' * (count > 1)} at {table.unit} {table.lines[0]:,} "
        f"({quote_value(first)}){advice}."
    )
    column_names = (
        table.names[:1] + [name or cell for name, cell in zip(table.names, rows[0], strict=True)][1:]
    )
    return replace(table.select_rows(slice(count, None)), names=column_names)


def _describes_columns(table: Table, row: int) -> bool:
    """Whether `row` has no numbers, and has words in columns that hold only numbers or dates below it."""
    kinds = table.cells.kind[table.codes[row]]
    body = table.codes[_MAX_SUBHEADERS:_SAMPLE_ROWS]
    if len(body) < 2 or NUMBER in kinds:
        return False
    cells = table.cells.text[table.codes[row]]
    if cells[0] and have_same_prefix(cells[0], table.cells.text[body[0, 0]]):
        return False
    evidence = 0
    for column in np.flatnonzero(kinds >= WORD):
        cell = cells[column]
        values = table.cells.text[body[:, column]][table.cells.kind[body[:, column]] > MISSING]
        if len(values) > 1 and all(value.lstrip("-+.")[:1].isdigit() and len(value) < 40 for value in values):
            if cell[0].isdigit() or is_suppressed(cell) or names.normalize_name(cell) in names.NON_RESPONSE:
                return False
            evidence += 1
    has_question = any(cell.endswith("?") for cell in cells)
    return evidence >= (1 if has_question else 4 if any(map(is_sentence, cells)) else 2)


def _find_repeated_headers(table: Table) -> np.ndarray:
    """As in files that were joined end to end. A row of counts may equal a header of numbers by chance."""
    if not table.has_header or len(table.names) < 2 or not any(name[:1].isalpha() for name in table.names):
        return np.zeros(0, int)
    rows = np.flatnonzero((table.cells.text == table.names[-1])[table.codes[:, -1]])
    return rows[(table.cells.text[table.codes[rows]] == np.array(table.names, dtype=object)).all(axis=1)]


def _find_footnotes(table: Table, rows: np.ndarray, non_empty: np.ndarray) -> np.ndarray:
    """Last rows that fill only the first cell, and are comments or follow the table's only gap."""

    def has_gap(above: int, below: int) -> bool:
        breaks = sum(text.count("\n") for text in table.cells.text[table.codes[above]])
        return bool(table.lines[below] > table.lines[above] + 1 + (breaks if table.unit == "line" else 0))

    tail = rows[-_MAX_FOOTNOTES - 1 :]
    data_rows = tail[non_empty[tail, 1:].any(axis=1)]
    if not len(data_rows) or data_rows[-1] == rows[-1]:
        return rows[:0]
    last = data_rows[-1]
    below = tail[tail > last]
    is_separated = has_gap(last, below[0]) and not (last and has_gap(last - 1, last))
    return below if is_separated or table.get_texts(0)[below[0]].startswith("# ") else rows[:0]
