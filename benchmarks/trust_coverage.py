"""How often 90% intervals hold the truth, on corpora simulated from the model.

python -m benchmarks.trust_coverage [CORPORA]
"""

import sys
from typing import Any

import numpy as np

import ppl_hdp as ph

TOPICS = 5
TERMS = 200
LENGTH = 80
ALPHA = 4.0
BETA = 0.05


def covered(seed: int, documents: int = 150, hdp: bool = False, **options: Any) -> dict[str, np.ndarray]:
    """For one corpus, whether each interval holds the truth. True topics under 1% are left out."""
    rng = np.random.default_rng(seed)
    if hdp:
        model = ph.HDP(alpha=ALPHA, beta=BETA, gamma=1.5)
        sticks = rng.beta(1, 1.5, 40)
        psi = sticks * np.r_[1, np.cumprod(1 - sticks[:-1])]
    else:
        model = ph.Admixture(TOPICS, alpha=ALPHA, beta=BETA)
        psi = rng.dirichlet(np.ones(TOPICS))
    topic_word = rng.dirichlet(np.full(TERMS, BETA), len(psi))
    doc_topic = rng.dirichlet(ALPHA * psi, documents)
    counts = rng.multinomial(LENGTH, doc_topic @ topic_word)
    result = ph.fit(model, counts, seed=seed, threads=1, progress=False, **options)

    true = np.flatnonzero(doc_topic.mean(0) > 0.01)
    fitted = np.abs(topic_word[true, None] - result.topic_word.to_numpy()).sum(2).argmin(1)
    shares = result.topics().loc[fitted]
    true_shares = doc_topic.mean(0)[true]
    proportions = result.proportions(top=None).pivot(index="document", columns="topic")
    low, high = (proportions[end][fitted].to_numpy() for end in ("low", "high"))
    return {
        "shares": ((shares["low"] <= true_shares) & (true_shares <= shares["high"])).to_numpy(),
        "proportions": ((low <= doc_topic[:, true]) & (doc_topic[:, true] <= high)).ravel(),
    }


def main(corpora: int) -> None:
    for name, hdp in (("Admixture", False), ("HDP", True)):
        hits = [covered(seed, hdp=hdp, draws=500) for seed in range(corpora)]
        for quantity in hits[0]:
            inside = np.concatenate([coverage[quantity] for coverage in hits])
            print(f"{name} {quantity}: {inside.mean():.1%} of {len(inside):,}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 40)
