"""NUTS beside the Gibbs samplers on one mid-sized corpus: do they agree, and how fast do they mix?

python -m benchmarks.numpyro_samplers hdp|admixture|choquet [SAMPLER ...]
"""

import sys
import time

import numpy as np
import pandas as pd

import ppl_hdp as ph
from ppl_hdp.diagnostics.convergence import summarize
from tests.support import planted

DRAWS = {"auto": 10_000, "cells": 4000, "nuts": 400}
COUNTS, TOPICS = planted(3, 40, 30, 50, seed=0, sharpness=0.1)
MODELS = {"hdp": ph.HDP(), "admixture": ph.Admixture(3), "choquet": ph.Choquet(TOPICS, prior="dirichlet")}


def measure_sampler(name: str, sampler: str) -> tuple[pd.DataFrame, float]:
    """The summary of the label-free quantities (for Choquet, of every weight), and the fit's CPU seconds."""
    start_time = time.process_time()
    result = ph.fit(
        MODELS[name], COUNTS, sampler=sampler, chains=2, draws=DRAWS[sampler], seed=0, progress=False
    )
    seconds = time.process_time() - start_time
    if name == "choquet":
        weights = result.trace["posterior"]["weights"].to_numpy().reshape(2, DRAWS[sampler], -1)
        return summarize({str(index): weights[..., index] for index in range(weights.shape[-1])}), seconds
    if sampler == "nuts":
        print(f"NUTS diverged in {float(result.trace['sample_stats']['diverging'].mean()):.1%} of its draws")
    # The joint density is over other variables with a truncation than without.
    return result.diagnose().summary.drop("log_joint").dropna(subset="ess_bulk"), seconds


def main(name: str, *samplers: str) -> None:
    ph.fit(MODELS[name], COUNTS, chains=1, draws=5, progress=False)  # loads the compiled kernels
    reference, seconds = measure_sampler(name, "auto")
    rate = reference["ess_bulk"].min() / seconds
    print(
        f"auto: {seconds:.1f} CPU s, {rate:.1f} effective draws a second on {reference['ess_bulk'].idxmin()}"
    )
    for sampler in samplers or ("nuts",):
        summary, seconds = measure_sampler(name, sampler)
        table = summary[["mean", "mcse", "ess_bulk"]].join(
            reference[["mean", "mcse"]], suffixes=("", "_auto")
        )
        table["z"] = (table["mean"] - table["mean_auto"]) / np.hypot(table["mcse"], table["mcse_auto"])
        own_rate = summary["ess_bulk"].min() / seconds
        print(f"{sampler}: {seconds:.1f} CPU s, {own_rate:.2f} ESS a second; auto {rate / own_rate:.0f}x")
        print(f"largest |z| of {len(table)}: {table['z'].abs().max():.1f}\n{table.head(8).round(4)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
