"""Checks of what users pass to a posterior's methods."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

type TopicIds = Hashable | Iterable[Hashable] | None


def find_topic_indices(topics: TopicIds, ids: pd.Index) -> np.ndarray:
    """The indices in `ids` of one id, of several, or of all for None."""
    if topics is None:
        return np.arange(len(ids))
    requested = _as_list(topics)
    for topic in requested:
        if isinstance(topic, bool | np.bool_) or not isinstance(topic, Hashable) or topic not in ids:
            known = ", ".join(map(str, ids if len(ids) <= 40 else [*ids[:3], "...", ids[-1]]))
            raise ValueError(f"there is no topic {topic!r}: the ids are {known}")
    return ids.get_indexer(requested)


def find_document_rows(documents: Any, index: pd.Index) -> np.ndarray:
    """The rows of one label, of several, or of all for None."""
    if documents is None:
        return np.arange(len(index))
    labels = _as_list(documents)
    rows = index.get_indexer(labels)
    if (rows < 0).any():
        raise ValueError(f"no document has the label {labels[int(np.argmin(rows))]!r}")
    return rows


def get_document_values(by: Any, metadata: pd.DataFrame) -> pd.Series:
    """A metadata column by its name, or one value a document: by label if it has theirs, else in order."""
    if not pd.api.types.is_list_like(by):
        if by not in metadata.columns:
            known = ", ".join(map(repr, metadata.columns[:20])) or "none"
            raise ValueError(f"the corpus has no metadata column {by!r}; it has {known}")
        by = metadata[by]
    if len(by) != len(metadata):
        raise ValueError(f"by has {len(by):,} values, but the corpus has {len(metadata):,} documents")
    if isinstance(by, pd.Series) and by.index.is_unique and metadata.index.isin(by.index).all():
        by = by.loc[metadata.index]
    return pd.Series(by).reset_index(drop=True).infer_objects()


def _as_list(values: Any) -> list[Any]:
    return list(values) if pd.api.types.is_list_like(values) else [values]
