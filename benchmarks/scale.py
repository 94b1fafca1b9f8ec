"""One chain on a planted corpus of PubMed's shape: 94 tokens a document, 90,000 terms, Zipf's law.

Each fit runs in a process of its own, on the corpus saved to disk; its peak memory includes the imports.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numba
import numpy as np
import scipy.sparse as sp

import ppl_hdp as ph
from benchmarks.peers import Tomotopy
from ppl_hdp.inference.token_gibbs.chain import TokenChain

TERMS = 90_000
LENGTH = 94
PLANTED = 200
TOPICS_A_DOCUMENT = 5
REPEATS = 1 / 3  # of the tokens repeat an earlier one of their document
POOL = 2**15  # words drawn in advance for each topic


def simulate_pubmed(tokens: int, seed: int = 0, length: int = LENGTH) -> sp.csr_matrix:
    rng = np.random.default_rng(seed)
    base = 1 / (np.arange(TERMS) + 20.0)
    pools = np.array(
        [rng.choice(TERMS, POOL, p=rng.dirichlet(1000 * base / base.sum())) for _ in range(PLANTED)],
        np.int32,
    )
    indptr = np.zeros(tokens // length + 1, np.int32)
    indices = np.empty(tokens, np.int32)
    data = np.empty(tokens, np.int32)
    _write_documents(pools, rng, length, indptr, indices, data)
    for array in (indices, data):
        array.resize(indptr[-1], refcheck=False)
    return sp.csr_matrix((data, indices, indptr), (len(indptr) - 1, TERMS))


@numba.njit(cache=True)
def _write_documents(pools, rng, length, indptr, indices, data):
    words = np.empty(length, np.int32)
    used = 0
    for doc in range(len(indptr) - 1):
        topics = (rng.random(TOPICS_A_DOCUMENT) ** 2 * PLANTED).astype(np.int32)
        for token in range(length):
            topic = topics[int(rng.random() ** 2 * TOPICS_A_DOCUMENT)]
            words[token] = pools[topic, int(rng.random() * POOL)]
            if token and rng.random() < REPEATS:
                words[token] = words[int(rng.random() * token)]
        words.sort()
        for token in range(length):
            if token == 0 or words[token] != words[token - 1]:
                indices[used] = words[token]
                data[used] = 0
                used += 1
            data[used - 1] += 1
        indptr[doc + 1] = used


def write_corpus(tokens: int, directory: Path) -> None:
    ph.Corpus(simulate_pubmed(tokens)).save(directory)


def measure_ours(directory: Path, topics: int, workers: int) -> tuple[float, float, int]:
    """Seconds a sweep, peak bytes, and bytes sent a sweep."""
    counts = ph.read_corpus(directory)
    sweeps = []
    step = TokenChain.step
    cluster = None
    if workers:
        from dask.distributed import Client

        cluster = Client(n_workers=workers, threads_per_worker=1, dashboard_address=None)

    def timed_step(chain: TokenChain) -> None:
        start_time = time.perf_counter()
        step(chain)
        sweeps.append((time.perf_counter() - start_time, getattr(chain.sweep, "traffic", 0)))

    options = {"chains": 1, "warmup": 25, "draws": 3, "seed": 0, "threads": 1, "progress": False}
    model, sampler = (ph.Admixture(topics), "partially_collapsed") if topics else (ph.HDP(), "auto")
    with mock.patch.object(TokenChain, "step", timed_step):
        ph.fit(model, counts, sampler=sampler, cluster=cluster, **options)
    if cluster:
        cluster.shutdown()
    seconds, traffic = np.median(sweeps, 0)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, traffic


def measure_default_fit(directory: Path) -> str:
    """One chain of the default HDP on one thread, with its own warm-up and number of draws."""
    result = ph.fit(ph.HDP(), ph.read_corpus(directory), chains=1, threads=1, seed=0, progress=False)
    return "{seconds:,.0f} s for {warmup} warm-up sweeps and {draws} draws".format(**result.describe())


def measure_tomotopy(directory: Path, topics: int) -> float:
    return Tomotopy(ph.read_corpus(directory).counts, topics).train(2) / 2


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", type=float, nargs="*", default=[10, 100], help="of tokens")
    parser.add_argument(
        "--topics", type=int, default=200, help="0 is the default HDP, which has no peer here"
    )
    parser.add_argument("--workers", type=int, default=0, help="shard the chain over this many Dask workers")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--whole-fit", action="store_true", help="time a default HDP chain from start to end")
    arguments = parser.parse_args()
    for millions in arguments.millions:
        tokens = int(millions * 1e6)
        temporary_directory = TemporaryDirectory()
        directory = Path(temporary_directory.name) / "corpus"
        run_in_subprocess(write_corpus, tokens, directory)
        if arguments.whole_fit:
            print(f"{millions:g}M tokens: {run_in_subprocess(measure_default_fit, directory)}", flush=True)
            continue
        seconds, peak, traffic = run_in_subprocess(
            measure_ours, directory, arguments.topics, arguments.workers
        )
        line = f"{millions:g}M tokens: {seconds:.2f} s a sweep, {millions / seconds:.1f}M tokens a second, "
        line += f"{traffic / 1e6:.1f} MB sent a sweep" if traffic else f"{peak / tokens:.1f} bytes a token"
        if arguments.topics and not arguments.no_peer:
            peer = run_in_subprocess(measure_tomotopy, directory, arguments.topics)
            line += f"; tomotopy {peer:.2f} s, {peer / seconds:.1f}x"
        print(line, flush=True)
        temporary_directory.cleanup()
