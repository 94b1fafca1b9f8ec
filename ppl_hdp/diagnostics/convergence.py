"""The series that do not depend on how topics are numbered, and measures of their convergence."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.posterior.alignment import MAJOR_SHARE

MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_ARVIZ_DRAWS = 4  # ArviZ computes nothing from fewer
SIGNIFICANT_ERRORS = 4.0  # standard errors that make a difference significant

_SERIES_ORDER = (
    "log_predictive",
    "log_joint",
    "num_topics",
    "num_major_topics",
    "effective_topics",
    "alpha",
    "beta",
    "gamma",
    "dispersion",
    "dispersion_spread",
)


def compute_label_free_series(chains: Sequence[ChainDraws]) -> dict[str, np.ndarray]:
    """(chain, draw) arrays. `effective_topics` is the exponential of the entropy of the topics' sizes."""
    series = {
        name: np.array([chain.scalars[name] for chain in chains], dtype=float)
        for name in _SERIES_ORDER
        if name in chains[0].scalars
    }
    counts = np.array([[_count_topics(tokens) for tokens in chain.topic_tokens] for chain in chains])
    series["num_major_topics"], series["effective_topics"] = np.moveaxis(counts, -1, 0)
    return {name: series[name] for name in _SERIES_ORDER if name in series}


def _count_topics(tokens: np.ndarray) -> tuple[int, float]:
    sizes = np.sort(tokens[tokens > 0]).astype(float)  # sorted: the rounding must not depend on labels
    shares = sizes / sizes.sum()
    return int(np.count_nonzero(shares >= MAJOR_SHARE)), np.exp(-shares @ np.log(shares))


def r_hat(draws: np.ndarray, method: str = "rank") -> np.ndarray:
    """The "rank" or plain "split" R-hat over the last axes (chain, draw); NaN for one chain or a constant."""
    return _measure_where_defined(draws, 2, lambda stats, varying: stats.rhat(varying, method=method))


def ess(draws: np.ndarray, method: str = "bulk") -> np.ndarray:
    """The "bulk", "tail" or "mean" effective sample size; NaN for a constant."""
    prob = (0.05, 0.95) if method == "tail" else None
    return _measure_where_defined(
        draws, 1, lambda stats, varying: stats.ess(varying, method=method, prob=prob)
    )


def compute_drift(draws: np.ndarray) -> np.ndarray:
    """(..., chain): the mean of the last third of the draws less that of the first."""
    third = max(draws.shape[-1] // 3, 1)
    return draws[..., -third:].mean(-1) - draws[..., :third].mean(-1)


def compute_drift_error(draws: np.ndarray) -> np.ndarray:
    """The standard error of one chain's drift, were the series stationary, from the noise about its line."""
    length = draws.shape[-1]
    time = np.arange(length) - (length - 1) / 2
    slope = draws @ time / max(time @ time, 1)
    noise = draws - draws.mean(-1, keepdims=True) - slope[..., None] * time
    effective = np.nan_to_num(ess(noise, "mean"), nan=1) / draws.shape[-2]
    return noise.std((-2, -1)) * np.sqrt(6 / effective)


def summarize(series: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """One row for each (chain, draw) series. `drifting` is about significance alone, not size."""
    draws = np.array(list(series.values()), dtype=float)
    change = compute_drift(draws).mean(1)
    low, high = np.quantile(draws, [0.05, 0.95], axis=(1, 2))
    varies = np.ptp(draws, axis=(1, 2)) > 0
    columns = {
        "mean": draws.mean((1, 2)),
        "sd": np.where(varies, draws.std((1, 2)), 0),
        "low": low,
        "high": high,
        "mcse": _measure_where_defined(draws, 1, lambda stats, varying: stats.mcse(varying)),
        "ess_bulk": ess(draws),
        "ess_tail": ess(draws, "tail"),
        "r_hat": r_hat(draws),
        "drift": change,
        "spread": np.ptp(draws.mean(2), axis=1),
        "drifting": varies
        & (np.abs(change) > SIGNIFICANT_ERRORS * compute_drift_error(draws) / np.sqrt(draws.shape[1])),
    }
    return pd.DataFrame(columns, index=pd.Index(list(series), name="quantity"))


def _measure_where_defined(
    draws: np.ndarray, min_chains: int, measure: Callable[[Any, np.ndarray], Any]
) -> np.ndarray:
    """ArviZ gives a constant its full sample size, and warns about too few chains or draws."""
    from arviz_stats.base import array_stats

    draws = np.asarray(draws, dtype=float)
    values = np.full(draws.shape[:-2], np.nan)
    if draws.shape[-2] >= min_chains and draws.shape[-1] >= MIN_ARVIZ_DRAWS:
        varies = np.ptp(draws, axis=(-2, -1)) > 0
        if varies.any():
            with np.errstate(divide="ignore", invalid="ignore"):
                values[varies] = measure(array_stats, draws[varies])
    return values
