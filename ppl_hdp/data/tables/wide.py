"""Wide tables: a row for each document and a column for each term, or the other way round."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.options import Options, format_names, format_option, quote_value
from ppl_hdp.data.tables import names
from ppl_hdp.data.tables.cells import NUMBER, WORD
from ppl_hdp.data.tables.counting import read_counts, validate_counts
from ppl_hdp.data.tables.non_count_columns import check_count_columns
from ppl_hdp.data.tables.orientation import infer_document_axis, match_term_axis
from ppl_hdp.data.tables.table import Table
from ppl_hdp.data.tables.totals import remove_totals

_ROW_LABELS = names.TERM | {"doc", "document", "sample", "id", "name"}
_SUBSTITUTION = r"^([ACGT]>[ACGT]) ([ACGT])[ACGT]([ACGT])$"


def read_wide(table: Table, options: Options) -> Corpus:
    table = drop_row_numbers(table)
    is_text = table.find_text_columns()
    selected = table.find_columns(options.columns, "columns")
    excluded = table.find_columns(options.metadata_columns, "metadata_columns")
    if options.id_column is not None:
        label = table.find_columns([options.id_column], "id_column")
    else:
        label = _find_label_columns(table, is_text, {*selected, *excluded})
    reserved = {*excluded, *label}
    columns = [index for index in selected or np.flatnonzero(~is_text).tolist() if index not in reserved]
    if not columns:
        raise ValueError(
            f"{table.source} has no column of counts; for texts, name one of {format_names(table.names)} "
            f"with {format_option('text_column')}"
        )
    other_columns = sorted(set(range(len(table.names))) - {*columns, *(label if len(label) == 1 else ())})

    counts = read_counts(table, columns, options.fill_value)
    if not selected:
        titles = pd.Index(map(table.get_name, columns))
        transposed, kept = remove_totals(counts.T, titles, "column", table, options.totals, columns)
        counts = transposed.T
        columns = [columns[index] for index in kept]
    titles = get_row_labels(table, label or np.flatnonzero(is_text)[:1].tolist(), options.known_terms)
    titles = pd.Index(table.lines) if titles is None else titles
    counts, kept = remove_totals(counts, titles, "row", table, options.totals)
    table = table.select_rows(kept) if len(kept) < len(table) else table
    if not selected and options.known_terms is None:
        check_count_columns(table, columns, excluded, is_text)
    validate_counts(table, columns, options.fill_value)

    row_labels = get_row_labels(table, label, options.known_terms)
    column_labels = pd.Index(map(table.get_name, columns)) if table.has_header else None
    axis = options.documents_in or match_term_axis(row_labels, column_labels, options.known_terms)
    if axis is None:
        label_header = table.names[label[0]] if label and table.has_header else ""
        has_attributes = bool(other_columns or selected)
        axis = infer_document_axis(table.source, label_header, row_labels, column_labels, has_attributes)
        labels = row_labels if axis == "rows" else column_labels
        first = "" if labels is None else f" ({quote_value(labels[0])}, ...)"
        table.notes.append(
            f"Read the {axis} as documents{first}; {format_option('documents_in')} changes that."
        )
    if axis == "columns":
        if unused := [table.names[index] for index in other_columns if index not in label]:
            table.notes.append(f"Left out the columns that describe terms: {format_names(unused)}.")
        return Corpus(counts.T, row_labels, column_labels, allow_empty=True)
    metadata = table.to_frame(other_columns, row_labels)
    return Corpus(counts, column_labels, metadata=metadata, allow_empty=True)


def drop_row_numbers(table: Table) -> Table:
    """pandas and R write the rows' numbers in an unnamed column, ahead of the real labels."""
    if len(table.names) < 3 or table.names[0] or table.cells.kind[table.codes[0, 1]] < WORD:
        return table
    numbers = table.get_numbers(0)
    if numbers[0] in (0, 1) and (np.diff(numbers) == 1).all():
        return replace(table, names=table.names[1:], codes=table.codes[:, 1:])
    return table


def get_row_labels(table: Table, columns: list[int], known_terms: pd.Index | None = None) -> pd.Index | None:
    """The labels in no, one or two columns. A substitution and its context give the usual "A[C>T]G"."""
    if len(columns) < 2:
        return table.get_labels(columns[0]) if columns else None
    labels = pd.Index(table.get_texts(columns[0]) + " " + table.get_texts(columns[1]))
    is_known = known_terms is not None and labels.isin(known_terms).any()
    if _are_substitutions(table, columns) and not is_known:
        return labels.str.replace(_SUBSTITUTION, r"\2[\1]\3", regex=True)
    return labels


def choose_label_columns(table: Table, candidates: list[int]) -> list[int]:
    """The first unique column, or two that identify the rows only together (a county and its precinct)."""
    if _are_substitutions(table, candidates[:2]):
        return candidates[:2]
    choices = [*([index] for index in candidates), candidates[:2]]
    return next((columns for columns in choices if columns and table.are_unique(*columns)), [])


def _are_substitutions(table: Table, columns: list[int]) -> bool:
    return bool(re.match(_SUBSTITUTION, " ".join(table.cells.text[table.codes[0, columns]])))


def _find_label_columns(table: Table, is_text: np.ndarray, reserved: set[int]) -> list[int]:
    candidates = [index for index in np.flatnonzero(is_text).tolist() if index not in reserved]
    if 0 not in reserved and 0 not in candidates and (not table.names[0] or _is_label_column(table)):
        return [0]
    if candidates[:1] == [0] and not table.names[0] and not _are_substitutions(table, candidates[:2]):
        return [0]
    if columns := choose_label_columns(table, candidates):
        return columns
    # Repeated labels are still labels, but a column of a few repeated values is a group.
    for index in candidates[:1]:
        if table.keys[index] in _ROW_LABELS or 2 * len(np.unique(table.codes[:, index])) > len(table):
            return [index]
    return []


def _is_label_column(table: Table) -> bool:
    """Whether the first column holds unique labels, though they are mostly numbers."""
    name = table.names[0]
    kinds = table.get_kinds(0)
    # A table of words may well begin with the counts of "country", but those repeat or hold a zero.
    numbers = table.get_numbers(0)
    is_serial = len(table) > 2 and (numbers.all() or (np.diff(numbers) > 0).all())
    is_named = is_serial and table.keys[0] in names.DOCUMENT | names.TERM
    digits = table.get_texts(0)[kinds == NUMBER]
    is_code = (
        len(digits) > 2
        and all(text.isdigit() and len(text) == len(digits[0]) > 2 for text in digits)
        and (bool(re.search(r"(?i)(id|fips|code)\d*$", name)) or any(text[0] == "0" for text in digits))
    )
    has_words = (kinds >= WORD).sum() > 1
    return (has_words or is_named or is_code or names.is_identifier(name)) and table.are_unique(0)
