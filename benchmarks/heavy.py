"""Heavy counts.

python -m benchmarks.heavy scaling [SAMPLER]   a planted table at 1 and at 10,000 times the tokens
python -m benchmarks.heavy rule                where splitting cells overtakes visiting tokens
python -m benchmarks.heavy table PATH [K=V]    a default fit; K=V are options of read_corpus
python -m benchmarks.heavy themes PATH COL...  its default themes, and how well they tell groups apart
"""

import sys
import time
from typing import Any

import numpy as np
import pandas as pd

import ppl_hdp as ph
from tests.support import planted, recovery_error


def time_fit(counts: Any, **options: Any) -> tuple[Any, float]:
    start_time = time.perf_counter()
    result = ph.fit(ph.HDP(), counts, seed=0, threads=1, progress=False, **options)
    return result, time.perf_counter() - start_time


def load_kernels(*samplers: str) -> None:
    for sampler in samplers:
        time_fit(planted(4, 40, 20, 2000, seed=1)[0], sampler=sampler, chains=1, warmup=40, draws=2)


def benchmark_scaling(sampler: str = "auto") -> None:
    load_kernels("collapsed", "cells" if sampler == "auto" else sampler)
    options = {} if sampler == "auto" else {"chains": 1, "draws": 200}
    print("| tokens a document | non-zero cells | sampler | seconds | worst topic's total variation |")
    for length in (300, 3_000_000):
        counts, truth = planted(4, 80, 40, length, seed=0)
        result, seconds = time_fit(counts, sampler=sampler, **options)
        error = recovery_error(truth, result.topic_word).max()
        print(f"| {length:,} | {counts.nnz:,} | {result.sampler} | {seconds:.1f} | {error:.4f} |")


def benchmark_rule() -> None:
    """Effective draws a second of the slowest label-free quantity, on sparse and on overlapping topics."""
    load_kernels("collapsed", "cells")
    print("| topics | tokens a cell | collapsed | cells |")
    for kind, sharpness in {"sparse": 0.05, "overlapping": 0.5}.items():
        for length in (100, 300, 1000):
            counts, _ = planted(4, 80, 40, length, seed=0, sharpness=sharpness)
            rates = []
            for sampler in ("collapsed", "cells"):
                result, seconds = time_fit(counts, sampler=sampler, chains=1, draws=2000)
                summary = result.diagnose().summary.loc[
                    ["log_predictive", "effective_topics", "alpha", "beta"]
                ]
                rates.append(f"{summary['ess_bulk'].min() / seconds:.1f}")
            print(f"| {kind} | {counts.sum() / counts.nnz:.0f} | {' | '.join(rates)} |", flush=True)


def benchmark_table(path: str, *options: str) -> None:
    counts = ph.read_corpus(path, verbose=False, **dict(option.split("=") for option in options))
    start_time = time.perf_counter()
    result = ph.fit(ph.HDP(), counts, seed=0, progress=False)
    seconds = time.perf_counter() - start_time
    diagnosis = result.diagnose()
    topics = diagnosis.series["num_topics"].mean()
    print(f"{counts.shape}, {result.sampler}: {seconds:.0f} s, {topics:.0f} topics\n{diagnosis}")


def benchmark_themes(path: str, *columns: str) -> None:
    """From a file to its default themes, and how well they tell apart the groups of metadata `columns`."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score

    start_time = time.perf_counter()
    themes = ph.fit(ph.HDP(), ph.read_corpus(path, verbose=False), seed=0, progress=False).themes()
    seconds = time.perf_counter() - start_time
    is_filler = themes.topics()["filler"]
    print(f"{seconds:.0f} s, {len(is_filler)} themes, {is_filler.sum()} filler, {themes.diagnose().verdict}")
    largest = themes.doc_topic.loc[:, ~is_filler].idxmax(axis=1)
    for column in columns:
        groups = themes.corpus.metadata[column].to_numpy(str)
        purity = pd.crosstab(largest, groups).max(axis=1).sum() / len(groups)
        classifier = LogisticRegression(alpha=0.01, max_iter=1000)
        accuracy = cross_val_score(classifier, np.sqrt(themes.doc_topic.to_numpy()), groups).mean()
        print(f"{column}: purity of the largest theme {purity:.1%}, five-fold accuracy {accuracy:.1%}")


if __name__ == "__main__":
    commands = {
        "scaling": benchmark_scaling,
        "rule": benchmark_rule,
        "table": benchmark_table,
        "themes": benchmark_themes,
    }
    commands[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
