"""Labels of documents, terms and metadata: always unique, so that one label means one row."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def make_term_labels(labels: Iterable[Any] | None, size: int) -> pd.Index:
    """Terms as unique strings; their positions when there are no labels."""
    texts = format_labels(range(size) if labels is None else _validate_labels(labels, size, "term"))
    return deduplicate_labels(texts).rename("term")


def make_document_labels(labels: Iterable[Any] | None, size: int) -> pd.Index:
    """Documents as unique labels. Numbers and dates keep their type."""
    index = pd.RangeIndex(size) if labels is None else _validate_labels(labels, size, "document")
    if isinstance(index, pd.RangeIndex) and index.name not in (None, "document"):
        index = pd.Index(index.to_numpy())  # explicit ids: only a RangeIndex means that there are none
    if index.dtype.kind not in "iufM" or not index.is_unique or index.hasnans:
        index = deduplicate_labels(format_labels(index))
    return index.rename("document")


def is_default(index: pd.Index) -> bool:
    """Whether an index only counts the rows from 0."""
    return index.equals(pd.RangeIndex(len(index)))


def is_unlabelled(index: pd.Index) -> bool:
    """Whether an index is the default one. Explicit ids 0..n-1 are an integer Index, or have a name."""
    return isinstance(index, pd.RangeIndex) and is_default(index) and index.name in (None, "document")


def are_numbered(terms: pd.Index) -> bool:
    """Whether terms are only the positions of their columns, counted from 0 or 1."""
    first = 1 if len(terms) and terms[0] == "1" else 0
    if len(terms) and terms[-1] != str(first + len(terms) - 1):
        return False
    return terms.tolist() == list(map(str, range(first, first + len(terms))))


def find_members(labels: pd.Index, others: pd.Index) -> np.ndarray:
    """`labels.isin(others)`, which for strings makes a Python object of each of `others`."""
    return others.unique().get_indexer(labels) >= 0


def _validate_labels(labels: Iterable[Any], size: int, axis: str) -> pd.Index:
    values = labels if isinstance(labels, pd.Index | pd.Series) else list(labels)
    index = pd.Index(values, tupleize_cols=False)
    if len(index) != size:
        raise ValueError(f"{len(index):,} {axis} labels were given for {size:,} {axis}s")
    return index


def format_labels(labels: Iterable[Any]) -> pd.Index:
    if isinstance(labels, pd.Index) and labels.inferred_type == "string" and not labels.hasnans:
        return labels
    return pd.Index([_format_label(label) for label in labels])


def _format_label(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def deduplicate_labels(labels: pd.Index) -> pd.Index:
    """Repeats become 'a (2)', 'a (3)' and so on."""
    if labels.is_unique:
        return labels
    names = list(labels)
    reserved = set(names)
    copies: dict[str, int] = {}
    for index in labels.duplicated().nonzero()[0]:
        name = names[index]
        while names[index] in reserved:
            copies[name] = copies.get(name, 1) + 1
            names[index] = f"{name} ({copies[name]})"
        reserved.add(names[index])
    return pd.Index(names)
