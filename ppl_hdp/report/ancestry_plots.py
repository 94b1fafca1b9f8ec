"""The ancestry bar plot of population genetics: one stacked bar a sample, one panel a fit."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ppl_hdp.report.cells import get_color
from ppl_hdp.report.stacked_bars import draw_stacked_bars, label_groups
from ppl_hdp.report.style import Size, TopicStyle, add_legend, escape_label, plot, set_percent_ticks

_MAX_BARS = 2000
_PANEL_GAP = 0.08


def get_figure_size(panel_count: int) -> Size:
    return 10.0, max(3.4, 1.4 + 0.9 * panel_count)


@plot(size=get_figure_size(1))
def plot_ancestry(
    proportions: pd.DataFrame | Sequence[pd.DataFrame],
    groups: pd.Series | None = None,
    title: str = "Ancestry",
    *,
    ax: Axes,
) -> None:
    """Each table is (sample, component), for the same samples. Several are stacked, the smallest on top.

    Similar groups are adjacent, and a group's samples are sorted by its main component. A component keeps its
    color from one panel to the next. Of more than 2,000 samples, evenly spaced ones of each group are drawn.
    """
    tables = (
        [proportions]
        if isinstance(proportions, pd.DataFrame)
        else sorted(proportions, key=lambda table: table.shape[1])
    )
    matrices = [table.to_numpy(float) for table in tables]
    colors = align_colors(matrices)
    codes, names = pd.factorize(
        matrices[-1].argmax(axis=1) if groups is None else groups, use_na_sentinel=False
    )
    members = _order_samples(matrices[-1], codes)
    order = np.concatenate(list(members.values()))
    bottoms = (1 + _PANEL_GAP) * np.arange(len(tables))[::-1]
    for table, matrix, color_indices, bottom in zip(tables, matrices, colors, bottoms, strict=True):
        components = np.argsort(color_indices)
        styles = [
            TopicStyle(escape_label(table.columns[index]), get_color(color_indices[index]))
            for index in components
        ]
        draw_stacked_bars(ax, matrix[np.ix_(order, components)], styles, bottom)
    ax.set(xlim=(0, len(order)), ylim=(0, bottoms[0] + 1), xticks=[], title=escape_label(title, 60))
    if groups is not None:
        edges = np.cumsum([0, *map(len, members.values())])
        label_groups(ax, [names[code] for code in members], edges, bottoms[0] + 1)
    if len(tables) == 1:
        set_percent_ticks(ax.yaxis)
        add_legend(ax, loc="upper left", bbox_to_anchor=(1, 1), ncols=-(-tables[0].shape[1] // 12))
    else:
        ax.set_yticks(bottoms + 0.5, [f"K = {table.shape[1]}" for table in tables])


def align_colors(matrices: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each component's color index, for (sample, component) proportions of non-decreasing size.

    A component takes the color of its partner in the previous matrix, by the ancestry that they share.
    """
    from scipy.optimize import linear_sum_assignment

    colors = [np.arange(matrices[0].shape[1])]
    for smaller, larger in pairwise(matrices):
        shared = np.array([np.minimum(column[:, None], larger).sum(axis=0) for column in smaller.T])
        partners = linear_sum_assignment(shared, maximize=True)[1]
        indices = np.full(larger.shape[1], -1)
        indices[partners] = colors[-1]
        indices[indices < 0] = np.arange(smaller.shape[1], larger.shape[1])
        colors.append(indices)
    return colors


def _order_samples(proportions: np.ndarray, codes: np.ndarray) -> dict[int, np.ndarray]:
    """The samples to draw of each group, both in the order of drawing."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    means = pd.DataFrame(proportions).groupby(codes).mean().to_numpy()
    is_small = len(means) <= 200  # the optimal order takes cubic time
    members = {}
    for code in (
        leaves_list(linkage(np.sqrt(means), "average", optimal_ordering=is_small)) if len(means) > 1 else [0]
    ):
        samples = np.flatnonzero(codes == code)
        samples = samples[np.argsort(-proportions[samples, means[code].argmax()], kind="stable")]
        count = min(len(samples), -(-len(samples) * _MAX_BARS // len(codes)))
        members[code] = samples[np.linspace(0, len(samples) - 1, count).round().astype(int)]
    return members
