"""Plots of how the chains behaved, and of how well the model reproduces the data."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ppl_hdp.report.cells import get_color
from ppl_hdp.report.style import ACCENT, INK, MUTED, PALETTE, add_legend, escape_label, plot

_BOX = (0.15, 0.19, 0.8, 0.69)
_TITLES = {
    "log_predictive": "Log probability of a token",
    "log_joint": "Log joint density",
    "num_topics": "Occupied topics",
    "num_major_topics": "Major topics",
    "effective_topics": "Effective number of topics",
}


def build_trace_table(series: np.ndarray) -> pd.DataFrame:
    """A (chain, draw) array as a table with a row for each draw and a column for each chain."""
    chains = [f"chain {chain}" for chain in range(len(series))]
    return pd.DataFrame(series.T, columns=chains).rename_axis("draw")


def build_rank_table(series: np.ndarray, bins: int = 20) -> pd.DataFrame:
    """How many of each chain's draws fall in each bin of the ranks over all chains."""
    values = series.ravel()
    # Ties are broken at random: in order, they would make the chains of a whole number look apart.
    ranks = np.lexsort((np.random.default_rng(0).random(values.size), values)).argsort()
    bins = min(bins, series.shape[1])
    bin_indices = (ranks * bins // values.size).reshape(series.shape)
    return build_trace_table(
        np.array([np.bincount(chain, minlength=bins) for chain in bin_indices])
    ).rename_axis("bin")


@plot(size=(5.2, 2.4), box=_BOX)
def plot_trace(draws: pd.DataFrame, quantity: str = "", *, ax: Axes) -> None:
    """Draw each chain's path.

    Parameters
    ----------
    draws : DataFrame
        (draw, chain).
    quantity : str
        The title.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    for chain, name in enumerate(draws):
        ax.plot(draws[name], color=get_color(chain), linewidth=0.8, alpha=0.9, label=name)
    ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 7))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.set(xlabel="draw", xmargin=0, title=_format_title(quantity))


@plot(size=(5.2, 2.4), box=_BOX)
def plot_ranks(counts: pd.DataFrame, quantity: str = "", *, ax: Axes) -> None:
    """Draw a histogram of each chain's ranks among all draws. Chains that mix are level with the dashes.

    Parameters
    ----------
    counts : DataFrame
        (bin, chain).
    quantity : str
        The title.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    heights = 0.9 * counts / max(counts.to_numpy().max(), 2 * counts.to_numpy().mean())
    edges = np.linspace(0, 1, len(counts) + 1)
    baselines = -np.arange(counts.shape[1])
    for chain, name in enumerate(counts):
        ax.stairs(heights[name] - chain, edges, baseline=-chain, fill=True, color=get_color(chain), alpha=0.8)
    ax.hlines(baselines + heights.to_numpy().mean(), 0, 1, color=INK, linewidth=0.6, linestyles="dashed")
    ax.set_yticks(baselines + 0.3, counts.columns)
    ax.set_xticks([0, 1], ["lowest", "highest"])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set(xlim=(0, 1), xlabel="rank among all draws", title=f"{_format_title(quantity)}: ranks")


@plot(size=(5.2, 3.0))
def plot_checks(checks: pd.DataFrame, *, ax: Axes) -> None:
    """Draw statistics of the data, relative to those of corpora simulated from the fit.

    Parameters
    ----------
    checks : DataFrame
        observed, replicated, low, high and misfit.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    scale = checks["replicated"].abs().replace(0, 1)
    relative = 100 * checks[["observed", "low", "high"]].sub(checks["replicated"], axis=0).div(scale, axis=0)
    rows = np.arange(len(checks))
    ax.axvline(0, color=MUTED, linewidth=0.6)
    ax.hlines(rows, relative["low"], relative["high"], color=MUTED, linewidth=7, label="simulated")
    colors = [PALETTE[5] if misfit else ACCENT for misfit in checks["misfit"]]
    ax.scatter(relative["observed"], rows, c=colors, zorder=3, label="observed")
    ax.set_yticks(rows, [escape_label(name).replace("_", " ") for name in checks.index])
    ax.set(ylim=(len(checks) - 0.5, -0.5), xlabel="% above the simulated mean", title="Predictive checks")
    add_legend(ax, loc="upper right", bbox_to_anchor=(1, -0.28), ncols=2)


def _format_title(quantity: str) -> str:
    return escape_label(_TITLES.get(quantity, quantity))
