"""Does learning the number of topics predict better than choosing one?

    python examples/compare_models.py [DATA]

Without a file, it uses part of the demo corpus. It writes comparison.html in the current directory.
"""

import sys

import ppl_hdp as ph
from ppl_hdp.data.demo import demo_texts

if len(sys.argv) > 1:
    corpus = ph.read_corpus(sys.argv[1])
else:
    docstrings = demo_texts().query("area == 'files'")
    corpus = ph.Corpus.from_texts(docstrings["text"], docstrings)

models = {
    "HDP": ph.HDP(),
    "5 topics": ph.Admixture(5),
    "20 topics": ph.Admixture(20),
    "20 topics (classic LDA)": ph.Admixture(20, alpha=2.0, beta=0.01, symmetric=True),
}
comparison = ph.compare(models, corpus, seed=0)
print(comparison)

# Every model is scored on the same documents, so their differences can be read document by document.
best, second = comparison.table.index[:2]
wins = comparison.pointwise[best] > comparison.pointwise[second]
print(f"\n'{best}' beats '{second}' on {wins.sum()} of {len(wins)} held-out documents.")
print("Wrote", comparison.report("comparison.html"))
