"""The comparison of Terenin, Magnusson and Jonsson (2020), with their settings, on any corpus.

Prints topic counts, likelihoods and quantile tables, and plots the traces and the tokens in each topic.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from scipy.special import gammaln

import ppl_hdp as ph
from benchmarks.yardstick import score_topics, split
from ppl_hdp.inference.draws import ChainDraws, Snapshot
from ppl_hdp.results.runs import Run

MODEL = ph.HDP(max_topics=1000, alpha=0.1, beta=0.01, gamma=1.0)
THIN = 10


def compute_published_log_likelihood(snapshot: Snapshot) -> float:
    """On the scale of the authors' logs: symmetric LDA with 1,000 topics of 0.1 each."""
    total = 0.0
    for counts, item, columns in (
        (snapshot.doc_topic_counts, 0.1, 1000),
        (snapshot.topic_word_counts, 0.01, snapshot.topic_word_counts.shape[1]),
    ):
        total += (gammaln(counts.data + item) - gammaln(item)).sum()
        total -= (gammaln(counts.sum(1) + item * columns) - gammaln(item * columns)).sum()
    return float(total)


def sample_last_state(result: ph.Result) -> ph.Result:
    """A result of the next ten sweeps alone, since the whole run is no sample of one distribution."""
    settings = replace(result.settings, draws=10, thin=1)
    run = Run(result.model, result.corpus, settings, [ChainDraws(state=result.chains[0].state)])
    return ph.Result(run.advance(1, False, None, None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--sweeps", type=int, default=1000)
    parser.add_argument("--samplers", nargs="+", default=["polya_urn", "direct_assignment"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--holdout", action="store_true", help="train on 90%% and score the rest")
    parser.add_argument("--plot", default="paper.png")
    arguments = parser.parse_args()
    corpus = ph.read_corpus(arguments.corpus)
    if arguments.holdout:
        data = split(corpus.counts)
        corpus = ph.Corpus(data.train, terms=corpus.terms[data.terms])

    figure = Figure((13, 4), layout="constrained")
    topics, likelihood, sizes = figure.subplots(1, 3)
    for sampler in arguments.samplers:
        start_time = time.process_time()
        options = {"chains": 1, "warmup": 0, "initial_topics": 1, "thin": THIN, "progress": False}
        options |= {"seed": arguments.seed, "threads": arguments.threads}
        result = ph.fit(MODEL, corpus, sampler=sampler, draws=arguments.sweeps // THIN, **options)
        print(
            f"\n{sampler}: {arguments.sweeps:,} sweeps in {time.process_time() - start_time:,.0f} CPU seconds"
        )
        chain = result.chains[0]
        last = sample_last_state(result)
        sweeps = THIN * np.arange(1, len(chain) + 1)
        for sweep in (1000, 10_000, 100_000):
            if sweep <= arguments.sweeps:
                print(f"  {chain.scalars['num_topics'][sweep // THIN - 1]} topics after {sweep:,} sweeps")
        reached = compute_published_log_likelihood(last.chains[0].snapshots[0])
        print(f"  log likelihood on the published scale {reached:,.0f}")
        if arguments.holdout:
            print(f"  held-out perplexity {score_topics(last.topic_word, last.shares, data):,.0f}")
        print(last.quantile_summary().to_string(index=False), flush=True)
        topics.plot(sweeps, chain.scalars["num_topics"], label=sampler)
        likelihood.plot(
            [THIN * (snapshot.draw + 1) for snapshot in chain.snapshots[1:]],
            [compute_published_log_likelihood(snapshot) for snapshot in chain.snapshots[1:]],
        )
        sizes.semilogy(np.sort(chain.topic_tokens[-1])[::-1])
    topics.set(xlabel="sweep", ylabel="occupied topics")
    likelihood.set(xlabel="sweep", ylabel="log likelihood")
    sizes.set(xlabel="topic", ylabel="tokens")
    topics.legend()
    figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
