"""The plot and the page of a comparison of models."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from ppl_hdp.report.blocks import Block
from ppl_hdp.report.cells import COMPARISON_FORMATS
from ppl_hdp.report.page import Chart, Page, Section, Table, Text
from ppl_hdp.report.style import ACCENT, MUTED, escape_labels, plot

_LEAD = (
    "Some documents were held out of every fit. Each model saw half of their tokens and predicted the rest. "
    "Elpd is the log probability of those (higher is better), and perplexity the same for one token (lower "
    "is better). A model whose elpd diff is within two dse of zero cannot be told from the best. Weight is "
    "the model's part in the mixture of all that predicts best."
)


@plot()
def plot_comparison(table: pd.DataFrame, baseline: bool = False, *, ax: Axes) -> None:
    """Draw each model's held-out score below the best, with two paired standard errors either way.

    Parameters
    ----------
    table : DataFrame
        elpd_diff and dse.
    baseline : bool
        Draw the unigram model even if it is last of three or more, where it hides the other gaps.
    ax : matplotlib.axes.Axes, optional
        Where to draw. It is returned.
    """
    if not baseline and len(table) > 2 and table.index[-1] == "unigram":
        table = table.iloc[:-1]
    rows = np.arange(len(table))
    ax.axvline(0, color=MUTED, linewidth=0.8, linestyle="dashed")
    ax.errorbar(table["elpd_diff"], rows, xerr=2 * table["dse"], fmt="o", color=ACCENT)
    ax.set_yticks(rows, escape_labels(table.index, 28))
    ax.xaxis.set(major_locator=MaxNLocator(4), major_formatter=StrMethodFormatter("{x:,.10g}"))
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel="elpd, less the best model's", title="Held-out prediction")


def build_comparison_page(
    table: pd.DataFrame, notes: Sequence[str], title: str = "Comparison of models"
) -> Page:
    """The first of `notes`, which states the ranking, is the subtitle."""
    chart = Chart(
        plot_comparison,
        table,
        "Bars reach two standard errors of the paired difference either way.",
        size=(5.2, 1.3 + 0.3 * len(table)),
    )
    blocks: list[Block] = [Table(table, formats=COMPARISON_FORMATS, visible=50), *map(Text, notes[1:]), chart]
    return Page(title, notes[0], sections=[Section("Scores", _LEAD, blocks)])
