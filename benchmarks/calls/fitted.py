"""Fitting, and what is read from a fit. Each library runs the same sweeps and averages the same last ones."""

from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import tomotopy
import topica
from sklearn.decomposition import NMF, LatentDirichletAllocation

import ppl_hdp as ph
from benchmarks.calls.jobs import Job
from benchmarks.peers import iterate_token_lists
from tests.support import planted

WARMUP = 90
DRAWS = 10
SHAPES = {  # topics fitted; then planted topics, documents, terms, tokens a document
    "tiny": (5, (5, 100, 200, 50)),
    "10 topics": (10, (10, 2000, 2000, 100)),
    "8-token documents": (50, (50, 20_000, 2000, 8)),
    "10,000-token documents": (50, (50, 40, 5000, 10_000)),
    "100,000 terms": (100, (20, 300, 100_000, 700)),
    "2,000 topics": (2000, (100, 1000, 5000, 100)),
    "heavy counts": (10, (10, 100, 100, 20_000)),
}
QUIET = {"threads": 1, "progress": False}
OPTIONS = {"chains": 1, "seed": 0, "warmup": WARMUP, "draws": DRAWS, **QUIET}


def build_jobs(shape: tuple, directory: Path) -> Iterator[Job]:
    topics = shape[0]
    counts = planted(*shape[1], seed=0)[0]
    corpus = ph.Corpus(counts, metadata={"group": np.arange(counts.shape[0]) % 4})
    documents = list(iterate_token_lists(counts))
    new = documents[: len(documents) // 10]
    model = ph.Admixture(topics)

    def fit_ours() -> Any:
        result = ph.fit(model, corpus, **OPTIONS)
        result.topic_word, result.doc_topic  # noqa: B018
        return result

    def fit_tomotopy() -> Any:
        peer = tomotopy.LDAModel(k=topics, seed=0)
        for words in documents:
            peer.add_doc(words)
        peer.train(WARMUP + DRAWS, workers=1)
        _get_tomotopy_tables(peer)
        return peer

    def fit_topica(seed: int = 0, texts: list = documents) -> Any:
        peer = topica.LDA(topics, seed=seed)
        peer.fit(texts, iters=WARMUP, num_samples=DRAWS, sample_interval=1, keep_theta_draws=False)
        peer.topic_word, peer.doc_topic  # noqa: B018
        return peer

    result = fit_ours()
    tomotopy_model = fit_tomotopy()
    topica_model = fit_topica()
    yield Job("`fit`, with its tables", fit_ours, {"tomotopy": fit_tomotopy, "topica": fit_topica})
    yield from _build_table_jobs(result, tomotopy_model, topica_model, documents, new)
    yield from _build_storage_jobs(result, tomotopy_model, topica_model, directory)

    yield Job(
        "`extend`",
        lambda: result.extend(50, **QUIET),
        {"tomotopy": lambda: tomotopy_model.train(50, workers=1)},
    )
    yield Job(
        "`compare`",
        lambda: ph.compare({"lda": model}, corpus, holdout=0.1, **OPTIONS),
        {"topica": lambda: fit_topica(0, documents[len(new) :]).perplexity(new, num_particles=1)}
        if counts.sum() < 3000 * len(documents)  # its estimator is quadratic in a document's length
        else {},
    )
    two_chain_result = ph.fit(model, corpus, **OPTIONS | {"chains": 2})
    yield Job("`diagnose`", lambda: copy(two_chain_result).diagnose())
    yield Job("`themes`", lambda: ph.Result(two_chain_result._run).themes(threads=1))
    diagnosed = copy(two_chain_result)
    yield Job("`report`", lambda: diagnosed.report(directory / "report.html"))
    if topics <= 100:
        yield Job(
            "`TopicModel.fit_transform`",
            lambda: ph.TopicModel(topics, n_jobs=1, random_state=0).fit_transform(counts),
            {"scikit-learn": lambda: LatentDirichletAllocation(topics, random_state=0).fit_transform(counts)},
        )
    if topics <= 50:
        factors = NMF(min(topics, len(documents)), solver="mu", beta_loss="kullback-leibler", random_state=0)
        yield Job(
            "`maximum_likelihood`",
            lambda: ph.maximum_likelihood(corpus, factors.n_components, seed=0, threads=1),
            {"scikit-learn": lambda: factors.fit(counts)},
        )
        yield Job(
            "`richest_cheap_model`",
            lambda: ph.richest_cheap_model(corpus, max_components=10, seed=0, **QUIET),
        )
        vertices = ph.Choquet(result.topic_word, prior="dirichlet")
        yield Job("`fit(Choquet)`", lambda: ph.fit(vertices, corpus[: len(new)], **OPTIONS))


def _build_table_jobs(
    result: Any, tomotopy_model: Any, topica_model: Any, documents: list, new: list
) -> Iterator[Job]:
    topics, terms = result.topic_word.shape
    groups = np.arange(len(documents)) % 4
    uncached = ph.Result(result._run)
    yield Job(
        "`topic_word`, `doc_topic`",
        lambda: (fresh := copy(uncached)).topic_word is fresh.doc_topic,
        {"tomotopy": lambda: _get_tomotopy_tables(tomotopy_model)},
    )
    yield Job(
        "`transform`",
        lambda: result.transform(new, threads=1),
        {
            "tomotopy": lambda: tomotopy_model.infer(
                [tomotopy_model.make_doc(words) for words in new], workers=1
            ),
            "topica": lambda: topica_model.transform(new),
        },
    )
    yield Job(
        "`predict`",
        lambda: result.predict(new, threads=1),
        {"topica": lambda: topica_model.transform(new) @ topica_model.topic_word},
    )
    yield Job(
        "`tidy_topic_word(10)`",
        lambda: result.tidy_topic_word(10),
        {
            "tomotopy": lambda: [
                tomotopy_model.get_topic_words(topic, 10) for topic in range(tomotopy_model.k)
            ],
            "topica": lambda: topica_model.top_words(10, weights=True),
        },
    )
    yield Job("`topics`", result.topics, {"topica": topica_model.topic_table})
    yield Job(
        "`topic_quality`",
        result.topic_quality,
        {"topica": lambda: (topica_model.coherence(10), topica.exclusivity(topica_model))},
    )
    yield Job(
        "`typical_documents`",
        result.typical_documents,
        {
            "topica": lambda: [
                topica_model.top_documents(topic, 3) for topic in range(topica_model.num_topics)
            ]
        },
    )
    is_feasible = topics**2 * terms < 2e9
    yield Job(
        "`topic_distances`",
        result.topic_distances,
        {"topica": lambda: topica_model.topic_divergence} if is_feasible else {},
    )
    yield Job(
        "`prevalence`",
        lambda: result.prevalence(groups),
        {"topica": lambda: topica.by_strata(topica_model, groups, nsims=DRAWS)},
    )
    design = (groups[:, None] == np.arange(1, 4)).astype(float)
    yield Job(
        "`effects`",
        lambda: copy(result).effects("C(group)"),
        {"topica": lambda: topica.estimate_effect(topica_model.doc_topic, design)},
    )
    for name in ("top_words", "proportions", "num_topics", "quantile_summary", "tidy_doc_topic"):
        yield Job(f"`{name}`", getattr(result, name))
    for name in ("to_arviz", "to_pyldavis", "to_anndata"):
        yield Job(f"`{name}`", lambda name=name: getattr(copy(result), name)())


def _build_storage_jobs(
    result: Any, tomotopy_model: Any, topica_model: Any, directory: Path
) -> Iterator[Job]:
    """The peers' files hold one state and are not synced to the disk; ours holds every draw, and is."""
    our_path, tomotopy_path, topica_path = (
        str(directory / name) for name in ("ours.nc", "tomotopy.bin", "topica.bin")
    )
    saves = {
        "tomotopy": lambda: tomotopy_model.save(tomotopy_path),
        "topica": lambda: topica_model.save(topica_path),
    }
    for save in (lambda: result.save(our_path), *saves.values()):
        save()
    yield Job("`save`", lambda: result.save(our_path), saves)
    yield Job(
        "`load`",
        lambda: ph.load(our_path),
        {
            "tomotopy": lambda: tomotopy.LDAModel.load(tomotopy_path),
            "topica": lambda: topica.LDA.load(topica_path),
        },
    )


def _get_tomotopy_tables(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Of its last state alone: it has no averages."""
    topic_word = np.array([model.get_topic_word_dist(topic) for topic in range(model.k)])
    return topic_word, np.array([document.get_topic_dist() for document in model.docs])
