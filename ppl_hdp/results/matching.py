"""Finding a posterior's topics in another fit or in a catalogue."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.data.labels import find_members
from ppl_hdp.results.tables import PosteriorTables


def match_topics(self: PosteriorTables, other: Any) -> pd.DataFrame:
    """Find each topic's most similar component elsewhere.

    Parameters
    ----------
    other : Posterior, DataFrame or array
        Another fit, or a (component, term) table. Terms are matched by name, and an array's by position.

    Returns
    -------
    DataFrame
        For each topic its `label`, the id and label of its `partner`, their `cosine`, and whether the match
        is `mutual`: no other topic is closer to that partner. Mutual matches are one to one.
    """
    own = self.topic_word
    table = read_components(other, own.columns)
    shared = own.columns.intersection(table.columns)
    norms = np.outer(*(np.linalg.norm(each.to_numpy(), axis=1) for each in (own, table)))
    cosines = own[shared].to_numpy() @ table[shared].to_numpy().T / np.maximum(norms, 1e-300)
    nearest = cosines.argmax(1)
    partners = table.index[nearest]
    columns = {
        "label": self.labels[own.index],
        "partner": partners,
        "partner_label": other.labels[partners].array if isinstance(other, PosteriorTables) else partners,
        "cosine": np.minimum(cosines.max(1), 1),
        "mutual": cosines.argmax(0)[nearest] == np.arange(len(own)),
    }
    return pd.DataFrame(columns, own.index)


def read_components(other: Any, terms: pd.Index) -> pd.DataFrame:
    given = getattr(other, "topic_word", other)
    try:
        table = pd.DataFrame(given).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"other must be a fit or a (component, term) table of numbers: {error}") from error
    if isinstance(table.columns, pd.RangeIndex) and table.shape[1] == len(terms):
        table.columns = terms
    if (
        find_members(table.index.astype(str), terms).sum()
        > find_members(table.columns.astype(str), terms).sum()
    ):
        table = table.T
    table = table.rename(columns=str)
    if not find_members(table.columns, terms).any():
        raise ValueError(f"other shares no term with this fit, whose terms begin {list(terms[:3])}")
    if table.columns.has_duplicates or not (table.to_numpy() >= 0).all():
        raise ValueError("other must name each term once, and hold no negative or missing value")
    return table
