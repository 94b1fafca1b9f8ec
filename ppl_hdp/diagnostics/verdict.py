"""The diagnosis of a fit: its verdict, and the tables behind it."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.diagnostics import rules
from ppl_hdp.diagnostics.convergence import compute_label_free_series, ess, r_hat, summarize
from ppl_hdp.diagnostics.faults import DiagnosticInputs, Traces
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.posterior.alignment import MAJOR_SHARE, Alignment


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """What can be relied on in a fit. It prints as a few sentences.

    Attributes
    ----------
    verdict : {"converged", "stable", "unreliable"}
        With its `reason`, `advice` on what to do next, and further `notes`.
    summary : DataFrame
        The mean, interval, ESS, R-hat and drift of each of the (chain, draw) `series`.
    topics : DataFrame
        Each topic's share, agreement and convergence.
    checks : DataFrame or None
        The predictive checks.
    """

    verdict: str
    reason: str
    advice: str
    summary: pd.DataFrame
    topics: pd.DataFrame
    notes: tuple[str, ...] = ()
    checks: pd.DataFrame | None = None
    series: dict[str, np.ndarray] = field(default_factory=dict)
    document_fit: str = ""  # a sentence on the reconstruction of long count vectors

    @property
    def sentences(self) -> list[str]:
        return [self.reason, self.advice, *filter(None, [self.document_fit]), *self.notes]

    def __repr__(self) -> str:
        return "\n".join([f"Verdict: {self.verdict}. {self.reason}", *self.sentences[1:]])

    def _repr_html_(self) -> str:
        sentences = "".join(f"<p>{html.escape(line)}</p>" for line in repr(self).splitlines())
        return sentences + self.summary.to_html(float_format="{:.4g}".format, na_rep="")

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold."""
        finite = self.summary.replace([np.inf, -np.inf], np.nan).reset_index()
        return {
            "verdict": self.verdict,
            "reason": self.reason,
            "advice": self.advice,
            "document_fit": self.document_fit,
            "notes": list(self.notes),
            "summary": finite.astype(object).where(finite.notna(), None).to_dict("records"),
        }


def diagnose_chains(
    alignment: Alignment,
    counts: sp.csr_matrix,
    topics: pd.DataFrame,
    checks: pd.DataFrame,
    exact: bool,
    notes: Sequence[str],
) -> Diagnosis:
    """Diagnose the chains. `topics` has each reference topic's share and agreement."""
    chains = alignment.chains
    series = compute_label_free_series(alignment.chains)
    inputs = DiagnosticInputs(
        **vars(Traces.from_counts(series, counts)),
        summary=summarize(series),
        topics=_add_convergence(topics, alignment.token_shares),
        tail_share=np.mean([chain.tail_tokens for chain in chains]) / alignment.lengths.sum(),
        diverging=float(np.mean([chain.scalars.get("diverging", 0) for chain in chains])),
        checks=checks,
        exact=exact,
        warmup=max(chain.warmup for chain in chains),
        shares_start=isinstance(counts, Genotypes),
    )
    verdict, reason, advice = rules.classify_convergence(inputs)
    remarks = [*notes, *rules.build_remarks(inputs, verdict), *_describe_misfits(checks)]
    return Diagnosis(verdict, reason, advice, inputs.summary, inputs.topics, tuple(remarks), checks, series)


def describe_truncation(chains: Sequence[ChainDraws]) -> str | None:
    """A sentence, if the topic that stands for the tail holds tokens in more than 1% of the draws."""
    tail = np.array([chain.tail_tokens for chain in chains])
    if not tail.size or np.mean(tail > 0) <= 0.01:
        return None
    return (
        f"The truncation binds: the last topic, which stands for all further ones, holds tokens in "
        f"{np.mean(tail > 0):.0%} of the draws. Raise max_topics= (--max-topics), or leave it out."
    )


def _add_convergence(topics: pd.DataFrame, shares: np.ndarray) -> pd.DataFrame:
    """The thousands of minor topics get only the plain split R-hat, which costs a twentieth."""
    major = topics["share"].to_numpy() >= MAJOR_SHARE
    r_hats, bulk, tail = np.full((3, len(topics)), np.nan)
    r_hats[major] = r_hat(shares[major])
    r_hats[~major] = r_hat(shares[~major], "split")
    bulk[major] = ess(shares[major])
    tail[major] = ess(shares[major], "tail")
    reproducible = topics["agreement"] >= rules.MIN_REPRODUCIBLE_AGREEMENT
    return topics.assign(r_hat=r_hats, ess_bulk=bulk, ess_tail=tail, reproducible=reproducible)


def _describe_misfits(checks: pd.DataFrame) -> list[str]:
    gaps = [
        f"{name} ({_format_statistic(row.observed)} in the data, "
        f"{_format_statistic(row.replicated)} simulated)"
        for name, row in checks[checks["misfit"]].iterrows()
    ]
    return (
        [f"The model does not reproduce: {'; '.join(gaps)}. More draws will not change that."] if gaps else []
    )


def _format_statistic(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
