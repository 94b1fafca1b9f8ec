"""The tables behind a posterior's plots and report."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.checks import validate_integer
from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.privacy import is_contact_label
from ppl_hdp.diagnostics.rules import MIN_REPRODUCIBLE_AGREEMENT
from ppl_hdp.geometry.projection import principal_components
from ppl_hdp.posterior.groups import group_documents
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.posterior.topic_summaries import rank_terms
from ppl_hdp.report.cells import format_topic_label, get_color
from ppl_hdp.report.layout import compute_map_layout, compute_tree_layout, project_simplex
from ppl_hdp.results.arguments import get_document_values
from ppl_hdp.results.tables import PosteriorTables
from ppl_hdp.themes.quality import link_themes

_WORDS = 8
_LABEL_WORDS = 3
_STACKED_TOPICS = 9
_MAPPED_TOPICS = 50
_TREE_TOPICS = 60
_AXIS_BINS = 10
_FILLER_COLOR = "#8d98a4"


def get_noun(posterior: PosteriorTables) -> str:
    """What the report calls a row of `topics()`."""
    if posterior.corpus.loci is not None:
        return "component"
    return "theme" if hasattr(type(posterior), "members") else posterior._topic_axis


def _get_names(posterior: PosteriorTables) -> dict[Hashable, str]:
    return {topic: group.name for topic, group in posterior._grouping.items() if group.name}


def _build_colors(posterior: PosteriorTables) -> pd.Series:
    indices = [group.color for group in posterior._grouping.values()]
    if posterior.corpus.loci is not None:  # the ancestry plot colors components in their order
        indices = list(range(len(indices)))
    return pd.Series(map(get_color, indices), posterior._ids, name="color")


def build_topics(posterior: PosteriorTables) -> pd.DataFrame:
    """`topics()` with the columns that the report and the plots add."""
    table = posterior.topics(_WORDS).assign(color=_build_colors(posterior))
    if "filler" in table:
        table.loc[table["filler"], "color"] = _FILLER_COLOR
    table["named"] = table.index.isin(list(_get_names(posterior)))
    if (words := _describe_probabilities(posterior)) is not None:
        table["top_words"] = words
        if _is_concentrated(posterior):  # the same few terms would label every topic
            labels = words.str.split(", ").str[:_LABEL_WORDS].str.join(", ")
            table["label"] = table["label"].where(table["named"], labels)
    # One chain has nothing to agree with, which is not the same as disagreeing.
    if table["agreement"].notna().all():
        table["reproducible"] = table["agreement"] >= MIN_REPRODUCIBLE_AGREEMENT
    return table.join(posterior._build_own_topic_columns())


def join_labels(posterior: PosteriorTables, table: pd.DataFrame) -> pd.DataFrame:
    """`table`, which has the column `topic`, with the columns from which plots label and color topics."""
    labels = build_topics(posterior).filter(["top_words", "label", "color", "reproducible", "filler"])
    return table.assign(**{name: values[table["topic"]].array for name, values in labels.items()})


def describe_topics(posterior: PosteriorTables) -> pd.Series:
    """Each topic's name, if it has one besides its id, and its top terms."""
    words = _describe_probabilities(posterior)
    if words is None:
        words = pd.Series(posterior._join_words(np.arange(len(posterior._ids)), _WORDS), posterior._ids)
    for topic, name in _get_names(posterior).items():
        if name != topic:
            words[topic] = f"{name}, {words[topic]}"
    return words.rename("top_words")


def _is_concentrated(posterior: PosteriorTables) -> bool:
    """Whether a few terms make up a topic, as with taxa or votes."""
    indices = np.arange(min(10, len(posterior._ids)))
    return bool(np.median(rank_terms(posterior._mode, indices, _WORDS).probabilities.sum(1)) >= 0.8)


def _describe_probabilities(posterior: PosteriorTables) -> pd.Series | None:
    """The top terms with their probabilities, for components and for concentrated topics."""
    if posterior.corpus.loci is not None or not (
        get_noun(posterior) == "component" or _is_concentrated(posterior)
    ):
        return None
    ranked = rank_terms(posterior._mode, np.arange(len(posterior._ids)), _WORDS)
    descriptions = [
        ", ".join(
            f"{term} ({probability:.{0 if probability >= 0.095 else 1 if probability >= 0.001 else 2}%})"
            for term, probability in zip(posterior._terms[terms], probabilities, strict=True)
            if probability > 0.01 * probabilities[0]
        )
        for terms, probabilities in zip(ranked.terms, ranked.probabilities, strict=True)
    ]
    return pd.Series(descriptions, posterior._ids)


def build_reading_notes(posterior: PosteriorTables) -> list[str]:
    """What a reader of the topics would otherwise puzzle over."""
    first = posterior.top_words(1, select_notable(posterior)[:10])["probability"]
    if len(first) < 10 or posterior.corpus.loci is not None or first.median() < 0.9:
        return []
    return [
        "The largest topics are single terms, because each term varies between documents more than shared "
        "topics explain. For groups of terms that go together, fix a small number: Admixture(5) (--topics 5)."
    ]


def select_notable(posterior: PosteriorTables) -> pd.Index:
    """The ids, largest topic first, without the smallest topics, which together hold 1% of the tokens."""
    shares = posterior.shares.sort_values(ascending=False, kind="stable")
    return shares.index[: np.searchsorted(shares.cumsum(), 0.99) + 1]


def do_few_topics_dominate(posterior: PosteriorTables) -> bool:
    return len(select_notable(posterior)) > 1 and posterior.shares.nlargest(_STACKED_TOPICS).sum() >= 0.6


def name_columns(posterior: PosteriorTables, table: pd.DataFrame) -> pd.DataFrame:
    """A (document, topic) table whose columns are the topics' labels, with their styles in `attrs`."""
    from ppl_hdp.report.style import build_topic_styles

    topics = build_topics(posterior).loc[table.columns]
    names = [
        topic if isinstance(topic, str) else format_topic_label(topic, topics["label"][topic])
        for topic in table
    ]
    named = table.set_axis(names, axis=1)
    named.attrs = {"styles": dict(zip(names, build_topic_styles(topics).values(), strict=True))}
    return named


def build_largest_proportions(posterior: PosteriorTables) -> pd.DataFrame:
    return name_columns(posterior, posterior.doc_topic[select_notable(posterior)[:_STACKED_TOPICS]])


def build_topic_map(posterior: PosteriorTables, top: int = _MAPPED_TOPICS) -> pd.DataFrame:
    return compute_map_layout(posterior.topic_distances(select_notable(posterior)[:top])).join(
        build_topics(posterior)
    )


def build_tree(posterior: PosteriorTables, top: int = _TREE_TOPICS) -> pd.DataFrame:
    """The nodes of the dendrogram of the first `top` topics: for themes, that of `Themes.tree`."""
    topics = build_topics(posterior).head(validate_integer("top", top))
    nodes = compute_tree_layout(link_themes(Mode.topic_word(posterior._mode, np.arange(len(topics)))))
    leaves = topics.filter(["share", "label", "color", "reproducible", "filler"]).rename_axis("topic")
    return nodes.join(leaves.reset_index().astype({"topic": object}))


def build_simplex(posterior: PosteriorTables) -> pd.DataFrame:
    points = project_simplex(posterior.topic_word, posterior._term_counts, label_documents(posterior.corpus))
    points.loc[points["kind"] == "component", "color"] = build_topics(posterior)["color"].to_numpy()
    return points


def build_scree(posterior: PosteriorTables) -> pd.DataFrame:
    variance = posterior._build_own_tables().get("scree")
    if variance is None:
        variance = pd.DataFrame({"explained": principal_components(posterior.topic_word, 1).explained})
    directions = pd.RangeIndex(1, len(variance) + 1, name="direction")
    return variance.assign(cumulative=variance["explained"].cumsum()).set_axis(directions)


def get_path(posterior: PosteriorTables) -> pd.DataFrame:
    if (path := posterior._build_own_tables().get("path")) is None:
        raise ValueError("only a richest cheap model chosen by pruning has the plot 'path'")
    return path.copy()


def get_series(posterior: PosteriorTables, quantity: str) -> np.ndarray:
    known = posterior.diagnose().series
    if quantity not in known:
        raise ValueError(f"there is no quantity {quantity!r}; choose from {', '.join(known)}")
    return known[quantity]


def validate_columns(corpus: Corpus, by: str | list[str] | None) -> list[str]:
    """The distinct metadata columns in `by`. A report shows no other: they may hold personal data."""
    names = [] if by is None else [by] if isinstance(by, str) else list(by)
    for name in names:
        get_document_values(name, corpus.metadata)
    return list(dict.fromkeys(names))


def build_document_groups(corpus: Corpus, by: Any) -> pd.Series:
    groups = group_documents(get_document_values(by, corpus.metadata), _AXIS_BINS)
    return pd.Series(pd.Index(groups.names)[groups.codes], name=by if isinstance(by, str) else "group")


def label_documents(corpus: Corpus, rows: Any = slice(None)) -> pd.Index:
    """The documents' labels, with the row number in place of contact details."""
    numbers = np.arange(len(corpus))[rows]
    labels = zip(numbers, corpus.documents[rows], strict=True)
    return pd.Index(
        [f"row {number}" if is_contact_label(label) else label for number, label in labels], name="document"
    )
