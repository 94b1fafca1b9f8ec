"""The sections of a report on genotypes."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from ppl_hdp.report.ancestry_plots import get_figure_size, plot_ancestry
from ppl_hdp.report.cells import HEADINGS, format_line, format_percent
from ppl_hdp.report.fit_sections import build_topics_table
from ppl_hdp.report.page import Chart, Section, Table
from ppl_hdp.results.ancestry import build_ancestry_table, get_sample_groups, tabulate_fst
from ppl_hdp.results.reporting import tables
from ppl_hdp.results.tables import PosteriorTables


def build_ancestry_sections(posterior: PosteriorTables, columns: list[str]) -> Iterator[Section]:
    if posterior.has_documents:
        proportions = build_ancestry_table(posterior).set_axis(tables.label_documents(posterior.corpus))
        if not columns:
            yield _build_bar_section(posterior, proportions, None)
        for name in columns:
            yield _build_bar_section(posterior, proportions, name)
    lead = (
        "Largest first. The alleles listed are those most above their overall frequency. Intervals are 90%."
    )
    table = replace(
        build_topics_table(tables.build_topics(posterior), "component"),
        headings=HEADINGS | {"top_words": "alleles"},
    )
    fst = tabulate_fst(posterior).rename(columns=str).rename_axis(index="component", columns=None)
    caption = "Fst between the components' estimated allele frequencies."
    yield Section("Components", lead, [table, Table(fst, caption, dict.fromkeys(fst, "{:.3f}"))])


def _build_bar_section(posterior: PosteriorTables, proportions: pd.DataFrame, by: str | None) -> Section:
    groups = get_sample_groups(posterior, by)
    title = "Ancestry" if by is None else f"Ancestry by {format_line(by, 40)}"
    blocks: list[Chart | Table] = [Chart(plot_ancestry, proportions, groups=groups, title=title)]
    if len(path := posterior._build_path_proportions()) > 1:
        caption = "The fits along the path, without the held-out calls."
        size = get_figure_size(len(path))
        blocks.append(
            Chart(plot_ancestry, path, caption, size=size, groups=groups, title="Ancestry at each K")
        )
    if groups is not None:
        by_group = proportions.rename(columns=str).groupby(groups.to_numpy(), dropna=False)
        means = by_group.mean().rename_axis("group")
        table = pd.concat([by_group.size().rename("samples"), means], axis=1).rename_axis("group")
        blocks.append(
            Table(table, "Mean proportions.", dict.fromkeys(means, format_percent), search=len(table) > 15)
        )
    return Section(title, "Each thin bar is one sample's proportions of the components.", [*blocks])
