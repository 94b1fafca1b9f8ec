"""Calibration of `effects`: under shuffled covariates, and on planted differences."""

import argparse

import numpy as np
import pandas as pd

import ppl_hdp as ph
from ppl_hdp.results.posterior import Posterior

SHORT_LENGTH = 15
CLUSTER_COUNT = 40
COINS_PER_FORMULA = 5
PLANTED_TOPICS = 10
PLANTED_EFFECTS = np.array([0.10, -0.10, 0.05, -0.05, 0, 0, 0, 0, 0, 0])


def measure_exclusions(
    themes: Posterior, units: np.ndarray, groups: np.ndarray | None, shuffle_count: int
) -> float:
    """The part of 95% intervals that exclude 0, for a coin that is flipped once for each of the `units`."""
    rng = np.random.default_rng(0)
    excluded = []
    for _ in range(shuffle_count // COINS_PER_FORMULA):
        names = [f"coin{index}" for index in range(COINS_PER_FORMULA)]
        for name in names:
            themes.corpus.metadata[name] = rng.permutation(units.max() + 1)[units] % 2
        effects = themes.effects(" + ".join(names), groups, prob=0.95)
        excluded.append((effects["low"] > 0) | (effects["high"] < 0))
    return float(np.mean(excluded))


def shorten_documents(corpus: ph.Corpus, document_count: int) -> ph.Corpus:
    rng = np.random.default_rng(0)
    rows = rng.choice(np.flatnonzero(corpus.lengths >= SHORT_LENGTH), document_count, replace=False)
    counts = np.array(
        [rng.multivariate_hypergeometric(row, SHORT_LENGTH) for row in corpus.counts[rows].toarray()]
    )
    return ph.Corpus(counts[:, np.count_nonzero(counts, axis=0) > 1])


def print_shuffled(path: str, shuffle_count: int) -> None:
    corpus = ph.read_corpus(path)
    themes = ph.fit(ph.HDP(), corpus, seed=0, progress=False).themes()
    documents = np.arange(corpus.counts.shape[0])
    print(f"whole documents: {measure_exclusions(themes, documents, None, shuffle_count):.1%}")
    # Documents in order of their largest theme form clusters that depend strongly.
    ranks = themes.doc_topic.to_numpy().argmax(1).argsort(kind="stable").argsort()
    noise = np.random.default_rng(0).normal(0, len(ranks) / 10, len(ranks))
    clusters = (ranks + noise).argsort().argsort() * CLUSTER_COUNT // len(ranks)
    print(f"clusters, ignored: {measure_exclusions(themes, clusters, None, shuffle_count // 10):.1%}")
    print(f"clusters, groups=: {measure_exclusions(themes, clusters, clusters, shuffle_count // 2):.1%}")
    for document_count in (300, 2000):
        short = ph.fit(ph.HDP(), shorten_documents(corpus, document_count), seed=0, progress=False).themes()
        rate = measure_exclusions(short, np.arange(document_count), None, shuffle_count)
        print(f"{document_count} documents of {SHORT_LENGTH} tokens, {len(short.shares)} themes: {rate:.1%}")


def estimate_planted(document_count: int, length: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    topic_word = rng.dirichlet(np.full(500, 0.05), PLANTED_TOPICS)
    treated = np.arange(document_count) % 2
    means = 1 / PLANTED_TOPICS + np.outer(treated - 0.5, PLANTED_EFFECTS)
    rates = rng.gamma(3 * means) @ topic_word
    counts = rng.multinomial(length, rates / rates.sum(1, keepdims=True))
    corpus = ph.Corpus(counts, metadata=pd.DataFrame({"treated": treated}))
    themes = ph.fit(ph.Admixture(PLANTED_TOPICS), corpus, seed=seed, progress=False).themes(PLANTED_TOPICS)
    planted = (themes.topic_word.to_numpy() @ topic_word.T).argmax(1)
    naive = themes.doc_topic.groupby(treated).mean().diff().iloc[1].to_numpy()
    return themes.effects("treated").assign(truth=PLANTED_EFFECTS[planted], naive=naive)


def print_planted(corpus_count: int) -> None:
    for document_count, length in ((2000, SHORT_LENGTH), (400, 300)):
        table = pd.concat(estimate_planted(document_count, length, seed) for seed in range(corpus_count))
        truth = table["truth"]
        slope, naive_slope = table[["estimate", "naive"]].T @ truth / (truth @ truth)
        coverage = truth.between(table["low"], table["high"]).mean()
        print(
            f"{document_count} documents of {length} tokens: estimate / truth {slope:.3f} "
            f"(doc_topic: {naive_slope:.3f}); 90% intervals cover {coverage:.1%} of {len(table)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", help="corpora to shuffle; without any, the planted ones")
    parser.add_argument("--shuffles", type=int, default=200)
    parser.add_argument("--planted", type=int, default=10)
    arguments = parser.parse_args()
    for path in arguments.corpora:
        print(path, flush=True)
        print_shuffled(path, arguments.shuffles)
    if not arguments.corpora:
        print_planted(arguments.planted)


if __name__ == "__main__":
    main()
