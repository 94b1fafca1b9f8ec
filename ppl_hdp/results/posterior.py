"""What every fit, set of themes and Choquet fit offers alike."""

import copy
import itertools
import warnings
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.fields import expand_note
from ppl_hdp.data.vocabulary import align_to_vocabulary
from ppl_hdp.files import PathLike
from ppl_hdp.posterior.fold_in import Topics, fold_in
from ppl_hdp.posterior.loci import compute_frequencies, infer_ancestry
from ppl_hdp.posterior.noisy_fold_in import infer_noisy_proportions
from ppl_hdp.results import comparisons, exports
from ppl_hdp.results.ancestry import tabulate_fst, write_ancestry
from ppl_hdp.results.arguments import find_topic_indices
from ppl_hdp.results.effects import estimate_effects, estimate_trend
from ppl_hdp.results.grouping import Grouping, TopicGroup, build_membership
from ppl_hdp.results.matching import match_topics
from ppl_hdp.results.storage.netcdf import SavedFile
from ppl_hdp.results.storage.summary import pack_summary
from ppl_hdp.results.tables import PosteriorTables

_GROUPING_CACHES = ("topic_word", "doc_topic", "presence", "_ids", "_estimates")


class Posterior(PosteriorTables):
    """Topics and documents' proportions, with their uncertainty. No method changes one.

    `fit`, `Result.themes`, `richest_cheap_model`, `maximum_likelihood` and `load` all return one.
    """

    match = match_topics
    effects = estimate_effects
    trend = estimate_trend
    prevalence = comparisons.compute_prevalence
    wording = comparisons.compute_wording
    topic_correlations = comparisons.compute_correlations
    draw_proportions = comparisons.draw_proportions
    tidy_topic_word = exports.build_tidy_topic_word
    tidy_doc_topic = exports.build_tidy_doc_topic
    to_pyldavis = exports.export_pyldavis
    to_anndata = exports.export_anndata
    fst = tabulate_fst
    write_ancestry = write_ancestry

    def themes(self, num_themes: int | None = None, *, threads: int | None = None) -> Posterior:
        """Give the few components to read and publish. For a fit of fixed components, that is the fit itself.

        Parameters
        ----------
        num_themes, threads : int, optional
            As in `Result.themes`.

        Returns
        -------
        Posterior
        """
        if num_themes not in (None, len(self._ids)):
            raise ValueError(
                f"this fit has {len(self._ids)} fixed components: merge them, or fit another number"
            )
        return self

    def align(self, other: Posterior, min_cosine: float = 0.5) -> Self:
        """Take the names and colors of the matching topics of another posterior.

        Parameters
        ----------
        other : Posterior
            Such as the named themes of another seed, size or sample.
        min_cosine : float
            A topic without a mutual `match` this close keeps its name, and gets an unused color.

        Returns
        -------
        Posterior
            A new one, with the same ids.
        """
        if not isinstance(other, Posterior):
            raise ValueError(f"other must be a fit or themes, not a {type(other).__name__}")
        matches = self.match(other)
        partners = matches.loc[matches["mutual"] & (matches["cosine"] >= min_cosine), "partner"]
        taken = {other._grouping[partner].color for partner in partners}
        unused = (color for color in itertools.count() if color not in taken)
        grouping = {}
        for topic, group in self._grouping.items():
            partner = other._grouping[partners[topic]] if topic in partners else TopicGroup((), next(unused))
            grouping[topic] = TopicGroup(group.sources, partner.color, partner.name or group.name)
        return self._with_grouping(grouping)

    def rename(self, names: Mapping[Any, str] | pd.Series) -> Self:
        """Name topics. Their ids stay.

        Parameters
        ----------
        names : mapping
            From topic id to name.

        Returns
        -------
        Posterior
            A new one, whose `labels`, plots and report use the names.
        """
        if not isinstance(names, Mapping | pd.Series):
            raise ValueError(f'names must map topic ids to names, such as {{0: "Economy"}}, not {names!r}')
        grouping = dict(self._grouping)
        for topic, name in names.items():
            find_topic_indices([topic], self._ids)
            if not isinstance(name, str) or not name.strip():
                raise ValueError(f"the name of topic {topic!r} must be a non-empty string, not {name!r}")
            grouping[topic] = grouping[topic]._replace(name=name)
        return self._with_grouping(grouping)

    def merge(self, topics: Iterable[Hashable], name: str | None = None) -> Self:
        """Add topics together, in every draw.

        Parameters
        ----------
        topics : list of topic ids
            The sum takes the id and color of the first. All other ids stay.
        name : str, optional
            By default, the names that they have, joined by " + ".

        Returns
        -------
        Posterior
            A new one.
        """
        first, *others = self._ids[find_topic_indices(topics, self._ids)].unique().tolist() or [None]
        if not others:
            raise ValueError(f"merge needs two or more different topics, not {topics!r}")
        groups = [self._grouping[topic] for topic in (first, *others)]
        sources = tuple(source for group in groups for source in group.sources)
        inherited = " + ".join(group.name for group in groups if group.name) or None
        grouping = {topic: group for topic, group in self._grouping.items() if topic not in others}
        merged = self._with_grouping(grouping | {first: TopicGroup(sources, groups[0].color, inherited)})
        return merged if name is None else merged.rename({first: name})

    def drop(self, topics: Hashable | Iterable[Hashable]) -> Self:
        """Remove topics. Shares and proportions become those among the topics that remain.

        Parameters
        ----------
        topics : topic id or list of them
            All other ids stay.

        Returns
        -------
        Posterior
            A new one.
        """
        dropped = self._ids[find_topic_indices(topics, self._ids)]
        grouping = {topic: group for topic, group in self._grouping.items() if topic not in dropped}
        if not grouping:
            raise ValueError("drop must leave at least one topic")
        return self._with_grouping(grouping)

    def transform(self, new: Any, threads: int | None = None, *, covariates: Any = None) -> pd.DataFrame:
        """Infer the proportions of new documents. A document's answer is the same on every call.

        Parameters
        ----------
        new : texts, token lists or counts
            Terms are matched by name; unknown ones are left out, with a warning that counts them.
        threads : int, optional
            Every core by default.
        covariates : DataFrame, optional
            For a fit with `prevalence=`: one row a new document. By default, the metadata of a `Corpus`.

        Returns
        -------
        DataFrame
            (document, topic).
        """
        corpus = self._attach_covariates(self._align_terms(new), covariates)
        proportions = self._infer_proportions(corpus, threads)
        if (membership := build_membership(self._grouping, len(self._fitted_ids))) is not None:
            proportions = proportions @ membership.T + 1e-300
            proportions /= proportions.sum(1, keepdims=True)
        return _label_rows(proportions, corpus, self._ids)

    def predict(self, new: Any, threads: int | None = None, *, covariates: Any = None) -> pd.DataFrame:
        """Give the probability of each new document's next token. `merge` and `drop` do not change it.

        Parameters
        ----------
        new : texts, token lists or counts
            As in `transform`.
        threads : int, optional
            Every core by default.
        covariates : DataFrame, optional
            For a fit with `prevalence=`: one row a new document. By default, the metadata of a `Corpus`.

        Returns
        -------
        DataFrame
            (document, term).
        """
        corpus = self._attach_covariates(self._align_terms(new), covariates)
        probabilities = self._predict_terms(corpus, threads)
        columns = corpus.terms if probabilities.shape[1] == corpus.shape[1] else self._fitted_ids
        return _label_rows(probabilities, corpus, columns)

    def report(
        self,
        path: PathLike,
        *,
        by: str | list[str] | None = None,
        title: str | None = None,
        fine: bool = False,
        catalog: Any = None,
    ) -> Path:
        """Write one HTML file that works offline.

        Parameters
        ----------
        path : path
            The file to write.
        by : str or list of str, optional
            Metadata columns to show prevalence by. No other metadata is shown.
        title : str, optional
            The heading.
        fine : bool
            Lead with a fit's own topics instead of its themes. So does a fit that has been edited.
        catalog : Posterior or DataFrame, optional
            Components to `match`, such as reference signatures. Spectra are drawn with their matches.

        Returns
        -------
        Path
            The file.
        """
        from ppl_hdp.results.reporting.pages import build_report

        subject = self if fine or self._is_edited() else self.themes()
        return build_report(subject, by, title, catalog).write(path)

    def plot(self, kind: str = "shares", *, ax: Any = None, **options: Any) -> Any:
        """Draw one of the report's plots with matplotlib.

        Parameters
        ----------
        kind : str
            Such as "shares", "map", "documents" or "prevalence". An unknown one lists them all.
        ax : matplotlib.axes.Axes, optional
            Where to draw.
        **options
            The plot's own, such as `by` or `top`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from ppl_hdp.results.reporting.plots import draw_plot

        return draw_plot(self, kind, ax, options)

    def plot_table(self, kind: str = "shares", **options: Any) -> pd.DataFrame:
        """Give the numbers that `plot` draws.

        Parameters
        ----------
        kind, **options
            As in `plot`.

        Returns
        -------
        DataFrame
        """
        from ppl_hdp.results.reporting.plots import build_plot_table

        return build_plot_table(self, kind, options)

    def save(self, path: PathLike, *, documents: bool = True) -> Path:
        """Write one netCDF file, which `load` opens.

        Parameters
        ----------
        path : path
            The file to write.
        documents : bool
            False gives a small file for sharing, with the topics, their names and their shares. It holds no
            document's counts, label, text, metadata or proportions. It can `transform`, but not `extend`.

        Returns
        -------
        Path
            The file.
        """
        if not (documents and self.has_documents):
            return pack_summary(self, self._build_fold_in_prior()).write(path)
        saved = self._pack()
        grouping = {"topic_groups": list(self._grouping.values())} if self._is_edited() else {}
        return saved._replace(header=saved.header | grouping).write(path)

    def _repr_html_(self) -> str | None:
        from ppl_hdp.results.reporting.pages import build_notebook_page

        return build_notebook_page(self).fragment()

    @abstractmethod
    def _pack(self) -> SavedFile:
        """All but the grouping, for `save`."""

    @classmethod
    @abstractmethod
    def _unpack(cls, saved: SavedFile) -> Posterior:
        """The inverse of `_pack`, for `load`."""

    def _restore_grouping(self, header: Mapping[str, Any]) -> Self:
        if "topic_groups" not in header:
            return self
        groups = [TopicGroup(tuple(sources), *fields) for sources, *fields in header["topic_groups"]]
        ids = self._fitted_ids.tolist()
        return self._with_grouping({ids[group.sources[0]]: group for group in groups})

    def _is_edited(self) -> bool:
        return self._grouping != self._build_default_grouping()

    def _without_edits(self) -> Self:
        return self._with_grouping(self._build_default_grouping())

    def _with_grouping(self, grouping: Grouping) -> Self:
        edited = copy.copy(self)
        for name in _GROUPING_CACHES:
            vars(edited).pop(name, None)
        edited._grouping = grouping
        return edited

    def _align_terms(self, new: Any) -> Corpus:
        corpus = align_to_vocabulary(new, self.corpus.terms, self.corpus.text_settings, self.corpus.loci)
        for note in corpus.notes:
            warnings.warn(expand_note(note), stacklevel=3)
        return corpus

    @property
    def _takes_covariates(self) -> bool:
        return False

    def _attach_covariates(self, corpus: Corpus, covariates: Any) -> Corpus:
        if covariates is None:
            return corpus
        if not self._takes_covariates:
            raise ValueError("covariates= needs a fit with prevalence=, saved with its documents")
        return corpus.replace(metadata=covariates)

    def _build_fold_in_prior(self, new: Corpus | None = None) -> np.ndarray:
        """The Dirichlet prior on the fitted topics: (topic,), or a row for each document of `new`."""
        mode = self._fitted.mode
        return mode.topic_prior if mode.topic_prior.any() else mode.shares

    def _infer_proportions(self, corpus: Corpus, threads: int | None) -> np.ndarray:
        mode = self._fitted.mode
        if corpus.genotypes is not None:
            return infer_ancestry(mode, corpus.genotypes, threads)
        if mode.is_overdispersed:
            return infer_noisy_proportions(mode, corpus.counts)
        topics = Topics(
            mode.topic_word_counts, np.maximum(mode.term_prior, 1e-10), self._build_fold_in_prior(corpus)
        )
        return fold_in(topics, corpus.counts, threads)

    def _predict_terms(self, corpus: Corpus, threads: int | None) -> np.ndarray:
        mode = self._fitted.mode
        topic_word = (
            mode.topic_word() if corpus.genotypes is None else compute_frequencies(mode, corpus.genotypes)
        )
        return self._infer_proportions(corpus, threads) @ topic_word


class Mixture(Posterior):
    """A posterior whose topics are called components, and their proportions weights."""

    _topic_axis = "component"

    @property
    def components(self) -> pd.DataFrame:
        """(component, term): the same as `topic_word`."""
        return self.topic_word

    @property
    def weights(self) -> pd.DataFrame:
        """(document, component): the same as `doc_topic`."""
        return self.doc_topic

    @property
    def num_components(self) -> int:
        """The number of components."""
        return len(self.topic_word)


def _label_rows(values: np.ndarray, corpus: Corpus, columns: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame(values, corpus.documents, columns, copy=False)
    table.attrs["notes"] = list(corpus.notes)
    return table
