"""EM, Choquet weights, extreme points and the richest cheap model, each beside its peer.

python -m benchmarks.choquet_speed em PATH [--size 10]
python -m benchmarks.choquet_speed weights [--cases 3x3 10x1000]
python -m benchmarks.choquet_speed extreme
python -m benchmarks.choquet_speed rcm PATH [--size 50]

Compilation is left out on both sides.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import ppl_hdp as ph
from ppl_hdp.diagnostics.convergence import ess

DOCUMENTS = 20
NUTS_STEPS = 500


def time_call(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start_time = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - start_time


def compute_loss(counts: sp.csr_matrix, loadings: np.ndarray, components: np.ndarray) -> float:
    cells = counts.tocoo()
    rates = np.einsum("ck,kc->c", loadings[cells.row], components[:, cells.col])
    return cells.data @ np.log(rates / (loadings @ components.sum(axis=1))[cells.row]) / cells.data.sum()


def benchmark_em(options: argparse.Namespace) -> None:
    """Our whole call, to convergence, against scikit-learn's defaults; both on one thread."""
    from sklearn.decomposition import NMF

    counts = ph.read_corpus(options.path, verbose=False).counts
    ph.maximum_likelihood(counts[:50], 2, threads=1)
    peer = NMF(options.size, beta_loss="kullback-leibler", solver="mu", random_state=0)
    loadings, peer_seconds = time_call(peer.fit_transform, counts.astype(float))
    print(
        f"scikit-learn: {compute_loss(counts, loadings, peer.components_):.5f} a token, {peer_seconds:.1f} s"
    )
    for seed in range(3):
        fit, seconds = time_call(ph.maximum_likelihood, counts, options.size, seed=seed, threads=1)
        score = compute_loss(counts, fit.weights.to_numpy(), fit.components.to_numpy())
        print(f"ours, seed {seed}: {score:.5f} in {seconds:.2f} s, {peer_seconds / seconds:.1f}x sooner")


def measure_nuts_rates(model: Any, counts: np.ndarray, plain: bool) -> np.ndarray:
    """NumPyro's NUTS, on our program or on a plain one: the rates of a whole run and of its draws alone."""
    import jax
    import numpyro
    import numpyro.distributions as dist

    def plain_program() -> None:
        prior = dist.Dirichlet(model.concentration).expand([len(counts)]).to_event(1)
        numpyro.factor(
            "counts", (counts * jax.numpy.log(numpyro.sample("weights", prior) @ model.vertices)).sum()
        )

    with jax.enable_x64():
        kernel = numpyro.infer.NUTS(plain_program if plain else lambda: model(counts))
        state = kernel.init(jax.random.key(0), NUTS_STEPS, model_args=(), model_kwargs={})

        def run_steps(state: Any) -> Any:
            return jax.lax.scan(lambda old, _: (kernel.sample(old, (), {}), old.z), state, length=NUTS_STEPS)

        run = jax.jit(run_steps).lower(state).compile()
        (state, _), warmup_seconds = time_call(lambda: jax.block_until_ready(run(state)))
        (_, draws), seconds = time_call(lambda: jax.block_until_ready(run(state)))
        weights = np.asarray(jax.vmap(kernel.postprocess_fn((), {}))(draws)["weights"])[None]
    return compute_median_ess(weights) / np.array([warmup_seconds + seconds, seconds])


def compute_median_ess(draws: np.ndarray) -> float:
    return np.median(ess(draws.transpose(2, 3, 0, 1)))


def benchmark_weights(options: argparse.Namespace) -> None:
    """Median bulk ESS a second over all weights, with one chain. Ours is the whole call of `fit`."""
    print("| vertices x terms | tokens | ours | NUTS, whole run | NUTS, draws alone |")
    for case in options.cases:
        size, terms = map(int, case.split("x"))
        rng = np.random.default_rng(0)
        model = ph.Choquet(rng.dirichlet(np.full(terms, 1.0 if terms < 100 else 0.1), size), size)
        for length in (200, 10**6):
            counts = rng.multinomial(length, rng.dirichlet(np.ones(size), DOCUMENTS) @ model.vertices)
            ph.fit(model, counts, draws=5, progress=False)
            fit, seconds = time_call(ph.fit, model, counts, chains=1, seed=0, threads=1, progress=False)
            ours = compute_median_ess(fit.trace["posterior"]["weights"].to_numpy()) / seconds
            best = np.maximum(*(measure_nuts_rates(model, counts, plain) for plain in (False, True)))
            cells = " | ".join(f"{rate:,.0f} ({ours / rate:.1f}x)" for rate in best)
            print(f"| {case} | {length:,} | {ours:,.0f} | {cells} |", flush=True)


def benchmark_extreme(options: argparse.Namespace) -> None:
    """200 topics over 10,000 terms. The linear programs are timed on a few topics, and scaled to 200."""
    from scipy.optimize import linprog

    rng = np.random.default_rng(0)
    for mixtures in (0, 50):
        topics = rng.dirichlet(np.full(10_000, 0.05), 200 - mixtures)
        topics = np.vstack([topics, rng.dirichlet(np.full(len(topics), 0.3), mixtures) @ topics])
        found, seconds = time_call(ph.geometry.extreme_points, topics)
        assert found.tolist() == list(range(200 - mixtures))
        programs = [
            time_call(
                linprog,
                np.zeros(199),
                A_eq=np.delete(topics, row, 0).T,
                b_eq=topics[row],
                options={"time_limit": 5},
            )[1]
            for row in (0, 180)
        ]
        peer = 200 * np.mean(programs)
        print(f"{mixtures} mixtures: {seconds:.3f} s; linear programs {peer:.0f} s; {peer / seconds:,.0f}x")


def benchmark_rcm(options: argparse.Namespace) -> None:
    corpus = ph.read_corpus(options.path, verbose=False)
    ph.richest_cheap_model(corpus[:50], 2, progress=False)
    ph.fit(ph.HDP(), corpus[:10], chains=1, warmup=30, draws=5, progress=False)
    model, seconds = time_call(ph.richest_cheap_model, corpus, options.size, seed=0, progress=False)
    print(f"{model}\n{seconds:.1f} s", flush=True)
    _, hdp_seconds = time_call(ph.fit, ph.HDP(), corpus, seed=0, progress=False)
    print(f"a default HDP fit: {hdp_seconds:.1f} s; ratio {seconds / hdp_seconds:.2f}")


def main() -> None:
    jobs = {
        "em": benchmark_em,
        "weights": benchmark_weights,
        "extreme": benchmark_extreme,
        "rcm": benchmark_rcm,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("path", nargs="?")
    parser.add_argument("--size", type=int, default=10)
    parser.add_argument("--cases", nargs="+", default=["3x3", "5x30", "10x1000"])
    options = parser.parse_args()
    with threadpool_limits(1):
        jobs[options.job](options)


if __name__ == "__main__":
    main()
