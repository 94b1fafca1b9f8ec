"""Selecting the terms of a text corpus by their frequencies."""

from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.data.options import format_option
from ppl_hdp.numerics.sparse import compute_column_sums

_MIN_DOCUMENTS_FOR_LIMITS = 20  # below this, frequencies are too noisy for any default limit
_TERMS_PER_COMMON_TERM = 200
_EXAMPLE_COUNT = 6


class FrequencyLimits(NamedTuple):
    min_documents: int | None
    max_share: float | None
    max_terms: int | None


class Pruning(NamedTuple):
    columns: np.ndarray  # that are kept
    removals: list[str]  # a description for each rule that removed a term


def prune_terms(
    counts: sp.csc_matrix,
    terms: list[str],
    is_stop_word: np.ndarray,
    limits: FrequencyLimits,
    public_words: frozenset[str],
) -> Pruning:
    """Descriptions reach reports, so they name only `public_words` and terms that are too frequent.

    A rare term, or a stop word that the user added, may be a person's name.
    """
    document_count = int(np.count_nonzero(counts.getnnz(axis=1)))
    document_frequencies = counts.getnnz(axis=0)
    frequencies = compute_column_sums(counts)
    kept = np.ones(len(terms), bool)
    removals = []

    def rank_columns(mask: np.ndarray) -> list[int]:
        """By descending frequency, then by term, so that the order of the documents has no effect."""
        columns = np.array(sorted(np.flatnonzero(mask).tolist(), key=terms.__getitem__), np.int64)
        return columns[np.argsort(-frequencies[columns], kind="stable")].tolist()

    def remove_terms(mask: np.ndarray, rule: str, setting: str, examples: Sequence[str] = ()) -> None:
        if not (removed_count := int((mask & kept).sum())):
            return
        shown = [term[:20] for term in examples[:_EXAMPLE_COUNT]]
        listing = f" ({', '.join(shown + ['...'] * (removed_count > len(shown)))})" if shown else ""
        share = frequencies[mask & kept].sum() / frequencies.sum()
        percent = f"{share:.0%}" if share >= 0.01 else "under 1%"
        removals.append(
            f"{rule}: {removed_count:,}{listing}, {percent} of the tokens; see {format_option(setting)}"
        )
        kept[mask] = False

    examples = [
        terms[column] for column in rank_columns(is_stop_word) if terms[column].lower() in public_words
    ]
    remove_terms(is_stop_word, "stop words", "stop_words", examples)
    min_documents = limits.min_documents or _choose_min_documents(
        document_count, document_frequencies[kept], frequencies[kept]
    )
    remove_terms(
        document_frequencies < min_documents, f"terms in fewer than {min_documents:,} texts", "min_documents"
    )
    max_share = limits.max_share or _choose_max_share(document_count, document_frequencies[kept])
    too_frequent = kept & (document_frequencies / document_count > max_share)
    examples = [terms[column] for column in rank_columns(too_frequent)]
    remove_terms(too_frequent, f"terms in more than {max_share:.0%} of the texts", "max_share", examples)
    if limits.max_terms is not None and kept.sum() > limits.max_terms:
        excess = np.zeros_like(kept)
        excess[rank_columns(kept)[limits.max_terms :]] = True
        remove_terms(excess, f"terms beyond the commonest {limits.max_terms:,}", "max_terms")
    return Pruning(np.flatnonzero(kept), removals)


def _choose_min_documents(
    document_count: int, document_frequencies: np.ndarray, frequencies: np.ndarray
) -> int:
    """From 1 to 5 as the corpus grows, but never so high that half the tokens are removed."""
    minimum = (1, 2, 3, 5)[bisect((_MIN_DOCUMENTS_FOR_LIMITS, 200, 2_000), document_count)]
    while 2 * frequencies[document_frequencies < minimum].sum() > frequencies.sum():
        minimum -= 1
    return minimum


def _choose_max_share(document_count: int, document_frequencies: np.ndarray) -> float:
    """A half, or more where texts are so long, or words so few, that ordinary words are in half of them."""
    if document_count < _MIN_DOCUMENTS_FOR_LIMITS or not len(document_frequencies):
        return 1.0
    cutoff = np.sort(document_frequencies)[-1 - len(document_frequencies) // _TERMS_PER_COMMON_TERM]
    return max(0.5, float(cutoff / document_count))
