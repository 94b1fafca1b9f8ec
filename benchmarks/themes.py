"""Twenty themes of the default fit beside the peers' twenty topics: stability, coherence and known groups."""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import normalized_mutual_info_score

import ppl_hdp as ph
from benchmarks import peers
from ppl_hdp.posterior.topic_summaries import compute_coherence

THEME_COUNT = 20
PEER_SWEEPS = 1000
ENSEMBLE_SIZE = 4


class Topics(NamedTuple):
    topic_word: np.ndarray
    doc_topic: np.ndarray


def fit_themes(counts: sp.csr_matrix, seed: int) -> Topics:
    themes = ph.fit(ph.HDP(), counts, seed=seed, progress=False).themes(THEME_COUNT)
    return Topics(themes.topic_word.to_numpy(), themes.doc_topic.to_numpy())


def fit_tomotopy(counts: sp.csr_matrix, seed: int) -> Topics:
    peer = peers.Tomotopy(counts, THEME_COUNT, seed)
    peer.train(PEER_SWEEPS)
    return Topics(peer.fit().topic_word, np.array([text.get_topic_dist() for text in peer.model.docs]))


def fit_ensemble(counts: sp.csr_matrix, seed: int) -> Topics:
    import topica

    corpus = topica.Corpus.from_documents(list(peers.iterate_token_lists(counts)))
    runs = [topica.LDA(THEME_COUNT, seed=ENSEMBLE_SIZE * seed + run) for run in range(ENSEMBLE_SIZE)]
    for run in runs:
        run.fit(corpus, iters=PEER_SWEEPS, keep_theta_draws=False)
    consensus = topica.ensemble(runs)
    topic_word = peers.reorder_terms(consensus.topic_word, runs[0].vocabulary, counts.shape[1])
    return Topics(topic_word, np.asarray(consensus.doc_topic))


METHODS: dict[str, Callable[[sp.csr_matrix, int], Topics]] = {
    "themes": fit_themes,
    "tomotopy": fit_tomotopy,
    "ensemble": fit_ensemble,
}


def compute_overlap(first: Topics, second: Topics) -> float:
    """The mean of sum(min(p, q)) over the best one-to-one matching."""
    overlaps = np.array([np.minimum(row, second.topic_word).sum(1) for row in first.topic_word])
    return float(overlaps[linear_sum_assignment(-overlaps)].mean())


def measure_method(
    name: str, counts: sp.csr_matrix, groups: np.ndarray | None, refit: bool
) -> dict[str, float]:
    fit = METHODS[name]
    start_time = time.process_time()
    topics = fit(counts, 0)
    figures = {"CPU seconds": time.process_time() - start_time}
    figures["NPMI"] = compute_coherence(counts, np.argsort(-topics.topic_word, 1)[:, :10]).mean()
    if groups is not None:
        figures["NMI"] = normalized_mutual_info_score(groups, topics.doc_topic.argmax(1))
    if not refit:
        return figures
    if name != "ensemble":  # which would take minutes more
        figures["seeds"] = compute_overlap(topics, fit(counts, 1))
    halves = np.array_split(np.random.default_rng(0).permutation(counts.shape[0]), 2)
    figures["halves"] = compute_overlap(*(fit(counts[rows], seed) for seed, rows in enumerate(halves)))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--groups", help="a metadata column of known groups")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--no-refit", dest="refit", action="store_false", help="skip seeds and halves")
    arguments = parser.parse_args()
    corpus = ph.read_corpus(arguments.corpus)
    rows = np.flatnonzero(corpus.lengths)
    groups = corpus.metadata[arguments.groups].to_numpy()[rows] if arguments.groups else None
    for name in arguments.methods:
        figures = measure_method(name, corpus.counts[rows], groups, arguments.refit)
        print(f"{name}: " + ", ".join(f"{key} {value:.3f}" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
