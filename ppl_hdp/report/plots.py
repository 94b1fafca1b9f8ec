"""Every plot of the report. Each takes a table and an optional `ax`, and returns the axes."""

from ppl_hdp.report.ancestry_plots import plot_ancestry
from ppl_hdp.report.chain_plots import plot_checks, plot_ranks, plot_trace
from ppl_hdp.report.choquet_plots import plot_hull_growth, plot_path, plot_scree, plot_simplex
from ppl_hdp.report.comparison import plot_comparison
from ppl_hdp.report.document_plots import plot_documents, plot_exposures
from ppl_hdp.report.effect_plots import plot_effects, plot_trend
from ppl_hdp.report.prevalence_plots import plot_prevalence, plot_prevalence_grid
from ppl_hdp.report.spectrum_plots import plot_spectrum
from ppl_hdp.report.topic_plots import plot_shares, plot_sizes, plot_topic_map, plot_tree

__all__ = [
    "plot_ancestry",
    "plot_checks",
    "plot_comparison",
    "plot_documents",
    "plot_effects",
    "plot_exposures",
    "plot_hull_growth",
    "plot_path",
    "plot_prevalence",
    "plot_prevalence_grid",
    "plot_ranks",
    "plot_scree",
    "plot_shares",
    "plot_simplex",
    "plot_sizes",
    "plot_spectrum",
    "plot_topic_map",
    "plot_trace",
    "plot_tree",
    "plot_trend",
]
