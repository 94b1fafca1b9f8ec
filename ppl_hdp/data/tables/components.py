"""Reading a table of components, such as reference signatures or Choquet vertices."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from ppl_hdp.data.labels import format_labels
from ppl_hdp.data.options import Options
from ppl_hdp.data.tables import names
from ppl_hdp.data.tables.header import AmbiguousHeaderError
from ppl_hdp.data.tables.orientation import score_labels
from ppl_hdp.data.tables.sources import read_table
from ppl_hdp.data.tables.table import Table
from ppl_hdp.data.tables.totals import has_total_word
from ppl_hdp.data.tables.wide import choose_label_columns, drop_row_numbers, get_row_labels

_LABEL_NAMES = ("", "component", "vertex", "topic", "signature", "name")
_TOLERANCE = 0.02  # of a sum of rounded probabilities


def read_components(path: str | os.PathLike[str], *, encoding: str = "utf-8") -> pd.DataFrame:
    """Read a table of term probabilities, with a component in each row or in each column.

    Parameters
    ----------
    path : str or path
        Any table that `read_corpus` reads, with up to two leading columns of labels. The components lie
        along the axis that sums to 1; if both or neither do, the labels decide.
    encoding : str
        The encoding of a text file.

    Returns
    -------
    DataFrame
        A row for each component and a column for each term, with the values as written.
    """
    source = Path(path).expanduser()
    if not source.is_file():
        raise ValueError(f"there is no file {os.fspath(path)[:300]!r}")
    table = drop_row_numbers(_read_with_header(source, encoding))
    is_label = table.find_text_columns()
    is_label[0] |= table.names[0].lower() in _LABEL_NAMES or names.is_identifier(table.names[0])
    columns = np.flatnonzero(~is_label)
    if not len(columns):
        raise ValueError(f"{table.source} has no column of probabilities")
    values = table.cells.number[table.codes[:, columns]]
    if np.isnan(values).any():
        row, column = np.argwhere(np.isnan(values))[0]
        raise ValueError(f"{table.describe_cell(row, columns[column])}: expected a probability")

    label = np.flatnonzero(is_label[: columns[0]]).tolist()
    label = choose_label_columns(table, label) or label[:1]
    header = pd.Index([table.names[index] for index in columns]) if table.has_header else None
    frame = _drop_total(_drop_total(pd.DataFrame(values, get_row_labels(table, label), header)).T).T
    in_rows, in_columns = (np.allclose(frame.sum(axis=axis), 1, atol=_TOLERANCE) for axis in (1, 0))
    if in_rows == in_columns and label:
        is_term_label = table.keys[0] in names.TERM
        is_component_label = table.names[0].lower() in _LABEL_NAMES[1:]
        is_term_like = score_labels(frame.index) < score_labels(frame.columns)
        in_columns = is_term_label or (is_term_like and not is_component_label)
    elif in_rows:
        in_columns = False
    frame = frame.T if in_columns else frame
    if isinstance(frame.columns, pd.RangeIndex):
        return frame
    # Exported CSV files escape a term such as =1 with an apostrophe.
    terms = format_labels(frame.columns).str.replace(r"^'(?=\s*[=+\-@])", "", regex=True)
    return frame.set_axis(terms, axis=1)


def _read_with_header(path: Path, encoding: str) -> Table:
    """A first row of numbers is a header of term ids unless it could be probabilities."""
    try:
        table = read_table(path, Options(encoding=encoding))
    except AmbiguousHeaderError as error:
        return read_table(path, Options(encoding=encoding, header_row=error.line))
    if table.has_header or not (table.cells.number[table.codes[0]] > 1).any():
        return table
    return read_table(path, Options(encoding=encoding, header_row=int(table.lines[0])))


def _drop_total(frame: pd.DataFrame) -> pd.DataFrame:
    is_sum = np.allclose(frame.iloc[-1], frame.iloc[:-1].sum(), atol=_TOLERANCE)
    return frame.iloc[:-1] if is_sum and has_total_word(format_labels(frame.index[-1:]))[0] else frame
