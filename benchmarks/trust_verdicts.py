"""The verdicts of default, cut-short and stuck fits on planted corpora.

python -m benchmarks.trust_verdicts [SEEDS]
"""

import sys
from collections import Counter
from dataclasses import replace

import ppl_hdp as ph
from tests.support import planted

SHAPES = [(5, 200, 200, 100), (10, 500, 500, 100)]  # topics, documents, terms, length


def add_stuck_chain(result: ph.Result, topics: int) -> ph.Result:
    """Replace the last chain by one that has a topic too few."""
    options = {"chains": 1, "draws": result.num_draws, "seed": result.seed, "progress": False}
    stuck = ph.fit(ph.Admixture(topics - 1), result.corpus, **options).chains[0]
    stuck = replace(stuck, scalars={**result.chains[-1].scalars, **stuck.scalars})
    return ph.Result(replace(result._run, chains=[*result.chains[:-1], stuck]))


def main(seeds: int) -> None:
    for shape in SHAPES:
        summary: dict[str, Counter[str]] = {}
        for seed in range(100, 100 + seeds):
            counts, _ = planted(*shape, seed)
            default = ph.fit(ph.HDP(), counts, seed=seed, progress=False)
            fits = {
                "default": default,
                "one chain stuck": add_stuck_chain(default, shape[0]),
                "no warm-up, 200 draws": ph.fit(
                    ph.HDP(), counts, warmup=0, draws=200, seed=seed, progress=False
                ),
                "20 draws": ph.fit(ph.HDP(), counts, warmup=20, draws=20, seed=seed, progress=False),
            }
            for name, result in fits.items():
                diagnosis = result.diagnose()
                summary.setdefault(name, Counter())[diagnosis.verdict] += 1
                if diagnosis.verdict != ("converged" if name == "default" else "unreliable"):
                    print(f"seed {seed}, {name}: {diagnosis.reason}", flush=True)
        for name, verdicts in summary.items():
            print(f"{shape} {name}: {dict(verdicts)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
