"""What `rename`, `merge` and `drop` have done to the topics of a posterior."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp


class TopicGroup(NamedTuple):
    """One topic as the user sees it. A saved file lists these fields in this order."""

    sources: tuple[int, ...]  # indices of the fitted topics; the first one lends its id
    color: int
    name: str | None = None


type Grouping = dict[Hashable, TopicGroup]  # by topic id, in the order of the tables


def build_membership(grouping: Grouping, source_count: int) -> sp.csr_matrix | None:
    """The 0/1 (topic, fitted topic) matrix, or None where it would be the identity."""
    sources = [group.sources for group in grouping.values()]
    if sources == [(index,) for index in range(source_count)]:
        return None
    columns = np.concatenate(sources)
    starts = np.cumsum([0, *map(len, sources)])
    return sp.csr_matrix((np.ones(len(columns)), columns, starts), (len(sources), source_count))
