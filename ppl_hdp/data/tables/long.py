"""Long tables: one row for each (document, term, count), or for each token."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.options import Options, format_names, format_option, quote_value
from ppl_hdp.data.tables import names
from ppl_hdp.data.tables.cells import EMPTY, NUMBER, PROSE
from ppl_hdp.data.tables.counting import get_cell_counts, validate_counts
from ppl_hdp.data.tables.table import Table
from ppl_hdp.data.tables.totals import has_total_word, remove_totals

_MAX_LONG_COLUMNS = (
    20  # a wider table that has columns "document", "word" and "count" is counting those words
)


class LongColumns(NamedTuple):
    document: int
    term: int
    counts: int | None = None


def find_long_columns(table: Table, options: Options) -> LongColumns | None:
    """The columns of a long table, or None if the table is not one."""
    is_numeric = (table.get_kind_shares(NUMBER) > 0) & ~table.find_text_columns()
    is_required = options.format == "long"
    if selected := table.find_columns(options.columns, "columns"):
        labels = selected if len(selected) == 2 else selected[1:2]
        if len(selected) in (2, 3) and (is_required or not is_numeric[labels].any()):
            return LongColumns(*selected)
        if is_required:
            raise ValueError(
                f"{format_option('columns')} must name the document, term and count, in that order"
            )
        return None
    columns = [index for index, name in enumerate(table.names) if name or index or len(table.names) < 4]
    if len(columns) <= _MAX_LONG_COLUMNS and (found := _find_columns_by_name(table, columns, is_numeric)):
        return found
    if len(columns) == 3 and is_numeric[columns[2]]:
        has_repeats = not any(map(table.are_unique, columns[:2]))
        has_counts = table.keys[columns[2]] in names.COUNT
        has_terms = not is_numeric[columns[1]] and table.get_kind_shares(PROSE)[columns[:2]].max() < 0.5
        is_likely = sum((has_repeats, has_counts, has_terms)) >= 2
        if is_required or (is_likely and not table.has_header):
            return LongColumns(*columns)
        is_required = is_likely
    if is_required:
        raise _create_ambiguity_error(table, columns)
    return None


def _find_columns_by_name(table: Table, columns: list[int], is_numeric: np.ndarray) -> LongColumns | None:
    is_prose = table.get_kind_shares(PROSE) >= 0.5
    counts = table.find_keys(names.COUNT, is_numeric)
    terms = table.find_keys(names.TERM - names.TEXT, is_prose) + table.find_keys(names.TERM, ~is_prose)
    ids = {index for index in columns if index not in terms and names.is_identifier(table.names[index])}
    documents = [index for index in columns if table.keys[index] in names.DOCUMENT or index in ids]
    if len(columns) == 2 and terms and documents and not (is_numeric | is_prose)[terms[0]]:
        return LongColumns(documents[0], terms[0])
    roles = [documents, terms, counts]
    has_two_roles = sum(map(bool, roles)) == 2 and max(len(terms), len(documents)) < 2
    if len(columns) == 3 and has_two_roles and names.ONLY_TEXT.isdisjoint(table.keys):
        rest = [index for index in columns if index not in documents + terms + counts]
        documents, terms, counts = (role or rest for role in roles)
        is_wide = is_numeric[terms[0]] and table.are_unique(documents[0])
        if is_wide or is_prose[terms[0]] or not is_numeric[counts[0]]:
            return None
    if not (counts and terms and documents) or "text" in table.keys:
        return None
    if len(columns) > 3 and is_numeric[terms].all() and table.are_unique(documents[0]):
        return None
    if max(len(counts), len(terms), len(documents)) > 1:
        raise _create_ambiguity_error(table, [documents[0], min(terms), counts[0]])
    return LongColumns(documents[0], terms[0], counts[0])


def _create_ambiguity_error(table: Table, guess: list[int]) -> ValueError:
    return ValueError(
        f"{table.source} looks like a long table: name its document, term and count columns in that order, "
        f"as in {format_option('columns', table.format_selection(guess[:3]))}, or say "
        f"{format_option('format', 'wide')}"
    )


def read_long(table: Table, columns: LongColumns, options: Options) -> Corpus:
    """Labels come in order of first use. Columns that never vary within a document are its metadata."""
    if options.totals != "keep":
        table = _drop_subtotal_rows(table, columns)
    if columns.counts is None:
        values = np.ones(len(table), np.int32)
    else:
        validate_counts(table, [columns.counts], options.fill_value)
        values = get_cell_counts(table, options.fill_value)[table.codes[:, columns.counts]]
    has_document, has_term = (table.get_kinds(index) != EMPTY for index in columns[:2])
    # A row with a document but neither term nor count stands for an empty document.
    for column, missing in ((columns.document, ~has_document), (columns.term, ~has_term & (values > 0))):
        if missing.any():
            raise ValueError(f"{table.describe_cell(int(missing.argmax()), column)}: the label is missing")
    rows, first_rows = _factorize_labels(table, columns.document)
    counted = table if has_term.all() else table.select_rows(has_term)
    terms, first_terms = _factorize_labels(counted, columns.term)
    if values.sum() >= 2**31:  # repeated pairs are added in this type
        values = values.astype(np.int64)
    counts = sp.csr_matrix((values[has_term], (rows[has_term], terms)), (len(first_rows), len(first_terms)))
    counts.eliminate_zeros()
    unit = "a token" if columns.counts is None else quote_value(table.names[columns.counts])
    table.notes.append(
        f"Read a long table: documents in {quote_value(table.names[columns.document])}, terms in "
        f"{quote_value(table.names[columns.term])}, and each row counts {unit}; repeated pairs are added."
    )

    term_labels = pd.Index(counted.select_rows(first_terms).get_texts(columns.term))
    document_labels = pd.Index(table.select_rows(first_rows).get_texts(columns.document))
    transposed, kept_terms = remove_totals(counts.T, term_labels, "term", table, options.totals)
    counts, kept_documents = remove_totals(transposed.T, document_labels, "document", table, options.totals)

    constant = []
    varying = []
    for index, name in enumerate(table.names):
        if name and index not in columns:
            differs = table.codes[:, index] != table.codes[first_rows[rows], index]
            if np.isin(terms[differs[has_term]], kept_terms).any():
                varying.append(name)
            else:
                constant.append(index)
    if varying:
        table.notes.append(f"Left out the columns that vary within a document: {format_names(varying)}.")
    documents = table.select_rows(first_rows[kept_documents])
    metadata = documents.to_frame(constant, documents.get_labels(columns.document))
    return Corpus(counts, term_labels[kept_terms], metadata=metadata, allow_empty=True)


def _drop_subtotal_rows(table: Table, columns: LongColumns) -> Table:
    """Drop the rows that pivot tables add, such as "s1 Total", whose other label is empty."""
    is_empty = (table.cells.kind == EMPTY)[table.codes[:, columns[:2]]]
    rows = np.flatnonzero(is_empty[:, 0] != is_empty[:, 1])
    partial = table.select_rows(rows)
    labels = pd.Index(partial.get_texts(columns.document) + partial.get_texts(columns.term), dtype=str)
    is_total = has_total_word(labels)
    if not is_total.any() or is_total.sum() == len(table):
        return table
    table.notes.append(f"Left out the rows of totals {format_names(labels[is_total], 3)}.")
    return table.select_rows(np.delete(np.arange(len(table)), rows[is_total]))


def _factorize_labels(table: Table, column: int) -> tuple[np.ndarray, np.ndarray]:
    """The index of each row's label, and the first row of each label. Padding makes no new label."""
    rows, used = pd.factorize(table.codes[:, column])
    rows = pd.factorize(table.cells.text[used])[0].astype(np.int32)[rows]
    return rows, np.flatnonzero(~pd.Series(rows).duplicated())
