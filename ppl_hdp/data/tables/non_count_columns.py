"""Numeric columns of a wide table that are not counts of a term: years, ids and measurements."""

import numpy as np

from ppl_hdp.data.options import format_option, quote_value
from ppl_hdp.data.tables import names
from ppl_hdp.data.tables.cells import WORD
from ppl_hdp.data.tables.orientation import is_term_code
from ppl_hdp.data.tables.table import Table

_MAX_NARROW_COLUMNS = 10  # among more columns, an "age" or "year" with zeros is a word that was counted
_MIN_PATTERN_ROWS = 5  # for a pattern in the values not to be chance
_SAMPLE_ROWS = 200
_OUTER_COLUMNS = 5  # at each end
_REMAINDER_NAMES = {"other", "others", "rest", "unassigned", "unclassified", "unknown"}


def check_count_columns(table: Table, columns: list[int], excluded: list[int], is_text: np.ndarray) -> None:
    """Raise an error that names the options if some of `columns` do not look like counts."""
    if len(columns) < 2:
        return
    codes = table.sample_rows()
    codes = codes[:: max(1, len(codes) // _SAMPLE_ROWS)].take(columns, axis=1)
    values = np.nan_to_num(np.where(table.cells.ambiguous, 1, table.cells.number)[codes], posinf=0, neginf=0)
    is_measured = (values != np.floor(values)) | (values < 0)
    if 2 * is_measured.any(axis=0).sum() > (values != 0).any(axis=0).sum():
        return  # the whole table is wrong, and validating its cells will say where

    titles = [table.names[index] for index in columns]
    keys = np.array(table.keys)[columns]
    position = np.arange(len(columns))
    is_outer = (position < _OUTER_COLUMNS) | (position >= len(columns) - _OUTER_COLUMNS)
    has_pattern = len(table) >= _MIN_PATTERN_ROWS
    is_year = ((values >= 1700) & (values <= 2100)).all(axis=0)
    is_row_number = np.zeros(len(columns), bool)
    is_row_number[:3] = [(np.diff(table.get_numbers(index)) == 1).all() for index in columns[:3]]
    is_attribute = np.array([names.is_attribute(title) for title in titles])
    is_named = (is_attribute | np.isin(keys, list(names.DOCUMENT))) & is_outer & values.all(axis=0)
    is_named[0] |= is_attribute[0] and len(columns) <= _MAX_NARROW_COLUMNS
    is_term = np.array([is_term_code(title) for title in titles]) | np.isin(keys, list(_REMAINDER_NAMES))
    has_words = (table.cells.kind[codes] >= WORD).any(axis=0)  # suppressed counts have their own error
    blocks = np.cumsum(is_text)[columns]
    masks = {
        "is not whole and positive": is_measured.mean(axis=0) > 0.5,
        "looks like years": is_year & (is_year.sum() <= 2) & (has_pattern | (keys == "year")),
        "numbers the rows": is_row_number & has_pattern,
        "looks like ids": _find_id_columns(values, columns) & is_outer & has_pattern,
        "is named like an attribute": is_named,
        "is separated from the counts by a text column": (blocks != np.bincount(blocks).argmax())
        & values.any(axis=0),
        "is not named like the terms": ~(is_term | has_words) & (is_term.sum() >= max(5, 0.75 * len(keys))),
    }
    is_ambiguous = np.any(list(masks.values()), axis=0)
    ambiguous_indices = np.flatnonzero(is_ambiguous)
    if not len(ambiguous_indices):
        return
    reasons = "; ".join(
        f"{quote_value(titles[index])} {next(reason for reason, mask in masks.items() if mask[index])}"
        for index in ambiguous_indices[:3]
    )
    metadata = table.format_selection(sorted([*excluded, *(columns[index] for index in ambiguous_indices)]))
    exclusion = f"exclude them with {format_option('metadata_columns', metadata)}, or " * (
        not is_ambiguous.all()
    )
    raise ValueError(
        f"{table.source} has numeric columns that may not be counts ({reasons}): "
        f"{exclusion}count them all with {format_option('columns', table.format_selection(columns))}"
    )


def _find_id_columns(values: np.ndarray, columns: list[int]) -> np.ndarray:
    """Columns of distinct numbers of one width that are far larger than all the other columns' counts."""
    minimum = values.min(axis=0)
    maximum = values.max(axis=0)
    widths = np.floor(np.log10(np.maximum([minimum, maximum], 1)))
    is_code = (minimum >= np.where(np.equal(columns, 0), 1000, 10_000)) & (widths[0] == widths[1])
    is_code[is_code] = (np.diff(np.sort(values[:, is_code], axis=0), axis=0) > 0).all(axis=0)
    return is_code & (minimum > 10 * maximum[~is_code].max(initial=0)) & ~is_code.all()
