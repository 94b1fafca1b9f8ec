"""Plots of topics: their shares, their sizes, and which are similar."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from ppl_hdp.report.cells import format_topic_label
from ppl_hdp.report.style import (
    ACCENT,
    INK,
    MUTED,
    Size,
    add_legend,
    build_topic_styles,
    escape_label,
    plot,
    set_percent_ticks,
)

_HALF_CHARACTER_WIDTH = 2.0  # points
_LABEL_BELOW: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "top", "fontsize": 8}


@plot(size=(5.2, 4.2))
def plot_shares(topics: pd.DataFrame, top: int = 15, *, ax: Axes) -> None:
    """Draw the first topics' shares of the tokens, with their intervals.

    Parameters
    ----------
    topics : DataFrame
        share, low, high, and label or top_words; optionally color, reproducible and filler.
    top : int
        The number of topics.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    shown = topics.head(top)
    styles = build_topic_styles(shown).values()
    rows = np.arange(len(shown))
    faces = [style.facecolor for style in styles]
    ax.barh(rows, shown["share"], height=0.7, color=faces, edgecolor=[style.color for style in styles])
    ax.hlines(rows, shown["low"], shown["high"], color=INK, linewidth=1.2)
    ax.set_yticks(rows, [style.label for style in styles])
    ax.tick_params(axis="y", length=0)
    set_percent_ticks(ax.xaxis)
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlabel="share of tokens", title=f"Largest {_get_noun(topics)}s")


@plot(size=(5.2, 4.2))
def plot_sizes(topics: pd.DataFrame, *, ax: Axes) -> None:
    """Draw the topics' tokens against their rank, with separate curves for agreed and disputed topics.

    Parameters
    ----------
    topics : DataFrame
        tokens; optionally reproducible.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    is_agreed = np.asarray(topics.get("reproducible", np.ones(len(topics))), bool)
    # On one curve, the points of one kind would cover those of the other.
    for mask, color, label in ((is_agreed, ACCENT, "chains agree"), (~is_agreed, MUTED, "chains disagree")):
        if count := mask.sum():
            tokens = np.sort(topics["tokens"].to_numpy()[mask])[::-1]
            style = ".-" if count < 200 else "-"
            ax.plot(np.arange(count) + 1, tokens, style, color=color, label=f"{label} ({count:,})")
    title = f"Sizes of all {_get_noun(topics)}s"
    ax.set(xscale="log", yscale="log", xlabel="rank", ylabel="tokens", title=title)
    ax.set_ylim(bottom=max(0.8, ax.get_ylim()[0]))  # transient topics average under one token
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axis.set_minor_formatter(NullFormatter())
    if ax.get_ylim()[1] < 30 * ax.get_ylim()[0]:  # there may be no power of ten to label
        ax.yaxis.set_major_locator(MaxNLocator(4))
    if not is_agreed.all():
        add_legend(ax, loc="lower left")


@plot(size=(10.0, 6.4))
def plot_topic_map(points: pd.DataFrame, *, ax: Axes) -> None:
    """Draw topics as discs, near those with similar terms.

    Parameters
    ----------
    points : DataFrame
        x, y, share, and label or top_words; optionally color and reproducible.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    styles = build_topic_styles(points).values()
    areas = 130 + 600 * points["share"] / points["share"].max()
    ax.scatter(
        points["x"],
        points["y"],
        s=areas,
        facecolors=[(style.color, 0.5 * style.is_agreed) for style in styles],
        edgecolors=[style.color for style in styles],
        linestyles=["solid" if style.is_agreed else "dotted" for style in styles],
    )
    width, height = ax.figure.get_figure(root=True).get_size_inches()
    margin = 1 + 1.2 / np.sqrt(len(points) + 10)
    x_margin = max(margin, 1 + 1.5 / width)  # for the labels at the edges
    ax.set(xlim=(-x_margin, x_margin), ylim=(-margin, margin - 0.05))
    ax.set_axis_off()
    label_boxes: list[tuple[float, float, float]] = []  # x, y and half of the width, in points
    for (topic, point), area in zip(points.iterrows(), areas, strict=True):
        ax.text(point["x"], point["y"], escape_label(topic, 8), ha="center", va="center", fontsize=7)
        offset = np.sqrt(area) / 2 + 2
        x = point["x"] * width * 36 / x_margin
        y = point["y"] * height * 36 / margin - offset
        # Larger topics come first, so where labels collide a smaller one's is shortened.
        for limit in (26, 20, 14):
            label = format_topic_label(topic, point.get("label") or point["top_words"], limit)
            label = escape_label(label.partition(": ")[2])
            half_width = _HALF_CHARACTER_WIDTH * (len(label) + 0.5 * sum(map(str.isupper, label)))
            if all(abs(x - u) > half_width + other or abs(y - v) > 9 for u, v, other in label_boxes):
                label_boxes.append((x, y, half_width))
                ax.annotate(label, (point["x"], point["y"]), (0, -offset), **_LABEL_BELOW)
                break


def _get_tree_size(nodes: pd.DataFrame) -> Size:
    return 5.2, max(2.4, 1.0 + 0.105 * len(nodes))


@plot(size=_get_tree_size)
def plot_tree(nodes: pd.DataFrame, *, ax: Axes) -> None:
    """Draw the dendrogram of the topics.

    Parameters
    ----------
    nodes : DataFrame
        A row for each leaf and merge, with its `parent`, `distance` and `position`. Leaves have topic, share,
        label and color.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    children = nodes.dropna(subset="parent")
    parents = nodes.loc[children["parent"].astype(int)]
    leaves = nodes.dropna(subset="topic")
    styles = build_topic_styles(leaves, 36).values()
    xs = [children["distance"], parents["distance"], parents["distance"]]
    ys = [children["position"], children["position"], parents["position"]]
    ax.plot(np.array(xs), np.array(ys), color=MUTED, linewidth=1)
    ax.scatter(
        leaves["distance"],
        leaves["position"],
        s=25 + 110 * leaves["share"] / leaves["share"].max(),
        facecolors=[style.facecolor for style in styles],
        edgecolors=[style.color for style in styles],
        zorder=3,
    )
    ax.set_yticks(leaves["position"], [style.label for style in styles], fontsize=9)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.set(ylim=(len(leaves) - 0.3, -0.7), xmargin=0.06, xlabel="Hellinger distance")


def _get_noun(topics: pd.DataFrame) -> str:
    return "theme" if "filler" in topics else str(topics.index.name or "topic")
