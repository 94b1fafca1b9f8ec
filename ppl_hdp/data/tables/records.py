"""From the rows of a file to a table: titles, the header, and the rest as codes."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np

from ppl_hdp.data.limits import check_cells
from ppl_hdp.data.options import Options, format_option, quote_value
from ppl_hdp.data.tables.cells import classify_cells
from ppl_hdp.data.tables.header import HeadRow, count_titles, is_header
from ppl_hdp.data.tables.table import ABSENT, Table, create_cell_encoder
from ppl_hdp.data.tables.tidying import drop_layout_rows

HEAD_ROWS = 60


class Record(NamedTuple):
    line: int  # where the row starts
    cells: Sequence[str]


class RecordBlock(NamedTuple):
    """Consecutive rows of one width, dictionary-encoded. It may only follow `HEAD_ROWS` records."""

    line: int
    codes: np.ndarray  # (row, column) indices into `values`
    values: list[str]


def build_table(
    records: Iterator[Record | RecordBlock], source: str, options: Options, separator: str | None = None
) -> Table:
    """`separator` is None for a spreadsheet."""
    unit = "line" if separator else "row"
    head: list[Record] = []
    rows: list[HeadRow] = []
    for record in records:
        if isinstance(record, Record) and record.line >= (options.header_row or 0):
            head.append(record)
            if any(map(str.strip, record.cells)):
                rows.append(HeadRow(*record))
            if len(rows) == HEAD_ROWS:
                break
    if not rows or (options.header_row and rows[0].line != options.header_row):
        location = f" at {unit} {options.header_row}" if options.header_row else ""
        raise ValueError(f"{source} is empty{location}")

    notes = []
    has_header = bool(options.header_row)
    if options.header_row is None:
        if title_count := count_titles(rows):
            title = quote_value(" ".join(rows[0].cells).strip())
            rows = rows[title_count:]
            notes.append(f"Skipped the title above {unit} {rows[0].line}: {title}.")
        has_names = any((options.text_column, options.columns, options.id_column, options.metadata_columns))
        has_header = has_names or is_header(rows[0], rows[1:], source)
        if not has_header:
            advice = f"{format_option('header_row')} changes that"
            notes.append(f"Found no header, so {unit} {rows[0].line} is data; {advice}.")
    names = [str(index + 1) for index in range(max(len(row.cells) for row in rows))]
    if has_header:
        header = _get_column_names(rows[0], rows[1:], bool(separator))
        names = header if separator else header + [""] * (len(names) - len(header))
    body = chain((record for record in head if record.line >= rows[0].line + has_header), records)
    codes, lines, values = _encode_records(body, len(names), f"{source}, {unit}", separator)
    cells = classify_cells(values, options.decimal, separator)
    table = Table(source, names, codes, cells, lines, unit, has_header, notes)
    return drop_layout_rows(table, infer_header=options.header_row is None)


def _get_column_names(header: HeadRow, below: list[HeadRow], is_delimited: bool) -> list[str]:
    names = [" ".join(cell.split()) for cell in header.cells]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    if names[0] == "#" and below and len(below[0].cells) == len(names) - 1:
        del names[0]
    # R gives the column of row labels no name, and no separator either.
    is_short = is_delimited and all(len(row.cells) == len(names) + 1 for row in below)
    has_labels = any(row.cells[-1] for row in below) and len({row.cells[0] for row in below}) == len(below)
    return ["", *names] if is_short and has_labels else names


def _expand_ragged_blocks(
    records: Iterator[Record | RecordBlock], width: int
) -> Iterator[Record | RecordBlock]:
    for record in records:
        if isinstance(record, RecordBlock) and record.codes.shape[1] != width:
            rows = np.array(record.values, dtype=object)[record.codes].tolist()
            yield from map(Record, count(record.line), rows)
        else:
            yield record


def _encode_records(
    records: Iterator[Record | RecordBlock], width: int, location: str, separator: str | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    encoder = create_cell_encoder()
    encode = encoder.__getitem__
    codes = array("i")
    lines = array("q")
    padding = array("i", [ABSENT if separator else 0])
    padded = 0
    for record in _expand_ragged_blocks(records, width):
        if isinstance(record, RecordBlock):
            codes.frombytes(np.fromiter(map(encode, record.values), np.int32)[record.codes].tobytes())
            lines.frombytes(np.arange(record.line, record.line + len(record.codes), dtype=np.int64).tobytes())
            continue
        line, cells = record
        if len(cells) == width:
            codes.extend(map(encode, cells))
        elif any(cell.strip() for cell in islice(cells, width, None)):
            raise ValueError(
                f"{location} {line:,} has {len(cells):,} cells, but the header has {width:,}"
                + (f": quote any cell that contains {separator!r}" if separator else "")
            )
        elif any(cell.strip() for cell in cells):
            codes.extend(map(encode, cells[:width]))
            codes.extend(padding * (width - len(cells)))
            padded += max(width - len(cells), 0)
            check_cells(padded, len(codes) - padded, f"{location} {line:,}")
        else:
            continue
        lines.append(line)
    return np.asarray(codes).reshape(-1, width), np.asarray(lines), list(encoder)
