"""Genotypes: the optimum beside fastmixture2, the default fit, coverage, the choice of K, and scale.

python -m benchmarks.genotypes peer DATA.bed
python -m benchmarks.genotypes seeds DATA.bed
python -m benchmarks.genotypes posterior DATA.bed
python -m benchmarks.genotypes coverage | size | scale
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from scipy.optimize import linear_sum_assignment

import ppl_hdp as ph

SIZES = (4, 7, 10)
_BLOCK_LOCI = 1000

app = typer.Typer()


class Design(NamedTuple):
    samples: int
    loci: int
    components: int
    concentration: float  # of a sample's proportions, for each component
    frequencies: str | float  # the Fst of the Balding-Nichols model, or an independent distribution


class Usage(NamedTuple):
    output: str
    cpu_seconds: float
    peak_bytes: int


def simulate_plink(design: Design, seed: int, path: Path) -> np.ndarray:
    """Write a PLINK file set, and return the true proportions."""
    rng = np.random.default_rng(seed)
    proportions = rng.dirichlet(np.full(design.components, design.concentration), design.samples)
    with path.open("wb") as file:
        file.write(b"\x6c\x1b\x01")
        for start in range(0, design.loci, _BLOCK_LOCI):
            shape = min(_BLOCK_LOCI, design.loci - start), design.components
            if isinstance(design.frequencies, str):
                margin = {"uniform": 0.0, "uniform within 0.05": 0.05}[design.frequencies]
                frequencies = rng.uniform(margin, 1 - margin, shape)
            else:
                ancestral = rng.uniform(0.1, 0.9, (shape[0], 1))
                scale = 1 / design.frequencies - 1
                frequencies = rng.beta(scale * ancestral, scale * (1 - ancestral), shape)
            predicted = frequencies.astype(np.float32) @ proportions.T.astype(np.float32)
            uniforms = rng.random(predicted.shape, np.float32)
            # PLINK's codes for two, one and no copies of the first allele are 0, 2 and 3.
            codes = np.uint8(2) * (uniforms >= predicted**2) + (uniforms >= predicted * (2 - predicted))
            codes = np.pad(codes, ((0, 0), (0, -design.samples % 4)))
            file.write(
                (codes[:, ::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6).tobytes()
            )
    path.with_suffix(".bim").write_text(
        "".join(f"1 rs{index} 0 {index} A G\n" for index in range(design.loci))
    )
    path.with_suffix(".fam").write_text("".join(f"0 S{index} 0 0 0 -9\n" for index in range(design.samples)))
    return proportions


def iterate_simulations(design: Design, seeds: range) -> Iterator[tuple[int, ph.Corpus, np.ndarray]]:
    for seed in seeds:
        with tempfile.TemporaryDirectory() as directory:
            proportions = simulate_plink(design, seed, Path(directory, "data.bed"))
            yield seed, ph.read_corpus(Path(directory, "data.bed")), proportions


def run_command(*arguments: object) -> Usage:
    with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed with status {status}")
    return Usage(output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def run_ancestry(path: Path, size: int, threads: int, directory: str) -> Usage:
    options = "--components", size, "--threads", threads, "--seed", 0, "--prefix", Path(directory, "ours")
    return run_command(sys.executable, "-m", "ppl_hdp", "ancestry", path, *options, "--overwrite")


@app.command()
def peer(path: Path, threads: int = 1) -> None:
    """Both whole commands, which read the data and write .Q and .P files."""
    for size in SIZES:
        with tempfile.TemporaryDirectory() as directory:
            options = "--K", size, "--threads", threads, "--out", Path(directory, "peer")
            theirs = run_command("fastmixture2", "--bfile", path.with_suffix(""), *options)
            ours = run_ancestry(path, size, threads, directory)
        final = next(line for line in theirs.output.splitlines() if line.startswith("Final"))
        print(f"{ours.output.strip()} in {ours.cpu_seconds:.1f} CPU s")
        print(f"    fastmixture2: {final} in {theirs.cpu_seconds:.1f}")


@app.command()
def seeds(path: Path, count: int = 10, threads: int = 1) -> None:
    corpus = ph.read_corpus(path)
    for size in SIZES:
        start_time = time.process_time()
        fits = [ph.maximum_likelihood(corpus, size, seed=seed, threads=threads) for seed in range(count)]
        seconds = (time.process_time() - start_time) / count
        print(
            f"K = {size}, {seconds:.1f} CPU s a fit:",
            *sorted(round(fit.log_likelihood) for fit in fits),
            flush=True,
        )


@app.command()
def posterior(path: Path, size: int = 7, draws: int | None = None) -> None:
    start_time = time.perf_counter()
    result = ph.fit(ph.Admixture(size), ph.read_corpus(path), draws=draws, seed=0, progress=False)
    print(f"{time.perf_counter() - start_time:.0f} s, {time.process_time():.0f} CPU s\n{result.diagnose()}")
    print(result.diagnose().summary.round(3).to_string())


@app.command()
def coverage(count: int = 2) -> None:
    """The share of the true proportions inside the default fit's 90% intervals."""
    for design in (
        Design(200, 2000, 3, 0.3, 0.1),
        Design(200, 2000, 3, 1.0, 0.1),
        Design(200, 2000, 4, 0.2, 0.05),
        Design(200, 2000, 3, 0.5, "uniform"),
        Design(200, 2000, 3, 0.5, "uniform within 0.05"),
    ):
        for seed, corpus, truth in iterate_simulations(design, range(count)):
            result = ph.fit(ph.Admixture(design.components), corpus, seed=seed, progress=False)
            order = linear_sum_assignment(truth.T @ result.doc_topic.to_numpy(), maximize=True)[1]
            table = (
                result.proportions(top=None).pivot(index="document", columns="topic").loc[corpus.documents]
            )
            is_covered = (table["low"][order] <= truth) & (truth <= table["high"][order])
            print(f"{design}: {is_covered.to_numpy().mean():.1%}, {result.diagnose().verdict}", flush=True)


@app.command()
def size(count: int = 4) -> None:
    """The sizes that `richest_cheap_model` chooses."""
    for components in (1, 2, 3, 5, 7):
        design = Design(250, 2000, components, 0.3, 0.1)
        simulations = iterate_simulations(design, range(components * count, (components + 1) * count))
        models = (
            ph.richest_cheap_model(corpus, seed=seed, progress=False) for seed, corpus, _ in simulations
        )
        print(f"{design}:", *(model.num_components for model in models), flush=True)


@app.command()
def scale(components: int = 5, threads: int = 1) -> None:
    """The whole command's time and memory, with a quarter of the samples or loci and with all."""
    for samples, loci in ((1250, 50_000), (5000, 50_000), (1250, 200_000), (5000, 200_000)):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "data.bed")
            simulate_plink(Design(samples, loci, components, 0.3, 0.1), 0, path)
            usage = run_ancestry(path, components, threads, directory)
        print(
            f"{samples:,} x {loci:,}: {usage.cpu_seconds:.1f} CPU s, {usage.peak_bytes / 1e9:.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    app()
