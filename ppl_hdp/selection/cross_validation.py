"""The candidate models of a comparison, and their scores on each fold."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.inference.settings import Settings
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.models.choquet import Choquet
from ppl_hdp.results.fitting import check_model, fit
from ppl_hdp.results.progress import Progress
from ppl_hdp.results.storage.model import format_model
from ppl_hdp.selection.scores import score_documents, score_genotypes
from ppl_hdp.selection.splits import Split

BASELINE = "unigram"


class Candidate(NamedTuple):
    model: AdmixtureModel | Choquet
    options: dict[str, Any]


class FoldScore(NamedTuple):
    scores: np.ndarray  # (held-out document,)
    verdict: str
    seconds: float
    topics: float


def parse_candidates(models: Any, fit_options: Mapping[str, Any]) -> dict[str, Candidate]:
    """The candidates by name, all validated before the first fit."""
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise ValueError('models must be a dict such as {"hdp": HDP(), "lda": Admixture(20)}, or a list')
    candidates: dict[str, Candidate] = {}
    for name, specification in (
        models.items() if isinstance(models, Mapping) else ((None, model) for model in models)
    ):
        has_options = (
            isinstance(specification, tuple | list)
            and len(specification) == 2
            and isinstance(specification[1], Mapping)
        )
        model, overrides = specification if has_options else (specification, {})
        check_model(model)
        options = {**fit_options, **overrides}
        allowed = [field.name for field in fields(Settings)]
        if unknown := options.keys() - allowed:
            raise ValueError(f"a compared fit takes {', '.join(allowed)}; not {unknown.pop()!r}")
        Settings(**options)
        if name is None:
            name = " ".join([format_model(model), *(f"{key}={value}" for key, value in overrides.items())])
        if name in candidates or name == BASELINE:
            raise ValueError(f"the name {name!r} is taken: pass a dict that names each model differently")
        candidates[name] = Candidate(model, options)
    if not candidates:
        raise ValueError("there are no models to compare")
    return candidates


def score_folds(
    jobs: list[tuple[Candidate, int]],
    corpus: Corpus,
    split: Split,
    seed: int,
    threads: int | None,
    on_progress: Callable[[float], None],
    cluster: Any,
) -> list[FoldScore]:
    """Score each (candidate, fold), locally or on a Dask cluster, with identical results."""
    if cluster is None:

        def build_job_callback(job_index: int) -> Callable[[float], None]:
            return lambda fraction: on_progress((job_index + fraction) / len(jobs))

        return [
            score_fold(*job, corpus, split, seed, threads, build_job_callback(job_index))
            for job_index, job in enumerate(jobs)
        ]

    if not hasattr(cluster, "submit"):
        raise ValueError(f"cluster must be a dask.distributed.Client, not a {type(cluster).__name__}")
    from dask import delayed
    from dask.distributed import as_completed

    # As part of the graph the data is sent once, and outlives the loss of a worker.
    data = [delayed(value, traverse=False) for value in (corpus, split)]
    futures = cluster.compute([delayed(score_fold)(*job, *data, seed, threads or 1, False) for job in jobs])
    try:
        for job_index, future in enumerate(as_completed(futures), 1):
            future.result()
            on_progress(job_index / len(jobs))
        return cluster.gather(futures)
    finally:
        cluster.cancel(futures)


def score_fold(
    candidate: Candidate,
    fold: int,
    corpus: Corpus,
    split: Split,
    seed: int,
    threads: int | None,
    progress: Progress,
) -> FoldScore:
    train, observed, scored = split.get_fold(corpus, fold)
    options = {"seed": int(np.random.SeedSequence([seed, fold]).generate_state(1)[0]), **candidate.options}
    start_time = time.perf_counter()
    result = fit(candidate.model, train, **options, threads=threads, progress=progress)
    seconds = time.perf_counter() - start_time
    if not result.complete:
        raise KeyboardInterrupt
    if corpus.loci is not None:
        if not result.corpus.terms.equals(corpus.terms):
            raise ValueError(
                "to compare a reference panel, read the data with read_corpus(like=panel.corpus)"
            )
        proportions = result.transform(observed, threads=threads).to_numpy()
        scores = score_genotypes(proportions, result.topic_word.to_numpy(), scored)
    else:
        scores = score_documents(partial(result.predict, threads=threads), observed, scored)
    has_fixed_topics = not hasattr(result, "num_topics")
    topics = len(result.shares) if has_fixed_topics else result.num_topics().loc["occupied", "mean"]
    return FoldScore(scores, result.diagnose().verdict, seconds, topics)
