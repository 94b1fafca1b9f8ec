"""The sections that only mixtures of fixed components have."""

import pandas as pd

from ppl_hdp.report.cells import HEADINGS, format_percent
from ppl_hdp.report.choquet_plots import plot_path, plot_scree, plot_simplex
from ppl_hdp.report.page import Chart, Section, Table

_PATH_FORMATS = dict.fromkeys(("loss", "excess", "se", "multinomial_loss", "p_value"), "{:.4f}")
_PATH_FORMATS |= dict.fromkeys(("g2", "aic"), "{:,.1f}")


def build_geometry_section(simplex: pd.DataFrame, scree: pd.DataFrame) -> Section:
    caption = "Each document stands at its observed frequencies, so noise puts some outside the hull."
    charts = [Chart(plot_simplex, simplex, caption)]
    if len(scree) > 1:
        charts.append(Chart(plot_scree, scree, "How much of the components a flat picture can show."))
    return Section("Simplex", "The components are the vertices of which every document is a mixture.", charts)


def build_intervals_section(intervals: pd.DataFrame) -> Section:
    formats = dict.fromkeys(("weight", "low", "high", "presence"), format_percent)
    table = Table(intervals, formats=formats, intervals={"weight": ("low", "high")}, search=True)
    lead = "Means and 90% intervals, from the first document on."
    if "presence" in intervals:
        lead += " Presence is the probability that a weight is not 0; rows under 5% are left out."
    return Section("Intervals", lead, [table])


def build_size_section(path: pd.DataFrame) -> Section:
    lead = (
        "Loss is in nats a held-out token, so an excess of 0.01 is about 1% more perplexity than the best "
        "size has. Read off what fewer components would cost."
    )
    return Section(
        "Size", lead, [Chart(plot_path, path), Table(path, formats=_PATH_FORMATS, headings=HEADINGS)]
    )
