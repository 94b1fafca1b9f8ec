"""The report's section on one metadata column."""

import pandas as pd

from ppl_hdp.report.blocks import Block
from ppl_hdp.report.cells import EFFECT_FORMATS, HEADINGS, MAX_Q_VALUE, NO_DIFFERENCE, format_line
from ppl_hdp.report.effect_plots import plot_effects, plot_trend
from ppl_hdp.report.page import Chart, Section, Table, Text
from ppl_hdp.report.prevalence_plots import plot_prevalence, plot_prevalence_grid

_TOPICS_PER_GROUP = 3
_LEAD = (
    "Intervals (90%) are for the documents' population, and count the chains' disagreement. "
    f"A difference is called clear at a false discovery rate of {MAX_Q_VALUE:.0%}. Documents are taken as "
    "independent and nothing else is adjusted for: effects() (ppl-hdp effects) does both."
)


def build_prevalence_section(
    by: str, prevalence: pd.DataFrame, differences: pd.DataFrame, trend: pd.DataFrame | None, explained: bool
) -> Section:
    """`differences` has each group less the others; of two groups, only the second less the first."""
    name = format_line(by, 40)
    size = 5.2, min(5.4, 2.4 + 0.22 * prevalence["topic"].nunique())
    blocks: list[Block] = []
    if trend is not None:
        blocks.append(Chart(plot_trend, trend, "Smooth trends with 90% bands.", along=name))
    if prevalence["group"].nunique() == 2 and len(differences):
        blocks.append(Chart(plot_effects, differences, "With 90% intervals.", size=size))
        blocks.append(
            Chart(plot_prevalence, prevalence, "Mean proportions, with 90% intervals.", by=name, size=size)
        )
    else:
        blocks.append(
            Chart(plot_prevalence_grid, prevalence, "Mean proportions, in percent.", by=name, size=size)
        )
    clear = differences[differences["q_value"] < MAX_Q_VALUE]
    if prevalence["group"].nunique() > 2:
        clear = clear[clear["estimate"] > 0].sort_values("estimate", ascending=False)
        clear = clear.groupby("term", sort=False).head(_TOPICS_PER_GROUP)
    if len(clear):
        blocks.append(build_effects_table(clear.sort_values(["term", "estimate"], ascending=[True, False])))
    elif trend is None or not (trend["q_value"] < MAX_Q_VALUE).any():
        blocks.insert(0, Text(f"{NO_DIFFERENCE} by {name}."))
    return Section(f"By {name}", _LEAD * explained, blocks)


def build_effects_table(effects: pd.DataFrame) -> Table:
    return Table(
        effects[["term", "topic", "top_words", "estimate", "low", "high", "q_value"]].reset_index(drop=True),
        formats=EFFECT_FORMATS,
        intervals={"estimate": ("low", "high")},
        bars=False,
        headings=HEADINGS | {"term": "comparison", "estimate": "difference"},
        search=len(effects) > 12,
        visible=12,
    )
