"""The labelled tables of a `Posterior`, which its plots, exports and reports read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_hdp.checks import validate_integer
from ppl_hdp.data.corpus import Corpus
from ppl_hdp.diagnostics.document_fit import FitSummary, compute_document_fit, summarize_fit
from ppl_hdp.diagnostics.genotype_checks import run_genotype_checks
from ppl_hdp.diagnostics.predictive_checks import run_predictive_checks
from ppl_hdp.diagnostics.verdict import Diagnosis
from ppl_hdp.posterior import topic_summaries
from ppl_hdp.posterior.estimates import Estimates
from ppl_hdp.posterior.intervals import compute_interval_levels
from ppl_hdp.posterior.loci import LocusMode
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.results.arguments import TopicIds, find_document_rows, find_topic_indices
from ppl_hdp.results.grouping import Grouping, TopicGroup, build_membership

_LABEL_WORDS = 3


class Headline(NamedTuple):
    """The top of a report."""

    title: str
    subtitle: str
    verdict: str
    sentences: list[str]
    facts: Mapping[str, str]


class PosteriorTables(ABC):
    """A subclass gives `corpus`, `_fitted`, `diagnose`, `describe` and `_build_headline`."""

    corpus: Corpus
    num_chains = 0
    has_documents = True
    counts_terms = True  # False where the data count the components' labels
    _topic_axis = "topic"

    @property
    @abstractmethod
    def _fitted(self) -> Estimates:
        """The estimates before any `merge` or `drop`."""

    @abstractmethod
    def diagnose(self) -> Diagnosis:
        """What can be relied on: a verdict with its reason, and the numbers behind it."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The settings and sizes of the fit, as plain values."""

    @abstractmethod
    def _build_headline(self) -> Headline: ...

    @cached_property
    def topic_word(self) -> pd.DataFrame:
        """(topic, term): each topic's posterior mean distribution over the terms."""
        return pd.DataFrame(self._mode.topic_word(), self._ids, self._terms, copy=False)

    @cached_property
    def doc_topic(self) -> pd.DataFrame:
        """(document, topic): each document's posterior mean proportions."""
        return pd.DataFrame(self._mode.doc_topic(), self._documents, self._ids, copy=False)

    @property
    def shares(self) -> pd.Series:
        """Each topic's share of the corpus: the documents' proportions, averaged by their lengths."""
        return pd.Series(self._mode.shares, self._ids, name="share", copy=True)

    @property
    def labels(self) -> pd.Series:
        """Each topic's name: its own, one given by `rename`, or else its most distinctive terms."""
        words = self._join_words(np.arange(len(self._ids)), _LABEL_WORDS, "distinctive")
        names = [group.name or text for group, text in zip(self._grouping.values(), words, strict=True)]
        return pd.Series(names, self._ids, name="label")

    def topics(self, words: int = 8, prob: float = 0.9) -> pd.DataFrame:
        """Describe each topic in one row.

        Parameters
        ----------
        words : int
            The number of top words.
        prob : float
            The probability of the interval.

        Returns
        -------
        DataFrame
            `share` with its interval `low` to `high`, mean `tokens`, `agreement` between chains (0 to 1),
            `top_words` and `label`. A column that the fit cannot estimate is NaN.
        """
        bounds = self._estimates.compute_share_quantiles(self._lengths, compute_interval_levels(prob))
        columns = {
            **build_interval_columns("share", self._mode.shares, bounds),
            "tokens": self._mode.tokens,
            "agreement": self._estimates.agreement,
            "top_words": self._join_words(np.arange(len(self._ids)), words),
            "label": self.labels,
        }
        return pd.DataFrame(columns, self._ids)

    def top_words(
        self, words: int = 10, topics: TopicIds = None, prob: float = 0.9, method: str = "probability"
    ) -> pd.DataFrame:
        """Rank each topic's terms.

        Parameters
        ----------
        words : int
            The number of terms a topic.
        topics : topic id or list of them, optional
            All topics by default.
        prob : float
            The probability of the intervals.
        method : {"probability", "frex", "lift", "distinctive"}
            Rank by probability; by the harmonic mean of the ranks of frequency and exclusivity; by the ratio
            to the term's overall frequency; or by probability times squared log lift, as `labels` does.

        Returns
        -------
        DataFrame
            `topic`, `rank`, `term`, and `probability` with its interval over the chains that have the topic.
            The other methods add their `score`.
        """
        indices = find_topic_indices(topics, self._ids)
        ranked = topic_summaries.rank_terms(self._mode, indices, validate_integer("words", words), method)
        terms = ranked.terms.ravel()
        levels = compute_interval_levels(prob)
        bounds = self._estimates.compute_word_quantiles(indices.repeat(ranked.terms.shape[1]), terms, levels)
        columns = {"term": self._terms.array.take(terms)}
        columns |= build_interval_columns("probability", ranked.probabilities, bounds)
        if method != "probability":
            columns["score"] = ranked.scores.ravel()
        return build_ranked_table(self._ids[indices], ranked.terms, **columns)

    def proportions(self, documents: Any = None, top: int | None = 5, prob: float = 0.9) -> pd.DataFrame:
        """List each document's largest proportions.

        Parameters
        ----------
        documents : label or list of labels, optional
            All documents by default.
        top : int or None
            The number of topics a document; None gives all.
        prob : float
            The probability of the intervals.

        Returns
        -------
        DataFrame
            `document`, `topic`, `proportion`, `low` and `high`.
        """
        rows = find_document_rows(documents, self._documents)
        top = None if top is None else validate_integer("top", top)
        topics, proportions = topic_summaries.rank_topics(self._mode, rows, top)
        rows = np.repeat(rows, topics.shape[1])
        topics = topics.ravel()
        bounds = self._estimates.compute_proportion_quantiles(rows, topics, compute_interval_levels(prob))
        labels = {"document": self._documents[rows], "topic": self._ids[topics]}
        return pd.DataFrame(labels | build_interval_columns("proportion", proportions, bounds))

    def topic_quality(self, words: int = 10) -> pd.DataFrame:
        """Score each topic's top words.

        Parameters
        ----------
        words : int
            The number of top words.

        Returns
        -------
        DataFrame
            `coherence` (NPMI, −1 to 1) and `exclusivity` (0 to 1).
        """
        indices = np.arange(len(self._ids))
        terms = topic_summaries.rank_terms(self._mode, indices, validate_integer("words", words)).terms
        columns = {
            "coherence": topic_summaries.compute_coherence(self._term_counts, terms),
            "exclusivity": topic_summaries.compute_exclusivity(self._mode, terms),
        }
        return pd.DataFrame(columns, self._ids)

    def typical_documents(self, documents: int = 3, topics: TopicIds = None) -> pd.DataFrame:
        """Find the documents in which each topic has its largest proportions.

        Parameters
        ----------
        documents : int
            The number of documents a topic.
        topics : topic id or list of them, optional
            All topics by default.

        Returns
        -------
        DataFrame
            `topic`, `rank`, `document`, its `row`, the `proportion` and, for texts, an `excerpt`.
        """
        indices = find_topic_indices(topics, self._ids)
        count = validate_integer("documents", documents)
        ranked, proportions = topic_summaries.rank_documents(self._mode, indices, count)
        rows = ranked.ravel()
        columns = {"document": self._documents[rows], "row": rows, "proportion": proportions.ravel()}
        if self.corpus.excerpts is not None:
            columns["excerpt"] = self.corpus.excerpts[rows]
        return build_ranked_table(self._ids[indices], ranked, **columns)

    def topic_distances(self, topics: TopicIds = None) -> pd.DataFrame:
        """Compare the topics' distributions over terms.

        Parameters
        ----------
        topics : list of topic ids, optional
            All topics by default.

        Returns
        -------
        DataFrame
            (topic, topic) Hellinger distances, from 0 to 1.
        """
        indices = find_topic_indices(topics, self._ids)
        locus_count = 1 if self.corpus.genotypes is None else self.corpus.genotypes.locus_count
        distances = topic_summaries.compute_hellinger_distances(self._mode.topic_word(indices) / locus_count)
        return pd.DataFrame(distances, self._ids[indices], self._ids[indices])

    def quantile_summary(self, words: int = 8, topics: int = 5, min_tokens: float = 100) -> pd.DataFrame:
        """Show the topics nearest to the 100, 75, 50, 25 and 5% quantiles of size.

        Parameters
        ----------
        words : int
            The number of top words.
        topics : int
            The number of topics at each quantile. With few topics, one can stand at several.
        min_tokens : float
            Smaller topics are left out.

        Returns
        -------
        DataFrame
            `quantile`, `topic`, `tokens` and `top_words`.
        """
        tokens = np.round(self._mode.tokens).astype(int)
        count = validate_integer("topics", topics)
        indices, quantiles = topic_summaries.find_topics_near_quantiles(tokens, count, min_tokens)
        columns = {"quantile": quantiles, "topic": self._ids[indices], "tokens": tokens[indices]}
        return pd.DataFrame(columns | {"top_words": self._join_words(indices, words)})

    def predictive_checks(self) -> pd.DataFrame:
        """Compare statistics of the data with those of data simulated from the fit.

        Returns
        -------
        DataFrame
            `observed`, `replicated` with its interval, `p_value` and `misfit`, a row for each statistic.
        """
        return self._checks.copy()

    def document_fit(self, documents: Any = None) -> pd.DataFrame:
        """Compare each document's counts with their reconstruction. `merge` and `drop` do not change it.

        Parameters
        ----------
        documents : label or list of labels, optional
            All documents by default.

        Returns
        -------
        DataFrame
            `tokens`; the `cosine` between the two; the `expected_cosine` under the likelihood's noise at that
            length; `error_ratio`, the squared sine over its expectation, near 1 for a good fit; and `misfit`.
        """
        self._require_term_counts()
        rows = find_document_rows(documents, self._documents)
        return compute_document_fit(self._fitted.mode, self.corpus, rows)

    @cached_property
    def _fit_summary(self) -> FitSummary:
        return summarize_fit(self._fitted.mode, self.corpus) if self.counts_terms else FitSummary()

    @cached_property
    def _checks(self) -> pd.DataFrame:
        if self.corpus.genotypes is not None and self.has_documents:
            return run_genotype_checks(self._fitted.mode, self.corpus.genotypes)
        return run_predictive_checks(self._fitted, self._term_counts)

    @cached_property
    def _grouping(self) -> Grouping:
        return self._build_default_grouping()

    def _build_default_grouping(self) -> Grouping:
        names = self._find_known_names(self._fitted.mode)
        return {
            topic: TopicGroup((index,), index, topic if isinstance(topic, str) else names.get(index))
            for index, topic in enumerate(self._fitted_ids)
        }

    def _find_known_names(self, mode: Mode) -> dict[int, str]:
        """The names of the model's known components among the topics of `mode`, by index."""
        return {}

    @property
    def _fitted_ids(self) -> pd.Index:
        return pd.RangeIndex(len(self._fitted.mode.shares))

    @cached_property
    def _ids(self) -> pd.Index:
        ids = pd.Index(list(self._grouping))
        return (self._fitted_ids if ids.equals(self._fitted_ids) else ids).rename(self._topic_axis)

    @cached_property
    def _estimates(self) -> Estimates:
        membership = build_membership(self._grouping, len(self._fitted_ids))
        estimates = self._fitted if membership is None else self._fitted.regroup(membership, self._lengths)
        if self.corpus.genotypes is None:
            return estimates
        return replace(estimates, mode=LocusMode.from_mode(estimates.mode, self.corpus.genotypes))

    @property
    def _mode(self) -> Mode:
        return self._estimates.mode

    @cached_property
    def _lengths(self) -> np.ndarray:
        return self.corpus.lengths.astype(float)

    @property
    def _terms(self) -> pd.Index:
        return self.corpus.terms

    @property
    def _documents(self) -> pd.Index:
        self._require_documents()
        return self.corpus.documents

    @property
    def _term_counts(self) -> Any:
        """The (document, term) counts that the topics describe."""
        self._require_term_counts()
        return self.corpus.counts

    def _require_term_counts(self) -> None:
        self._require_documents()
        if not self.counts_terms:
            raise ValueError("this needs counts of terms, but the fit observed the components' labels")
        self.corpus.require_counts("this summary of terms")

    def _describe_corpus(self) -> dict[str, int]:
        return {"documents": len(self.corpus), "terms": len(self._terms), "tokens": int(self._lengths.sum())}

    def _build_own_tables(self) -> dict[str, pd.DataFrame]:
        """Tables for the report that only this kind of fit has: "path", "scree" or "intervals"."""
        return {}

    def _get_fine_topics(self) -> PosteriorTables | None:
        """The fit whose topics these summarise, if it has more of them."""
        return None

    def _build_path_proportions(self) -> list[pd.DataFrame]:
        """For the ancestry plot: the proportions of other sizes that the fit has tried."""
        return []

    def _build_own_topic_columns(self) -> pd.DataFrame:
        """Further columns for the report's table of topics."""
        return pd.DataFrame(index=self._ids)

    def _require_documents(self) -> None:
        if not self.has_documents:
            raise ValueError("this fit was saved with documents=False: it has only the topics and transform")

    def _join_words(self, indices: np.ndarray, words: int, method: str = "probability") -> list[str]:
        method = method if self.corpus.loci is None else "distinctive"  # the likeliest alleles are fixed ones
        ranked = topic_summaries.rank_terms(self._mode, indices, validate_integer("words", words), method)
        names = self._terms.astype(str).array.take(ranked.terms.ravel()).to_numpy()
        rows = zip(names.reshape(ranked.terms.shape), ranked.probabilities > 0, strict=True)
        return [", ".join(row[possible]) for row, possible in rows]


def build_interval_columns(name: str, values: np.ndarray, bounds: np.ndarray) -> dict[str, Any]:
    """The estimate can be one chain's while the bounds are all chains', so they are widened to hold it."""
    values = values.ravel()
    low, high = bounds.reshape(2, -1)
    return {name: values, "low": np.minimum(low, values), "high": np.maximum(high, values)}


def build_ranked_table(topics: pd.Index, items: np.ndarray, **columns: Any) -> pd.DataFrame:
    """One row for each of the (topic, rank) `items`."""
    ranks = np.arange(items.size) % items.shape[1] + 1
    return pd.DataFrame({"topic": topics.repeat(items.shape[1]), "rank": ranks, **columns}, copy=False)
