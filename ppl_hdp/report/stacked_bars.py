"""What the plots with one stacked bar a document share. Bar i spans x from i to i + 1."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from ppl_hdp.report.cells import format_cell
from ppl_hdp.report.style import TopicStyle, escape_labels

_MAX_LEVEL_LABELS = 4
_MAX_SLANTED_LABELS = 20


def draw_stacked_bars(ax: Axes, values: np.ndarray, styles: Iterable[TopicStyle], bottom: float = 0) -> None:
    """`values` is (bar, topic), with one of `styles` for each topic."""
    baseline = np.full(len(values), bottom)
    for heights, style in zip(values.T, styles, strict=True):
        ax.stairs(
            baseline + heights,
            baseline=baseline,
            fill=True,
            facecolor=style.facecolor,
            edgecolor=style.color,
            linewidth=0,
            hatch=None if style.is_agreed else "//////",
            label=style.label,
        )
        baseline = baseline + heights


def label_groups(ax: Axes, names: Iterable[object], edges: np.ndarray, height: float) -> None:
    """Separate and name the groups of bars between consecutive `edges`."""
    count = len(edges) - 1
    ax.vlines(edges[1:-1], 0, height, color="white", linewidth=3 if count <= 10 else 1.5)
    is_level = count <= _MAX_LEVEL_LABELS
    ax.set_xticks(
        (edges[:-1] + edges[1:]) / 2,
        escape_labels(map(format_cell, names), 100 // count if is_level else 24),
        rotation=0 if is_level else 35 if count <= _MAX_SLANTED_LABELS else 90,
        ha="center" if is_level else "right",
        va="top" if is_level else "center_baseline",
        rotation_mode="anchor",
        fontsize=9,
    )
