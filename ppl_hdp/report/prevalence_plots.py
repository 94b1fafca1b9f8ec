"""Plots of how topics' prevalence differs between groups of documents.

The table has a row for each group and topic: group, topic, prevalence, low, high, documents, top_words, and
`position` where the groups are ranges of a number or date. Topics not `reproducible` get grey labels.
If no topic `differs`, the title says so.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from ppl_hdp.report.cells import NO_DIFFERENCE, get_color
from ppl_hdp.report.style import (
    INK,
    SEQUENTIAL,
    add_legend,
    build_topic_styles,
    escape_label,
    escape_labels,
    plot,
    set_percent_ticks,
)

_MAX_GROUPS_AS_DOTS = 3
_MAX_GROUPS = 30
_GRAY = "#8793a0"


def compute_excess(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each topic's prevalence `elsewhere`, and the group's `excess` on one scale for all.

    The excess shrinks with the interval's low end, so that a topic of one chain alone does not stand out.
    """
    own = pd.DataFrame({"mass": table["prevalence"] * table["documents"], "documents": table["documents"]})
    others = own.groupby(table["topic"]).transform("sum") - own
    elsewhere = others["mass"] / others["documents"]
    gap = table["prevalence"] - table["se"].fillna(table["prevalence"] / 2) - elsewhere
    excess = (
        gap / np.sqrt(elsewhere + 0.02) * (table["low"] / table["prevalence"]).fillna(1).where(gap > 0, 1)
    )
    return table.assign(elsewhere=elsewhere, excess=excess.fillna(0))


def select_distinctive_topics(table: pd.DataFrame, count: int) -> list[int]:
    """Topics that set the groups apart: each group's most typical, then its next, in the groups' order."""
    rows = compute_excess(table).assign(group_index=pd.factorize(table["group"])[0])
    peaks = rows.sort_values("excess", ascending=False, kind="stable").drop_duplicates("topic")
    peaks = peaks.assign(rank=peaks.groupby("group_index").cumcount(), ordinary=peaks["excess"] <= 0)
    chosen = peaks.sort_values(["ordinary", "rank"], kind="stable").head(count)
    return chosen.sort_values(["group_index", "rank"])["topic"].tolist()


@plot(size=(5.2, 5.0))
def plot_prevalence(table: pd.DataFrame, by: str = "group", top: int | None = None, *, ax: Axes) -> None:
    """The `top` topics that differ most: as lines over a number or date, as dots or a grid over groups."""
    if "position" in table and table["position"].nunique() > 2:
        table = table.dropna(subset="position")
        _draw_lines(table, select_distinctive_topics(table, top or 6), ax)
        ax.set_xlabel(escape_label(by))
    elif table["group"].nunique() <= _MAX_GROUPS_AS_DOTS:
        _draw_dots(table, select_distinctive_topics(table, top or 12), ax)
    else:
        plot_prevalence_grid(table, by, top or 16, ax=ax)
    ax.set_title(_build_title(table, by))


@plot(size=(5.2, 5.0))
def plot_prevalence_grid(table: pd.DataFrame, by: str = "group", top: int = 16, *, ax: Axes) -> None:
    """The `top` topics that differ most, in percent, for each group (the 30 largest at most)."""
    sizes = table.drop_duplicates("group").set_index("group")["documents"]
    groups = sizes.index[sizes.index.isin(sizes.nlargest(_MAX_GROUPS).index)]
    table = table[table["group"].isin(groups)]
    topics = select_distinctive_topics(table, top)
    grid = (
        100 * table.pivot(index="topic", columns="group", values="prevalence").loc[topics, groups].to_numpy()
    )
    norm = PowerNorm(0.7, 0, grid.max())
    ax.pcolormesh(grid, cmap=SEQUENTIAL, norm=norm, edgecolors="white", linewidth=0.5)
    if len(groups) <= 12:
        for row, column in np.argwhere(grid >= 0.5):
            text = f"{grid[row, column]:.0f}"
            ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", fontsize=8)
    else:
        ax.figure.colorbar(ax.collections[0], ax=ax, shrink=0.6, aspect=30)
    rotation = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len(groups) <= 12 else {"rotation": 90}
    )
    names = escape_labels(groups)
    ax.set_xticks(np.arange(len(groups)) + 0.5, names, fontsize=9 if len(groups) <= 16 else 6.5, **rotation)
    _label_rows(table, topics, np.arange(len(topics)) + 0.5, ax)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set(ylim=(len(topics), 0), title=_build_title(table, by))


def _build_title(table: pd.DataFrame, by: str) -> str:
    return (
        NO_DIFFERENCE
        if "differs" in table and not table["differs"].any()
        else f"Prevalence by {escape_label(by, 20)}"
    )


def _draw_lines(table: pd.DataFrame, topics: list[int], ax: Axes) -> None:
    styles = build_topic_styles(table)
    for topic in topics:
        label, color, _ = styles[topic]
        rows = table[table["topic"] == topic]
        ax.fill_between(rows["position"], rows["low"], rows["high"], color=color, alpha=0.15, lw=0)
        ax.plot(rows["position"], rows["prevalence"], ".-", color=color, label=label)
    if table["position"].dtype.kind == "M":
        ax.tick_params(axis="x", labelrotation=30)
    set_percent_ticks(ax.yaxis)
    ax.set_ylim(bottom=0)
    add_legend(
        ax,
        loc="upper center",
        bbox_to_anchor=(0.47, -0.17),
        ncols=2,
        labelcolor=_get_label_colors(table, topics),
    )


def _draw_dots(table: pd.DataFrame, topics: list[int], ax: Axes) -> None:
    groups = table.groupby("group", sort=False, observed=True)
    labels = escape_labels([group for group, _ in groups], 54 // len(groups))
    for index, (_, rows) in enumerate(groups):
        rows = rows.set_index("topic").loc[topics]
        heights = np.arange(len(topics)) + 0.22 * (index - (len(groups) - 1) / 2)
        ax.hlines(heights, rows["low"], rows["high"], color=get_color(index))
        ax.plot(
            rows["prevalence"],
            heights,
            "o",
            color=get_color(index),
            markersize=5,
            label=labels[index],
        )
    _label_rows(table, topics, np.arange(len(topics)), ax)
    set_percent_ticks(ax.xaxis)
    ax.set(xlim=(0, None), ylim=(len(topics) - 0.5, -0.5))
    ax.grid(axis="y", alpha=0.3)
    add_legend(ax, loc="upper right", bbox_to_anchor=(1, -0.07), ncols=len(groups))


def _label_rows(table: pd.DataFrame, topics: list[int], heights: np.ndarray, ax: Axes) -> None:
    ax.set_yticks(heights, _build_labels(table, topics), fontsize=9)
    for label, color in zip(ax.get_yticklabels(), _get_label_colors(table, topics), strict=True):
        label.set_color(color)


def _get_label_colors(table: pd.DataFrame, topics: list[int]) -> list[str]:
    disputed = set(table["topic"][~table["reproducible"]]) if "reproducible" in table else set()
    return [_GRAY if topic in disputed else INK for topic in topics]


def _build_labels(table: pd.DataFrame, topics: list[int]) -> list[str]:
    styles = build_topic_styles(table)
    return [styles[topic].label for topic in topics]
