"""The result of fitting an HDP or a finite admixture."""

import warnings
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_hdp.checks import validate_integer
from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.covariates import CovariateEncoder
from ppl_hdp.diagnostics.convergence import compute_label_free_series
from ppl_hdp.diagnostics.document_fit import add_document_fit
from ppl_hdp.diagnostics.verdict import Diagnosis, describe_truncation, diagnose_chains
from ppl_hdp.files import PathLike
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.samplers import SAMPLERS
from ppl_hdp.numerics.threads import open_parallel_map
from ppl_hdp.posterior.alignment import Alignment
from ppl_hdp.posterior.fold_in import predict_next_token, select_pooled_topics
from ppl_hdp.posterior.intervals import SnapshotEstimates, compute_interval_levels
from ppl_hdp.posterior.known import find_known_names
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.posterior.noisy_fold_in import predict_noisy_terms
from ppl_hdp.posterior.prevalence import compute_mean_priors
from ppl_hdp.results.arviz_groups import add_groups, build_snapshot_source, validate_leave_one_out
from ppl_hdp.results.arviz_view import build_data_tree, build_trace_groups
from ppl_hdp.results.lengthening import plan_continuation
from ppl_hdp.results.posterior import Posterior
from ppl_hdp.results.progress import Progress
from ppl_hdp.results.runs import Run, restore_run
from ppl_hdp.results.storage.checkpoint import Checkpoint, open_checkpoint
from ppl_hdp.results.storage.model import format_model
from ppl_hdp.results.storage.netcdf import SavedFile
from ppl_hdp.results.tables import Headline
from ppl_hdp.results.themes import Themes
from ppl_hdp.themes.quality import describe_filler_keywords
from ppl_hdp.themes.search import MAX_THEMES, find_themes

if TYPE_CHECKING:
    import xarray as xr


class Result(Posterior):
    """Draws from the posterior of an `HDP` or an `Admixture`.

    Point estimates come from the best-fitting chain, whose topics are numbered from the largest. Intervals
    are over all chains, so they widen where the chains disagree.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._chains = run.select_usable_chains()
        self._themes: dict[int | None, Themes] = {}
        self.model = run.model
        self.corpus = run.corpus
        self.settings = run.settings
        self.seed = run.settings.seed
        self.sampler = run.settings.sampler
        self.backend = run.settings.backend
        self.likelihood = run.model.likelihood
        self.seconds = run.seconds
        self.exact: bool = SAMPLERS[self.sampler].exact
        self.complete = run.complete
        self.num_chains = len(self._chains)
        self.num_draws = len(self._chains[0]) if self._chains else 0

    @property
    def chains(self) -> list[ChainDraws]:
        """The kept draws of each chain."""
        if not self._chains:
            raise ValueError(
                "this fit was stopped before its first draw: continue with resume() or ppl-hdp resume"
            )
        return self._chains

    @property
    def dispersions(self) -> pd.Series:
        """Each term's posterior mean dispersion; 0 under the multinomial likelihood."""
        values = np.mean([each.dispersion for chain in self.chains for each in chain.snapshots], axis=0)
        return pd.Series(values, self.corpus.terms, name="dispersion")

    @property
    def truncation_binds(self) -> bool:
        """Whether the topic that stands for the tail held tokens in more than 1% of the draws."""
        return describe_truncation(self._chains) is not None

    @property
    def notes(self) -> list[str]:
        """What to know before using this fit."""
        notes = []
        if not self.exact:
            notes.append(f"The {self.sampler} sampler is approximate: it does not target the posterior.")
        if truncation := describe_truncation(self._chains):
            notes.append(truncation)
        if self.model.is_informed:
            notes += self.model.prior_data.notes
        if self.model.keywords is not None and self.num_draws:
            notes += describe_filler_keywords(self._alignment.reference, list(self.model.keywords))
        if not self.complete:
            notes.append(
                f"The fit stopped early: {self.num_chains} of {self.settings.chains} chains have reached "
                f"{self.num_draws:,} of {self.settings.draws:,} draws. resume() finishes it."
            )
        return notes

    @cached_property
    def trace(self) -> xr.DataTree:
        """The draws in ArviZ's schema. `psi` is in stick order, padded with zeros."""
        return build_data_tree(build_trace_groups(self.chains, self.num_draws))

    def themes(self, num_themes: int | None = None, *, threads: int | None = None) -> Themes:
        """Summarise all chains' topics as a few themes, to read and publish.

        Parameters
        ----------
        num_themes : int, optional
            By default, the number of topics that the chains share if those hold nearly all tokens, and
            otherwise up to 40, by the size of the corpus.
        threads : int, optional
            Every core by default. The themes do not depend on it.

        Returns
        -------
        Themes
        """
        size = None if num_themes is None else validate_integer("num_themes", num_themes, 1, MAX_THEMES)
        if size is None and self.corpus.loci is not None and not self.model.stick_breaking:
            size = len(self._fitted_ids)
        if size not in self._themes:
            given_size = None if self.model.stick_breaking else self.model.topic_limit
            with open_parallel_map(threads) as parallel:
                themes = find_themes(
                    self._alignment, self.corpus.matrix, size, given_size, self._can_refine_themes, parallel
                )
            self._themes[size] = Themes(self._without_edits(), themes)
        return self._themes[size]

    def to_arviz(
        self, sticks: int | None = 10, *, predictive: bool = False, log_likelihood: bool = False
    ) -> xr.DataTree:
        """Copy the trace for ArviZ.

        Parameters
        ----------
        sticks : int or None
            The number of entries of `psi` to keep. None keeps all, which can be thousands.
        predictive : bool
            Add `observed_data` and `posterior_predictive`, for `arviz.plot_ppc_dist`.
        log_likelihood : bool
            Add each document's log likelihood with its proportions integrated out, for `arviz.loo` and
            `arviz.compare`. With either option, all groups hold at most 400 of the draws.

        Returns
        -------
        xarray.DataTree
        """
        kept = slice(None if sticks is None else validate_integer("sticks", sticks))
        tree = self.trace.isel(stick=kept)
        if not (predictive or log_likelihood):
            return tree.copy(deep=True)
        if log_likelihood:
            validate_leave_one_out(self._fitted.mode, self.corpus, self._takes_covariates)
        return add_groups(tree, self.corpus, build_snapshot_source(self.chains), predictive, log_likelihood)

    def num_topics(self, prob: float = 0.9) -> pd.DataFrame:
        """Count the occupied topics, and the major ones, which hold at least 0.2% of the tokens.

        Parameters
        ----------
        prob : float
            The probability of the intervals.

        Returns
        -------
        DataFrame
            `mean`, `low` and `high`, in the rows "occupied" and "major".
        """
        series = compute_label_free_series(self.chains)
        rows = [
            [draws.mean(), *np.quantile(draws, compute_interval_levels(prob), method="inverted_cdf")]
            for draws in (series["num_topics"], series["num_major_topics"])
        ]
        return pd.DataFrame(rows, pd.Index(["occupied", "major"], name="topics"), ["mean", "low", "high"])

    def diagnose(self) -> Diagnosis:
        return self._diagnosis

    def describe(self) -> dict[str, Any]:
        return {
            "model": format_model(self.model),
            "likelihood": self.likelihood,
            "sampler": self.sampler,
            "backend": self.backend,
            "exact": self.exact,
            "seed": self.seed,
            "chains": self.num_chains,
            "draws": self.num_draws,
            "thin": self.settings.thin,
            "warmup": max(chain.warmup for chain in self._run.chains),
            **self._describe_corpus(),
            "seconds": round(self.seconds, 2),
        }

    def extend(
        self,
        draws: int | None = None,
        *,
        threads: int | None = None,
        progress: Progress = True,
        checkpoint: PathLike | None = None,
        cluster: Any = None,
    ) -> Result:
        """Continue the chains.

        Parameters
        ----------
        draws : int, optional
            The number to add to each chain; by default, those still planned.
        threads, progress, checkpoint, cluster
            As in `fit`.

        Returns
        -------
        Result
            A new one, which numbers its topics afresh, without names or merges.
        """
        run = self._run
        if draws is not None:
            total = self.num_draws + validate_integer("draws", draws)
            run = replace(run, settings=replace(run.settings, draws=total, adaptive=False))
        with open_checkpoint(checkpoint) as file:
            return complete_run(restore_run(run, file), threads, progress, file, cluster)

    def resume(self, **options: Any) -> Result:
        """Finish a fit that was interrupted.

        Parameters
        ----------
        **options
            Those of `extend`.

        Returns
        -------
        Result
        """
        return self.extend(None, **options)

    def __repr__(self) -> str:
        line = (
            "Result of {model} on {documents:,} documents: {chains} chains of {draws:,} draws "
            "({sampler}, seed {seed})."
        )
        return " ".join([line.format(**self.describe()), *self.notes])

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if self.num_draws else None

    @property
    def _can_refine_themes(self) -> bool:
        """Whether multinomial EM may move the themes away from sums of the fitted topics."""
        is_multinomial = self.corpus.loci is None and not self.model.is_overdispersed
        return is_multinomial and not any(group.name for group in self._build_default_grouping().values())

    @cached_property
    def _alignment(self) -> Alignment:
        return Alignment(self.chains, self.corpus.matrix)

    @cached_property
    def _fitted(self) -> SnapshotEstimates:
        return self._alignment.build_estimates()

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        topics = self._without_edits().topics()
        diagnosis = diagnose_chains(
            self._alignment, self.corpus.matrix, topics, self._checks, self.exact, self.notes
        )
        return add_document_fit(diagnosis, self._fit_summary)

    def _predict_terms(self, corpus: Corpus, threads: int | None) -> np.ndarray:
        if corpus.loci is not None:
            return super()._predict_terms(corpus, threads)
        if self.model.is_overdispersed:
            return predict_noisy_terms([each.mode for each in self._alignment.modes], corpus.counts)
        covariates = self._covariate_encoder.encode(corpus.metadata) if self._takes_covariates else None
        return predict_next_token(select_pooled_topics(self.chains, covariates), corpus.counts, threads)

    @property
    def _takes_covariates(self) -> bool:
        return self.model.prevalence is not None

    @cached_property
    def _covariate_encoder(self) -> CovariateEncoder:
        encoder = CovariateEncoder(str(self.model.prevalence), self.corpus.metadata)
        if not encoder.encode_training_documents().is_close(self.model.prior_data.covariates):
            raise ValueError("the formula of prevalence= no longer gives the design that this fit used")
        return encoder

    def _build_fold_in_prior(self, new: Corpus | None = None) -> np.ndarray:
        if not self._takes_covariates:
            return super()._build_fold_in_prior()
        if new is not None:
            return compute_mean_priors(self._alignment, self._covariate_encoder.encode(new.metadata))
        covariates = self.model.prior_data.covariates
        return covariates.row_weights @ compute_mean_priors(self._alignment, covariates.values)

    def _build_headline(self) -> Headline:
        chains = f"{self.num_chains} chain{'s' * (self.num_chains > 1)}"
        subtitle = f"{type(self.model).__name__}, {chains} of {self.num_draws:,} draws, seed {self.seed}"
        return Headline(
            "Topic model report", subtitle, self._diagnosis.verdict, self._diagnosis.sentences, {}
        )

    def _find_known_names(self, mode: Mode) -> dict[int, str]:
        return find_known_names(mode, self.model.known) | dict(enumerate(self.model.keywords or ()))

    def _build_own_topic_columns(self) -> pd.DataFrame:
        unmerged = [topic for topic, group in self._grouping.items() if len(group.sources) == 1]
        return self._diagnosis.topics.loc[unmerged, ["r_hat"]]

    def _pack(self) -> SavedFile:
        """Default themes that have been found are kept, so that a later release gives the same ones."""
        saved = self._run.pack()
        return self._themes[None]._add_to(saved, "default") if None in self._themes else saved

    @classmethod
    def _unpack(cls, saved: SavedFile) -> Posterior:
        result = cls(Run.from_saved(saved))
        if "themes" not in saved.header:
            return result
        themes = Themes._unpack(saved, result)
        if saved.header["themes"]["role"] == "subject":
            return themes
        result._themes[None] = themes
        return result


def complete_run(
    run: Run, threads: int | None, progress: Progress, checkpoint: Checkpoint | None, cluster: Any
) -> Result:
    """Sample until `run` needs no continuation, and warn of what the user did not ask for."""
    next_run: Run | None = run
    while next_run is not None:
        result = Result(next_run.advance(threads, progress, checkpoint, cluster))
        next_run = plan_continuation(result._run, partial(getattr, result, "_alignment"), result.diagnose)
    for note in result.notes[0 if result.exact else 1 :]:
        warnings.warn(note, stacklevel=3)
    return result
