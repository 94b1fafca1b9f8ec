"""Fit, ask what can be trusted, extend the chains if necessary, and write the report.

    python examples/diagnostic_report.py [DATA]

Without a file, it uses part of the demo corpus. It writes diagnostics.html in the current directory.
"""

import sys

import ppl_hdp as ph
from ppl_hdp.data.demo import demo_texts

if len(sys.argv) > 1:
    corpus = ph.read_corpus(sys.argv[1])
else:
    docstrings = demo_texts().query("area == 'concurrency'")
    corpus = ph.Corpus.from_texts(docstrings["text"], docstrings)

result = ph.fit(ph.HDP(), corpus, seed=0)
if result.diagnose().verdict == "unreliable":
    print(result.diagnose(), "\nTrying twice the draws.\n")
    result = result.extend(result.num_draws)

diagnosis = result.diagnose()
print(diagnosis, "\n")
print(diagnosis.summary[["mean", "mcse", "ess_bulk", "r_hat"]].round(3), "\n")

agreed = diagnosis.topics.query("reproducible")
print(f"The chains agree on {len(agreed)} topics, which hold {agreed['share'].sum():.0%} of the tokens:")
print(agreed[["share", "agreement", "top_words"]].head(10).round(3).to_string())
print("Wrote", result.report("diagnostics.html"))
