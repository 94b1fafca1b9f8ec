"""A few themes that all chains of a fit support: what users read and publish."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.diagnostics.rules import MIN_REPRODUCIBLE_AGREEMENT
from ppl_hdp.diagnostics.verdict import Diagnosis
from ppl_hdp.numerics.sparse import build_indicators
from ppl_hdp.numerics.threads import open_parallel_map
from ppl_hdp.posterior.alignment import MAJOR_SHARE
from ppl_hdp.posterior.intervals import AlignedSnapshot, SnapshotEstimates
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.results.grouping import Grouping, TopicGroup, build_membership
from ppl_hdp.results.posterior import Posterior
from ppl_hdp.results.storage.netcdf import SavedFile
from ppl_hdp.results.storage.themes import pack_themes, unpack_themes
from ppl_hdp.results.tables import Headline
from ppl_hdp.themes.quality import estimate_recurrence, link_themes
from ppl_hdp.themes.refinement import infer_proportions
from ppl_hdp.themes.search import ThemeSet


class Themes(Posterior):
    """Numbered from the largest, with filler last.

    Attributes
    ----------
    result : Result
        The fit, with its fine topics. `predict` and the predictive checks are its own.
    reason : str
        Why there are this many themes.
    """

    def __init__(self, result: Posterior, themes: ThemeSet) -> None:
        self._themes = themes
        self.result = result
        self.reason = themes.reason
        self.corpus = result.corpus
        self.num_chains = result.num_chains

    @property
    def members(self) -> pd.Series:
        """The theme of each of `result`'s topics. Those of dropped themes are left out."""
        ids = {source: topic for topic, group in self._grouping.items() for source in group.sources}
        members = pd.Series(self._themes.members, self.result._fitted_ids.rename("topic"), name="theme")
        return members[members.isin(ids)].map(ids)

    @property
    def tree(self) -> pd.DataFrame:
        """The merges that join all themes, nearest first, by average Hellinger distance.

        `left`, `right`, `distance` and `size` are SciPy's linkage matrix over the rows of `topics()`.
        `themes` lists the ids that each merge joins, as `merge` takes them.
        """
        table = pd.DataFrame(
            link_themes(Mode.topic_word(self._mode)), columns=["left", "right", "distance", "size"]
        )
        table = table.astype({"left": int, "right": int, "size": int}).rename_axis("merge")
        clusters = [[topic] for topic in self._grouping]
        for left, right in zip(table["left"], table["right"], strict=True):
            clusters.append(sorted(clusters[left] + clusters[right]))  # type: ignore[type-var]
        return table.assign(themes=pd.Series(clusters[len(self._ids) :], table.index, object))

    def topics(self, words: int = 8, prob: float = 0.9) -> pd.DataFrame:
        """Describe each theme in one row.

        Parameters
        ----------
        words : int
            The number of top words.
        prob : float
            The probability of the interval.

        Returns
        -------
        DataFrame
            The columns of `Posterior.topics`, `recurrence` and `filler`. `agreement` is the overlap of the
            theme between chains; `recurrence` is that between two disjoint halves of the documents.
        """
        columns = pd.DataFrame({"recurrence": self._recurrence, "filler": self._themes.filler}, dtype=float)
        if (membership := build_membership(self._grouping, len(columns))) is not None:
            shares = membership.multiply(self._fitted.mode.shares).toarray()
            columns = pd.DataFrame(
                shares @ columns.to_numpy() / shares.sum(1)[:, None], columns=columns.columns
            )
        table = super().topics(words, prob)
        return table.assign(recurrence=columns["recurrence"].array, filler=columns["filler"].to_numpy() > 0.5)

    def themes(self, num_themes: int | None = None, *, threads: int | None = None) -> Posterior:
        """Find another number of themes in the same fit. Those that persist keep their names and colors.

        Parameters
        ----------
        num_themes : int, optional
            By default, these themes themselves are returned.
        threads : int, optional
            Every core by default.

        Returns
        -------
        Themes
        """
        return self if num_themes is None else self.result.themes(num_themes, threads=threads).align(self)

    def diagnose(self) -> Diagnosis:
        diagnosis = self.result.diagnose()
        topics = super().topics().eval(f"reproducible = agreement >= {MIN_REPRODUCIBLE_AGREEMENT}")
        if diagnosis.verdict != "stable" or not self._themes.refined:
            return replace(diagnosis, topics=topics)
        agreed = topics.loc[topics["reproducible"], "share"]
        reason = (
            f"The chains' fit has levelled off and they predict alike. Their fine topics differ, but they "
            f"agree on {len(agreed)} of the {len(topics)} themes, which hold {agreed.sum():.0%} of tokens."
        )
        advice = (
            f"Quote the themes with an agreement of {MIN_REPRODUCIBLE_AGREEMENT} or more, with intervals. "
            "Recurrence says how much of a theme another sample of documents would give again."
        )
        return replace(diagnosis, reason=reason, advice=advice, topics=topics)

    def describe(self) -> dict[str, Any]:
        return self.result.describe() | {"themes": len(self._ids)}

    def __repr__(self) -> str:
        lines = [f"{topic:>3} {self.shares[topic]:6.1%}  {label}" for topic, label in self.labels.items()]
        return "\n".join(
            [f"{self._describe_size()} of {len(self.corpus):,} documents. {self.reason}", *lines]
        )

    @cached_property
    def _fitted(self) -> SnapshotEstimates:
        themes = self._themes
        rows = np.arange(len(themes.mode.shares))
        by_chain = [Mode.from_snapshots(chain, self._lengths).topic_word() for chain in themes.chains]
        overlaps = [np.minimum(first, second).sum(1) for first, second in combinations(by_chain, 2)]
        agreement = np.mean(overlaps, axis=0) if overlaps else np.full(len(rows), np.nan)
        chains = [[AlignedSnapshot(snapshot, rows) for snapshot in chain] for chain in themes.chains]
        return SnapshotEstimates(themes.mode, agreement, chains)

    @cached_property
    def _recurrence(self) -> np.ndarray:
        if self.corpus.loci is not None:
            return np.full(len(self._themes.filler), np.nan)
        with open_parallel_map(None) as parallel:
            return estimate_recurrence(self._fitted.mode.topic_word(), self.corpus.counts, parallel)

    @cached_property
    def _checks(self) -> pd.DataFrame:
        return self.result.predictive_checks()

    def _build_default_grouping(self) -> Grouping:
        """A theme takes its topics' names, such as those of known components, if they hold most of it."""
        shares = self.result.shares.to_numpy()
        names = np.array([self.result._grouping[topic].name or "" for topic in range(len(shares))])
        is_named = (names != "") & (shares >= MAJOR_SHARE)
        known_names = self.result._find_known_names(self._themes.mode)
        grouping: Grouping = {}
        for theme, color in enumerate(self._themes.colors.tolist()):
            is_member = self._themes.members == theme
            has_name = shares[is_member & is_named].sum() > shares[is_member].sum() / 2
            name = known_names.get(theme, " + ".join(names[is_member & is_named]) if has_name else None)
            grouping[theme] = TopicGroup((theme,), color, name)
        return grouping

    def _describe_size(self) -> str:
        return f"{len(self._ids)} theme{'s' * (len(self._ids) > 1)}"

    def _align_terms(self, new: Any) -> Corpus:
        return self.result._align_terms(new)

    @property
    def _takes_covariates(self) -> bool:
        return self.result._takes_covariates

    def _build_fold_in_prior(self, new: Corpus | None = None) -> np.ndarray:
        if self._themes.refined or not self._takes_covariates:
            return super()._build_fold_in_prior()
        members = build_indicators(self._themes.members, len(self._fitted_ids))
        return self.result._build_fold_in_prior(new) @ members.T

    def _infer_proportions(self, corpus: Corpus, threads: int | None) -> np.ndarray:
        if not self._themes.refined:
            return super()._infer_proportions(corpus, threads)
        with open_parallel_map(threads) as parallel:
            return infer_proportions(self._fitted.mode.topic_word(), corpus.counts, parallel)

    def _predict_terms(self, corpus: Corpus, threads: int | None) -> np.ndarray:
        return self.result._predict_terms(corpus, threads)

    def _get_fine_topics(self) -> Posterior | None:
        return self.result if len(self.result._ids) > len(self._fitted_ids) else None

    def _build_headline(self) -> Headline:
        diagnosis = self.diagnose()
        facts = {"themes": f"{len(self._ids)}"}
        headline = self.result._build_headline()
        return Headline("Themes", headline.subtitle, diagnosis.verdict, diagnosis.sentences, facts)

    def _pack(self) -> SavedFile:
        return self._add_to(self.result._pack(), "subject")

    def _add_to(self, saved: SavedFile, role: str) -> SavedFile:
        """`load` returns the themes if their `role` is "subject", and the fit if it is "default"."""
        header, groups = pack_themes(self._themes, self._recurrence)
        return SavedFile(
            saved.kind, saved.header | {"themes": header | {"role": role}}, saved.groups | groups
        )

    @classmethod
    def _unpack(cls, saved: SavedFile, result: Posterior | None = None) -> Self:
        assert result is not None
        theme_set, recurrence = unpack_themes(saved, result.corpus)
        themes = cls(result, theme_set)
        themes._recurrence = recurrence
        return themes
