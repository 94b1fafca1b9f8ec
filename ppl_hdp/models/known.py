"""Components that a model is given and does not learn."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ppl_hdp.data.labels import are_numbered
from ppl_hdp.data.options import format_names

_MIN_PROBABILITY = 1e-10  # so that the known components can produce any count
_MIN_MATCHED_MASS = 0.5
_NOTED_MATCHED_MASS = 0.95


@dataclass(frozen=True, eq=False, repr=False)
class KnownComponents:
    """`table` is (component, term), with rows that sum to 1."""

    table: pd.DataFrame

    @classmethod
    def from_argument(cls, known: Any) -> Self:
        """From a table, a Series for one component, or a fit. Rows are scaled to sum to 1."""
        if isinstance(known, cls):
            return known
        if hasattr(known, "topic_word"):
            labels = known.labels
            known = known.topic_word.set_axis(labels if labels.is_unique else labels.index)
        try:
            table = pd.DataFrame([known] if isinstance(known, pd.Series) else known).astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"known must be a (component, term) table of numbers: {error}") from None
        if not len(table) or table.shape[1] < 2:
            raise ValueError(f"known must be a (component, term) table, but its shape is {table.shape}")
        totals = table.sum(axis=1)
        if (is_invalid := ~(np.isfinite(table) & (table >= 0)).all(axis=1) | (totals == 0)).any():
            raise ValueError(
                f"known component {format_names(table.index[is_invalid])} must be "
                "finite, non-negative and not 0"
            )
        for axis, names in (("component", table.index), ("term", table.columns)):
            if names.has_duplicates:
                raise ValueError(
                    f"known repeats the {axis} {format_names(names[names.duplicated()].unique())}"
                )
        table = table.div(totals, axis=0)
        if (is_copy := table.round(9).duplicated(keep=False)).any():
            raise ValueError(f"the known components {format_names(table.index[is_copy])} are equal: keep one")
        return cls(table)

    @property
    def names(self) -> list[str]:
        """Unnamed components are "known 0", "known 1" and so on."""
        index = self.table.index
        return [f"known {name}" if pd.api.types.is_integer_dtype(index) else str(name) for name in index]

    def align(self, terms: pd.Index) -> Self:
        """With exactly `terms` as columns: by name where both sides have names, and otherwise by position."""
        table = self.table
        if table.columns.equals(terms):
            return self
        names = table.columns.map(str)
        if (are_numbered(terms) or are_numbered(names)) and not set(names) <= set(terms.map(str)):
            self._check_term_count(len(terms))
            return type(self)(table.set_axis(terms, axis=1))
        table = table.set_axis(names, axis=1).reindex(columns=terms.map(str), fill_value=0.0)
        masses = table.sum(axis=1)
        loss = (
            f"known component {format_names([masses.idxmin()])} has "
            f"{1 - masses.min():.0%} of its probability "
            f"on terms that the data lack, such as {format_names(names[~names.isin(table.columns)][:3])}"
        )
        if masses.min() < _MIN_MATCHED_MASS:
            is_transposed = table.index.map(str).isin(table.columns).any()
            advice = (
                "transpose known"
                if is_transposed
                else f"name its columns as the data do: {format_names(terms[:3])}"
            )
            raise ValueError(f"{loss}; {advice}")
        if masses.min() < _NOTED_MATCHED_MASS:
            warnings.warn(f"The {loss}; the rest was scaled to sum to 1.", stacklevel=2)
        return type(self)(table.div(masses, axis=0).set_axis(terms, axis=1))

    def build_probabilities(self, term_count: int) -> np.ndarray:
        """(component, term), with no probability of exactly 0."""
        self._check_term_count(term_count)
        probabilities = np.maximum(self.table.to_numpy(), _MIN_PROBABILITY)
        return probabilities / probabilities.sum(1, keepdims=True)

    def _check_term_count(self, term_count: int) -> None:
        if self.table.shape[1] != term_count:
            advice = ": transpose it" if len(self.table) == term_count else ""
            raise ValueError(f"known has {self.table.shape[1]:,} columns for {term_count:,} terms{advice}")

    def __len__(self) -> int:
        return len(self.table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KnownComponents) and self.table.equals(other.table)

    def __hash__(self) -> int:
        return hash(self.table.shape)

    def __repr__(self) -> str:
        return f"[{format_names(self.names)}]"
