"""The report's sections on themes, topics or components."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.privacy import redact_contacts
from ppl_hdp.diagnostics.rules import MIN_REPRODUCIBLE_AGREEMENT
from ppl_hdp.report import plots
from ppl_hdp.report.blocks import Block, Chart, Entry, EntryList, Hotspot
from ppl_hdp.report.cells import format_line, format_percent
from ppl_hdp.report.fit_sections import build_topics_table
from ppl_hdp.report.page import Section
from ppl_hdp.results.reporting import tables
from ppl_hdp.results.tables import PosteriorTables

_TERM_COUNT = 10
_DETAILED_TOPICS = 200
_LISTED_MEMBERS = 6
_LISTED_FINE_TOPICS = 400
_EXCERPT_LENGTH = 150  # characters, before "read on"
_MAX_TREE_TOPICS = 60
_MAX_NARROW_MAP_TOPICS = 15
_MAX_DENSITY = 0.3
_QUALITY_CAPTION = (
    "Coherence (−1 to 1): how often the top terms occur together. Exclusivity (0 to 1): how far they are "
    "specific to this row."
)

type Details = dict[Hashable, list[EntryList]]


def build_topics_section(posterior: PosteriorTables, topics: pd.DataFrame) -> Section:
    noun = tables.get_noun(posterior)
    is_themes = noun == "theme"
    details = build_topic_details(posterior, posterior._ids[:_DETAILED_TOPICS], 4)
    if (members := _find_members(posterior)) is not None:
        for theme, rows in members.groupby("theme"):
            details.setdefault(theme, []).append(_list_members(rows))
    # In a dense table all terms occur together, and coherence is 0.
    has_counts = posterior.has_documents and posterior.counts_terms and len(posterior._terms) > _TERM_COUNT
    if has_counts and posterior._term_counts.nnz < _MAX_DENSITY * np.prod(posterior.corpus.shape):
        topics = topics.join(posterior.topic_quality(_TERM_COUNT))
    table = build_topics_table(topics, noun, details)
    caption = "R-hat above 1.01: the chains give the topic somewhat different shares. " * (
        "r_hat" in table.frame
    )
    blocks: list[Block] = [replace(table, caption=caption + _QUALITY_CAPTION * ("coherence" in topics))]
    if len(topics) > 20 and not is_themes:
        blocks += _build_size_charts(topics)
    order = "Largest first, filler (common words of no subject) last. " if "filler" in table.frame else ""
    lead = f"{getattr(posterior, 'reason', '') * is_themes} {order}Click a {noun} for its terms"
    lead += " and typical documents." if posterior.has_documents else "."
    return Section(f"{noun.title()}s", lead, blocks, _define_columns(posterior, table.frame, noun))


def build_fine_topics_section(themes: PosteriorTables) -> Section | None:
    """The largest fine topics, and all that the themes' details link to."""
    fine = themes._get_fine_topics()
    if fine is None or (members := _find_members(themes)) is None:
        return None
    linked = members.groupby("theme").head(_LISTED_MEMBERS).index
    topics = (
        tables.build_topics(fine).join(members["theme"].astype(object)).drop(columns="r_hat", errors="ignore")
    )
    colors = tables.build_topics(themes)["color"]
    topics["color"] = topics["theme"].map(colors).fillna("gray")
    listed = topics[(np.arange(len(topics)) < _LISTED_FINE_TOPICS) | topics.index.isin(linked)]
    table = build_topics_table(listed, "topic", build_topic_details(fine, linked, 2))
    lead = (
        f"The themes summarise the model's {len(topics):,} topics, which predict well but vary more from run "
        "to run. Each has the color of its theme."
    )
    if len(listed) < len(topics):
        lead += (
            f" These {len(listed):,} hold {listed['share'].sum():.0%} of the tokens; report(fine=True) "
            "(--fine) gives them a report of their own."
        )
    charts = _build_size_charts(topics) if len(topics) > 20 else []
    return Section("Fine topics", lead, [replace(table, links={"theme": "theme"}, visible=10), *charts])


def build_similarity_section(posterior: PosteriorTables) -> Section:
    noun = tables.get_noun(posterior)
    points = tables.build_topic_map(posterior)
    has_tree = noun == "theme" and len(posterior._ids) <= _MAX_TREE_TOPICS
    charts = []
    size = (10.0, 6.4) if len(points) > _MAX_NARROW_MAP_TOPICS else (5.2, 4.0)
    if has_tree:
        nodes = tables.build_tree(posterior)
        leaves = nodes.dropna(subset="topic").set_index("topic")
        hotspots = _build_hotspots(leaves.rename(columns={"distance": "x", "position": "y"}), noun)
        caption = "Tree: themes that join early use similar terms, and are the first candidates for merge()."
        charts.append(Chart(plots.plot_tree, nodes, caption, hotspots=hotspots))
    caption = f"Map of {len(points)} {noun}s: neighbours use similar terms; long distances mean nothing."
    charts.append(
        Chart(plots.plot_topic_map, points, caption, size=size, hotspots=_build_hotspots(points, noun))
    )
    lead = "Larger discs hold more tokens. Click one to open it."
    if not points.get("reproducible", pd.Series([True])).all():
        lead += " The chains disagree on the hollow ones."
    return Section("Tree and map" if has_tree else f"{noun.title()} map", lead, charts)


def build_topic_details(posterior: PosteriorTables, ids: pd.Index, document_count: int) -> Details:
    """The lists that open under each topic: its top terms, its distinctive ones and its typical documents."""
    has_frex = tables.get_noun(posterior) == "theme"
    top_terms: dict[Hashable, list[Entry]] = {topic: [] for topic in ids}
    distinctive_terms: dict[Hashable, list[Entry]] = {topic: [] for topic in ids}
    documents: dict[Hashable, list[Entry]] = {topic: [] for topic in ids}
    for row in posterior.top_words(_TERM_COUNT, ids).query("probability >= 1e-4").itertuples():
        note = format_percent(row.probability)
        if row.high > row.low:
            note += f" ({format_percent(row.low)} to {format_percent(row.high)})"
        top_terms[row.topic].append(Entry(format_line(row.term, 60), note))
    ranked = posterior.top_words(_TERM_COUNT, ids, method="frex" if has_frex else "distinctive")
    frequencies = pd.Series(posterior._mode.term_frequencies, posterior._terms)[ranked["term"]].to_numpy()
    ranked["lift"] = ranked["probability"] / np.where(frequencies > 0, frequencies, np.inf)
    for row in ranked.query("lift > 1.2 and score > 0").itertuples():
        note = f"{row.lift:,.{int(row.lift < 10)}f}× as common"
        distinctive_terms[row.topic].append(Entry(format_line(row.term, 60), note))
    if posterior.has_documents:
        typical = posterior.typical_documents(document_count, ids)
        for topic, entry in zip(
            typical["topic"], _describe_documents(posterior.corpus, typical), strict=True
        ):
            documents[topic].append(entry)
    title = "Frequent and exclusive (FREX)" if has_frex else "Distinctive terms"
    return {
        topic: [
            EntryList("Top terms", top_terms[topic]),
            EntryList(title, distinctive_terms[topic]),
            EntryList("Typical documents", documents[topic], "documents"),
        ]
        for topic in ids
    }


def _define_columns(posterior: PosteriorTables, topics: pd.DataFrame, noun: str) -> dict[str, str]:
    definitions = {"share": "Of all tokens, with a 90% interval."} if "low" in topics else {}
    if "agreement" in topics:
        definitions["share"] = "Of all tokens, with a 90% interval that includes the spread between chains."
        definitions["agreement"] = (
            f"Would another run give this {noun}? 1 if all chains found the same. Below "
            f"{MIN_REPRODUCIBLE_AGREEMENT} it is disputed: do not quote it."
        )
    elif posterior.num_chains == 1 and definitions and noun != "component":
        definitions["share"] += " With one chain the interval is too narrow, since other runs differ."
    if "recurrence" in topics:
        definitions["recurrence"] = (
            "Would other documents give it? Its overlap (0 to 1) between two disjoint halves of the "
            "documents: low values depend on this sample."
        )
    return definitions


def _find_members(posterior: PosteriorTables) -> pd.DataFrame | None:
    """Each fine topic's theme, share and label, largest first."""
    if (fine := posterior._get_fine_topics()) is None:
        return None
    members = pd.concat([getattr(posterior, "members"), fine.shares, fine.labels], axis=1, join="inner")  # noqa: B009
    return members.sort_values("share", ascending=False, kind="stable")


def _list_members(members: pd.DataFrame) -> EntryList:
    entries = [
        Entry(format_line(f"{row.Index}: {row.label}", 60), format_percent(row.share), f"topic-{row.Index}")
        for row in members.head(_LISTED_MEMBERS).itertuples()
    ]
    count = f" ({len(entries)} of {len(members):,})" if len(members) > len(entries) else ""
    return EntryList(f"Fine topics{count}", entries)


def _build_size_charts(topics: pd.DataFrame) -> list[Chart]:
    caption = "The chains disagree on the hollow bars." * (
        not np.all(topics.head(15).get("reproducible", True))
    )
    return [
        Chart(plots.plot_shares, topics.head(15), caption),
        Chart(
            plots.plot_sizes, topics.filter(["tokens", "reproducible"]).round(1), "Both axes are logarithmic."
        ),
    ]


def _build_hotspots(points: pd.DataFrame, noun: str) -> list[Hotspot]:
    return [
        Hotspot(
            row.x, row.y, f"{row.Index} ({format_percent(row.share)}): {row.label}", f"{noun}-{row.Index}"
        )
        for row in points.itertuples()
    ]


def _describe_documents(corpus: Corpus, typical: pd.DataFrame) -> Iterator[Entry]:
    """Each document's label and proportion, with an excerpt or else its top terms."""
    rows = typical["row"].to_numpy()
    labels = map(format_line, tables.label_documents(corpus, rows))
    for row, label, proportion in zip(rows, labels, typical["proportion"], strict=True):
        if corpus.excerpts is not None:
            text = format_line(redact_contacts(str(corpus.excerpts[row])))
        else:
            cells = corpus.counts[row]
            text = ", ".join(map(format_line, corpus.terms[cells.indices[np.argsort(-cells.data)[:8]]]))
        split = len(text)
        if split > 1.3 * _EXCERPT_LENGTH:
            split = max(text.rfind(" ", 0, _EXCERPT_LENGTH), 0) or _EXCERPT_LENGTH
        name = f"document {label}" if label[:1].isdigit() else label
        yield Entry(name, f"{proportion:.0%}", excerpt=text[:split], continuation=text[split:])
