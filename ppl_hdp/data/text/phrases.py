"""Terms of several words: every n-gram, or only the collocations that score well."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.text.tokens import TokenStream, create_word_index

MIN_NPMI = 0.5  # 0 for independent words, 1 for words that only occur together
MIN_OCCURRENCES = 5
MERGE_PASSES = 2  # the second joins a pair to a third word, or to another pair

KeyFunction = Callable[[str], str]  # equal for the spellings of one term


def count_ngrams(stream: TokenStream, max_length: int) -> tuple[sp.csc_matrix, list[str]]:
    """The counts of all runs of 2 to `max_length` tokens within a document, and their labels."""
    document_ids = stream.compute_document_ids()
    starts = np.arange(len(stream.ids))
    ngrams = stream
    blocks = []
    labels = []
    for last in range(1, max_length):
        extends = starts + last < stream.offsets[document_ids[starts] + 1]
        starts = starts[extends]
        ids, pairs = pd.factorize(_encode_pairs(ngrams.ids[extends], stream.ids[starts + last]))
        words = _join_pairs(pairs, ngrams.words, stream.words)
        ngrams = TokenStream(ids, np.searchsorted(starts, stream.offsets), words)
        blocks.append(ngrams.count_words())
        labels += words
    return sp.hstack(blocks, format="csc"), labels


def find_collocations(
    stream: TokenStream, is_excluded: Callable[[str], bool], get_key: KeyFunction
) -> list[str]:
    """Adjacent pairs whose normalized pointwise mutual information (NPMI) reaches `MIN_NPMI`, best first.

    Pairs are scored by their words' keys, and labelled by one spelling that occurs.
    """
    excluded = np.fromiter(map(is_excluded, stream.words), bool, len(stream.words))[stream.ids]
    starts = np.flatnonzero(_find_adjacent(stream) & ~excluded[:-1] & ~excluded[1:])
    keys = stream.map_words(get_key)
    pairs = _encode_pairs(keys.ids[starts], keys.ids[starts + 1])
    _, first, pair_counts = np.unique(pairs, return_index=True, return_counts=True)
    frequent = pair_counts >= MIN_OCCURRENCES
    starts = starts[first[frequent]]
    log_joint = np.log(pair_counts[frequent] / len(stream.ids))
    marginals = keys.compute_frequencies() / len(stream.ids)
    left = keys.ids[starts]
    right = keys.ids[starts + 1]
    scores = np.log(marginals[left] * marginals[right]) / log_joint - 1
    selected = (scores >= MIN_NPMI) & (left != right)
    starts = starts[selected]
    labels = _join_pairs(
        _encode_pairs(stream.ids[starts], stream.ids[starts + 1]), stream.words, stream.words
    )
    return [label for _, label in sorted(zip(-scores[selected], labels, strict=True))]


def merge_collocations(stream: TokenStream, collocations: Sequence[str], get_key: KeyFunction) -> TokenStream:
    """Join each adjacent pair that spells a collocation. Of overlapping pairs, the first listed wins."""
    keys = stream.map_words(get_key)
    key_ids = {key: index for index, key in enumerate(keys.words)}
    pair_ranks: dict[int, int] = {}
    for rank, collocation in enumerate(collocations):
        words = collocation.split(" ")
        for split in range(1, len(words)):
            left = key_ids.get(get_key(" ".join(words[:split])))
            right = key_ids.get(get_key(" ".join(words[split:])))
            if left is not None and right is not None:
                pair_ranks.setdefault(left << 32 | right, rank)
    unranked = len(collocations)
    matches = pd.Index(list(pair_ranks), np.int64).get_indexer(_encode_pairs(keys.ids[:-1], keys.ids[1:]))
    ranks = np.where(_find_adjacent(stream), np.array([*pair_ranks.values(), unranked])[matches], unranked)
    padded = np.pad(ranks, 1, constant_values=unranked)
    starts = np.flatnonzero((ranks < padded[:-2]) & (ranks <= padded[2:]))

    pair_ids, pairs = pd.factorize(_encode_pairs(stream.ids[starts], stream.ids[starts + 1]))
    word_ids = create_word_index(stream.words)
    joined_ids = [word_ids[label] for label in _join_pairs(pairs, stream.words, stream.words)]
    ids = stream.ids.copy()
    ids[starts] = np.array(joined_ids, np.int32)[pair_ids]
    ids[starts + 1] = -1
    return TokenStream(ids, stream.offsets, list(word_ids)).select_tokens(ids >= 0)


def _find_adjacent(stream: TokenStream) -> np.ndarray:
    """For each token but the last, whether the next token is in the same document."""
    return np.diff(stream.compute_document_ids()) == 0


def _encode_pairs(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left.astype(np.int64) << 32 | right


def _join_pairs(pairs: np.ndarray, left_words: list[str], right_words: list[str]) -> list[str]:
    return [f"{left_words[pair >> 32]} {right_words[pair & 0xFFFFFFFF]}" for pair in pairs.tolist()]
