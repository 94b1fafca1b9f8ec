"""Matching the rows of a metadata table to documents. If both sides have ids, it joins on them or refuses."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_hdp.data.labels import deduplicate_labels, find_members, format_labels, is_default, is_unlabelled
from ppl_hdp.data.options import format_names, quote_value
from ppl_hdp.data.tables import names

_SAMPLE_SIZE = 100


class Key(NamedTuple):
    """An index or a column that may hold ids."""

    name: str
    values: pd.Index
    column: int | None = None
    is_id: bool = False  # it evidently holds ids, so a failure to match is an error


class Match(NamedTuple):
    rows: np.ndarray  # each document's row of the metadata, or -1
    key: Key
    is_exact: bool


def align_metadata(metadata: Any, documents: pd.Index) -> pd.DataFrame:
    """The `metadata` argument of `Corpus`, indexed by `documents`. Every document must have a row."""
    if metadata is None:
        return pd.DataFrame(index=documents)
    frame = pd.DataFrame(metadata)
    is_aligned = frame.index.equals(documents) and (
        is_unlabelled(documents) or not is_unlabelled(frame.index)
    )
    if not is_aligned:
        match = match_rows(pd.DataFrame(index=documents), frame, ids_only=True)
        if match is None and isinstance(metadata, pd.DataFrame | pd.Series):
            _check_row_order(documents, frame.index)
        if match is not None and (match.rows < 0).any():
            raise ValueError(
                f"metadata has no row for the documents {format_names(documents[match.rows < 0], 3)}; "
                "with_metadata(metadata) allows that, and metadata.set_axis(documents) joins row for row"
            )
        frame = frame if match is None else frame.iloc[match.rows]
    return frame.set_axis(documents).set_axis(deduplicate_labels(format_labels(frame.columns)), axis=1)


def join_metadata(existing: pd.DataFrame, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """A corpus's `existing` metadata with the columns of `frame`, and the reading notes."""
    documents = existing.index
    match = match_rows(existing, frame)
    notes = []
    if match is None:
        if is_unlabelled(documents):
            _check_row_order(documents, frame.index)
        if not is_unlabelled(documents) or any(key.is_id for key in _find_metadata_keys(frame)):
            notes.append("Joined the metadata row for row, since it shares no ids with the documents.")
    else:
        columns = [index for index in range(frame.shape[1]) if index != match.key.column]
        frame = frame.iloc[:, columns].reset_index(drop=True).reindex(match.rows)
        if not (match.is_exact and np.array_equal(match.rows, np.arange(len(documents)))):
            detail = "" if match.is_exact else ", ignoring differences in how the ids are written"
            notes.append(f"Joined the metadata on its {_describe_key(match.key)}{detail}.")
        if (missing := match.rows < 0).any():
            notes.append(
                f"Documents without metadata: {missing.sum():,} ({format_names(documents[missing], 3)})."
            )
    return pd.concat([existing, frame.set_axis(documents)], axis=1), notes


def match_rows(existing: pd.DataFrame, frame: pd.DataFrame, ids_only: bool = False) -> Match | None:
    """How `frame` joins to the documents that `existing` describes; None if row for row is safe.

    With `ids_only`, a column is a key only if it evidently holds ids.
    """
    metadata_keys = [
        key for key in _find_metadata_keys(frame) if key.is_id or key.column is None or not ids_only
    ]
    pairs = list(_pair_keys(existing, metadata_keys))
    best: Match | None = None
    conflict: ValueError | None = None
    for document_key, metadata_key in pairs:
        try:
            match = _match_keys(document_key, metadata_key, frame)
        except ValueError as error:
            conflict = conflict or error
            continue
        if match is not None and (best is None or (match.rows >= 0).sum() > (best.rows >= 0).sum()):
            best = match
            if (best.rows >= 0).all():
                return best
    if conflict is not None:
        raise conflict
    if best is not None:
        return best
    for document_key, metadata_key in pairs:
        # Next to ids that are codes or numbers, a column of people's names is an attribute.
        has_digits = [
            bool(re.search(r"\d", str(list(key.values[:1])))) for key in (document_key, metadata_key)
        ]
        is_attribute = metadata_key.name.lower() == "name" and has_digits == [True, False]
        if document_key.is_id and metadata_key.is_id and not is_attribute:
            raise ValueError(
                f"the documents' ids ({format_names(document_key.values, 3)}) do not match the metadata's "
                f"{_describe_key(metadata_key)} ({format_names(metadata_key.values, 3)}): "
                "correct them, or remove those ids from the metadata to join it row for row"
            )
    if len(frame) != len(existing):
        raise ValueError(
            f"the metadata has {len(frame):,} rows for {len(existing):,} documents, and no column of it "
            f"holds their labels ({format_names(existing.index, 3)})"
        )
    return None


def _check_row_order(documents: pd.Index, index: pd.Index) -> None:
    if not index.equals(documents) and index.dtype.kind in "iu" and documents.isin(index).all():
        raise ValueError(
            "the documents and their metadata are numbered in different orders: to match by number, put the "
            "metadata in the documents' order (metadata.loc[documents]); to match row for row, drop its index"
        )


def _find_metadata_keys(frame: pd.DataFrame) -> list[Key]:
    """The index and the columns, with the evident ids first."""
    keys = []
    if not is_unlabelled(frame.index):
        name = str(frame.index.name or "")
        is_id = names.is_row_label(name) or frame.index.inferred_type == "string"
        keys.append(Key(name, frame.index, None, is_id))
    for index, (name, column) in enumerate(frame.items()):
        is_id = names.is_row_label(str(name)) or (index == 0 and _are_serial_codes(column))
        keys.append(Key(str(name), pd.Index(column, tupleize_cols=False), index, is_id))
    return sorted(keys, key=lambda key: not key.is_id)


def _are_serial_codes(column: pd.Series) -> bool:
    head = column.head(_SAMPLE_SIZE)
    return all(re.fullmatch(r"[A-Za-z]\S*\d\S*", str(value)) for value in head) and column.is_unique


def _pair_keys(existing: pd.DataFrame, metadata_keys: list[Key]) -> Iterator[tuple[Key, Key]]:
    """The (document key, metadata key) pairs to try, best first."""
    documents = existing.index
    column_pairs = [
        (own, key)
        for own in _find_metadata_keys(existing.reset_index(drop=True))
        for key in metadata_keys
        if (own.is_id and key.is_id) or names.normalize_name(own.name) == names.normalize_name(key.name)
    ]
    has_shared_ids = any(own.is_id and key.is_id for own, key in column_pairs)
    if not is_unlabelled(documents):
        is_line = bool(len(documents) and re.fullmatch(r"line \d+", str(documents[0])))
        labels = Key("", _restore_repeats(documents), None, not is_line)
        for key in metadata_keys:
            # Numbers match by chance, so most numeric columns are not candidates.
            is_named = names.normalize_name(key.name) in names.DOCUMENT | names.NEUTRAL
            is_candidate = key.values.dtype.kind not in "iufb" or key.is_id or is_named or not key.column
            if is_candidate and not (has_shared_ids and _is_row_number(key)):
                yield labels, key
    yield from column_pairs


def _is_row_number(key: Key) -> bool:
    """Whether a key is the unnamed index that pandas or R writes."""
    is_integer = not key.name and key.values.dtype.kind == "i"
    return is_integer and (is_default(key.values) or is_default(key.values - 1))


def _restore_repeats(documents: pd.Index) -> pd.Index:
    """The labels as given: "a (2)" is a repeat if "a" is a label too."""
    if documents.inferred_type != "string":
        return documents
    stems = documents.str.replace(r" \(\d+\)$", "", regex=True)
    return documents if stems.equals(documents) else stems.where(find_members(stems, documents), documents)


def _match_keys(document_key: Key, key: Key, frame: pd.DataFrame) -> Match | None:
    ids = _format_ids(document_key.values)
    candidates = _format_ids(key.values)
    # A shared attribute, such as a year, is a key only if the metadata has one row for each of its values.
    is_attribute = document_key.column is not None and not (document_key.is_id or key.is_id)
    is_same_order = ids.equals(candidates) or (
        document_key.column is None and ids.equals(_restore_repeats(candidates))
    )
    if is_same_order:  # so even repeated ids match
        is_weak = document_key.column is not None and not candidates.is_unique
        return None if is_weak and is_attribute else Match(np.arange(len(ids)), key, True)
    if is_attribute and not candidates.is_unique and not ids.sort_values().equals(candidates.sort_values()):
        return None
    _check_offset(document_key, key)

    best = None
    for variant, (left, right) in enumerate(_generate_variants(ids, candidates)):
        is_first = ~right.duplicated() & (right != "")
        rows = np.append(np.flatnonzero(is_first), -1)[right[is_first].get_indexer(left)]
        if (rows >= 0).sum() > (0 if best is None else (best.rows >= 0).sum()):
            best = Match(rows, key, variant == 0)
            if (rows >= 0).all():
                break
    if best is None:
        return None
    is_measurement = key.values.dtype.kind in "iufb" and key.column is not None
    if (best.rows < 0).any() and not key.is_id and (is_attribute or is_measurement or _is_row_number(key)):
        return None
    repeats = candidates.duplicated() & find_members(candidates, candidates[best.rows[best.rows >= 0]])
    if repeats.any():
        repeats &= ~frame.astype(str).assign(_key=candidates).duplicated().to_numpy()
    if repeats.any():
        raise ValueError(
            f"the metadata has different rows for the document {quote_value(candidates[repeats][0])} in its "
            f"{_describe_key(key)}: make the ids unique, or put the rows in the documents' order"
        )
    return best


def _check_offset(document_key: Key, key: Key) -> None:
    """Ids 0..n-1 and 1..n nearly all match, each with the wrong document."""
    left = document_key.values
    right = key.values
    is_comparable = key.is_id and len(left) == len(right) > 1 and left.dtype.kind == right.dtype.kind == "i"
    if is_comparable and {left.min(), right.min()} == {0, 1}:
        ranges = (pd.RangeIndex(side.min(), side.min() + len(side)) for side in (left, right))
        if all(side.sort_values().equals(full) for side, full in zip((left, right), ranges, strict=True)):
            raise ValueError(
                f"the documents' ids start at {left.min()} but the metadata's {_describe_key(key)} starts "
                f"at {right.min()}: number both alike, or remove those ids to join row for row"
            )


def _format_ids(values: pd.Index) -> pd.Index:
    """As strings, with 7.0 as "7" and a missing id as ""."""
    if values.dtype.kind == "f":
        return values.astype(str).str.removesuffix(".0").fillna("")
    if values.dtype == object:
        values = format_labels(values).where(~values.to_flat_index().isna(), "")
    return values.astype(str).fillna("").str.strip()


def _generate_variants(ids: pd.Index, candidates: pd.Index) -> Iterator[tuple[pd.Index, pd.Index]]:
    """Both sides as written, then under each normalisation that keeps distinct ids distinct."""
    yield ids, candidates
    spellings = [ids]
    if len(ids) and (ids[0].endswith((".txt", ".md")) or "/" in ids[0]):
        basenames = ids.str.replace(r".*/", "", regex=True)
        spellings += [basenames, *(side.str.replace(r"\.\w+$", "", regex=True) for side in (ids, basenames))]
    distinct_count = ids.nunique()
    yield from ((spelling, candidates) for spelling in spellings[1:] if spelling.nunique() == distinct_count)
    normalized = _normalize_ids(candidates)
    if normalized.nunique() == candidates.nunique():
        for spelling in map(_normalize_ids, spellings):
            if spelling.nunique() == distinct_count:
                yield spelling, normalized


def _normalize_ids(ids: pd.Index) -> pd.Index:
    """Without case or zero padding, and with one separator: "S-01" and "s_1" are equal."""
    if not ids.str.isascii().all():
        ids = ids.str.normalize("NFKC")
    ids = ids.str.lower().str.replace(r"(^|[^\d.])0+(\d)", r"\1\2", regex=True)
    return ids.str.replace(r"[-_. ]+", "_", regex=True)


def _describe_key(key: Key) -> str:
    return "index" if key.column is None else f"column {quote_value(key.name)}"
