"""The sections of a fit's report, each made from tables."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from ppl_hdp.posterior.alignment import MAJOR_SHARE
from ppl_hdp.report import plots
from ppl_hdp.report.blocks import Block, Chart, EntryList, Table, Text
from ppl_hdp.report.cells import HEADINGS, SUMMARY_FORMATS, TOPIC_FORMATS
from ppl_hdp.report.chain_plots import build_rank_table, build_trace_table
from ppl_hdp.report.page import Section

_MAX_TRACES = 5
_TOPIC_COLUMNS = (
    *("label", "top_words", "theme", "share", "low", "high"),
    *("agreement", "recurrence", "r_hat", "coherence", "exclusivity"),
)
_COUNTS_CAPTION = (
    "num_topics counts the topics with any token in one draw, and num_major_topics those with "
    f"{MAJOR_SHARE:.1%} of the tokens or more. They are means over draws, so they differ from the number of "
    "rows in the table of topics."
)
_TRACE_CAPTIONS = {
    "log_predictive": "How well the other tokens predict each one: the measure of fit.",
    "num_topics": "Topics with any tokens. The count is loose, since tiny topics come and go.",
    "alpha": "Small: each document keeps to a few topics.",
    "beta": "Small: each topic keeps to a few terms.",
    "gamma": "Large: a long tail of small topics.",
}


def build_topics_table(
    topics: pd.DataFrame, noun: str = "topic", details: Mapping[Hashable, Sequence[EntryList]] | None = None
) -> Table:
    frame = topics.filter(_TOPIC_COLUMNS).dropna(axis=1, how="all").rename_axis(noun)
    # Themes are read by their labels. Any other label only repeats the top terms, unless it is a name.
    has_labels = noun == "theme" and not all(
        map(str.startswith, frame["top_words"], frame["label"], strict=True)
    )
    is_id = frame["label"] == frame.index
    if has_labels or (topics["named"] & ~is_id).any():
        frame.loc[is_id, "label"] = ""
    else:
        frame = frame.drop(columns="label")
    disputed = ~topics["reproducible"] if "reproducible" in topics else pd.Series(False, topics.index)
    flags = pd.DataFrame({"filler": topics.get("filler", False), "disputed": disputed})
    flags = flags.loc[:, flags.any()]
    return Table(
        frame.join(flags).rename_axis(noun),
        formats=TOPIC_FORMATS,
        intervals={"share": ("low", "high")} if topics["low"].notna().all() else {},
        headings=HEADINGS | {"label": "label and top terms"},
        second_lines={"label": "top_words"} if "label" in frame else {},
        badges={frame.columns[0]: flags.columns.tolist()},
        search=len(topics) > 1,
        visible=40 if noun == "theme" else 15,
        limit=2000,
        anchor=noun,
        details=details or {},
        colors=topics["color"].tolist(),
        muted=disputed.tolist(),
        hide_muted=f"Only {noun}s that the chains agree on",
    )


def build_documents_section(proportions: pd.DataFrame, groups: pd.Series | None, noun: str) -> Section:
    lead = f"Each bar is one document's proportions of the largest {noun}s. Similar documents are adjacent."
    title = "Documents" if groups is None else f"Documents by {groups.name}"
    return Section("Documents", lead, [Chart(plots.plot_documents, proportions, groups=groups, title=title)])


def build_chains_section(summary: pd.DataFrame, series: Mapping[str, np.ndarray]) -> Section:
    lead = (
        "These quantities do not depend on how topics are numbered. Chains that have converged overlap and "
        "have level ranks; the usual aim is R-hat at most 1.01 and ESS of 400. Chains in different modes run "
        "level but apart. Chains that still climb or fall need more warm-up."
    )
    columns = ["mean", "low", "high", "mcse", "ess_bulk", "ess_tail", "r_hat", "drifting"]
    table = Table(
        summary.filter(columns),
        _COUNTS_CAPTION * ("num_topics" in summary.index),
        formats=SUMMARY_FORMATS,
        intervals={"mean": ("low", "high")},
        bars=False,
        headings=HEADINGS,
    )
    blocks: list[Block] = [table]
    varying = [name for name, draws in series.items() if np.ptp(draws) > 0]
    # The joint density is no measure of fit, so it and the derived counts give way first.
    varying.sort(key=lambda name: name in ("log_joint", "num_major_topics", "effective_topics"))
    for name in varying[:_MAX_TRACES]:
        blocks.append(
            Chart(
                plots.plot_trace,
                build_trace_table(series[name]),
                _TRACE_CAPTIONS.get(name, ""),
                quantity=name,
            )
        )
        if len(series[name]) > 1:
            blocks.append(Chart(plots.plot_ranks, build_rank_table(series[name]), quantity=name))
    return Section("Chains", lead, blocks)


def build_quantiles_section(quantiles: pd.DataFrame) -> Section:
    lead = (
        "Lists of the largest topics flatter a fit. Of all topics with at least 100 tokens, these are the "
        "five nearest to each quantile of size."
    )
    formats = TOPIC_FORMATS | {"quantile": "{:.0%}"}
    table = Table(quantiles, formats=formats, headings=HEADINGS, visible=25)
    return Section("Quantile summary", lead, [table if len(quantiles) else Text("No topic is that large.")])


def build_checks_section(checks: pd.DataFrame) -> Section:
    lead = (
        "Statistics of a sample of the documents, beside the same of documents simulated from the fit. With "
        "much data even a slight gap has an extreme p-value, so only a gap of over 10% counts as a misfit: "
        "something that the model does not capture, however well its chains ran."
    )
    table = Table(
        checks.rename(index=lambda name: name.replace("_", " ")),
        formats=dict.fromkeys(("observed", "replicated", "low", "high"), SUMMARY_FORMATS["mean"]),
        intervals={"replicated": ("low", "high")},
        bars=False,
        headings=HEADINGS,
    )
    return Section("Predictive checks", lead, [table, Chart(plots.plot_checks, checks)])
