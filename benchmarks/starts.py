"""Does the answer depend on the start? On planted corpora, or by held-out perplexity on a given one."""

import argparse

import numpy as np

import ppl_hdp as ph
from benchmarks.yardstick import score_topics, split
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.runner import build_chain_factory
from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE
from ppl_hdp.results.runs import Run
from tests.support import planted, recovery_error

# Topics, documents, terms, tokens a document; then the topics' relative sizes.
CORPORA = {
    "5": ((5, 300, 300, 100), None),
    "10": ((10, 500, 500, 100), None),
    "20": ((20, 1000, 1000, 100), None),
    "50": ((50, 2000, 2000, 150), None),
    "unequal": ((10, 1000, 500, 100), np.geomspace(100, 1, 10)),
    "very-unequal": ((10, 1000, 500, 100), np.geomspace(200, 1, 10)),
    "short": ((10, 2500, 500, 20), None),
    "short-50": ((50, 5000, 2000, 20), None),
}
OPTIONS = {"chains": 1, "draws": 200, "threads": 1, "progress": False}


def fit_from_truth(result: ph.Result, truth: np.ndarray) -> ph.Result:
    """The same fit, from assignments drawn given the planted topics."""
    counts = result.corpus.counts
    chain = build_chain_factory(result.model, counts, result.settings)(np.random.SeedSequence(1))
    likelihood = truth.T[chain.tokens.terms[: len(chain.tokens)]]
    docs = np.repeat(np.arange(counts.shape[0]), np.diff(chain.tokens.doc_starts))
    weights = np.ones((counts.shape[0], len(truth)))
    for _ in range(10):
        weights *= (counts.multiply(1 / (weights @ truth))) @ truth.T
        weights += 0.1
    cumulative = (likelihood * weights[docs]).cumsum(1)
    chain.initialize(
        (cumulative < chain.rng.random((len(docs), 1)) * cumulative[:, -1:]).sum(1).astype(TOPIC_DTYPE)
    )
    for _ in range(100):
        chain.step()
    run = Run(result.model, result.corpus, result.settings, [ChainDraws(state=chain.export_state())])
    return ph.Result(run.advance(1, False, None, None))


def evaluate_planted(name: str, seeds: range, starts: list[int | None]) -> None:
    shape, sizes = CORPORA[name]
    found = []
    for seed in seeds:
        counts, truth = planted(*shape, seed, sizes=sizes)
        fits = [
            ph.fit(ph.HDP(), counts, initial_topics=start, seed=1000 * seed + (start or 0), **OPTIONS)
            for start in starts
        ]
        fits.append(fit_from_truth(fits[0], truth))
        errors = np.array([recovery_error(truth, fit.topic_word) for fit in fits])
        is_correct = [(fit.shares > 0.002).sum() == len(truth) for fit in fits]
        found.append([is_correct, is_correct & (errors <= errors[-1] + 0.05).all(1)])
    for start, (counted, recovered) in zip([*starts, "the truth"], np.sum(found, 0).T, strict=True):
        print(
            f"{name}, from {start or 'the default'}: right number in {counted} of {len(seeds)}, "
            f"and every topic within 0.05 of the error from the truth in {recovered}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpora", nargs="*", default=list(CORPORA), help="paths, or names of planted corpora"
    )
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--starts", type=int, nargs="+", default=[0, 1, 200], help="0 is the default start")
    arguments = parser.parse_args()
    starts = [start or None for start in arguments.starts]
    for name in arguments.corpora:
        if name in CORPORA:
            evaluate_planted(
                name, range(arguments.first_seed, arguments.first_seed + arguments.seeds), starts
            )
            continue
        data = split(ph.read_corpus(name).counts)
        for start in starts:
            fit = ph.fit(ph.HDP(), data.train, initial_topics=start, seed=start or 0, **OPTIONS)
            score = score_topics(fit.topic_word, fit.shares, data)
            print(f"{name}, from {start or 'the default'}: {score:,.0f}", flush=True)


if __name__ == "__main__":
    main()
