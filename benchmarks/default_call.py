"""The default `fit(HDP())` beside tomotopy's LDA with 200 topics and 1,000 sweeps: time and perplexity.

Both fit nine tenths of the documents on the same number of threads. Times leave out imports and compiling.
"""

import argparse
import time
from collections.abc import Callable

import ppl_hdp as ph
from benchmarks.peers import Tomotopy
from benchmarks.yardstick import Split, compute_perplexity, score_topics, split

PEER_TOPICS = 200
PEER_SWEEPS = 1000


def time_call[T](name: str, call: Callable[[], T]) -> tuple[T, float]:
    start_time = time.perf_counter()
    value = call()
    seconds = time.perf_counter() - start_time
    print(f"{name}: {seconds:.1f} s", flush=True)
    return value, seconds


def load_kernels(data: Split) -> None:
    result = ph.fit(ph.HDP(), data.train[:150], chains=2, warmup=60, draws=4, seed=0, progress=False)
    result.themes(5).diagnose()
    result.predict(data.observed[:1])


def measure_default(data: Split, seed: int, threads: int) -> tuple[float, float]:
    """The seconds of the fit, and the perplexity of `predict`."""
    load_kernels(data)
    result, seconds = time_call(
        "fit", lambda: ph.fit(ph.HDP(), data.train, seed=seed, threads=threads, progress=False)
    )
    time_call("themes", lambda: result.themes(threads=threads))
    verdict, _ = time_call("diagnose", lambda: result.diagnose().verdict)
    predictive, _ = time_call("predict", lambda: result.predict(data.observed, threads=threads))
    perplexity = compute_perplexity(predictive, data.scored)
    print("{verdict}, after {warmup} sweeps and {draws} draws".format(**result.describe(), verdict=verdict))
    print(f"perplexity: {perplexity:,.0f}")
    print(f"of topic_word alone: {score_topics(result.topic_word, result.shares, data):,.0f}", flush=True)
    return seconds, perplexity


def measure_peer(data: Split, seed: int, threads: int) -> tuple[float, float]:
    peer = Tomotopy(data.train, PEER_TOPICS, seed)
    _, seconds = time_call("tomotopy", lambda: peer.train(PEER_SWEEPS, threads))
    perplexity = score_topics(*peer.fit()[:2], data)
    print(f"tomotopy's perplexity: {perplexity:,.0f}", flush=True)
    return seconds, perplexity


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", choices=["ours", "peer"])
    return parser


def print_report(arguments: argparse.Namespace) -> None:
    data = split(ph.read_corpus(arguments.corpus).counts)
    systems = {"ours": measure_default, "peer": measure_peer}
    results = [
        measure(data, arguments.seed, arguments.threads)
        for name, measure in systems.items()
        if arguments.only in (None, name)
    ]
    if arguments.only is None:
        time_ratio, perplexity_ratio = (ours / peer for ours, peer in zip(*results, strict=True))
        print(f"ours over tomotopy's: time {time_ratio:.2f}, perplexity {perplexity_ratio:.3f}")


if __name__ == "__main__":
    print_report(build_parser().parse_args())
