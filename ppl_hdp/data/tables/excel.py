"""Reading a table from an Excel workbook."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zipfile import ZipFile

from ppl_hdp.data.options import Options, format_names, format_option
from ppl_hdp.data.readers.files import translate_library_errors
from ppl_hdp.data.tables.cells import MAX_CELL_LENGTH, format_cell
from ppl_hdp.data.tables.records import Record, build_table
from ppl_hdp.data.tables.table import Table

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

_MAX_COVER_ROWS = 10
_BLOCK_SIZE = 1 << 20  # bytes
_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


class _Sheet(NamedTuple):
    rows: dict[int, list[str]]  # the non-empty rows by their numbers
    has_fractions: bool


def read_excel(path: Path, options: Options) -> Table:
    from openpyxl.reader.excel import ExcelReader

    with (
        translate_library_errors(path, "Excel"),
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as file,
    ):
        reader = ExcelReader(file, read_only=True, data_only=True)
        _check_cell_lengths(reader.archive)
        reader.read()
        titles = [sheet.title for sheet in reader.wb.worksheets]
        members = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
        sheets = {}
        for worksheet in reader.wb.worksheets:
            is_named = worksheet.title.casefold() == str(options.sheet).casefold()
            is_candidate = worksheet.sheet_state == "visible" if options.sheet is None else is_named
            if is_candidate and (sheet := _read_sheet(worksheet)).rows:
                sheets[worksheet.title] = sheet
        candidates = _exclude_covers(sheets)
        # A read-only worksheet does not report its merged ranges.
        ranges = _MERGED_RANGE.findall(reader.archive.read(members[candidates[0]])) if candidates else []
    if not candidates and options.sheet is None:
        raise ValueError(f"{path.name} is empty")
    if len(candidates) != 1:
        raise ValueError(
            f"{path.name} has the sheets {format_names(titles, 20)}: choose one with data, using "
            f"{format_option('sheet')}"
        )
    sheet = sheets[candidates[0]]
    merged = [reference for reference in map(bytes.decode, ranges) if _fill_down(sheet.rows, reference)]
    # Stored numbers are formatted with a point; numbers typed as text may have either decimal mark.
    options = replace(options, decimal="." if sheet.has_fractions else options.decimal)
    table = build_table((Record(*row) for row in sheet.rows.items()), path.name, options)
    if merged:
        table.notes.append(
            f"Copied the values of merged cells to each of their rows: {format_names(merged, 3)}."
        )
    if len(titles) > 1 and options.sheet is None:
        table.notes.insert(0, f"Read the sheet {candidates[0]!r}; {format_option('sheet')} chooses another.")
    return table


def _check_cell_lengths(archive: ZipFile) -> None:
    """Refuse a run of text without markup that exceeds the limit, in constant memory."""
    for member in archive.infolist():
        if member.file_size > MAX_CELL_LENGTH and member.filename.endswith(".xml"):
            length = 0
            with archive.open(member) as file:
                while block := file.read(_BLOCK_SIZE):
                    length = 0 if b"<" in block else length + len(block)
                    if length > MAX_CELL_LENGTH:
                        raise ValueError(f"a cell exceeds the limit of {MAX_CELL_LENGTH:,} characters")


def _read_sheet(worksheet: Worksheet) -> _Sheet:
    worksheet.reset_dimensions()  # the declared size is often wrong, and may be the whole grid
    interned: dict[str, str] = {}
    rows = {}
    has_fractions = False
    for number, values in enumerate(worksheet.iter_rows(values_only=True), 1):
        has_fractions |= any(isinstance(value, float) and not value.is_integer() for value in values)
        cells = [interned.setdefault(text, text) for text in map(format_cell, values)]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[number] = cells
    return _Sheet(rows, has_fractions)


def _exclude_covers(sheets: dict[str, _Sheet]) -> list[str]:
    """The titles of the sheets, less short single-column ones if there is just one other."""
    tables = [
        title
        for title, (rows, _) in sheets.items()
        if len(rows) > _MAX_COVER_ROWS or sum(len(cells) > 1 for cells in rows.values()) > 1
    ]
    return tables if len(tables) == 1 else list(sheets)


def _fill_down(rows: dict[int, list[str]], reference: str) -> bool:
    """Copy a merged range's value down its first column. Titles are merged across, so nothing goes across."""
    from openpyxl.utils import range_boundaries

    column, first_row, _, last_row = range_boundaries(reference)
    value = rows.get(first_row, [])[column - 1 : column]
    last_row = min(last_row, next(reversed(rows)))
    targets = [rows[number] for number in range(first_row + 1, last_row + 1) if value and number in rows]
    for cells in targets:
        cells += [""] * (column - len(cells))
        cells[column - 1] = value[0]
    return bool(targets)
