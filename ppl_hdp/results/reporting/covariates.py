"""The tables and pages that compare groups of documents."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.effects.regression import compute_q_values
from ppl_hdp.posterior.groups import group_documents
from ppl_hdp.posterior.intervals import compute_interval_levels
from ppl_hdp.report.cells import MAX_Q_VALUE
from ppl_hdp.report.effect_plots import plot_effects, plot_trend
from ppl_hdp.report.page import Chart, Page, Section
from ppl_hdp.report.prevalence_section import build_effects_table, build_prevalence_section
from ppl_hdp.results.arguments import get_document_values
from ppl_hdp.results.comparisons import compute_prevalence
from ppl_hdp.results.effects import estimate_effects, estimate_trend, pool_contrasts, tabulate_contrasts
from ppl_hdp.results.reporting import tables
from ppl_hdp.results.tables import PosteriorTables

_COMPARED_TOPICS = 100
_COMPARED_GROUPS = 30
_BINS = 10
_MAX_SPLINE_COLUMNS = 6
_MAX_PLOTTED_TERMS = 8


def build_prevalence(
    posterior: PosteriorTables, by: Any, differences: pd.DataFrame | None = None
) -> pd.DataFrame:
    """`prevalence`, and whether each topic `differs` between the groups beyond chance."""
    table = compute_prevalence(posterior, by, topics=tables.select_notable(posterior)[:_COMPARED_TOPICS])
    differences = build_differences(posterior, by) if differences is None else differences
    table["differs"] = table["topic"].isin(differences.loc[differences["q_value"] < MAX_Q_VALUE, "topic"])
    return tables.join_labels(posterior, table)


def build_differences(posterior: PosteriorTables, by: Any) -> pd.DataFrame:
    """Each of the larger groups less all others, as `effects` lists them, with q-values over all rows."""
    groups = group_documents(get_document_values(by, posterior.corpus.metadata), _BINS)
    rows = np.flatnonzero(posterior._lengths)
    sizes = np.bincount(groups.codes[rows], minlength=len(groups.names))
    largest = np.sort(np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes > 1), _COMPARED_GROUPS)])
    matrix = groups.codes[rows, None] == largest
    if not matrix.any(1).all():
        matrix = np.column_stack([matrix, ~matrix.any(1)])
    if matrix.shape[1] < 2:
        return pd.DataFrame(
            columns=["topic", "term", "estimate", "se", "low", "high", "q_value", "top_words"]
        )
    others = (1 - np.eye(matrix.shape[1])) * matrix.sum(0)
    contrasts = (np.eye(len(others)) - others / others.sum(1, keepdims=True))[: len(largest)]
    names = [f"{groups.names[group]} − others" for group in largest]
    if len(largest) == len(others) == 2:
        contrasts = contrasts[1:]
        names = [f"{groups.names[largest[1]]} − {groups.names[largest[0]]}"]
    pooled = pool_contrasts(posterior, matrix.astype(float), rows, contrasts)
    q_values = compute_q_values(pooled.compute_p_values().ravel()).reshape(len(names), -1)
    table = tabulate_contrasts(
        posterior, pooled, compute_interval_levels(0.9), "term", pd.Index(names), q_values
    )
    return tables.join_labels(posterior, table)


def build_effects(
    posterior: PosteriorTables,
    formula: str,
    term: str | None = None,
    groups: Any = None,
    prob: float = 0.9,
    top: int | None = None,
) -> pd.DataFrame:
    """The rows of `effects` for one coefficient, by default the first."""
    table = estimate_effects(posterior, formula, groups, prob)
    terms = table["term"].unique().tolist()
    if len(levels := [name for name in terms if name.rpartition("[")[0] == term]) == 1:
        term = levels[0]  # a column with two categories
    if term not in (None, *terms):
        raise ValueError(f"the formula has no term {term!r}; it has {', '.join(map(repr, terms[:20]))}")
    return tables.join_labels(posterior, table[table["term"] == (term or terms[0])].reset_index(drop=True))


def build_trend(
    posterior: PosteriorTables,
    formula: str,
    along: str | None = None,
    groups: Any = None,
    prob: float = 0.9,
    top: int | None = None,
) -> pd.DataFrame:
    return tables.join_labels(posterior, estimate_trend(posterior, formula, along, groups, prob))


def build_column_section(posterior: PosteriorTables, name: str, explained: bool) -> Section:
    values = posterior.corpus.metadata[name][posterior._lengths > 0].dropna().infer_objects()
    trend = None
    if values.dtype.kind in "iufM" and values.nunique() > _BINS and "`" not in name:
        column_count = min(_MAX_SPLINE_COLUMNS, len(values) // 20, values.nunique() // 4)
        # Knots at quantiles would coincide where many documents share a value.
        is_spread = column_count >= 3 and values.value_counts().max() < len(values) / (column_count + 1)
        trend = build_trend(posterior, f"bs(`{name}`, df={column_count})" if is_spread else f"`{name}`")
    differences = build_differences(posterior, name)
    prevalence = build_prevalence(posterior, name, differences)
    return build_prevalence_section(name, prevalence, differences, trend, explained)


def build_effects_page(
    posterior: PosteriorTables,
    effects: pd.DataFrame,
    formula: str,
    trend: pd.DataFrame | None,
    along: str | None,
    prob: float,
) -> Page:
    effects = tables.join_labels(posterior, effects)
    caption = f"With {prob:.0%} intervals for the population."
    charts = [
        Chart(plot_effects, rows, caption)
        for term, rows in effects.groupby("term", sort=False)
        if not str(term).startswith(
            ("bs(", "cr(", "cs(", "cc(", "poly(")
        )  # single spline columns mean nothing
    ][:_MAX_PLOTTED_TERMS]
    if trend is not None:
        charts.append(Chart(plot_trend, tables.join_labels(posterior, trend), caption, along=along))
    table = build_effects_table(effects.sort_values("q_value", kind="stable"))
    return Page(
        "Effects", formula, sections=[Section("Differences in mean proportion", "", [*charts, table])]
    )
