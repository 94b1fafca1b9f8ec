"""Detecting a table's layout: texts, a wide table of counts or a long one."""

from collections.abc import Sequence

import numpy as np

from ppl_hdp.data.corpus import Corpus, TextCounter
from ppl_hdp.data.options import Options, format_names, format_option, quote_value
from ppl_hdp.data.tables import names
from ppl_hdp.data.tables.cells import MISSING, NUMBER, PROSE, WORD
from ppl_hdp.data.tables.dates import parse_dates
from ppl_hdp.data.tables.long import find_long_columns, read_long
from ppl_hdp.data.tables.orientation import is_term_code
from ppl_hdp.data.tables.table import Table
from ppl_hdp.data.tables.totals import drop_total_row
from ppl_hdp.data.tables.wide import read_wide

_MIN_LENGTH_RATIO = 4  # of the text column's mean length to any other's
_MAX_LABEL_LENGTH = 60  # characters
_MIN_WIDE_COLUMNS = 10


def convert_table(table: Table, options: Options, count: TextCounter) -> Corpus:
    layout = options.format
    if text_columns := table.find_columns(options.text_column, "text_column"):
        if options.columns is not None or layout in ("wide", "long"):
            raise ValueError(
                f"{format_option('text_column')} cannot be combined with options that read counts"
            )
        return _read_texts(table, text_columns, options, count)
    may_be_long = layout in (None, "long") and options.documents_in is None
    if may_be_long and (columns := find_long_columns(table, options)):
        return read_long(table, columns, options)
    has_count_options = any((layout, options.columns, options.documents_in, options.metadata_columns))
    may_be_texts = layout == "texts" or not has_count_options
    if not may_be_texts or (column := _find_text_column(table, required=layout == "texts")) is None:
        return read_wide(table, options)
    if (name := table.names[column]).lower() != "text" and len(table.names) > 1:
        table.notes.append(
            f"Read the texts in column {quote_value(name)}; {format_option('text_column')} chooses others."
        )
    return _read_texts(table, [column], options, count)


def _find_text_column(table: Table, required: bool) -> int | None:
    """The column of texts; None if the table holds counts; a ValueError if it could be either, or several."""
    is_text = table.get_kind_shares(WORD, PROSE) > 0.5
    numeric = [table.names[index] for index in np.flatnonzero(table.get_kind_shares(NUMBER) >= 0.5)]
    named = table.find_keys(names.ONLY_TEXT, is_text)
    sample = table.sample_rows()
    prose = np.flatnonzero(table.get_kind_shares(PROSE) >= 0.5).tolist()
    prose = [index for index in prose if parse_dates(table.cells.text[sample[:5, index]], "").dates is None]
    candidates = sorted({*named, *prose})
    if not candidates and (required or not numeric):
        candidates = np.flatnonzero(is_text).tolist()
    if not candidates:
        if "text" in table.names and (table.get_kinds(table.names.index("text")) <= MISSING).all():
            raise ValueError(f"{table.source}: the column 'text' is empty")
        if required:
            raise ValueError(f"{table.source} has no column of text among {format_names(table.names, 20)}")
        return None
    length = {index: np.mean(list(map(len, table.cells.text[sample[:, index]]))) for index in candidates}
    longest, *shorter = sorted(candidates, key=length.__getitem__, reverse=True)
    advice = format_option("text_column", table.get_name(longest))
    exact = [index for index in named if table.names[index].lower() == "text"]
    if not required and not exact and longest not in named:
        # Long labels, such as titles or lineages, may be next to counts.
        term_count = sum(bool(name) and not names.is_attribute(name) for name in numeric)
        is_label = table.keys[longest] in names.KNOWN
        is_short = length[longest] < _MAX_LABEL_LENGTH
        if term_count and all(map(is_term_code, table.cells.text[sample[:5, longest]])):
            return None
        if (is_label or is_short) and term_count >= (2 if is_label and is_short else _MIN_WIDE_COLUMNS):
            return None
        if term_count >= (3 if is_short else _MIN_WIDE_COLUMNS):
            raise ValueError(
                f"{table.source} has texts and {term_count:,} numeric columns: "
                f"fit the texts with {advice}, or the counts with {format_option('format', 'wide')}"
            )
    if len(exact) == 1 and _MIN_LENGTH_RATIO * length[exact[0]] > length[longest]:
        return exact[0]
    if (
        not shorter
        or length[longest] >= (2 if named == [longest] else _MIN_LENGTH_RATIO) * length[shorter[0]]
    ):
        return longest
    raise ValueError(
        f"{table.source} has text in the columns {format_names(table.names[index] for index in candidates)}: "
        f"choose one, or several to be joined, as in {advice}"
    )


def _read_texts(table: Table, columns: Sequence[int], options: Options, count: TextCounter) -> Corpus:
    table = table if options.totals == "keep" else drop_total_row(table)
    parts = [np.where(table.get_kinds(index) == MISSING, "", table.get_texts(index)) for index in columns]
    texts = parts[0] if len(parts) == 1 else list(map("\n".join, zip(*parts, strict=True)))
    others = [index for index in range(len(table.names)) if index not in columns]
    label = next((index for index in others if _identifies_rows(table, index)), None)
    if options.id_column is not None:
        label = table.find_columns([options.id_column], "id_column")[0]
    # A named column of labels stays in the metadata too.
    others = [index for index in others if index != label or table.names[index]]
    return count(texts, table.to_frame(others, None if label is None else table.get_labels(label)))


def _identifies_rows(table: Table, column: int) -> bool:
    is_named = names.is_identifier(table.names[column]) or table.keys[column] in ("doc", "document", "file")
    return (is_named or (column == 0 and not table.names[0])) and table.are_unique(column)
