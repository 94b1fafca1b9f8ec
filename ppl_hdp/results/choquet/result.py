"""The posterior of each document's Choquet weights."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ppl_hdp.checks import validate_integer
from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.privacy import redact_labels
from ppl_hdp.diagnostics.choquet_verdict import compute_share_draws, diagnose_weights
from ppl_hdp.diagnostics.document_fit import add_document_fit
from ppl_hdp.diagnostics.verdict import Diagnosis
from ppl_hdp.files import PathLike
from ppl_hdp.inference.settings import Settings
from ppl_hdp.models.choquet import OFF_VERTICES
from ppl_hdp.numerics.threads import open_parallel_map
from ppl_hdp.posterior.estimates import WeightEstimates
from ppl_hdp.posterior.intervals import compute_interval_levels
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.posterior.noisy_fold_in import infer_noisy_proportions, predict_noisy_terms
from ppl_hdp.results.arguments import find_document_rows
from ppl_hdp.results.arviz_groups import USE_COMPARE, DrawSource, ParameterDraw, add_groups
from ppl_hdp.results.arviz_view import build_data_tree
from ppl_hdp.results.choquet.joint_run import JointChoquetRun
from ppl_hdp.results.choquet.run import ChoquetRun, align_corpus
from ppl_hdp.results.grouping import build_membership
from ppl_hdp.results.posterior import Mixture
from ppl_hdp.results.progress import Progress
from ppl_hdp.results.storage.checkpoint import open_checkpoint
from ppl_hdp.results.storage.netcdf import SavedFile
from ppl_hdp.results.tables import Headline

if TYPE_CHECKING:
    import xarray as xr

_NEW_DOCUMENT_SETTINGS = Settings(chains=2, warmup=50, draws=500, seed=0)
_NEW_SAMPLE_SETTINGS = Settings(chains=1, draws=200, seed=0)
_NEW_DOCUMENT_SWEEPS = 1000
_NEW_DOCUMENTS_PER_BLOCK = 64
_WEIGHTS_PER_BLOCK = 50_000


class ChoquetResult(Mixture):
    """Draws of the documents' weights on known vertices, whose names are the ids.

    An interrupted fit holds the draws or the documents that were finished, and `resume` adds the others.
    """

    def __init__(self, run: ChoquetRun) -> None:
        self._run = run
        self.model = run.model
        self.settings = run.settings
        self.seed = run.settings.seed
        self.seconds = run.seconds
        self.complete = run.complete
        self.num_chains, self.num_draws, document_count, _ = run.weights.shape
        self.corpus = run.corpus if document_count in (0, len(run.corpus)) else run.corpus[:document_count]
        self.likelihood = run.model.likelihood
        self.prior = run.model.prior
        self.counts_terms = run.model.observed == "terms"
        own_sampler = "slice" if self.counts_terms else "closed form"
        own_sampler = own_sampler if run.corpus.loci is None else "genotypes"
        if isinstance(run, JointChoquetRun) and not run.model.is_flat:
            own_sampler = "reversible jump" if run.model.is_learnt else "hmc_gibbs"
        self.sampler = own_sampler if run.settings.sampler == "auto" else run.settings.sampler
        self.exact = self.sampler != "svi"
        unfinished = f"The fit stopped early, after {run.describe_progress()}. resume() finishes it."
        notes = run.model.uniqueness_note, *run.corpus.notes, "" if run.complete else unfinished
        self.notes = tuple(filter(None, notes))

    @cached_property
    def topic_word(self) -> pd.DataFrame:
        """(component, term): the vertices."""
        table = pd.DataFrame(self._mode.topic_word(), self._ids, self._terms)
        return table.drop(OFF_VERTICES, errors="ignore") if self.model.diffuse else table

    @property
    def dispersions(self) -> pd.Series:
        """Each term's posterior mean dispersion; 0 under the multinomial likelihood."""
        values = self._joint_run.compute_dispersions().mean((0, 1)) if self.model.is_overdispersed else 0.0
        return pd.Series(values, self._terms, name="dispersion")

    @cached_property
    def presence(self) -> pd.DataFrame:
        """(document, component): the probability that a weight is not 0. It is 1 under a Dirichlet prior."""
        if not self.model.is_learnt:
            return (self.weights > 0) * 1.0 if self.model.diffuse else self.weights * 0 + 1
        self._require_draws()
        membership = build_membership(self._grouping, len(self._fitted_ids))
        counts = np.zeros((len(self.corpus), len(self._ids)))
        for chain in self._run.weights:
            counts += np.count_nonzero(
                chain if membership is None else chain @ membership.T.toarray(), axis=0
            )
        return pd.DataFrame(counts / (self.num_chains * self.num_draws), self._documents, self._ids)

    @cached_property
    def trace(self) -> xr.DataTree:
        """The draws in ArviZ's schema: `posterior["weights"]` is (chain, draw, document, component)."""
        tree = build_data_tree(self._run.build_draw_groups())
        labels = {"document": self._documents.to_numpy(), "component": self._fitted_ids.to_numpy()}
        labels |= {"term": self._terms.to_numpy()} if self.model.is_overdispersed else {}
        tree["posterior"] = tree["posterior"].to_dataset().assign_coords(labels)
        return tree

    def to_arviz(self, *, predictive: bool = False, log_likelihood: bool = False) -> xr.DataTree:
        """Copy the trace for ArviZ.

        Parameters
        ----------
        predictive, log_likelihood : bool
            As in `Result.to_arviz`. The latter needs the Dirichlet prior and the multinomial likelihood.

        Returns
        -------
        xarray.DataTree
        """
        if not (predictive or log_likelihood):
            return self.trace.copy()
        if not self.counts_terms:
            raise ValueError("predictive and log_likelihood need counts of terms, not observed labels")
        if log_likelihood and isinstance(self._run, JointChoquetRun):
            raise ValueError(
                f'log_likelihood=True needs prior="dirichlet" and multinomial counts. {USE_COMPARE}'
            )
        dispersions = self._joint_run.compute_dispersions() if self.model.is_overdispersed else None

        def get_parameters(chain: int, draw: int, rng: np.random.Generator) -> ParameterDraw:
            noise = 0.0 if dispersions is None else dispersions[chain, draw]
            weights = self._run.weights[chain, draw]
            return ParameterDraw(self.model.vertices, self.model.concentration, weights, noise)

        source = DrawSource(np.arange(self.num_draws), get_parameters)
        return add_groups(self.trace, self.corpus, source, predictive, log_likelihood)

    def intervals(self, documents: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """Give every weight with its equal-tailed interval.

        Parameters
        ----------
        documents : label or list of labels, optional
            All documents by default.
        prob : float
            The probability of the intervals.

        Returns
        -------
        DataFrame
            `document`, `component`, the mean `weight`, `low`, `high` and, under the sparse prior, `presence`.
        """
        rows = find_document_rows(documents, self._documents)
        levels = compute_interval_levels(prob)
        if self.sampler == "closed form":
            low, high = self._compute_exact_quantiles(rows, levels)
        else:
            size = len(self._ids)
            pairs = np.repeat(rows, size), np.tile(np.arange(size), len(rows))
            low, high = self._estimates.compute_proportion_quantiles(*pairs, levels)
        table = self.weights.iloc[rows].stack().rename("weight").reset_index().assign(low=low, high=high)
        return (
            table.assign(presence=self.presence.to_numpy()[rows].ravel()) if self.model.is_learnt else table
        )

    def diagnose(self) -> Diagnosis:
        return self._diagnosis

    def describe(self) -> dict[str, Any]:
        run = {"sampler": self.sampler, "chains": self.num_chains, "draws": self.num_draws, "seed": self.seed}
        return {
            "model": repr(self.model),
            "prior": self.prior,
            "likelihood": self.likelihood,
            **self._describe_corpus(),
            **run,
            "seconds": round(self.seconds, 1),
        }

    def extend(
        self,
        draws: int | None = None,
        *,
        threads: int | None = None,
        progress: Progress = True,
        checkpoint: PathLike | None = None,
    ) -> ChoquetResult:
        """Continue the chains from their last draws.

        Parameters
        ----------
        draws : int, optional
            The number to add to each chain. By default, only what is unfinished is sampled.
        threads, progress, checkpoint
            As in `fit`.

        Returns
        -------
        ChoquetResult
            A new one, without names or merges.
        """
        with open_checkpoint(checkpoint) as file:
            run = self._run.restore(file).advance(threads, progress, file)
            if draws is not None and run.complete:
                run = run.extend(validate_integer("draws", draws), threads, progress)
                run = run.advance(threads, False if run.complete else progress, file)
        return ChoquetResult(run)

    def resume(self, **options: Any) -> ChoquetResult:
        """Finish a fit that was interrupted.

        Parameters
        ----------
        **options
            Those of `extend`.

        Returns
        -------
        ChoquetResult
        """
        return self.extend(None, **options)

    def __repr__(self) -> str:
        run = f"{self.num_chains} chains of {self.num_draws:,} draws ({self.sampler})"
        return f"{self.model!r} on {len(self.corpus):,} documents: {run}"

    @cached_property
    def _fitted(self) -> WeightEstimates:
        self._require_draws()
        vertices = np.pad(self.model.vertices, ((0, int(self.model.diffuse)), (0, 0)))
        mode = Mode.from_probabilities(self._average_weights(self._run), vertices, self._lengths)
        if self.model.is_overdispersed:
            mode = replace(mode, dispersion=self.dispersions.to_numpy())
        return WeightEstimates(mode, np.full(len(vertices), np.nan), self._run.weights)

    @property
    def _fitted_ids(self) -> pd.Index:
        names = self.model.components
        return names.astype(str).insert(len(names), OFF_VERTICES) if self.model.diffuse else names

    @property
    def _terms(self) -> pd.Index:
        terms = self.corpus.terms if self.counts_terms else self.model.terms
        return pd.RangeIndex(self.model.vertices.shape[1]) if terms is None else terms

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        self._require_draws()
        plain = self._without_edits()
        share_draws = compute_share_draws(self._run.weights, self._lengths)
        tables = (
            self._run.weights,
            plain.weights.set_axis(redact_labels(self._documents)),
            plain.topics(),
            share_draws,
        )
        diagnosis = diagnose_weights(*tables, self.sampler, self._run.diverging.mean(), self.notes)
        return add_document_fit(diagnosis, self._fit_summary)

    def _require_draws(self) -> None:
        if not self._run.weights.size:
            raise ValueError("this fit stopped before its first draws: resume() finishes it")

    @property
    def _joint_run(self) -> JointChoquetRun:
        assert isinstance(self._run, JointChoquetRun)
        return self._run

    def _average_weights(self, run: ChoquetRun) -> np.ndarray:
        done = run.weights.shape[2]
        if self.sampler == "closed form":
            means = self.model.posterior_concentration(run.corpus.counts[:done].toarray())
        else:
            means = run.weights.mean(axis=(0, 1), dtype=float)
            if not self.model.is_learnt:
                means[run.corpus.lengths[:done] == 0] = self.model.concentration
        return means / means.sum(axis=1, keepdims=True)

    def _compute_exact_quantiles(self, rows: np.ndarray, levels: np.ndarray) -> np.ndarray:
        from scipy.special import betaincinv

        shapes = self.model.posterior_concentration(self.corpus.counts[rows].toarray())
        if (membership := build_membership(self._grouping, shapes.shape[1])) is not None:
            shapes = shapes @ membership.T
        rest = shapes.sum(axis=1, keepdims=True) - shapes
        quantiles = betaincinv(shapes.ravel(), rest.ravel(), levels[:, None])
        return np.where(np.isnan(quantiles), shapes.ravel() > 0, quantiles)  # certainly 0, or certainly 1

    def _align_terms(self, new: Any) -> Corpus:
        return align_corpus(self.model, new, self.corpus.terms)

    def _build_fold_in_prior(self, new: Corpus | None = None) -> np.ndarray:
        """For the sparse prior, the Dirichlet with the weights' mean and total variance."""
        if not self.model.is_learnt:
            return self.model.concentration
        draws = self._run.weights[:, :: self.num_draws // 25 + 1].reshape(-1, len(self._fitted_ids))
        # One pseudo-document under the flat prior keeps an unseen vertex possible.
        flat_weight = 1 / (len(self.corpus) + 1)
        means = (1 - flat_weight) * draws.mean(0, dtype=float) + flat_weight / draws.shape[1]
        squares = (1 - flat_weight) * np.square(draws).sum(1).mean(dtype=float)
        squares += flat_weight * 2 / (draws.shape[1] + 1)
        return means * (1 - squares) / (squares - means @ means)

    def _infer_proportions(self, corpus: Corpus, threads: int | None) -> np.ndarray:
        if self.model.is_learnt:
            return self._infer_sparse_weights(corpus, threads)
        if self.model.is_overdispersed:
            mode = replace(self._fitted.mode, topic_prior=self.model.concentration)
            return infer_noisy_proportions(mode, corpus.counts)
        settings = _NEW_DOCUMENT_SETTINGS if corpus.loci is None else _NEW_SAMPLE_SETTINGS
        step = max(1, _WEIGHTS_PER_BLOCK // len(self._fitted_ids))
        blocks = (corpus[first : first + step] for first in range(0, len(corpus), step))
        runs = (ChoquetRun.create(self.model, block, settings) for block in blocks)
        return np.vstack([self._average_weights(run.advance(threads, False)) for run in runs])

    def _infer_sparse_weights(self, corpus: Corpus, threads: int | None) -> np.ndarray:
        """Under the posterior mean of the learnt prior. An empty document gets the mean of the weights."""
        from ppl_hdp.inference.choquet.joint import infer_mean_weights
        from ppl_hdp.inference.choquet.sweeps import Prior

        prevalences = np.clip(self._joint_run.shared["prevalence"].mean((0, 1)), 1e-12, 1 - 1e-12)
        rates = self._joint_run.shared["rate"].mean((0, 1))
        dispersions = np.array(self.dispersions if self.model.is_overdispersed else (), float)
        prior = Prior(prevalences, 1 - prevalences, rates, dispersions, False)
        shapes = self._build_fold_in_prior()
        weights = np.tile(shapes / shapes.sum(), (len(corpus), 1))
        rows = np.flatnonzero(corpus.lengths)

        def infer_block(first: int) -> None:
            block = rows[first : first + _NEW_DOCUMENTS_PER_BLOCK]
            weights[block] = infer_mean_weights(self.model, corpus.counts[block], prior, _NEW_DOCUMENT_SWEEPS)

        with open_parallel_map(threads) as parallel:
            parallel(infer_block, range(0, len(rows), _NEW_DOCUMENTS_PER_BLOCK))
        return weights

    def _predict_terms(self, corpus: Corpus, threads: int | None) -> np.ndarray:
        """With observed labels, the next observation is a label."""
        if self.model.is_overdispersed:
            mode = replace(self._fitted.mode, topic_prior=self._build_fold_in_prior())
            return predict_noisy_terms([mode], corpus.counts)
        predict = super()._predict_terms if self.counts_terms else self._infer_proportions
        return predict(corpus, threads)

    def _build_headline(self) -> Headline:
        facts = {"sampler": self.sampler, "prior": self.prior, "likelihood": self.likelihood}
        return Headline("Choquet weights", "", self._diagnosis.verdict, self._diagnosis.sentences, facts)

    def _build_own_tables(self) -> dict[str, pd.DataFrame]:
        row_count = (10_000 if self.model.is_learnt else 1000) // len(self._ids) + 1
        intervals = self.intervals(self._documents[:row_count])
        if self.model.is_learnt:
            intervals = intervals[intervals["high"] > 0].head(1000).reset_index(drop=True)
        return {"intervals": intervals.assign(document=redact_labels(pd.Index(intervals["document"])))}

    def _pack(self) -> SavedFile:
        return self._run.pack()

    @classmethod
    def _unpack(cls, saved: SavedFile) -> Self:
        return cls((JointChoquetRun if "schedule" in saved.header else ChoquetRun).from_saved(saved))
