"""The verdict on a fit, in words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppl_hdp.diagnostics.convergence import MAX_R_HAT, MIN_ESS
from ppl_hdp.diagnostics.faults import DiagnosticInputs, find_faults, format_extend_call
from ppl_hdp.posterior.alignment import MAJOR_SHARE

MIN_REPRODUCIBLE_AGREEMENT = 0.5  # the least agreement of a topic that can be quoted
# For the worst of many quantities. At 400 effective draws, R-hat often passes 1.01 by chance.
MAX_WORST_R_HAT = 1.05
MIN_WORST_ESS = 100
MAX_SAME_MODE_R_HAT = 1.2
MIN_NOTED_DRIFT = 0.01  # relative to the quantity's mean

_DESCRIPTIONS = {
    "log_predictive": "the fit",
    "log_joint": "the joint density",
    "num_topics": "the number of occupied topics",
    "num_major_topics": "the number of major topics",
    "effective_topics": "the effective number of topics",
}


class Verdict(NamedTuple):
    name: str
    reason: str
    advice: str


def classify_convergence(inputs: DiagnosticInputs) -> Verdict:
    if fault := next(find_faults(inputs), None):
        return Verdict("unreliable", *fault)
    verdict = _classify_without_faults(inputs)
    if verdict.name == "stable" and inputs.warmup == 0:
        reason = "With no warm-up the chains began alike and have not converged, so all may be stuck alike."
        return Verdict("unreliable", reason, "Fit again without warmup=0 (--warmup 0).")
    return verdict


def _classify_without_faults(inputs: DiagnosticInputs) -> Verdict:
    major = inputs.major
    alike = f"predict alike (within {np.expm1(np.ptp(inputs.fit.mean(1))):.2%} in perplexity)"
    has_unequal_shares = (major["r_hat"] > MAX_SAME_MODE_R_HAT).any() and not inputs.shares_start
    if not major["reproducible"].all() or has_unequal_shares:
        agreed_share = inputs.topics.loc[inputs.topics["reproducible"], "share"].sum()
        return Verdict(
            "stable",
            f"The chains are in different modes, but their fit has levelled off and they {alike}. "
            f"They agree on {major['reproducible'].sum():,} of the {len(major):,} major topics (those with "
            f"{MAJOR_SHARE:.1%} of the tokens or more). All topics that they agree on, of any size, hold "
            f"{agreed_share:.0%} of the tokens.",
            "Use the pooled predictions, and the topics with an agreement of "
            f"{MIN_REPRODUCIBLE_AGREEMENT} or more, with their intervals. Take the other topics as one "
            "reading among several.",
        )
    which = "the one major topic" if len(major) == 1 else f"all {len(major):,} major topics"
    agreed = f"The chains agree on {which} and {alike}"
    if not inputs.exact:
        advice = "Use the topics and predictions. For intervals, fit with the default sampler."
        reason = f"{agreed}, but an approximate sampler cannot converge to the posterior."
        return Verdict("stable", reason, advice)

    # The count of major topics steps whenever a share crosses a line; the shares themselves are checked.
    shares = major.rename("the share of topic {}".format)
    measured = pd.concat([inputs.summary.drop("num_major_topics"), shares])
    r_hat = measured["r_hat"].fillna(1)
    ess = measured[["ess_bulk", "ess_tail"]].min(axis=1).fillna(np.inf)
    required_ess = pd.Series(np.where(ess.index == "log_predictive", MIN_ESS, MIN_WORST_ESS), ess.index)
    more = format_extend_call(inputs.fit.shape[1] * int(np.clip(np.ceil(2 * MIN_ESS / ess.min()) - 1, 1, 10)))
    if r_hat.max() <= MAX_WORST_R_HAT and (ess >= required_ess).all():
        advice = "Use the estimates and intervals as they are."
        if imprecise_count := np.count_nonzero((r_hat > MAX_R_HAT) | (ess < MIN_ESS)):
            advice += (
                f" For finer interval ends, add draws: {more}; {imprecise_count} of the {len(ess)} "
                f"quantities miss the strict bar of R-hat {MAX_R_HAT} and {MIN_ESS} effective draws."
            )
        worst = f"R-hat is at most {r_hat.max():.3f}, with at least {min(ess.min(), inputs.fit.size):,.0f}"
        return Verdict("converged", f"{agreed}. {worst} effective draws of every quantity.", advice)
    slowest = (ess / required_ess).idxmin() if (ess < required_ess).any() else r_hat.idxmax()
    return Verdict(
        "stable",
        f"{agreed}, but {_DESCRIPTIONS.get(slowest, slowest)} has R-hat {r_hat[slowest]:.3f} and "
        f"{ess[slowest]:,.0f} effective draws.",
        f"Use the topics and predictions. For precise intervals, add draws: {more}.",
    )


def build_remarks(inputs: DiagnosticInputs, verdict: str) -> Iterator[str]:
    """What not to read into the fit, whatever its verdict."""
    summary = inputs.summary.drop(["log_predictive", "log_joint"], errors="ignore")
    change = summary["drift"] / summary["mean"]
    drifting = change[summary["drifting"] & (change.abs() > MIN_NOTED_DRIFT)]
    if verdict == "stable" and len(drifting):
        listed = ", ".join(
            f"{_DESCRIPTIONS.get(str(name), name)} ({value:+.0%})" for name, value in drifting.items()
        )
        yield f"Still drifting over the kept draws, so not to be quoted as posterior values: {listed}."
    if inputs.shares_start:
        yield "All chains began near one maximum of the likelihood, so they do not test for other modes."
    if not inputs.identified:
        terms = inputs.terms
        yield (
            f"With {terms} terms, at most {terms} topics are identified: these {len(inputs.major)} only "
            f"describe how the documents vary. For components to name, use Admixture({terms}) "
            f"(--topics {terms}) or richest_cheap_model (ppl-hdp rcm)."
        )
