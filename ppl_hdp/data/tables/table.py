"""A table as codes into its distinct cells: four bytes a cell, and a line number for each row."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np
import pandas as pd

from ppl_hdp.data.labels import is_default
from ppl_hdp.data.options import Names, format_names, format_option, quote_value
from ppl_hdp.data.tables.cells import EMPTY, MISSING, NUMBER, PROSE, WORD, DistinctCells, is_suppressed
from ppl_hdp.data.tables.dates import parse_dates
from ppl_hdp.data.tables.names import normalize_name

ABSENT = 1  # the code of a cell beyond the end of a short row; 0 is the empty cell
_SAMPLE_CELLS = 4_000_000


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]
    codes: np.ndarray  # (row, column) positions in `cells`
    cells: DistinctCells
    lines: np.ndarray  # (row,)
    unit: str = "line"
    has_header: bool = True
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.codes)

    def describe_cell(self, row: int, column: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]:,}, column {quote_value(self.names[column])}"

    def select_rows(self, selection: np.ndarray | slice) -> Table:
        return replace(self, codes=self.codes[selection], lines=self.lines[selection])

    @cached_property
    def keys(self) -> list[str]:
        """The normalised names of the columns."""
        return list(map(normalize_name, self.names))

    def find_keys(self, keys: Container[str], mask: np.ndarray) -> list[int]:
        """The columns within `mask` whose normalised name is in `keys`."""
        return [index for index in np.flatnonzero(mask).tolist() if self.keys[index] in keys]

    def get_kinds(self, column: int) -> np.ndarray:
        return self.cells.kind[self.codes[:, column]]

    def get_texts(self, column: int) -> np.ndarray:
        return self.cells.text[self.codes[:, column]]

    def get_numbers(self, column: int) -> np.ndarray:
        return self.cells.number[self.codes[:, column]]

    def sample_rows(self) -> np.ndarray:
        """The codes of evenly spaced rows: enough to infer a column's type."""
        rows = min(5_000, max(50, _SAMPLE_CELLS // len(self.names)))
        return self.codes[:: -(-len(self) // rows)]

    def get_kind_shares(self, *kinds: int) -> np.ndarray:
        """For each column, the share of these kinds among its cells that hold anything."""
        found = self.cells.kind[self.sample_rows()]
        return np.isin(found, kinds).sum(axis=0) / np.maximum((found > MISSING).sum(axis=0), 1)

    def get_name(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def are_unique(self, *columns: int) -> bool:
        """Whether no two rows agree in all of `columns`."""
        return not pd.DataFrame(self.codes[:, columns]).duplicated().any()

    def find_text_columns(self) -> np.ndarray:
        """A mask of the columns that hold mostly words. Suppressed counts, such as "<5", are not words."""
        is_text = self.get_kind_shares(WORD, PROSE) > 0.5
        sample = self.sample_rows()
        for column in np.flatnonzero(is_text):
            codes = np.unique(sample[:, column])
            words = self.cells.text[codes[self.cells.kind[codes] >= WORD]]
            is_marker = len(words) == 1 and len(words[0]) < 4 and (self.cells.kind[codes] == NUMBER).sum() > 1
            is_text[column] = not (is_marker or all(map(is_suppressed, words)))
        return is_text

    def find_columns(self, selection: Names | None, setting: str) -> list[int]:
        """The columns that an option names: a list, "a,b" or "first:last". Case matters only if it must."""
        if selection is None:
            return []
        exact = {self.get_name(index): index for index in reversed(range(len(self.names)))}
        folded = {name.casefold(): index for name, index in exact.items()}

        def find_index(name: str) -> int | None:
            return exact.get(name.strip(), folded.get(name.strip().casefold()))

        def find_range(part: str) -> range | None:
            colons = [index for index, character in enumerate(part) if character == ":"]
            for first, last in [(part, part), *((part[:colon], part[colon + 1 :]) for colon in colons)]:
                start, stop = map(find_index, (first, last))
                if start is not None and stop is not None and start <= stop:
                    return range(start, stop + 1)
            return None

        is_list = not isinstance(selection, str) and isinstance(selection, Iterable)
        parts = list(map(str, selection)) if is_list else str(selection).split(",")
        max_parts = 1 if is_list else 1 + 2 * max(name.count(",") for name in self.names)
        found: list[int] = []
        while parts:
            for size in range(max_parts, 0, -1):  # names may hold commas
                if indices := find_range(",".join(parts[:size])):
                    break
            else:
                raise ValueError(
                    f"{format_option(setting)}: {self.source} has no column {quote_value(parts[0])}; "
                    f"it has {format_names(self.names, 20)}"
                )
            found += indices
            del parts[:size]
        if not found:
            raise ValueError(f"{format_option(setting)} names no column")
        return list(dict.fromkeys(found))

    def format_selection(self, columns: Sequence[int]) -> str:
        """The inverse of `find_columns`, with long runs as ranges."""
        runs = np.split(np.asarray(columns), np.flatnonzero(np.diff(columns) != 1) + 1)
        return ",".join(
            ",".join(map(self.get_name, run)) if len(run) < 4 else ":".join(map(self.get_name, run[[0, -1]]))
            for run in runs
        )

    def infer_series(self, column: int) -> pd.Series:
        """A column as numbers, dates or text, whichever holds all of it. Codes such as 007 stay text."""
        rows, used = pd.factorize(self.codes[:, column])
        kinds = self.cells.kind[used]
        texts = self.cells.text[used]
        numbers = self.cells.number[used]
        is_present = kinds > MISSING
        dates, note = parse_dates(texts[is_present], self.names[column])
        if note:
            self.notes.append(f"Column {quote_value(self.names[column])} {note}.")
        if dates is not None:
            return pd.Series(dates, np.flatnonzero(is_present)).reindex(rows).reset_index(drop=True)
        if (kinds[is_present] == NUMBER).all() and not any(map(_is_code, texts[is_present])):
            is_integer = ((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)).all()
            return pd.Series(numbers.astype(np.int64 if is_integer else float)[rows])
        texts[kinds == EMPTY] = None
        return pd.Series(texts[rows])

    def get_labels(self, column: int) -> pd.Index:
        """A column as the labels of rows: integers if it holds nothing else, else text as written."""
        if (self.get_kinds(column) == NUMBER).all():
            values = self.infer_series(column)
            if values.dtype.kind == "i" and values.nunique() == len(np.unique(self.codes[:, column])):
                is_row_number = not self.names[column] and is_default(pd.Index(values))
                return pd.RangeIndex(len(self)) if is_row_number else pd.Index(values.to_numpy())
        return pd.Index(self.get_texts(column))

    def to_frame(self, columns: Sequence[int], index: pd.Index | None = None) -> pd.DataFrame:
        """Some columns with their inferred types, to serve as metadata."""
        frame = pd.DataFrame({column: self.infer_series(column) for column in columns}, range(len(self)))
        frame = frame.set_axis([self.get_name(column) for column in columns], axis=1)
        return frame if index is None else frame.set_axis(index)


def _is_code(text: str) -> bool:
    """Whether reading these digits as a number would lose some of them."""
    return (len(text) > 15 and text.isdigit()) or (text[0] == "0" and text[1:2].isdigit())


def create_cell_encoder() -> dict[str, int]:
    """A mapping that gives each new cell the next code."""
    return defaultdict(count(2).__next__, {"": 0, "\t": ABSENT})  # both are empty once stripped
