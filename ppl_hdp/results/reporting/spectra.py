"""The tables and sections of spectra and exposures."""

import math
from typing import Any

import pandas as pd

from ppl_hdp.report.blocks import Block, Chart, Table
from ppl_hdp.report.document_plots import OTHERS, plot_exposures
from ppl_hdp.report.page import Section
from ppl_hdp.report.spectrum_plots import MAX_CHANNELS, order_mutation_channels, plot_spectrum
from ppl_hdp.results.arguments import TopicIds
from ppl_hdp.results.matching import match_topics, read_components
from ppl_hdp.results.reporting import tables
from ppl_hdp.results.tables import PosteriorTables

_MAX_TOPICS = 30
_PANELS_PER_CHART = 6


def has_mutation_channels(posterior: PosteriorTables) -> bool:
    terms = posterior._terms
    return len(terms) <= MAX_CHANNELS and order_mutation_channels(terms.astype(str)) is not None


def build_spectrum(
    posterior: PosteriorTables, topics: TopicIds = None, catalog: Any = None, prob: float = 0.9
) -> pd.DataFrame:
    """A row for each topic and term, in the vocabulary's order."""
    terms = posterior._terms
    if len(terms) > MAX_CHANNELS:
        raise ValueError(f"a spectrum shows at most {MAX_CHANNELS} terms, but this fit has {len(terms):,}")
    if topics is None and len(posterior._ids) > _MAX_TOPICS:
        topics = tables.select_notable(posterior)[:_MAX_TOPICS]
    ranked = posterior.top_words(len(terms), topics, prob).drop_duplicates(["topic", "term"])
    index = pd.MultiIndex.from_product([ranked["topic"].unique(), terms], names=["topic", "term"])
    table = ranked.set_index(["topic", "term"]).reindex(index).drop(columns="rank").reset_index()
    table = tables.join_labels(posterior, table).drop(columns="top_words")
    if catalog is None:
        return table
    table = table.join(match_topics(posterior, catalog)[["partner", "cosine"]], on="topic")
    components = read_components(catalog, terms)
    if components.index.has_duplicates:
        raise ValueError("catalog must name each component once")
    components = components.div(components.sum(axis=1), axis=0).reindex(columns=terms, fill_value=0)
    rows = components.index.get_indexer(table["partner"])
    return table.assign(catalog=components.to_numpy()[rows, terms.get_indexer(table["term"])])


def build_exposures(posterior: PosteriorTables, unit: str = "counts") -> pd.DataFrame:
    """(document, topic), with the smallest topics summed as "others"."""
    if unit not in ("counts", "shares"):
        raise ValueError(f"unit must be 'counts' or 'shares', not {unit!r}")
    proportions = posterior.doc_topic
    shown = proportions.columns[(proportions.max() >= 0.01).to_numpy()]
    shown = posterior.shares[shown].nlargest(_MAX_TOPICS).index
    table = tables.name_columns(posterior, proportions[shown])
    if len(shown) < proportions.shape[1]:
        table[OTHERS] = proportions.drop(columns=shown).sum(axis=1).to_numpy()
    return table * posterior._lengths[:, None] if unit == "counts" else table


def build_spectra_section(posterior: PosteriorTables, catalog: Any) -> Section:
    table = build_spectrum(posterior, catalog=catalog)
    noun = tables.get_noun(posterior)
    is_mutations = has_mutation_channels(posterior)
    lead = f"Each {noun}'s probabilities, on its own scale."
    if (table["high"] > table["low"]).any():
        lead += " Lines are 90% intervals."
    if catalog is not None:
        lead += " The closest component of the catalog is mirrored below each."
    if (count := table["topic"].nunique()) < len(posterior._ids):
        lead += f" These are the {count} largest of {len(posterior._ids):,}."
    chart_indices = pd.factorize(table["topic"])[0] * math.ceil(count / _PANELS_PER_CHART) // count
    charts = [Chart(plot_spectrum, rows.reset_index(drop=True)) for _, rows in table.groupby(chart_indices)]
    return Section("Spectra" if is_mutations else "Profiles", lead, charts)


def build_matches_section(posterior: PosteriorTables, catalog: Any) -> Section:
    matches = match_topics(posterior, catalog).drop(columns="partner").rename_axis(tables.get_noun(posterior))
    table = Table(
        matches,
        formats={"cosine": "{:.3f}"},
        headings={"partner_label": "closest in the catalog"},
        search=len(matches) > 15,
        visible=_MAX_TOPICS,
    )
    return Section("Matches", "A match is mutual if no other row is closer to that component.", [table])


def build_exposures_section(posterior: PosteriorTables, groups: pd.Series | None) -> Section:
    labels = tables.label_documents(posterior.corpus)
    charts: list[Block] = []
    for unit, title in (("counts", "Mutations"), ("shares", "Shares of the mutations")):
        exposures = build_exposures(posterior, unit).set_axis(labels)
        charts.append(Chart(plot_exposures, exposures, groups=groups, title=title, unit=unit))
    return Section(
        "Exposures", "Each bar is one sample's mutations, divided by its estimated proportions.", charts
    )
