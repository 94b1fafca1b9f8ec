"""From a file to the effects of covariates, and held-out perplexity, beside topica's STM.

    python -m benchmarks.prevalence poliblog.ldac.gz --metadata metadata.csv

Each system reads the file, fits nine tenths of the documents with default settings and estimates the effects.
It then sees the covariates and half of the tokens of the other documents, and predicts the other half from
its point estimates. STM gets the same design matrix. "pooled" is our `predict`, which averages over draws.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import ppl_hdp as ph
from benchmarks import yardstick
from benchmarks.peers import iterate_token_lists
from ppl_hdp.data.design import build_design

type Predictor = Callable[[], dict[str, np.ndarray]]


class Task(NamedTuple):
    train: ph.Corpus
    observed: ph.Corpus
    scored: Any


def read_task(arguments: argparse.Namespace) -> Task:
    corpus = ph.read_corpus(arguments.path, metadata=arguments.metadata, verbose=False)
    split = yardstick.split(corpus.counts)
    train, observed = (
        ph.Corpus(counts, corpus.terms[split.terms], metadata=corpus.metadata[rows].reset_index(drop=True))
        for counts, rows in ((split.train, ~split.is_test), (split.observed, split.is_test))
    )
    return Task(train, observed, split.scored)


def run_ours(task: Task, arguments: argparse.Namespace, in_prior: bool) -> Predictor:
    model = ph.Admixture(arguments.topics, prevalence=arguments.formula if in_prior else None)
    options = {name: getattr(arguments, name) for name in ("chains", "warmup", "draws", "seed")}
    result = ph.fit(model, task.train, **options, progress=False)
    result.effects(arguments.formula)
    print("{chains} chains of {warmup} + {draws} sweeps: {seconds:.1f} s".format(**result.describe()))
    return lambda: {
        "point": result.transform(task.observed).to_numpy() @ result.topic_word.to_numpy(),
        "pooled": result.predict(task.observed).to_numpy(),
    }


def run_topica(task: Task, arguments: argparse.Namespace) -> Predictor:
    import topica

    design = build_design(arguments.formula, task.train.metadata, task.train.lengths > 0)
    corpus = topica.Corpus.from_documents(list(iterate_token_lists(task.train.counts)))
    model = topica.STM(arguments.topics, seed=arguments.seed)
    model.fit(corpus, design.matrix[:, 1:], progress=False)
    topica.estimate_effect(model, design.matrix[:, 1:], nsims=25)

    def predict() -> dict[str, np.ndarray]:
        prior_means = design.encode(task.observed.metadata) @ np.asarray(model.prevalence_effects)
        proportions = model.transform(
            list(iterate_token_lists(task.observed.counts)), eta_prior_mean=prior_means
        )
        topic_word = np.asarray(model.topic_word)[:, np.argsort(np.array(model.vocabulary, int))]
        return {"point": np.asarray(proportions) @ topic_word}

    return predict


def main() -> None:
    systems = {
        "effects": partial(run_ours, in_prior=False),
        "prevalence": partial(run_ours, in_prior=True),
        "topica": run_topica,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--metadata")
    parser.add_argument("--formula", default="rating + bs(day, df=10)")
    parser.add_argument("--topics", type=int, default=20)
    parser.add_argument("--systems", nargs="+", choices=systems, default=list(systems))
    parser.add_argument("--chains", type=int, default=4)
    parser.add_argument("--warmup", type=int)
    parser.add_argument("--draws", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.systems:
        start_time = time.perf_counter()
        start_cpu_time = time.process_time()
        task = read_task(arguments)
        predict = systems[name](task, arguments)
        seconds = time.perf_counter() - start_time
        print(f"{name}: {seconds:.1f} s, {time.process_time() - start_cpu_time:.1f} CPU s", flush=True)
        for kind, predicted in predict().items():
            print(f"  {kind} perplexity {yardstick.compute_perplexity(predicted, task.scored):,.1f}")


if __name__ == "__main__":
    main()
