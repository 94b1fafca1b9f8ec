"""Plots of the geometry of a mixture, and of the choice of its size."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ppl_hdp.geometry.extreme import extreme_points
from ppl_hdp.report.style import (
    ACCENT,
    INK,
    MUTED,
    PALETTE,
    add_legend,
    escape_label,
    plot,
    set_percent_ticks,
)

_MAX_LABELS = 20
_MAX_DIRECTIONS = 30


@plot(size=(5.2, 4.6))
def plot_simplex(points: pd.DataFrame, *, ax: Axes) -> None:
    """Draw documents, components and the components' convex hull.

    Parameters
    ----------
    points : DataFrame
        kind, label, x and y; optionally color.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    documents, components, terms = (
        points[points["kind"] == kind] for kind in ("document", "component", "term")
    )
    vertices = components[["x", "y"]].to_numpy()
    hull = extreme_points(vertices)
    angles = np.arctan2(*(vertices[hull] - vertices[hull].mean(axis=0)).T)
    outline = vertices[hull[np.argsort(angles)]]
    ax.fill(*outline.T, facecolor=(ACCENT, 0.1), edgecolor=ACCENT, label="hull")
    ax.scatter(
        documents["x"],
        documents["y"],
        s=7 if len(documents) > 100 else 20,
        color=INK,
        alpha=0.35,
        linewidths=0,
        label="documents",
    )
    ax.scatter(
        vertices[:, 0],
        vertices[:, 1],
        s=45,
        color=list(components["color"]) if "color" in points else PALETTE[5],
        edgecolors="white",
        zorder=3,
        label="components",
    )
    for row in (components if len(components) <= _MAX_LABELS else components.iloc[hull]).itertuples():
        ax.annotate(escape_label(row.label, 16), (row.x, row.y), (5, 5), textcoords="offset points")
    if len(terms):
        ax.fill(terms["x"], terms["y"], fill=False, edgecolor=MUTED, zorder=0)
        for row in terms.itertuples():
            offset = 0, 18 if row.y else -14
            ax.annotate(
                escape_label(row.label, 16), (row.x, row.y), offset, textcoords="offset points", ha="center"
            )
        ax.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.08, 0.98))
    ax.margins(0.1)
    ax.set_axis_off()
    ax.set_title("The simplex" if len(terms) else "The simplex, in its two main directions")
    add_legend(ax, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)


@plot()
def plot_scree(variance: pd.DataFrame, *, ax: Axes) -> None:
    """Draw the components' variance along each principal direction.

    Parameters
    ----------
    variance : DataFrame
        explained and cumulative.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    shown = variance.head(_MAX_DIRECTIONS)
    ax.bar(shown.index, shown["explained"], color=ACCENT, label="each")
    ax.plot(shown["cumulative"], color=PALETTE[1], marker=".", label="cumulative")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    set_percent_ticks(ax.yaxis)
    ax.set(xlabel="principal direction", ylim=(0, 1.03), title="Variance among the components")
    add_legend(ax, loc="best")


@plot()
def plot_path(path: pd.DataFrame, *, ax: Axes) -> None:
    """Draw the held-out loss above the best, against the number of components.

    Parameters
    ----------
    path : DataFrame
        excess, se and chosen.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    ax.axhline(0, color=MUTED, linewidth=0.6)
    ax.errorbar(path.index, path["excess"], path["se"], color=ACCENT, marker=".", label="± 1 standard error")
    chosen = path[path["chosen"]]
    ax.scatter(
        chosen.index, chosen["excess"], s=110, facecolors="none", edgecolors=PALETTE[5], label="chosen"
    )
    noise = path["se"].median()
    # On a linear scale, the steep start would flatten the range around the minimum.
    if noise > 0 and path["excess"].max() > 50 * noise:
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(noise)))
        ax.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="components", ylabel="nats a token above the best", title="Held-out loss")
    add_legend(ax, loc="upper right")


@plot()
def plot_hull_growth(growth: pd.DataFrame, *, ax: Axes) -> None:
    """Draw the number of extreme points against the number of points.

    Parameters
    ----------
    growth : DataFrame
        The table of `geometry.hull_growth`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    ax.errorbar(growth.index, growth["mean"], 2 * growth["se"], marker="o", label="simulated, ± 2 se")
    ax.plot(growth["uniform"], color=PALETTE[1], label="uniform points")
    ax.plot(growth["asymptotic"], color=MUTED, linestyle="dashed", label="their leading term")
    ax.set(xscale="log", xlabel="points", ylabel="extreme points", ylim=(0, None), title="Growth of the hull")
    add_legend(ax, loc="upper left")
