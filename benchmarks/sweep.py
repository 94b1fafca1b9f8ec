"""The time of one whole exact sweep, beside a sweep of tomotopy's LDA with as many topics."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.sparse as sp

import ppl_hdp as ph
from benchmarks.peers import Tomotopy
from ppl_hdp.inference.runner import build_chain_factory
from ppl_hdp.inference.settings import Settings
from ppl_hdp.numerics.threads import build_parallel_map, serial


def measure_sweep_seconds(
    counts: sp.csr_matrix, topics: int, warmup_sweeps: int = 30, rounds: int = 5
) -> dict[str, float]:
    """Medians over interleaved rounds of 5 sweeps (2 of the peer), after `warmup_sweeps` sweeps."""
    peer = Tomotopy(counts, topics)
    peer.train(warmup_sweeps)
    times: dict[str, list[float]] = {}
    with ThreadPoolExecutor(2) as pool:
        chains = {}
        for sampler in ("partially_collapsed", "collapsed"):
            settings = Settings(sampler, warmup=warmup_sweeps)
            chains[sampler] = build_chain_factory(ph.Admixture(topics), counts, settings)(
                np.random.SeedSequence(0)
            )
            chains[sampler].warm_up()
        for _ in range(rounds):
            times.setdefault("tomotopy", []).append(peer.train(2) / 2)
            for sampler, chain in chains.items():
                for threads in (1, 2):
                    chain.sweep.parallel = serial if threads == 1 else build_parallel_map(pool, threads)
                    start_time = time.perf_counter()
                    for _ in range(5):
                        chain.step()
                    times.setdefault(f"{sampler} {threads}", []).append(
                        (time.perf_counter() - start_time) / 5
                    )
    return {name: float(np.median(values)) for name, values in times.items()}


def print_report(counts: sp.csr_matrix, topics: int) -> None:
    seconds = measure_sweep_seconds(counts, topics)
    print(f"One sweep at {topics} topics: tomotopy LDA {1e3 * seconds['tomotopy']:.1f} ms")
    for sampler in ("partially_collapsed", "collapsed"):
        one_thread = seconds[f"{sampler} 1"]
        two_threads = seconds[f"{sampler} 2"]
        print(
            f"  {sampler:20} {1e3 * one_thread:6.1f} ms, {seconds['tomotopy'] / one_thread:.1f}x; "
            f"two threads give {one_thread / two_threads:.2f}x"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--topics", type=int, nargs="+", default=[20, 50, 100, 200, 1000])
    arguments = parser.parse_args()
    corpus = ph.read_corpus(arguments.corpus)
    for topic_count in arguments.topics:
        print_report(corpus.counts, topic_count)
