"""Finding the header among a table's first rows."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ppl_hdp.data.options import format_option
from ppl_hdp.data.tables import names
from ppl_hdp.data.tables.cells import EMPTY, NUMBER, WORD, classify_cell, normalize_cell

_SUBHEADER = re.compile(r"""\{["']importid["']|open-ended response$|#q2:|#sk:""")
_UNIT = re.compile(r"[-–—=]+|[(\[][^\d\s]{1,12}[)\]]")  # or a rule, or a dash for no unit
_MAX_TITLE_ROWS = 40
_MIN_SENTENCE_WORDS = 6


class AmbiguousHeaderError(ValueError):
    def __init__(self, source: str, line: int) -> None:
        super().__init__(
            f"{source}, line {line}: is this the header or the first row of data? "
            f"Say {format_option('header_row', line)} if it is the header, else "
            f"{format_option('header_row', 0)}"
        )
        self.line = line


class HeadRow:
    """One of the first rows, with the features that distinguish titles, headers and data."""

    def __init__(self, line: int, cells: Sequence[str]) -> None:
        self.line = line
        self.cells = [normalize_cell(cell) for cell in cells]
        self.kinds = [classify_cell(cell) for cell in self.cells]
        self.cell_count = len(self.kinds) - self.kinds.count(EMPTY)
        self.number_count = self.kinds.count(NUMBER)
        self.has_text_header = not self.number_count and any(
            len(cell) < 20 and names.normalize_name(cell) in names.TEXT for cell in self.cells
        )
        self.sentences = [cell for cell in self.cells if is_sentence(cell)]


def is_sentence(cell: str) -> bool:
    """Whether a cell is a statement. A question may be a column's name."""
    return len(cell.split(None, _MIN_SENTENCE_WORDS)) >= _MIN_SENTENCE_WORDS and cell[-1] not in "?:"


def is_subheader(cells: Sequence[str]) -> bool:
    """Whether a row evidently describes the columns: types, units or a survey export's extra header."""
    values = [cell.lower() for cell in cells if cell]
    is_types = len(values) > 1 and all(value.strip("<>") in names.TYPE for value in values)
    if is_types or (values and len(cells) > 1 and all(map(_UNIT.fullmatch, values))):
        return True
    return set(cells) - {""} == {"Response"} or any(map(_SUBHEADER.match, values))


def count_titles(rows: list[HeadRow]) -> int:
    """The number of these non-blank rows that precede the table."""
    if max(row.cell_count for row in rows[-10:]) == 1 and not any(row.number_count for row in rows):
        headers = (index for index, row in enumerate(rows[:5]) if row.has_text_header and row.cell_count == 1)
        return next(headers, 0)
    for index in range(min(len(rows) - 1, _MAX_TITLE_ROWS)):
        if not _is_title(rows[index], rows[index + 1 : index + _MAX_TITLE_ROWS]):
            return index
    return len(rows) - 2 if len(rows) <= _MAX_TITLE_ROWS and len(rows) > 1 else 0


def _is_title(row: HeadRow, below: list[HeadRow]) -> bool:
    following = below[0]
    upper_quartile = sorted(other.cell_count for other in below)[3 * len(below) // 4]
    typical = max(upper_quartile, 0 if following.number_count else following.cell_count)
    header_follows = not following.number_count and not following.sentences and len(below) > 1
    clear_header_follows = header_follows and (following.has_text_header or below[1].number_count > 0)
    if row.cell_count > 1 and (row.has_text_header or is_subheader(following.cells)):
        return False
    if row.cells[0].startswith("#") and (clear_header_follows or following.cells[0].startswith("#")):
        return True
    if row.cell_count >= typical:
        plain_names = (
            following.has_text_header and set(following.kinds) == {WORD} and below[-1].number_count > 0
        )
        return clear_header_follows and (following.line > row.line + 1 or plain_names)
    if not row.cells[0] and row.cells[-1] and row.cell_count == typical - 1:
        return False  # an unnamed column of labels
    return header_follows or row.cell_count == 1 or 2 * row.cell_count < typical


def is_header(row: HeadRow, below: list[HeadRow], source: str) -> bool:
    """Whether the table's first row names its columns."""
    if row.has_text_header or not row.cells[0] or any(is_subheader(other.cells) for other in below[:2]):
        return True
    if row.sentences:
        pairs = (pair for other in below for pair in zip(row.cells, other.cells, strict=False))
        if row.number_count or any(first == second != "" for first, second in pairs):
            return False
        if len(row.sentences) * 2 >= row.cell_count or not any(other.number_count for other in below):
            raise AmbiguousHeaderError(source, row.line)
    label_count = [*row.kinds, NUMBER].index(NUMBER)
    rest = [cell for cell in row.cells[label_count:] if cell]
    keys = map(names.normalize_name, row.cells[:label_count])
    if not rest or row.number_count < len(rest) or not names.KNOWN.isdisjoint(keys):
        return True
    # Only numbers follow the labels: they are names if they number the columns or are years.
    if not all(cell.isdigit() for cell in rest) or len(set(rest)) < len(rest):
        return False
    values = [int(cell) for cell in rest]
    steps = {second - first for first, second in pairwise(values)}
    are_indices = steps == {1} and (len(values) > 3 or values[0] == label_count == 0)
    if are_indices or (steps and min(steps) > 0 and 1500 < values[0] < values[-1] < 2200):
        return True
    if label_count > 1 or (label_count and below and have_same_prefix(row.cells[0], below[0].cells[0])):
        return False
    body = [int(cell) for other in below for cell in other.cells if re.fullmatch(r"[0-9]{1,19}", cell)]
    if label_count or (len(values) > 2 and body and min(values) > max(body)):
        raise AmbiguousHeaderError(source, row.line)
    return False


def have_same_prefix(first: str, second: str) -> bool:
    return first.rstrip("0123456789") == second.rstrip("0123456789")
