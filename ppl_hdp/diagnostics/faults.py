"""What makes a fit unreliable.

A trend or a gap counts against a fit only when it is both beyond chance and large enough to matter: with a
million tokens everything is significant, and with a hundred nothing is small.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.diagnostics.convergence import SIGNIFICANT_ERRORS, compute_drift, compute_drift_error
from ppl_hdp.diagnostics.predictive_checks import VARIATION
from ppl_hdp.numerics.sparse import compute_column_sums
from ppl_hdp.posterior.alignment import MAJOR_SHARE

MIN_DRAWS = 50
FIT_TOLERANCE = 0.02  # in log probability a token, so 2% of perplexity; less where topics explain little
TOPICS_TOLERANCE = 0.15  # relative change in the effective number of topics
MODE_SPREAD = 10.0  # over the root of the tokens
MAX_DIVERGING_SHARE = 0.01


@dataclass(frozen=True)
class Traces:
    """The label-free series. Checking them needs no alignment of the topics."""

    series: dict[str, np.ndarray]  # (chain, draw)
    term_totals: np.ndarray
    unigram: float  # the log probability of a token without topics

    @classmethod
    def from_counts(cls, series: dict[str, np.ndarray], counts: sp.csr_matrix | Genotypes) -> Traces:
        if isinstance(counts, Genotypes):
            totals = counts.term_totals
            frequencies = counts.normalize(totals + 1e-300)
        else:
            totals = compute_column_sums(counts, float)
            frequencies = totals / totals.sum() + 1e-300
        return cls(series, totals, np.average(np.log(frequencies), weights=totals))

    @property
    def fit(self) -> np.ndarray:
        return self.series["log_predictive"]

    @property
    def tolerance(self) -> float:
        """The least difference in fit that matters: at most a twentieth of what the topics explain."""
        return float(np.clip((self.fit.mean(1).max() - self.unigram) / 20, FIT_TOLERANCE / 20, FIT_TOLERANCE))

    @property
    def mode_tolerance(self) -> float:
        """Equally good modes of a small corpus differ more: about 2% at 68,000 tokens, 0.5% at 436,000."""
        expected_spread = MODE_SPREAD / np.sqrt(self.term_totals.sum())
        return max(self.tolerance, min(expected_spread, (self.fit.mean(1).max() - self.unigram) / 20))

    @property
    def fit_trends(self) -> np.ndarray:
        return _compute_trends(self.fit, self.tolerance)

    @property
    def topics_trends(self) -> np.ndarray:
        return _compute_trends(np.log(self.series["effective_topics"]), TOPICS_TOLERANCE)

    def find_trending_chains(self) -> np.ndarray:
        is_trending = self.fit_trends != 0
        if self.series["num_major_topics"].mean() <= np.count_nonzero(self.term_totals):
            is_trending |= self.topics_trends != 0
        return is_trending

    def find_stuck_chains(self) -> np.ndarray:
        """A mask of the chains clearly below the best: by much, or by little while the rest agree."""
        means = self.fit.mean(1)
        noise = np.sqrt(self.fit.var(1).mean())
        gaps = means.max() - means
        rest_agree = len(gaps) > 2 and np.sort(gaps)[-2] < min(noise, gaps.max() / 10)
        return gaps > max(2 * noise, self.tolerance / 10 if rest_agree else self.mode_tolerance)


@dataclass(frozen=True)
class DiagnosticInputs(Traces):
    summary: pd.DataFrame
    topics: pd.DataFrame
    checks: pd.DataFrame
    tail_share: float
    diverging: float
    exact: bool
    warmup: int
    # All chains began at one optimum, so unequal shares mean slow mixing, not modes.
    shares_start: bool = False

    @property
    def terms(self) -> int:
        """How many occur."""
        return int(np.count_nonzero(self.term_totals))

    @property
    def major(self) -> pd.DataFrame:
        return self.topics[self.topics["share"] >= MAJOR_SHARE]

    @property
    def identified(self) -> bool:
        """With more topics than terms the fit is saturated, and their number wanders at no cost to it."""
        return len(self.major) <= self.terms


def find_faults(inputs: DiagnosticInputs) -> Iterator[tuple[str, str]]:
    """Reasons not to rely on the fit, each with its remedy, the most basic first."""
    fit = inputs.fit
    chains, draws = fit.shape
    warmup_advice = f"Fit again with a longer warmup= (--warmup); this one took {inputs.warmup:,} sweeps."
    if not all(np.isfinite(each).all() for each in inputs.series.values()):
        yield "Some draws are not finite.", "Fit again with less extreme hyperparameters, or another sampler."
    if draws < MIN_DRAWS:
        reason = f"With {draws} a chain, the draws are too few to tell whether the chains have settled."
        yield reason, f"Add draws: {format_extend_call(4 * MIN_DRAWS)}."
    if change := max(inputs.fit_trends, key=abs):
        description = f"perplexity changed by {np.expm1(-change):+.1%}"
        yield f"The chains have not settled: {description} over the kept draws.", warmup_advice
    if inputs.identified and (change := max(inputs.topics_trends, key=abs)):
        description = f"the effective number of topics changed by {np.expm1(change):+.0%}"
        yield f"The chains have not settled: {description} over the kept draws.", warmup_advice
    if inputs.find_stuck_chains().any():
        means = fit.mean(1)
        yield (
            f"Chain {means.argmin()} is stuck in a worse mode: its perplexity is "
            f"{np.expm1(np.ptp(means)):.1%} above that of chain {means.argmax()}.",
            "Fit again with another seed= (--seed) or a longer warmup= (--warmup). Draws hardly help.",
        )
    if inputs.tail_share >= MAJOR_SHARE:
        yield (
            f"The truncation is too low: {inputs.tail_share:.1%} of the tokens are in its last topic.",
            "Fit again without max_topics= (--max-topics), or use Admixture for a set number of topics.",
        )
    variation = inputs.checks.loc[VARIATION]
    # An HDP can add topics at will, so this is its chains' failure and not the model's.
    if "gamma" in inputs.series and variation["misfit"] and variation["observed"] > variation["replicated"]:
        yield (
            "The chains have missed topics: the documents differ far more than simulated ones do.",
            warmup_advice,
        )
    if inputs.diverging > MAX_DIVERGING_SHARE:
        yield (
            f"{inputs.diverging:.0%} of the NUTS transitions diverged.",
            "Fit again with the default sampler.",
        )
    if chains == 1:
        reason = "The chain no longer trends, but one chain cannot show whether another start would agree."
        yield reason, "Fit again with chains=4 (--chains 4)."


def format_extend_call(draws: int) -> str:
    return f"extend({draws}) (ppl-hdp resume FIT --draws {draws})"


def _compute_trends(draws: np.ndarray, tolerance: float) -> np.ndarray:
    """For each chain, the drift of all together, else its own; 0 unless it is real and matters."""
    changes = compute_drift(draws)
    if np.abs(changes).max() <= tolerance:  # the error needs ArviZ, which is slow to import
        return np.zeros(len(draws))
    error = compute_drift_error(draws)
    if abs(changes.mean()) > max(tolerance, SIGNIFICANT_ERRORS * error / np.sqrt(len(draws))):
        return np.full(len(draws), changes.mean())
    return np.where(np.abs(changes) > max(1.5 * tolerance, SIGNIFICANT_ERRORS * error), changes, 0.0)
