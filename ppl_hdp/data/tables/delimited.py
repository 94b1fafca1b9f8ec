"""Reading CSV and other delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ppl_hdp.data.options import Options, format_option
from ppl_hdp.data.readers.files import get_plain_name, open_text, read_head_lines
from ppl_hdp.data.tables import names
from ppl_hdp.data.tables.cells import MAX_CELL_LENGTH, NUMBER, PROSE, classify_cell
from ppl_hdp.data.tables.records import HEAD_ROWS, Record, RecordBlock, build_table
from ppl_hdp.data.tables.table import Table

_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)  # Excel's first line
_ONE_COLUMN = "\x1f"  # a separator that text does not hold
_BLOCK_LENGTH = 1 << 22  # characters


class _Score(NamedTuple):
    consistency: float = 0.0  # the share of rows that have the commonest width
    evidence: float = 0.0  # the share of cells that are numbers, plus the number of known column names


class _QuotingError(ValueError):
    pass


def read_delimited(path: Path, options: Options) -> Table:
    separator = _SEPARATOR_ALIASES.get(options.separator or "", options.separator)
    if separator is None:
        default = "\t" if get_plain_name(path).suffix in (".tsv", ".tab") else ","
        separator = find_separator(read_head_lines(path, options.encoding), default) or _ONE_COLUMN
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError(f"{format_option('separator')} must be one character or 'tab', not {separator!r}")
    try:
        return _read_with_separator(path, options, separator, strict=True)
    except _QuotingError as error:
        # Many programs write quotes as ordinary characters. That is safe to read only if no row spans lines.
        with suppress(_QuotingError):
            return _read_with_separator(path, options, separator, strict=False)
        raise ValueError(str(error)) from None


def find_separator(lines: list[str], default: str = ",") -> str | None:
    """The separator that gives most rows one width, with a header as wide; None for a single column."""
    first = next((line.strip() for line in lines if line.strip()), "")
    if hint := _SEPARATOR_HINT.fullmatch(first):
        return hint[1]
    if first.strip('"').isalpha() and names.normalize_name(first) in names.TEXT:
        return None
    separators = dict.fromkeys([default, *"\t;,| "])
    scores = {separator: _score_separator(lines, separator) for separator in separators}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best].consistency >= 0.5 else None


def looks_like_table(lines: list[str]) -> bool:
    """Whether a file of unknown kind is a table, and not prose that happens to hold commas."""
    separator = find_separator(lines)
    if separator is None:
        return False
    consistency, evidence = _score_separator(lines, separator)
    return consistency >= 0.8 and (evidence >= 0.3 or (separator == "\t" and not lines[-1].startswith("\t")))


def _score_separator(lines: list[str], separator: str) -> _Score:
    if not any(separator in line for line in lines):
        return _Score()
    with _raise_field_size_limit():
        records = islice(_create_reader(lines, separator), 200)
        rows = [row for row in records if any(map(str.strip, row))][:HEAD_ROWS]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return _Score()
    width = widths.most_common(1)[0][0]
    start = next(index for index, row in enumerate(rows) if len(row) >= max(2, width - 1))
    cells = [cell.strip() for row in rows[start:] for cell in row[:200]]
    numbers = sum(classify_cell(cell) == NUMBER for cell in cells) / len(cells)
    if separator == " " and numbers < 0.3:
        return _Score()
    header = [cell.strip() for cell in rows[start][:200]]
    has_short_names = separator != " " and all(classify_cell(cell) != PROSE for cell in header)
    keys = [names.normalize_name(cell) for cell in header if has_short_names and " " not in cell]
    known = sum(key in names.KNOWN for key in keys)
    consistency = (widths[width] + 0.9 * (len(rows[start]) == width - 1)) / (len(rows) - 0.5 * start)
    # A header of known names is decisive even when rows are ragged; the raggedness is then reported.
    return _Score(max(consistency, 0.95 if known else 0.0) - 0.05 * (separator == " "), known + numbers)


def _read_with_separator(path: Path, options: Options, separator: str, strict: bool) -> Table:
    with open_text(path, options.encoding) as file, _raise_field_size_limit():
        records = _parse_records(file, path.name, separator, strict, options.header_row or 0)
        return build_table(records, path.name, options, separator)


def read_text_blocks(file: IO[str], source: str) -> Iterator[str]:
    """The file in blocks of whole lines. A line is refused as soon as it exceeds the limit."""
    block_length = _BLOCK_LENGTH >> 6  # short at first, since the header's block is parsed row by row
    while block := file.read(block_length):
        block_length = min(2 * block_length, _BLOCK_LENGTH)
        pieces = [block]
        line_length = len(block) - block.rfind("\n") - 1
        while not pieces[-1].endswith("\n") and (piece := file.readline(_BLOCK_LENGTH)):
            pieces.append(piece)
            line_length += len(piece)
            if line_length > MAX_CELL_LENGTH:
                raise ValueError(
                    f"{source}: a line or cell exceeds the limit of {MAX_CELL_LENGTH:,} characters"
                )
        yield "".join(pieces)


def _parse_records(
    file: IO[str], source: str, separator: str, strict: bool, first_line: int
) -> Iterator[Record | RecordBlock]:
    quoting = csv.QUOTE_NONE if not strict and separator in ("\t", _ONE_COLUMN) else csv.QUOTE_MINIMAL
    blocks = read_text_blocks(file, source)
    line = 1
    head_count = 0
    for block in blocks:
        if head_count >= HEAD_ROWS and (encoded := _split_block(block, separator, line)):
            yield encoded
            line += len(encoded.codes)
            continue
        # A quoted cell may continue into later blocks, so parse until a record ends where a block does.
        start = line
        last_line = [line - 1]
        lines = chain.from_iterable(_split_lines(text, last_line) for text in chain([block], blocks))
        reader = _create_reader(lines, separator, strict=strict, quoting=quoting)
        try:
            for cells in reader:
                if not strict and (start + reader.line_num > line + 1 or (cells and "\n" in cells[-1])):
                    raise csv.Error
                is_blank = not cells or (len(cells) == 1 and (cells[0].isspace() or cells[0] == "```"))
                if not (is_blank or (line == 1 and _SEPARATOR_HINT.fullmatch(separator.join(cells)))):
                    if head_count < HEAD_ROWS:
                        head_count += line >= first_line and any(map(str.strip, cells))
                    yield Record(line, cells)
                line = start + reader.line_num
                if line > last_line[0]:
                    break
        except csv.Error:
            raise _QuotingError(
                f"{source}, line {line:,}: a quoted cell is never closed, holds a quote that is not doubled, "
                f"or exceeds {MAX_CELL_LENGTH:,} characters"
            ) from None


def _split_lines(block: str, last_line: list[int]) -> list[str]:
    """The lines of `block`. Their number is added to `last_line[0]`."""
    lines = io.StringIO(block).readlines()
    last_line[0] += len(lines)
    return lines


def _split_block(block: str, separator: str, line: int) -> RecordBlock | None:
    """Split a block with Arrow, if it has no quotes and all its rows have the same width."""
    if '"' in block or separator == " ":
        return None
    lines = pc.split_pattern(pa.array([block.removesuffix("\n")], pa.large_string()), "\n").flatten()
    rows = pc.split_pattern(lines, separator)
    widths = pc.list_value_length(rows).to_numpy()
    if widths[0] < 2 or (widths != widths[0]).any():
        return None
    cells = rows.flatten().dictionary_encode()
    values = pc.utf8_ltrim(cells.dictionary, " ").to_pylist()
    return RecordBlock(line, cells.indices.to_numpy().reshape(len(rows), -1), values)


def _create_reader(lines: Iterable[str], separator: str, **dialect: Any) -> Any:
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != _ONE_COLUMN, **dialect)


@contextmanager
def _raise_field_size_limit() -> Iterator[None]:
    previous_limit = csv.field_size_limit(MAX_CELL_LENGTH)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)
