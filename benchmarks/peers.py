"""The other libraries, behind one interface. Times leave out their loading of the corpus."""

import time
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp


class Fit(NamedTuple):
    topic_word: np.ndarray
    shares: np.ndarray
    seconds: float


def iterate_token_lists(counts: sp.csr_matrix) -> Any:
    names = np.arange(counts.shape[1]).astype(str).astype(object)
    bounds = zip(counts.indptr[:-1], counts.indptr[1:], strict=True)
    return (
        names[np.repeat(counts.indices[start:stop], counts.data[start:stop])].tolist()
        for start, stop in bounds
        if stop > start
    )


def reorder_terms(topic_word: Any, vocabulary: Any, terms: int) -> np.ndarray:
    ordered = np.zeros((len(topic_word), terms), np.float32)
    ordered[:, [int(word) for word in vocabulary]] = topic_word
    return ordered


class Tomotopy:
    """Its LDA with `topics` topics."""

    def __init__(self, counts: sp.csr_matrix, topics: int, seed: int = 0) -> None:
        import tomotopy

        self.model = tomotopy.LDAModel(k=topics, seed=seed)
        for words in iterate_token_lists(counts):
            self.model.add_doc(words)
        self.model.train(0, workers=1)
        self.terms = counts.shape[1]
        self.seconds = 0.0

    def train(self, sweeps: int, threads: int = 1) -> float:
        """Returns the seconds that these sweeps took."""
        start_time = time.perf_counter()
        self.model.train(sweeps, workers=threads)
        elapsed = time.perf_counter() - start_time
        self.seconds += elapsed
        return elapsed

    def fit(self) -> Fit:
        sizes = np.array(self.model.get_count_by_topics())
        live = np.flatnonzero(sizes)
        rows = [self.model.get_topic_word_dist(topic) for topic in live]
        return Fit(reorder_terms(rows, self.model.used_vocabs, self.terms), sizes[live], self.seconds)
