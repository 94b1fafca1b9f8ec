"""Effects of covariates on the proportions. These functions are methods of `Posterior`."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.checks import validate_integer
from ppl_hdp.data.design import Design, build_design
from ppl_hdp.effects.proportions import regroup_proportions, remove_shrinkage
from ppl_hdp.effects.regression import Contrasts, Regression, compute_q_values
from ppl_hdp.posterior.intervals import compute_interval_levels
from ppl_hdp.posterior.loci import remove_locus_shrinkage
from ppl_hdp.posterior.modes import take_matched
from ppl_hdp.results.arguments import get_document_values
from ppl_hdp.results.grouping import build_membership
from ppl_hdp.results.tables import PosteriorTables

_MAX_VERSIONS = 16
_VERSION_TOPICS = 800  # in all versions together, beyond one version a chain
_LONG_DOCUMENT = 1000  # tokens in the median document, from which the shrinkage is negligible
_AVERAGED_DOCUMENTS = 2000


def estimate_effects(
    self: PosteriorTables, formula: str, groups: Any = None, prob: float = 0.9
) -> pd.DataFrame:
    """Regress each topic's proportion on covariates.

    Parameters
    ----------
    formula : str
        Metadata columns in Formulaic's syntax, such as "party * region + bs(day, df=5)". Dates are in years.
    groups : str or array-like, optional
        A column, or one value a document, that marks dependent documents, such as those of one author.
    prob : float
        The probability of the intervals.

    Returns
    -------
    DataFrame
        One row a `topic` and coefficient (`term`), without the intercept. `estimate` is a difference in mean
        proportion, for the population behind the documents. `se`, `low` and `high` count the sampling of
        documents, the uncertainty of the topics and the chains' disagreement. `q_value` controls the false
        discovery rate over the topics, for each coefficient.
    """
    levels = compute_interval_levels(prob)
    design, clusters = _prepare_design(self, formula, groups)
    contrasts = pool_contrasts(self, design.matrix, design.rows, np.eye(len(design.names))[1:], clusters)
    q_values = compute_q_values(contrasts.compute_p_values())
    if np.isnan(contrasts.errors).any():
        name = design.names[1:][np.isnan(contrasts.errors).any(1)][0]
        warnings.warn(f"{name} rests on too few documents or groups to have a standard error.", stacklevel=2)
    return tabulate_contrasts(self, contrasts, levels, "term", design.names[1:], q_values)


def estimate_trend(
    self: PosteriorTables,
    formula: str,
    along: str | None = None,
    groups: Any = None,
    prob: float = 0.9,
    points: int = 40,
) -> pd.DataFrame:
    """Predict each topic's mean proportion along one covariate, averaged over the others.

    Parameters
    ----------
    formula, groups, prob
        As in `effects`.
    along : str, optional
        The covariate. It may be left out if the formula has only one.
    points : int
        The number of values of a number or date. Categories all appear.

    Returns
    -------
    DataFrame
        `topic`, the covariate's `value`, the `estimate` with its `se`, `low` and `high`, and a `q_value` for
        each topic against a flat trend.
    """
    levels = compute_interval_levels(prob)
    design, clusters = _prepare_design(self, formula, groups)
    names = list(design.covariates.columns)
    if along not in names and (along is not None or len(names) > 1):
        raise ValueError(f"along must name one of the formula's covariates, {', '.join(map(repr, names))}")
    along = along or names[0]
    values = _choose_values(design.covariates[along], validate_integer("points", points, 2, 1000))
    sample = design.covariates.iloc[
        :: len(design.rows) // _AVERAGED_DOCUMENTS + 1 if len(names) > 1 else len(design.rows)
    ]
    grid = pd.concat([sample] * len(values), ignore_index=True).assign(**{along: values.repeat(len(sample))})
    means = design.encode(grid).reshape(len(values), len(sample), -1).mean(1)
    deviations = means - means.mean(0)
    both = pool_contrasts(self, design.matrix, design.rows, np.vstack([means, deviations]), clusters)
    trend, departures = (Contrasts(*parts) for parts in np.split(np.array(both), 2, axis=1))
    # Bonferroni's bound, for the dimensions in which the curve can leave a flat line.
    p_values = np.fmin.reduce(departures.compute_p_values()) * _count_tests(deviations)
    q_values = compute_q_values(np.minimum(p_values, 1))
    table = tabulate_contrasts(self, trend, levels, "value", values, np.tile(q_values, (len(values), 1)))
    table.attrs["along"] = along
    return table


def pool_contrasts(
    posterior: PosteriorTables,
    matrix: np.ndarray,
    rows: np.ndarray,
    contrasts: np.ndarray,
    clusters: np.ndarray | None = None,
) -> Contrasts:
    """Of the regression on `matrix` of the proportions of the documents at `rows`."""
    regression = Regression(matrix, contrasts, clusters)
    return regression.pool(_iterate_proportions(posterior, rows), posterior.num_chains)


def tabulate_contrasts(
    posterior: PosteriorTables,
    contrasts: Contrasts,
    levels: np.ndarray,
    name: str,
    labels: pd.Index,
    q_values: np.ndarray,
) -> pd.DataFrame:
    """One row a topic and contrast, whose `labels` form the column `name`."""
    low, high = contrasts.compute_bounds(levels)
    arrays = {
        "estimate": contrasts.estimates,
        "se": contrasts.errors,
        "low": low,
        "high": high,
        "q_value": q_values,
    }
    indices = np.tile(np.arange(len(labels)), len(posterior._ids))
    columns = {"topic": posterior._ids.repeat(len(labels)), name: labels[indices]}
    return pd.DataFrame(columns | {column: values.T.ravel() for column, values in arrays.items()})


def _prepare_design(
    posterior: PosteriorTables, formula: str, groups: Any
) -> tuple[Design, np.ndarray | None]:
    posterior._require_documents()
    metadata = posterior.corpus.metadata
    has_tokens = posterior._lengths > 0
    values = None if groups is None else get_document_values(groups, metadata)
    design = build_design(
        formula, metadata, has_tokens if values is None else has_tokens & values.notna().to_numpy()
    )
    if missing_count := np.count_nonzero(has_tokens) - len(design.rows):
        incomplete = [name for name in design.covariates if metadata[name][has_tokens].isna().any()]
        warnings.warn(
            f"Left out {missing_count:,} of {np.count_nonzero(has_tokens):,} documents, whose "
            f"{' or '.join(map(repr, incomplete)) or 'group'} is missing.",
            stacklevel=3,
        )
    if values is None:
        return design, None
    clusters = pd.factorize(values.iloc[design.rows])[0]
    if not clusters.max():
        raise ValueError("groups has a single value, and clustered errors need at least two")
    return design, clusters


def _iterate_proportions(posterior: PosteriorTables, rows: np.ndarray) -> Iterator[np.ndarray]:
    """The (document, topic) proportions under each version of the topics."""
    topic_count = len(posterior._fitted_ids)
    membership = build_membership(posterior._grouping, topic_count)
    is_shrunk = posterior.counts_terms and np.median(posterior._lengths[rows]) < _LONG_DOCUMENT
    for mode, indices in posterior._fitted.select_versions(
        min(_MAX_VERSIONS, _VERSION_TOPICS // topic_count)
    ):
        estimate = remove_shrinkage if posterior.corpus.loci is None else remove_locus_shrinkage
        proportions = estimate(mode, posterior.corpus.matrix) if is_shrunk else mode.doc_topic()
        proportions = take_matched(proportions[rows], indices)
        yield proportions if membership is None else regroup_proportions(proportions, membership)


def _choose_values(values: pd.Series, count: int) -> pd.Index:
    distinct = pd.Index(values.infer_objects().unique()).sort_values()
    if len(distinct) <= count or distinct.dtype.kind not in "iufM":
        return distinct
    return distinct[np.linspace(0, len(distinct) - 1, count).round().astype(int)]


def _count_tests(deviations: np.ndarray) -> int:
    rank = int(np.linalg.matrix_rank(deviations / np.maximum(np.abs(deviations).max(0), 1e-9), 1e-6))
    return 1 if rank <= 1 else min(3 * rank, len(deviations))
