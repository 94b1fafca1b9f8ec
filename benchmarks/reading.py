"""Reading speed beside scikit-learn, and how time and memory grow up to a million documents."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

import ppl_hdp as ph

_SUBPROCESS_SCRIPT = """import sys, time
from ppl_hdp.data.reading import read_corpus
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
before, began = peak(), time.perf_counter()
read_corpus(sys.argv[1], verbose=False)
print(time.perf_counter() - began, peak() - before)"""


def measure_best_seconds(job: Callable[[], Any], rounds: int = 3) -> float:
    times = []
    for _ in range(rounds):
        start_time = time.perf_counter()
        job()
        times.append(time.perf_counter() - start_time)
    return min(times)


def write_ldac(path: Path, counts: sp.csr_matrix) -> None:
    with path.open("w") as file:
        for start, stop in pairwise(counts.indptr):
            pairs = map(
                "{}:{}".format,
                counts.indices[start:stop].tolist(),
                counts.data[start:stop].tolist(),
                strict=False,
            )
            print(stop - start, *pairs, file=file)


def write_uci(path: Path, counts: sp.csr_matrix) -> None:
    cells = counts.tocoo()
    path.write_text(f"{counts.shape[0]}\n{counts.shape[1]}\n{counts.nnz}\n")
    table = pd.DataFrame({"document": cells.row + 1, "term": cells.col + 1, "count": cells.data})
    table.to_csv(path, sep=" ", header=False, index=False, mode="a")


def write_long(path: Path, counts: sp.csr_matrix) -> None:
    cells = counts.tocoo()
    pd.DataFrame({"document": cells.row, "term": cells.col, "count": cells.data}).to_csv(path, index=False)


def write_texts(path: Path, counts: sp.csr_matrix) -> None:
    texts = convert_to_texts(counts, [f"word{term}" for term in range(counts.shape[1])])
    pd.DataFrame({"year": 1900 + np.arange(len(texts)) % 100, "text": texts}).to_csv(path, index=False)


def convert_to_texts(counts: sp.csr_matrix, terms: Any) -> list[str]:
    words = np.asarray(terms, dtype=object)[np.repeat(counts.indices, counts.data)]
    ends = np.r_[0, np.cumsum(counts.data)][counts.indptr]
    return [" ".join(words[start:stop]) for start, stop in pairwise(ends)]


def time_readers(corpus: ph.Corpus, directory: Path) -> None:
    """Time each reader, and the vectorization of texts beside scikit-learn's."""
    from sklearn.feature_extraction.text import CountVectorizer

    (directory / "vocab.txt").write_text("\n".join(corpus.terms), encoding="utf-8")
    for name, filename, write in [("LDA-C", "corpus.dat", write_ldac), ("UCI", "docword.txt", write_uci)]:
        write(directory / filename, corpus.counts)
        print(f"{name:6} {1e3 * measure_best_seconds(partial(ph.read_corpus, directory / filename)):7.1f} ms")
    texts = convert_to_texts(corpus.counts, corpus.terms)
    ours = measure_best_seconds(lambda: ph.Corpus.from_texts(texts, verbose=False))
    peer = measure_best_seconds(lambda: CountVectorizer(stop_words="english", min_df=5).fit_transform(texts))
    print(f"text   {1e3 * ours:7.1f} ms, scikit-learn {1e3 * peer:7.1f} ms: {peer / ours:.1f}x")


def write_growth_files(directory: Path) -> list[Path]:
    """100,000 and a million documents of 20 tokens from 20,000 terms, in each format. Kept if present."""
    writers = {"ldac.dat": write_ldac, "uci.txt": write_uci, "texts.csv": write_texts, "long.csv": write_long}
    files = {
        directory / f"{size}-{name}": (size, write)
        for name, write in writers.items()
        for size in (10**5, 10**6)
    }
    for path, (size, write) in files.items():
        if not path.exists():
            terms = (20_000 ** np.random.default_rng(0).random(20 * size)).astype(int)
            write(path, sp.csr_matrix((np.ones(len(terms), int), (np.arange(len(terms)) // 20, terms))))
    return list(files)


def measure_growth(directory: Path) -> None:
    for path in write_growth_files(directory):
        output = subprocess.check_output([sys.executable, "-c", _SUBPROCESS_SCRIPT, path], text=True)
        seconds, megabytes = map(float, output.split())
        size = path.stat().st_size / 2**20
        print(f"{path.name:20} {size:5.0f} MB: {seconds:6.2f} s, {megabytes:5.0f} MB of memory", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="*")
    parser.add_argument(
        "--growth", type=Path, metavar="DIRECTORY", help="where to keep the large files (Linux)"
    )
    arguments = parser.parse_args()
    for source in arguments.corpus:
        print(source)
        with tempfile.TemporaryDirectory() as temporary_directory:
            time_readers(ph.read_corpus(source, verbose=False), Path(temporary_directory))
    if arguments.growth:
        arguments.growth.mkdir(parents=True, exist_ok=True)
        measure_growth(arguments.growth)
