"""Document completion: some documents stay out of the fit, and half of their tokens are scored."""

from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.checks import validate_integer
from ppl_hdp.data.corpus import Corpus
from ppl_hdp.numerics.cells import thin_counts
from ppl_hdp.numerics.compiled import compile_cached
from ppl_hdp.numerics.randomness import draw_binomial, hash_counter

TRAINING_ONLY = -1


class Fold(NamedTuple):
    train: Corpus
    observed: Corpus
    scored: sp.csr_matrix


@dataclass(frozen=True, eq=False)
class Split:
    """For each document, the fold that holds it out (or TRAINING_ONLY), and its scored tokens."""

    fold: np.ndarray  # (document,)
    scored: sp.csr_matrix  # (document, term)

    @property
    def num_folds(self) -> int:
        return int(self.fold.max()) + 1

    def get_fold(self, corpus: Corpus, fold: int) -> Fold:
        is_held_out = self.fold == fold
        test = corpus[is_held_out]
        scored = self.scored[is_held_out]
        return Fold(corpus[~is_held_out], test.replace(counts=test.counts - scored), scored)

    def validate_corpus(self, corpus: Corpus) -> None:
        if corpus.loci is not None or self.scored.shape != corpus.shape or (self.scored > corpus.counts).nnz:
            raise ValueError("the split was made for another corpus")


class GenotypeSplit(Split):
    """`scored` holds whole calls, packed. The other calls of a held-out sample are observed."""

    def get_fold(self, corpus: Corpus, fold: int) -> Fold:
        is_held_out = self.fold == fold
        scored = self.scored.take_samples(np.flatnonzero(is_held_out))
        test = corpus[is_held_out]
        return Fold(corpus[~is_held_out], test.replace(counts=test.matrix.subtract(scored)), scored)

    def validate_corpus(self, corpus: Corpus) -> None:
        if (
            corpus.genotypes is None
            or self.scored.shape != corpus.shape
            or (self.scored.term_totals > corpus.genotypes.term_totals).any()
        ):
            raise ValueError("the split was made for another corpus")


def make_split(corpus: Corpus, folds: int, holdout: float, seed: int) -> Split:
    """With one fold, `holdout` of the documents are held out; with more, each is in turn."""
    folds = validate_integer("folds", folds)
    if not isinstance(holdout, Real) or not 0 < holdout < 1:
        raise ValueError(f"holdout must lie between 0 and 1, such as 0.2, not {holdout!r}")
    rng = np.random.default_rng(seed)
    held_out = rng.permutation(np.flatnonzero(corpus.lengths))
    if len(held_out) < max(folds, 3):
        raise ValueError(f"this comparison needs {max(folds, 3)} documents with tokens, not {len(held_out)}")
    if folds == 1:
        held_out = held_out[: np.clip(round(holdout * len(held_out)), 2, len(held_out) - 1)]
    fold = np.full(len(corpus), TRAINING_ONLY)
    fold[held_out] = np.arange(len(held_out)) % folds

    if corpus.genotypes is not None:
        return GenotypeSplit(fold, corpus.genotypes.draw_calls(rng, 0.5 * (fold != TRAINING_ONLY)))
    scored = thin_counts(rng, corpus.counts, 0.5)
    scored.data *= np.repeat(fold != TRAINING_ONLY, np.diff(scored.indptr))
    scored.eliminate_zeros()
    if not scored.nnz:
        raise ValueError("the held-out documents are too short: none of their tokens is left to score")
    return Split(fold, scored)


def select_tokens_by_content(counts: sp.csr_matrix) -> sp.csr_matrix:
    """Select each token with probability 1/2, seeded by a hash of its document's counts.

    A document is split identically in any row of any matrix, so all estimators score the same tokens.
    """
    selected = counts.sorted_indices()
    values = selected.data.astype(np.int64)
    _halve_counts(selected.indptr.astype(np.int64), selected.indices.astype(np.int64), values)
    selected.data[:] = values
    selected.eliminate_zeros()
    return selected


@compile_cached
def _halve_counts(indptr: np.ndarray, terms: np.ndarray, counts: np.ndarray) -> None:
    rng_state = np.zeros(1, np.uint64)
    for document in range(len(indptr) - 1):
        rng_state[0] = 0
        for cell in range(indptr[document], indptr[document + 1]):
            rng_state[0] = hash_counter(rng_state[0], terms[cell] + 1)
            rng_state[0] = hash_counter(rng_state[0], counts[cell])
        for cell in range(indptr[document], indptr[document + 1]):
            counts[cell] = draw_binomial(rng_state, counts[cell], 0.5)
