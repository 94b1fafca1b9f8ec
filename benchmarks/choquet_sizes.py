"""How often each method finds a planted number of components.

python -m benchmarks.choquet_sizes [--corpora 100] [--methods prune hull ...] [--kinds standard short ...]
"""

import argparse
from unittest.mock import patch

import numpy as np

import ppl_hdp as ph
from ppl_hdp.selection.richest_cheap import scores as richest_cheap_scores

METHODS = ("prune", "multinomial", "hull", "HDP")
KINDS = ("standard", "unfiltered", "short", "overdispersed", "close")
TERMS = (5, 10, 30, 100, 300, 1000)
DOCUMENTS = 300
MIN_SEPARATION = 0.6


def simulate_corpus(kind: str, seed: int) -> tuple[np.ndarray, int]:
    """Counts and their number of components.

    With few terms, random components are often so nearly dependent that the counts show no trace of one.
    Such sets are drawn again, except for the kind "unfiltered".
    """
    rng = np.random.default_rng(seed)
    terms = int(rng.choice(TERMS))
    size = int(rng.integers(1, min(terms, 10) + 1))
    components = rng.dirichlet(np.full(terms, 0.2), size)
    while kind != "unfiltered" and compute_separation(components) < MIN_SEPARATION:
        components = rng.dirichlet(np.full(terms, 0.2), size)
    if kind == "close":
        components = 0.3 * components + 0.7 * rng.dirichlet(np.full(terms, 2.0))
    rows = rng.dirichlet(np.full(size, 0.5), DOCUMENTS) @ components
    if kind == "overdispersed":
        rows = rng.gamma(100 * rows)
    return rng.multinomial(25 if kind == "short" else 200, rows / rows.sum(axis=1, keepdims=True)), size


def compute_separation(components: np.ndarray) -> float:
    """The least singular value in the chi-square metric; M components without overlap have sqrt(M)."""
    return np.linalg.svd(components / np.sqrt(components.mean(axis=0) + 1e-300), compute_uv=False)[-1]


def select_size(method: str, counts: np.ndarray, seed: int) -> int:
    options = {"seed": seed, "threads": 1, "progress": False}
    if method == "HDP":  # topics above 0.2% of the tokens, in one short chain
        fit = ph.fit(ph.HDP(), counts, chains=1, draws=100, **options)
        return round(fit.num_topics().loc["major", "mean"])
    if method == "multinomial":  # the default, without its overdispersed score
        with patch.object(richest_cheap_scores, "_is_overdispersed", return_value=False):
            return select_size("prune", counts, seed)
    return ph.richest_cheap_model(counts, method=method, **options).num_components


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    options = parser.parse_args()
    print("| data | method | right | too few | too many | mean error |\n|---|---|---|---|---|---|")
    for kind in options.kinds:
        corpora = [simulate_corpus(kind, options.first_seed + index) for index in range(options.corpora)]
        for method in options.methods:
            error = np.array(
                [select_size(method, counts, seed) - size for seed, (counts, size) in enumerate(corpora)]
            )
            summary = f"{(error == 0).sum()} of {len(error)} | {(error < 0).sum()} | {(error > 0).sum()}"
            print(f"| {kind} | {method} | {summary} | {np.abs(error).mean():.2f} |", flush=True)


if __name__ == "__main__":
    main()
