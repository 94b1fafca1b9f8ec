"""Keyword topics: named lists of terms, which become pseudo-counts of the first topics."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    import scipy.sparse as sp

    from ppl_hdp.data.text.settings import TextSettings

type Term = str | int


class Keywords(Mapping[str, tuple[Term, ...]]):
    """An immutable and hashable copy of the `keywords` argument. Its order is that of the topics."""

    def __init__(self, keywords: object) -> None:
        if not isinstance(keywords, Mapping) or not keywords:
            raise ValueError(
                f'keywords must map topic names to terms, such as {{"sport": ["match", "coach"]}}, '
                f"not {keywords!r}"
            )
        self._terms = {name: _validate_terms(name, terms) for name, terms in keywords.items()}

    def __getitem__(self, name: str) -> tuple[Term, ...]:
        return self._terms[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._terms)

    def __len__(self) -> int:
        return len(self._terms)

    def __hash__(self) -> int:
        return hash(frozenset(self._terms.items()))

    def __repr__(self) -> str:
        return repr({name: list(terms) for name, terms in self.items()})

    def __str__(self) -> str:
        return f"<{len(self)} topic{'s' * (len(self) > 1)}>"

    def find_columns(self, terms: pd.Index, settings: TextSettings | None) -> tuple[sp.csr_matrix, list[str]]:
        """The 0/1 (keyword topic, term) matrix, and a description of each keyword that `terms` lacks."""
        import scipy.sparse as sp

        keys = [_build_key_function(None), *([] if settings is None else [_build_key_function(settings)])]
        lookups = [(key, {key(term): column for column, term in enumerate(terms)}) for key in keys]
        indicators = sp.lil_matrix((len(self), len(terms)), dtype=np.int32)
        missing = []
        for row, (name, keywords) in enumerate(self.items()):
            for keyword in keywords:
                columns = [lookup[key(keyword)] for key, lookup in lookups if key(keyword) in lookup]
                if columns:
                    indicators[row, columns[0]] = 1
                else:
                    missing.append(f"{keyword!r} ({name})")
            if not indicators.rows[row]:
                raise ValueError(
                    f"no keyword of {name!r} is in the vocabulary: {', '.join(map(repr, keywords[:10]))}. "
                    "corpus.terms lists the terms that reading kept."
                )
        return indicators.tocsr(), missing


def describe_missing_keywords(missing: list[str]) -> str:
    listed = ", ".join(missing[:20]) + (f" and {len(missing) - 20:,} more" if len(missing) > 20 else "")
    return f"These keywords are not in the vocabulary, and were ignored: {listed}."


def _build_key_function(settings: TextSettings | None) -> Callable[[Hashable], str]:
    """Without `settings`, the spelling itself; with them, the spelling after case folding and stemming."""
    if settings is None:
        return str
    stem = settings.create_key_function()
    return lambda term: stem(" ".join((str(term).lower() if settings.lowercase else str(term)).split()))


def _validate_terms(name: object, terms: object) -> tuple[Term, ...]:
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"the name of a keyword topic must be a non-empty string, not {name!r}")
    if isinstance(terms, str | bytes | Mapping) or not isinstance(terms, Iterable):
        raise ValueError(f"the keywords of {name!r} must be a list of terms, not {terms!r}")
    values = [term.item() if isinstance(term, np.generic) else term for term in terms]
    if not values or not all(isinstance(term, str | int) for term in values):
        raise ValueError(f"the keywords of {name!r} must be one or more strings or integers, not {values!r}")
    return tuple(
        sorted(set(values), key=str) if isinstance(terms, set | frozenset) else dict.fromkeys(values)
    )
