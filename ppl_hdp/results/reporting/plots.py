"""A posterior's plots by name: each is a table, and a function that draws it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from ppl_hdp.report import plots
from ppl_hdp.report.chain_plots import build_rank_table, build_trace_table
from ppl_hdp.results.ancestry import build_ancestry_table, get_sample_groups
from ppl_hdp.results.reporting import covariates, spectra, tables
from ppl_hdp.results.tables import PosteriorTables


class PlotKind(NamedTuple):
    draw: Callable[..., Axes]
    build_table: Callable[..., pd.DataFrame]


_KINDS = {
    "shares": PlotKind(plots.plot_shares, lambda fit, top=15: tables.build_topics(fit).head(top)),
    "sizes": PlotKind(plots.plot_sizes, tables.build_topics),
    "map": PlotKind(plots.plot_topic_map, tables.build_topic_map),
    "tree": PlotKind(plots.plot_tree, tables.build_tree),
    "spectrum": PlotKind(plots.plot_spectrum, spectra.build_spectrum),
    "exposures": PlotKind(
        plots.plot_exposures, lambda fit, by=None, unit="counts": spectra.build_exposures(fit, unit)
    ),
    "documents": PlotKind(plots.plot_documents, lambda fit, by=None: tables.build_largest_proportions(fit)),
    "weights": PlotKind(plots.plot_documents, lambda fit, by=None: tables.name_columns(fit, fit.doc_topic)),
    "ancestry": PlotKind(plots.plot_ancestry, lambda fit, by=None: build_ancestry_table(fit)),
    "prevalence": PlotKind(
        plots.plot_prevalence, lambda fit, by, top=None: covariates.build_prevalence(fit, by)
    ),
    "effects": PlotKind(plots.plot_effects, covariates.build_effects),
    "trend": PlotKind(plots.plot_trend, covariates.build_trend),
    "trace": PlotKind(
        plots.plot_trace, lambda fit, quantity: build_trace_table(tables.get_series(fit, quantity))
    ),
    "ranks": PlotKind(
        plots.plot_ranks, lambda fit, quantity: build_rank_table(tables.get_series(fit, quantity))
    ),
    "checks": PlotKind(plots.plot_checks, lambda fit: fit.predictive_checks()),
    "simplex": PlotKind(plots.plot_simplex, tables.build_simplex),
    "scree": PlotKind(plots.plot_scree, tables.build_scree),
    "path": PlotKind(plots.plot_path, tables.get_path),
}


def build_plot_table(posterior: PosteriorTables, kind: str, options: dict[str, Any]) -> pd.DataFrame:
    options = _complete_options(posterior, kind, options)
    return _KINDS[kind].build_table(posterior, **options)


def draw_plot(posterior: PosteriorTables, kind: str, ax: Axes | None, options: dict[str, Any]) -> Axes:
    options = _complete_options(posterior, kind, options)
    table = _KINDS[kind].build_table(posterior, **options)
    if kind in ("map", "tree", "spectrum"):
        options = {}
    elif kind in ("effects", "trend"):
        options = {name: options[name] for name in options.keys() & {"top"}}
        options |= {"along": table.attrs["along"]} if kind == "trend" else {}
    elif kind in ("documents", "weights", "exposures") and (by := options.pop("by", None)) is not None:
        options["groups"] = tables.build_document_groups(posterior.corpus, by)
    elif kind == "ancestry":
        options = {"groups": get_sample_groups(posterior, options.get("by"))}
    elif kind == "prevalence" and not isinstance(options["by"], str):
        options["by"] = getattr(options["by"], "name", None) or "group"
    return _KINDS[kind].draw(table, ax=ax, **options)


def _complete_options(posterior: PosteriorTables, kind: str, options: dict[str, Any]) -> dict[str, Any]:
    if kind not in _KINDS:
        raise ValueError(f"there is no plot {kind!r}; choose from {', '.join(_KINDS)}")
    if kind == "prevalence" and "by" not in options:
        raise ValueError("the prevalence plot needs by=, the name of a metadata column")
    if kind in ("effects", "trend") and "formula" not in options:
        raise ValueError(f'the {kind} plot needs formula=, such as "party + bs(year, df=5)"')
    if kind in ("trace", "ranks"):
        return {"quantity": next(iter(posterior.diagnose().series)), **options}
    return dict(options)
