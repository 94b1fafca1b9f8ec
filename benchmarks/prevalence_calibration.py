"""Whether a covariate in the prior creates effects of its own.

    python -m benchmarks.prevalence_calibration poliblog.ldac.gz --metadata metadata.csv

Each fit has ten shuffled 0/1 columns in `prevalence=`. A real covariate beside them keeps the coefficients'
variance from collapsing, and short documents give the prior the most influence.
"""

import argparse

import numpy as np
import pandas as pd

import ppl_hdp as ph

COINS = [f"coin{index}" for index in range(10)]
TOPIC_COUNT = 10


def sample_short_corpus(corpus: ph.Corpus, size: int, length: int, rng: np.random.Generator) -> ph.Corpus:
    corpus = corpus[rng.choice(np.flatnonzero(corpus.lengths >= length), size, replace=False)]
    counts = np.array([rng.multivariate_hypergeometric(row, length) for row in corpus.counts.toarray()])
    coins = {name: rng.permutation(size) % 2 for name in COINS}
    metadata = corpus.metadata.reset_index(drop=True).assign(**coins)
    return ph.Corpus(counts[:, np.count_nonzero(counts, axis=0) > 1], metadata=metadata)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--metadata")
    parser.add_argument("--covariate", default="rating")
    parser.add_argument("--documents", type=int, default=1000)
    parser.add_argument("--length", type=int, default=15)
    parser.add_argument("--fits", type=int, default=6)
    arguments = parser.parse_args()
    corpus = ph.read_corpus(arguments.path, metadata=arguments.metadata, verbose=False)
    formula = " + ".join([arguments.covariate, *COINS])
    rates = []
    for seed in range(arguments.fits):
        short = sample_short_corpus(
            corpus, arguments.documents, arguments.length, np.random.default_rng(seed)
        )
        for prevalence in (None, formula):
            model = ph.Admixture(TOPIC_COUNT, prevalence=prevalence)
            result = ph.fit(model, short, warmup=300, draws=100, seed=seed, progress=False)
            for view, posterior in {"topics": result, "themes": result.themes(TOPIC_COUNT)}.items():
                effects = posterior.effects(formula, prob=0.95).query("term in @COINS")
                excluded = (effects["low"] > 0) | (effects["high"] < 0)
                rates.append({"in_prior": prevalence is not None, "view": view, "rate": excluded.mean()})
    print("The part of the shuffled columns' 95% intervals that exclude 0:")
    print(pd.DataFrame(rates).groupby(["view", "in_prior"])["rate"].agg(["mean", "sem"]))


if __name__ == "__main__":
    main()
