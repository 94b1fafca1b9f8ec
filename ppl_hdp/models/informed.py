"""What `keywords=` and `prevalence=` become on a corpus. docs/mathematics.md defines both priors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ppl_hdp.models.keywords import Keywords, describe_missing_keywords

if TYPE_CHECKING:
    import pandas as pd
    import scipy.sparse as sp

    from ppl_hdp.data.covariates import Covariates
    from ppl_hdp.data.text.settings import TextSettings

DEFAULT_KEYWORD_WEIGHT = 20
MAX_KEYWORD_WEIGHT = 10_000
# An HDP's first sticks have coefficients of their own, and all later sticks share one more row.
MAX_STICK_COEFFICIENT_ROWS = 101
# The inverse-gamma prior of the coefficients' variance.
VARIANCE_SHAPE = 1.0
VARIANCE_SCALE = 0.01


@dataclass(frozen=True, eq=False)
class PriorData:
    keyword_counts: sp.csr_matrix | None  # (keyword topic, term) pseudo-counts
    covariates: Covariates | None
    notes: tuple[str, ...]

    @classmethod
    def create(
        cls,
        keywords: Keywords | None,
        keyword_weight: int,
        terms: pd.Index,
        text_settings: TextSettings | None,
        covariates: Covariates | None,
    ) -> PriorData:
        notes = [] if covariates is None else covariates.describe_gaps()
        if keywords is None:
            return cls(None, covariates, tuple(notes))
        indicators, missing = keywords.find_columns(terms, text_settings)
        notes += [describe_missing_keywords(missing)] if missing else []
        return cls(keyword_weight * indicators, covariates, tuple(notes))

    def has_same_arrays(self, other: PriorData) -> bool:
        """For the data of two equal models on equal counts."""
        if self.keyword_counts is not None and (self.keyword_counts != other.keyword_counts).nnz:
            return False
        return (
            self.covariates is None or other.covariates is None or self.covariates.is_close(other.covariates)
        )


def count_coefficient_rows(topic_count: int | None, stick_breaking: bool) -> int:
    """Topic k uses row min(k, this - 1). A `topic_count` of None is an HDP without a truncation."""
    if topic_count is None:
        return MAX_STICK_COEFFICIENT_ROWS
    return min(topic_count, MAX_STICK_COEFFICIENT_ROWS) if stick_breaking else topic_count
