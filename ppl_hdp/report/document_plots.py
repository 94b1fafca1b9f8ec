"""Each document's proportions or exposures as one stacked bar.

A table is (document, topic). Its `attrs["styles"]`, if present, holds a `TopicStyle` for each column.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from ppl_hdp.report.cells import get_color
from ppl_hdp.report.stacked_bars import draw_stacked_bars, label_groups
from ppl_hdp.report.style import (
    PALE,
    TopicStyle,
    add_legend,
    escape_label,
    escape_labels,
    plot,
    set_percent_ticks,
)

OTHERS = "others"
MAX_STACKED_TOPICS = 9
_MAX_BARS = 500
_MAX_LABELED_BARS = 60
_LEGEND_ROWS = 16


@plot(size=(10.0, 3.8))
def plot_documents(
    proportions: pd.DataFrame, groups: pd.Series | None = None, title: str = "Documents", *, ax: Axes
) -> None:
    """Draw the proportions of the nine largest topics, and the rest in gray. Similar documents are adjacent.

    Parameters
    ----------
    proportions : DataFrame
        (document, topic). Of more than 500 documents, an evenly spaced 500 are drawn.
    groups : Series, optional
        Each document's group.
    title : str
        The title.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    largest = np.sort(np.argsort(-proportions.mean().to_numpy(), kind="stable")[:MAX_STACKED_TOPICS])
    shown = proportions.iloc[:, largest]
    if (remainder := 1 - shown.sum(axis=1)).max() > 0.01:
        shown = shown.copy()
        shown.insert(len(largest), OTHERS, remainder.to_numpy(), allow_duplicates=True)
    plot_exposures(shown, groups, title, "shares", ax=ax)


@plot(size=(10.0, 4.2))
def plot_exposures(
    exposures: pd.DataFrame,
    groups: pd.Series | None = None,
    title: str = "Exposures",
    unit: str = "counts",
    *,
    ax: Axes,
) -> None:
    """Draw each document's counts or shares of every topic as one stacked bar.

    Parameters
    ----------
    exposures : DataFrame
        (document, topic). Of more than 500 documents, an evenly spaced 500 are drawn.
    groups : Series, optional
        Each document's group.
    title : str
        The title.
    unit : {"counts", "shares"}
        What the table holds. Documents are sorted by their total count, or by their largest share.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    values = exposures.to_numpy(float)
    codes, names = pd.factorize(
        np.zeros(len(values)) if groups is None else groups, sort=True, use_na_sentinel=False
    )
    keys = [-values.sum(axis=1)] if unit == "counts" else [-values.max(axis=1), values.argmax(axis=1)]
    order = np.lexsort((*keys, codes))
    order = order[np.linspace(0, len(order) - 1, min(len(order), _MAX_BARS)).astype(int)]
    totals = values[order].sum(axis=1)
    styles = {OTHERS: TopicStyle(OTHERS, PALE), **exposures.attrs.get("styles", {})}
    columns = enumerate(zip(exposures, escape_labels(exposures, 40), strict=True))
    column_styles = [
        styles.get(name, TopicStyle(label, get_color(index))) for index, (name, label) in columns
    ]
    draw_stacked_bars(ax, values[order], column_styles)
    ax.set(xlim=(0, len(order)), xticks=[], title=escape_label(title, 60))
    if len(order) <= _MAX_LABELED_BARS:
        ax.vlines(np.arange(1, len(order)), 0, totals.max(), color="white", linewidth=1)
    if groups is not None:
        label_groups(ax, names, np.searchsorted(codes[order], np.arange(len(names) + 1)), totals.max())
    elif len(order) <= _MAX_LABELED_BARS:
        labels = escape_labels(exposures.index[order], 18)
        ax.set_xticks(np.arange(len(order)) + 0.5, labels, rotation=90 * (len(order) > 6), fontsize=8)
    if unit == "counts":
        _set_count_axis(ax, totals)
    else:
        ax.set_ylim(0, 1)
        set_percent_ticks(ax.yaxis)
    add_legend(
        ax, loc="upper left", bbox_to_anchor=(1, 1), ncols=-(-values.shape[1] // _LEGEND_ROWS), fontsize=8
    )


def _set_count_axis(ax: Axes, totals: np.ndarray) -> None:
    """A few extreme totals, such as hypermutated tumours', are clipped so that the others stay visible."""
    ax.set(ylim=(0, None), ylabel="count")
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    limit = 2 * np.quantile(totals, 0.9, method="lower")
    if 0 < 2 * limit < totals.max():
        ax.set_ylim(0, limit)
        note = f"bars clipped: {(totals > limit).sum()}, the tallest at {totals.max():,.0f}"
        ax.set_title(note, loc="right", fontsize=9, fontweight="normal")
