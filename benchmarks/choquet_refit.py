"""Choquet weights against their truth: the default fit, the flat prior and non-negative least squares.

python -m benchmarks.choquet_refit tumours DIRECTORY [--flat] [--alone N]
python -m benchmarks.choquet_refit planted

DIRECTORY holds sbs_catalog.csv, sbs_exposures.csv and cosmic_v3.2.csv, with tumours or signatures as columns.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import nnls

import ppl_hdp as ph

# Documents, vertices, terms, tokens a document, and the fraction of the weights that is not 0.
PLANTED = [
    (1, 3, 3, 10, 1.0),
    (200, 3, 3, 200, 1.0),
    (100, 5, 30, 200, 1.0),
    (30, 40, 96, 3000, 1.0),
    (50, 10, 1000, 200, 1.0),
    (100, 5, 30, 1000, 0.4),
    (50, 20, 1000, 200, 0.2),
]


def compute_error(weights: np.ndarray, truth: np.ndarray) -> float:
    """The mean total variation."""
    return float(np.abs(weights - truth).sum(1).mean() / 2)


def fit_nnls(vertices: np.ndarray, counts: np.ndarray) -> np.ndarray:
    exposures = np.array([nnls(vertices.T, row)[0] for row in counts.astype(float)])
    return exposures / exposures.sum(1, keepdims=True)


def measure_fit(model: ph.Choquet, counts: np.ndarray, truth: np.ndarray, seed: int) -> dict:
    start_time = time.process_time()
    result = ph.fit(model, counts, seed=seed, progress=False)
    seconds = time.process_time() - start_time
    table = result.intervals().assign(truth=truth.ravel()).query("truth > 0")
    diagnosis = result.diagnose()
    is_called = result.presence.to_numpy() > 0.5
    return {
        "prior": result.prior,
        "likelihood": result.likelihood,
        "error": compute_error(result.weights.to_numpy(), truth),
        "nnls": compute_error(fit_nnls(model.vertices, counts), truth),
        "coverage": table.eval("low <= truth <= high").mean(),
        "precision": (truth[is_called] > 0).mean(),
        "recall": is_called[truth > 0].mean(),
        "verdict": diagnosis.verdict,
        "min_ess": diagnosis.summary[["ess_bulk", "ess_tail"]].min(axis=None),
        "cpu_seconds": seconds,
    }


def measure_tumours(directory: Path, with_flat: bool, alone_count: int, seed: int) -> dict[str, dict]:
    catalog, exposures, cosmic = (
        pd.read_csv(directory / f"{name}.csv", index_col=0).T
        for name in ("sbs_catalog", "sbs_exposures", "cosmic_v3.2")
    )
    vertices = cosmic[catalog.columns].to_numpy()
    counts = catalog.to_numpy()
    truth = exposures.reindex(index=catalog.index, columns=cosmic.index, fill_value=0).to_numpy()
    truth = truth / truth.sum(1, keepdims=True)
    if alone_count:
        rows = np.linspace(0, len(counts) - 1, alone_count).astype(int)
        return {
            catalog.index[row]: measure_fit(ph.Choquet(vertices), counts[[row]], truth[[row]], seed)
            for row in rows
        }
    alpha = len(vertices) if with_flat else None
    return {"all tumours": measure_fit(ph.Choquet(vertices, alpha), counts, truth, seed)}


def measure_planted(seed: int) -> dict[str, dict]:
    rng = np.random.default_rng(seed)
    rows = {}
    for document_count, size, term_count, length, density in PLANTED:
        vertices = rng.dirichlet(np.full(term_count, 1.0 if term_count < 100 else 0.1), size)
        is_present = rng.random((document_count, size)) < density
        is_present[np.arange(document_count), rng.integers(size, size=document_count)] |= ~is_present.any(1)
        truth = is_present * rng.gamma(1.0 if density == 1 else 2.0, size=is_present.shape)
        truth /= truth.sum(1, keepdims=True)
        counts = rng.multinomial(length, truth @ vertices)
        name = f"{document_count} x {size} x {term_count}, {length} tokens, {density:.0%}"
        rows[name] = measure_fit(ph.Choquet(vertices), counts, truth, seed)
        flat = measure_fit(ph.Choquet(vertices, size), counts, truth, seed)
        rows[name] |= {"flat_error": flat["error"], "flat_seconds": flat["cpu_seconds"]}
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["tumours", "planted"])
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--flat", action="store_true", help="use the flat prior")
    parser.add_argument("--alone", type=int, default=0, metavar="N", help="fit N tumours, each by itself")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    ph.fit(ph.Choquet(np.eye(2), prior="sparse"), [[1, 2]], draws=2, progress=False)  # loads the kernels
    if options.data == "planted":
        rows = measure_planted(options.seed)
    else:
        rows = measure_tumours(options.directory, options.flat, options.alone, options.seed)
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.round(3).to_string())
    if options.alone:
        print(table.mean(numeric_only=True).round(3).to_string())


if __name__ == "__main__":
    main()
