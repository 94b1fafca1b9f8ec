"""The commands that read a saved fit: diagnose, report, export and transform."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ppl_hdp.cli.fits import (
    SUMMARY_COLUMNS,
    ThemeOptions,
    build_title,
    build_topic_table,
    load_components,
    load_fit,
    show_proportions,
)
from ppl_hdp.cli.options import By, DataPath, FitPath, LayoutOptions, option
from ppl_hdp.cli.outputs import Overwrite, TableOutputs
from ppl_hdp.cli.paths import check_outputs, get_dataset_name, reserve_path, write_output
from ppl_hdp.report.cells import SUMMARY_FORMATS, TOPIC_FORMATS

if TYPE_CHECKING:
    import pandas as pd


def diagnose(fit: FitPath, outputs: TableOutputs) -> None:
    """Say how far a saved fit can be trusted, and why."""
    outputs.check_paths(fit)
    diagnosis = load_fit(fit).diagnose()
    outputs.print_text(f"{diagnosis}\n")
    summary = diagnosis.summary
    outputs.show_table(summary, SUMMARY_FORMATS, brief=summary[SUMMARY_COLUMNS], record=diagnosis.to_dict())


def report(
    fit: FitPath,
    view: ThemeOptions,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", "--report", metavar="FILE", help="The .html file [a free NAME.html here]."
        ),
    ] = None,
    by: By = None,
    title: Annotated[str | None, option("TEXT", "The page's heading.")] = None,
    catalog: Annotated[Path | None, option("FILE", "A table of components, or a fit, to match.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a saved fit's report: one HTML file that works offline."""
    check_outputs({"--report": output}, [fit, catalog], overwrite)
    components = load_components(catalog) if catalog else None
    result = view.select(load_fit(fit))
    title = title or build_title(result, fit)
    target = output or reserve_path(get_dataset_name(fit), ".html")
    write_output(target, partial(result.report, fine=True, by=by, title=title, catalog=components))


def export(
    fit: FitPath,
    table: Annotated[
        Literal["topics", "terms", "documents", "typical", "prevalence", "quantiles", "checks", "fit"],
        typer.Argument(
            metavar="TABLE", help="topics, terms, documents, typical, prevalence, quantiles, checks or fit."
        ),
    ],
    outputs: TableOutputs,
    view: ThemeOptions,
    by: Annotated[str | None, option("COLUMN", "The metadata column for prevalence.")] = None,
) -> None:
    """Print or write one of a saved fit's tables."""
    outputs.check_paths(fit)
    if (table == "prevalence") != (by is not None):
        raise ValueError("the prevalence table, and no other, needs --by COLUMN")
    result = load_fit(fit) if table in ("checks", "fit") else view.select(load_fit(fit))
    if table == "documents":
        show_proportions(result, result.doc_topic, outputs)
        return
    tables: dict[str, Any] = {
        "topics": lambda: _build_topic_table(result),
        "terms": lambda: result.top_words(20),
        "typical": lambda: result.typical_documents(),
        "prevalence": lambda: result.prevalence(by),
        "quantiles": lambda: result.quantile_summary(),
        "checks": lambda: result.predictive_checks(),
        "fit": lambda: result.document_fit(),
    }
    frame = tables[table]()
    words_last = frame[sorted(frame, key=lambda name: name == "top_words")]
    outputs.show_table(frame, {} if table == "checks" else TOPIC_FORMATS, 25, brief=words_last)


def transform(
    fit: FitPath, data: DataPath, outputs: TableOutputs, layout: LayoutOptions, view: ThemeOptions
) -> None:
    """Give new documents' proportions of a saved fit's themes.

    Texts are split into words exactly as the fitted ones were.
    """
    outputs.check_paths(fit, data, layout.metadata, layout.vocabulary)
    result = view.select(load_fit(fit))
    show_proportions(result, result.transform(layout.read(data, like=result.corpus)), outputs)


def _build_topic_table(result: Any) -> pd.DataFrame:
    topics = build_topic_table(result)
    has_quality = result.has_documents and result.counts_terms and result.corpus.loci is None
    return topics.join(result.topic_quality()) if has_quality else topics


def share(
    fit: FitPath,
    view: ThemeOptions,
    save: Annotated[Path, typer.Option("--save", "-o", metavar="FILE", help="The .nc file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Save a fit's themes without any document's counts, label, text or metadata."""
    check_outputs({"--save": save}, [fit], overwrite)
    posterior = view.select(load_fit(fit))
    write_output(save, lambda path: posterior.save(path, documents=False))
