"""The JAX back end beside Numba on all of this machine's cores.

sweep       one chain's whole sweep, on a planted corpus with 90,000 terms
fit         the default `fit(HDP())` from start to end on that corpus, JAX's compilation included
perplexity  held-out perplexity of the two partially collapsed sweeps, on a corpus of yours
"""

import argparse
import time
from functools import partial

import numpy as np
import scipy.sparse as sp

import ppl_hdp as ph
from benchmarks.scale import simulate_pubmed
from benchmarks.yardstick import score_topics, split
from ppl_hdp.inference.runner import build_chain_factory
from ppl_hdp.inference.settings import Settings
from ppl_hdp.numerics.threads import create_parallel_map, resolve_thread_count


def measure_steps(chain, step_count: int) -> float:
    """The median seconds of a step, after one that compiles."""
    times = []
    for _ in range(step_count + 1):
        start_time = time.perf_counter()
        chain.step()
        times.append(time.perf_counter() - start_time)
    return float(np.median(times[1:]))


def compare_sweeps(counts: sp.csr_matrix, topic_count: int) -> None:
    """Every sampler starts from the same warmed-up assignments."""
    parallel = create_parallel_map(resolve_thread_count(None))
    build_factory = partial(build_chain_factory, ph.Admixture(topic_count), counts, parallel=parallel)
    seed = np.random.SeedSequence(0)
    chain = build_factory(Settings("partially_collapsed", 1, warmup=60, backend="jax"))(seed)
    chain.warm_up()
    seconds = {"jax": measure_steps(chain, 20)}
    state = chain.export_state()
    for sampler in ("partially_collapsed", "collapsed"):
        other = build_factory(Settings(sampler, 1))(seed)
        other.tokens = chain.tokens
        other.state.restore_state(state)
        other.initialize(state["topics"].copy())
        seconds[f"numba {sampler}"] = measure_steps(other, 3)
    print(f"{np.count_nonzero(chain.statistics.topic_tokens):,} of {topic_count:,} topics occupied")
    for name, value in seconds.items():
        rate = len(chain.tokens) / value / 1e6
        print(
            f"{name:26} {value:7.3f} s a sweep, {rate:6.1f}M tokens a second, {value / seconds['jax']:.1f}x"
        )


def compare_fits(counts: sp.csr_matrix, backends: list[str]) -> None:
    for backend in backends:
        start_time = time.perf_counter()
        result = ph.fit(ph.HDP(), counts, backend=backend, seed=0, progress=False)
        print(f"{backend:6} {time.perf_counter() - start_time:6.1f} s", result.describe(), flush=True)


def compare_perplexities(counts: sp.csr_matrix, topic_count: int, sweep_count: int, seed_count: int) -> None:
    """From random assignments, with no warm-up: the back ends share its search, which would decide."""
    data = split(counts)
    options = {"sampler": "partially_collapsed", "chains": 1, "warmup": 0, "draws": 1, "progress": False}
    for seed in range(seed_count):
        for backend in ("numba", "jax"):
            model = ph.Admixture(topic_count)
            result = ph.fit(model, data.train, backend=backend, thin=sweep_count, seed=seed, **options)
            perplexity = score_topics(result.topic_word, result.shares, data)
            print(f"{backend:6} seed {seed}: {perplexity:,.0f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measurement", nargs="?", choices=["sweep", "fit", "perplexity"], default="sweep")
    parser.add_argument("--corpus", help="in place of the planted one")
    parser.add_argument("--millions", type=float, default=100, help="of planted tokens")
    parser.add_argument("--length", type=int, default=90, help="of a planted document")
    parser.add_argument("--topics", type=int, default=1000)
    parser.add_argument("--backends", nargs="+", default=["jax", "numba"])
    parser.add_argument("--sweeps", type=int, default=150)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.corpus:
        counts = ph.read_corpus(arguments.corpus).counts
    else:
        counts = simulate_pubmed(int(arguments.millions * 1e6), length=arguments.length)
    if arguments.measurement == "sweep":
        compare_sweeps(counts, arguments.topics)
    elif arguments.measurement == "fit":
        compare_fits(counts, arguments.backends)
    else:
        compare_perplexities(counts, arguments.topics, arguments.sweeps, arguments.seeds)
