"""Recovery of components from overdispersed count tables, by a default fit and its themes.

    python -m benchmarks.signatures catalog CATALOG.csv SIGNATURES.csv [--seeds 3] [--known COSMIC.csv]
    python -m benchmarks.signatures tumours COSMIC.csv
    python -m benchmarks.signatures planted | multinomial
    python -m benchmarks.signatures omitted CATALOG.csv COSMIC.csv
    python -m benchmarks.signatures forms TABLE.csv RANK

Every CSV file has terms as rows. A component is found if a theme matches it, one to one, at cosine 0.9.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from scipy.optimize import linear_sum_assignment, minimize_scalar
from scipy.stats import nbinom

import ppl_hdp as ph

MIN_COSINE = 0.9
app = typer.Typer()


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col=0).T


def compute_cosines(first: pd.DataFrame, second: pd.DataFrame) -> np.ndarray:
    left, right = (each.to_numpy() / np.linalg.norm(each, axis=1, keepdims=True) for each in (first, second))
    return left @ right.T


def report_recovery(
    name: str, counts: pd.DataFrame, truth: pd.DataFrame, seed: int, known: pd.DataFrame | None = None
) -> bool:
    """Print one line. Returns whether the number of themes is right."""
    start = time.process_time()
    result = ph.fit(ph.HDP(known=known), counts, seed=seed, progress=False)
    themes = result.themes()
    seconds = time.process_time() - start
    cosines = compute_cosines(themes.topic_word, truth)
    rows, columns = linear_sum_assignment((cosines >= MIN_COSINE) + 0.01 * cosines, maximize=True)
    found = columns[cosines[rows, columns] >= MIN_COSINE]
    print(
        f"{name}, seed {seed}: {len(found)} of {len(truth)} found, {len(cosines) - len(found)} false, "
        f"{seconds:.0f} CPU s, {result.likelihood}, {result.diagnose().verdict}; "
        f"missed {truth.index.delete(found).tolist()}",
        flush=True,
    )
    return len(cosines) == len(truth)


def add_noise(rng: np.random.Generator, means: np.ndarray, dispersion: float) -> pd.DataFrame:
    return pd.DataFrame(rng.poisson(means * rng.gamma(1 / dispersion, dispersion, means.shape)))


@app.command("catalog")
def score_catalog(catalog: Path, signatures: Path, seeds: int = 3, known: Path | None = None) -> None:
    for seed in range(seeds):
        report_recovery(
            catalog.stem, read_table(catalog), read_table(signatures), seed, known and read_table(known)
        )


@app.command("tumours")
def score_simulated_tumours(reference: Path) -> None:
    """300 tumours on 15 random reference signatures, present in 90% down to 4% of them."""
    for seed, dispersion in enumerate([0.1, 0.03, 0.01]):
        rng = np.random.default_rng(100 + seed)
        truth = read_table(reference).sample(15, random_state=rng)
        is_present = rng.random((300, 15)) < np.geomspace(0.9, 0.04, 15)
        exposures = is_present * rng.lognormal(rng.normal(7, 0.7, 15), 1, is_present.shape)
        counts = add_noise(rng, exposures @ truth.to_numpy(), dispersion)
        report_recovery(f"dispersion {dispersion}", counts, truth, seed)


def draw_planted_table(rng: np.random.Generator, document_counts: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The components and the (document, term) means."""
    size = rng.integers(2, 11)
    truth = rng.dirichlet(np.full(rng.choice([50, 100]), rng.choice([0.1, 0.3, 1])), size)
    proportions = rng.dirichlet(np.full(size, rng.choice([0.2, 0.5, 1])), rng.choice(document_counts))
    lengths = rng.choice([1000, 5000, 30_000]) * rng.lognormal(0, 0.5, (len(proportions), 1))
    return truth, lengths * proportions @ truth


@app.command("planted")
def score_planted_tables(first: int = 0, count: int = 20) -> None:
    correct_count = 0
    for seed in range(first, first + count):
        rng = np.random.default_rng(1000 + seed)
        truth, means = draw_planted_table(rng, [100, 200])
        dispersion = rng.choice([0.01, 0.03, 0.1, 0.3])
        counts = add_noise(rng, means, dispersion)
        name = f"{counts.shape}, dispersion {dispersion}"
        correct_count += report_recovery(name, counts, pd.DataFrame(truth), seed)
    print(f"The number of themes is right in {correct_count} of {count}.")


@app.command("multinomial")
def score_multinomial_tables(count: int = 20) -> None:
    """Tables without extra noise, some with hardly more documents than components."""
    multinomial_count = 0
    for seed in range(count):
        rng = np.random.default_rng(2000 + seed)
        truth, means = draw_planted_table(rng, [10, 12, 30, 200])
        counts = rng.poisson(means)
        result = ph.fit(ph.HDP(), counts, seed=seed, warmup=0, draws=1, progress=False)
        multinomial_count += result.likelihood == "multinomial"
        if result.likelihood != "multinomial":
            report_recovery(str(counts.shape), pd.DataFrame(counts), pd.DataFrame(truth), seed)
    print(f'"auto" chose the multinomial for {multinomial_count} of {count}.')


@app.command("omitted")
def find_omitted_signature(catalog: Path, reference: Path, seeds: int = 3) -> None:
    """SBS1, 2, 3, 5 and 8 are known, and SBS13 is to be found."""
    signatures = read_table(reference)
    model = ph.HDP(known=signatures.loc[["SBS1", "SBS2", "SBS3", "SBS5", "SBS8"]])
    for seed in range(seeds):
        start = time.process_time()
        themes = ph.fit(model, read_table(catalog), seed=seed, progress=False).themes()
        cosine = compute_cosines(
            themes.topic_word, signatures.loc[["SBS13"], themes.topic_word.columns]
        ).max()
        seconds = time.process_time() - start
        print(f"seed {seed}: cosine {cosine:.3f}, {len(themes.shares)} themes, {seconds:.0f} CPU s")


@app.command("forms")
def compare_variance_functions(table: Path, rank: int) -> None:
    """The log probability of a held-out cell under point estimates, for three variance functions."""
    counts = read_table(table).to_numpy(float)[:400]
    is_training = np.random.default_rng(1).random(counts.shape) > 0.1
    for name, power in {"mean": None, "mean (1 + dispersion)": 1, "mean + dispersion mean^2": 2}.items():
        print(f"{name}: {score_variance_function(counts, is_training, rank, power):.2f}")


def score_variance_function(
    counts: np.ndarray, is_training: np.ndarray, rank: int, power: int | None
) -> float:
    rng = np.random.default_rng(0)
    lengths = counts.sum(1, keepdims=True)
    exposures = rng.gamma(1, 1, (len(counts), rank)) * lengths / rank
    components = rng.dirichlet(np.ones(counts.shape[1]), rank)
    dispersion = 0.1 if power else 1e-8

    def compute_log_probabilities(dispersion: float) -> np.ndarray:
        means = exposures @ components
        size = means ** (2 - (power or 1)) / dispersion
        return nbinom.logpmf(counts, size, size / (size + means))

    for iteration in range(1, 501):
        weights = is_training / (1 + dispersion * (exposures @ components) ** ((power or 1) - 1))
        shapes = exposures * ((weights * counts / (exposures @ components)) @ components.T)
        exposures = (shapes + 0.05) / (weights @ components.T + 0.05 * rank / lengths)
        shapes = components * (exposures.T @ (weights * counts / (exposures @ components)))
        components = (shapes + 0.05) / (exposures.T @ weights + 0.05 * counts.shape[1])
        if power and iteration in (150, 500):
            best = minimize_scalar(
                lambda value: -compute_log_probabilities(np.exp(value))[is_training].sum(), bounds=(-9, 7)
            )
            dispersion = np.exp(best.x)
    return float(compute_log_probabilities(dispersion)[~is_training].mean())


if __name__ == "__main__":
    app()
