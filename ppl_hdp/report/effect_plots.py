"""Plots of effects and trends, with population intervals.

Each table has the columns of `effects` or `trend`, and the topics' `top_words`.
"""

import re

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ppl_hdp.report.cells import MAX_Q_VALUE, NO_DIFFERENCE
from ppl_hdp.report.style import (
    ACCENT,
    INK,
    MUTED,
    add_legend,
    build_topic_styles,
    escape_label,
    escape_labels,
    plot,
    set_percent_ticks,
)


@plot(size=(5.2, 5.0))
def plot_effects(table: pd.DataFrame, top: int = 20, *, ax: Axes) -> None:
    """The `top` clearest effects of one coefficient, ranked by size. Those beyond chance are filled."""
    evidence = (table["estimate"] / table["se"]).abs().fillna(0)
    shown = table.loc[evidence.nlargest(top).index].sort_values("estimate")
    rows = np.arange(len(shown))
    is_clear = (shown["q_value"] < MAX_Q_VALUE).to_numpy()
    edges = np.where(is_clear, ACCENT, MUTED).tolist()
    ax.axvline(0, color=INK, linewidth=0.6)
    ax.hlines(rows, 100 * shown["low"], 100 * shown["high"], color=edges)
    ax.scatter(
        100 * shown["estimate"], rows, 26, np.where(is_clear, ACCENT, "white"), edgecolors=edges, zorder=3
    )
    ax.set_yticks(rows, [style.label for style in build_topic_styles(shown).values()], fontsize=9)
    ax.tick_params(axis="y", length=0)
    key = f"Filled: q < {MAX_Q_VALUE}" if is_clear.any() else NO_DIFFERENCE
    ax.set(xlabel=f"difference, in percentage points\n{key}", ylim=(-0.7, len(shown) - 0.3))
    sides = re.sub(r"\[T\.(.*?)\]", r" = \1", table["term"].iloc[0]).split(" − ")
    ax.set_title(" − ".join(escape_labels(sides, 34 // len(sides))))


@plot(size=(5.2, 5.0))
def plot_trend(table: pd.DataFrame, along: str = "value", top: int = 5, *, ax: Axes) -> None:
    """The `top` topics that change most clearly, as lines with bands or, over categories, as points."""
    topics = table.groupby("topic", sort=False).agg(q_value=("q_value", "first"), change=("estimate", np.ptp))
    is_clear = topics["q_value"] < MAX_Q_VALUE
    shown = (topics[is_clear] if is_clear.any() else topics).nlargest(top, "change").reset_index()
    is_continuous = table["value"].dtype.kind in "iufM" and table["value"].nunique() > 2
    styles = build_topic_styles(table)
    for index, topic in enumerate(shown["topic"]):
        label, color, _ = styles[topic]
        rows = table[table["topic"] == topic]
        if is_continuous:
            ax.fill_between(rows["value"], rows["low"], rows["high"], color=color, alpha=0.18, lw=0)
            ax.plot(rows["value"], rows["estimate"], color=color, label=label)
        else:
            positions = np.arange(len(rows)) + 0.6 * ((index + 0.5) / len(shown) - 0.5)
            ax.vlines(positions, rows["low"], rows["high"], color=color)
            ax.plot(positions, rows["estimate"], "o", color=color, markersize=5, label=label)
            ax.set_xticks(np.arange(len(rows)), escape_labels(rows["value"]))
    if table["value"].dtype.kind == "M" or (table["value"].nunique() > 4 and not is_continuous):
        ax.tick_params(axis="x", labelrotation=30)
    set_percent_ticks(ax.yaxis)
    ax.set(xlabel=escape_label(along), ylabel="mean proportion", ylim=(0, None))
    ax.set_title(f"Trends by {escape_label(along, 24)}" if is_clear.any() else NO_DIFFERENCE)
    add_legend(ax, loc="upper center", bbox_to_anchor=(0.47, -0.17), ncols=2)
