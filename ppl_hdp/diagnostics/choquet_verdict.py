"""The diagnosis of a Choquet fit. The vertices are fixed, so no labels switch and each weight is checked."""

import numpy as np
import pandas as pd

from ppl_hdp.diagnostics.convergence import MIN_ARVIZ_DRAWS, MIN_ESS, ess, r_hat, summarize
from ppl_hdp.diagnostics.rules import MAX_WORST_R_HAT, MIN_WORST_ESS, Verdict
from ppl_hdp.diagnostics.verdict import Diagnosis

_CHECKED_COUNT = 100
_SHOWN_COUNT = 5
_BATCH_COUNT = 5
_SCREENING_BATCH_COUNT = 20  # of a chain
_SCREENING_MARGIN = 2  # for the error of batch means, which overstate a small ESS


def diagnose_weights(
    draws: np.ndarray,
    labels: pd.DataFrame,
    topics: pd.DataFrame,
    share_draws: np.ndarray,
    sampler: str,
    diverging: float,
    notes: tuple[str, ...],
) -> Diagnosis:
    """`labels` is any (document, component) table; `share_draws` is (chain, draw, component)."""
    largest = np.argsort(-topics["share"].to_numpy(), kind="stable")[:_SHOWN_COUNT]
    series = {f"share[{labels.columns[column]}]": share_draws[..., column] for column in largest}
    shares = list(series)
    for row, column in zip(*_find_slowest_weights(draws), strict=True):
        series[f"weights[{labels.index[row]}, {labels.columns[column]}]"] = draws[:, :, row, column]
    summary = summarize(series)
    worst = summary.drop(shares)[["ess_bulk", "ess_tail"]].min(axis=1).sort_values().index[:_SHOWN_COUNT]
    shown = {name: series[name] for name in [*shares, *worst]}
    verdict = _classify_convergence(summary, shares, draws.shape, sampler, diverging)
    return Diagnosis(*verdict, summary.loc[list(shown)], topics, notes, series=shown)


def find_slow_mixing(draws: np.ndarray, lengths: np.ndarray) -> tuple[bool, np.ndarray]:
    """Whether the largest shares lack effective draws, and which documents do if any weight fails."""
    document_count = draws.shape[2]
    share_draws = compute_share_draws(draws, lengths)
    share_draws = share_draws[..., np.argsort(-share_draws.mean((0, 1)), kind="stable")[:_SHOWN_COUNT]]
    sizes = np.empty(document_count)
    for row in range(document_count):
        own = draws[:, :, row]
        own = own[..., own.any((0, 1))]
        sizes[row] = min(_estimate_batch_ess(own), _estimate_batch_ess((own > 0).astype(np.float32)))
    is_slow = sizes < _SCREENING_MARGIN * MIN_WORST_ESS
    if min(sizes.min(), _estimate_batch_ess(share_draws)) > _SCREENING_MARGIN * MIN_ESS:
        return False, is_slow  # which spares a small fit the import of ArviZ

    def lacks_draws(series: np.ndarray, min_ess: float) -> np.ndarray:
        series = np.moveaxis(series, -1, 0)
        return (np.fmin(ess(series), ess(series, "tail")) < min_ess) | (r_hat(series) > MAX_WORST_R_HAT)

    rows, columns = _find_slowest_weights(draws)
    failing_rows = rows[lacks_draws(draws[:, :, rows, columns], MIN_WORST_ESS)]
    is_slow[failing_rows] = True
    return bool(lacks_draws(share_draws, MIN_ESS).any()), is_slow & (len(failing_rows) > 0)


def compute_share_draws(draws: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """(chain, draw, component): the weights averaged by the documents' lengths."""
    return np.einsum("cdnk,n->cdk", draws, lengths / lengths.sum())


def _estimate_batch_ess(draws: np.ndarray) -> float:
    """The least of the (chain, draw, series) `draws`, by batch means."""
    batch_size = max(draws.shape[1] // _SCREENING_BATCH_COUNT, 1)
    batches = draws[:, draws.shape[1] % batch_size :].reshape(-1, batch_size, draws.shape[2])
    between = batches.mean(1, dtype=float).var(0) + 1e-300
    total = batches.var((0, 1), dtype=float)
    return float((len(batches) * total / between).min(initial=np.inf, where=total > 0))


def _find_slowest_weights(draws: np.ndarray) -> tuple[np.ndarray, ...]:
    """The indices of the weights whose batch means vary most. The ESS of every weight would cost too much."""
    chain_count, draw_count, document_count, vertex_count = draws.shape
    batch_count = min(_BATCH_COUNT, draw_count)
    ratios = np.zeros((document_count, vertex_count))
    for row in range(document_count):
        batches = draws[:, : draw_count - draw_count % batch_count, row]
        batches = batches.reshape(chain_count * batch_count, -1, vertex_count)
        ratios[row] = batches.mean(1, dtype=float).var(0) / (batches.var((0, 1), dtype=float) + 1e-300)
    return np.unravel_index(np.argsort(-ratios, axis=None)[:_CHECKED_COUNT], ratios.shape)


def _classify_convergence(
    summary: pd.DataFrame, shares: list[str], shape: tuple[int, ...], sampler: str, diverging: float
) -> Verdict:
    usable = "Means and intervals of the weights can be quoted, given these vertices."
    if sampler == "closed form":
        return Verdict(
            "converged", "The posterior is a known Dirichlet, and the draws are independent.", usable
        )
    if shape[-1] == 1:
        return Verdict("converged", "With one vertex every weight is 1.", usable)
    if sampler == "svi":
        reason = "SVI is approximate, and its intervals are usually too narrow."
        return Verdict("stable", reason, "Use the means only, or the default sampler, which is exact.")
    if diverging > 0.01:
        return Verdict(
            "unreliable", f"{diverging:.0%} of the NUTS draws diverged.", "Use the default sampler."
        )
    sizes = summary[["ess_bulk", "ess_tail"]].min(axis=1).fillna(0)
    # A weight that is 0 in every draw, to single precision, has no ESS and needs none.
    sizes = sizes[(summary["sd"] > 0) | (shape[1] < MIN_ARVIZ_DRAWS)]
    if sizes.empty:
        return Verdict("converged", "Every draw gives the same weights.", usable)
    max_r_hat = summary["r_hat"].max()
    reason = f"The least effective sample size is {sizes.min():,.0f}, for {sizes.idxmin()}"
    reason += "." if np.isnan(max_r_hat) else f", and the largest R-hat is {max_r_hat:.3f}."
    required_sizes = np.where(sizes.index.isin(shares), MIN_ESS, MIN_WORST_ESS)
    if (sizes < required_sizes).any() or max_r_hat > MAX_WORST_R_HAT:
        advice = (
            f"It takes {MIN_ESS} effective draws of a share, {MIN_WORST_ESS} of every weight, and an R-hat "
            f"under {MAX_WORST_R_HAT}: draw more with extend, or merge vertices that are nearly alike."
        )
        return Verdict("unreliable", reason, advice)
    if sizes.min() < MIN_ESS:
        usable += f" Some have under {MIN_ESS} effective draws: for finer interval ends, use extend."
    if shape[0] == 1:
        return Verdict(
            "stable", f"{reason} One chain cannot show convergence.", "Fit four chains to confirm it."
        )
    return Verdict("converged", reason, usable)
