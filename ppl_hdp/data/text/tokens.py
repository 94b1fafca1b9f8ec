"""The tokens of all documents as one array of word ids, on which every later step is vectorized."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.options import format_names, quote_value

_BATCH_SIZE = 1 << 24  # characters


class TokenStream(NamedTuple):
    ids: np.ndarray  # each token's index in `words`
    offsets: np.ndarray  # document d holds ids[offsets[d]:offsets[d + 1]]
    words: list[Any]  # unique

    def compute_frequencies(self) -> np.ndarray:
        return np.bincount(self.ids, minlength=len(self.words))

    def compute_document_ids(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    def map_words(self, function: Callable[[str], str]) -> TokenStream:
        """Replace each word by its image, and merge the words whose images are equal."""
        word_ids = create_word_index()
        new_ids = np.fromiter(map(word_ids.__getitem__, map(function, self.words)), np.int32, len(self.words))
        return TokenStream(new_ids.take(self.ids), self.offsets, list(word_ids))

    def select_tokens(self, mask: np.ndarray) -> TokenStream:
        positions = np.flatnonzero(mask)
        return TokenStream(self.ids.take(positions), np.searchsorted(positions, self.offsets), self.words)

    def count_words(self) -> sp.csc_matrix:
        """Documents × words. Transposition is a counting sort, so this takes linear time."""
        shape = (len(self.offsets) - 1, len(self.words))
        counts = sp.csr_matrix((np.ones(len(self.ids), np.int32), self.ids, self.offsets), shape).tocsc()
        counts.sum_duplicates()
        return counts


def create_word_index(words: Sequence[str] = ()) -> dict[Any, int]:
    """A mapping that gives each new word the next id."""
    return defaultdict(count(len(words)).__next__, zip(words, count()))


def encode_tokens(documents: Iterable[Iterable[Any]]) -> TokenStream:
    word_ids = create_word_index()
    ids = array("i")
    offsets = array("q", [0])
    for index, document in enumerate(documents):
        if isinstance(document, str | bytes) or not isinstance(document, Iterable):
            raise ValueError(f"document {index} should be a list of tokens, not {quote_value(document)}")
        ids.extend(map(word_ids.__getitem__, document))
        offsets.append(len(ids))
    return TokenStream(np.asarray(ids), np.asarray(offsets), list(word_ids))


def encode_texts(texts: Iterable[str], split_chunk: Callable[[str], Sequence[str]]) -> TokenStream:
    """Arrow splits at white space, so that Python analyses each distinct chunk only once a batch."""
    import pyarrow as pa
    import pyarrow.compute as pc

    word_ids = create_word_index()
    ids = [np.zeros(0, np.int32)]
    lengths = [np.zeros(1, np.int64)]
    for batch in _batch_texts(texts):
        split = pc.ascii_split_whitespace(pa.array(batch, pa.large_string()))
        chunks = split.values.dictionary_encode()
        words = list(map(split_chunk, chunks.dictionary.to_pylist()))
        chunk_words = pa.ListArray.from_arrays(
            np.cumsum([0, *map(len, words)], dtype=np.int32),
            np.fromiter(map(word_ids.__getitem__, chain.from_iterable(words)), np.int32),
        ).take(chunks.indices)
        ids.append(chunk_words.values.to_numpy())
        lengths.append(np.diff(chunk_words.offsets.to_numpy()[split.offsets.to_numpy()]))
    return TokenStream(np.concatenate(ids), np.cumsum(np.concatenate(lengths)), list(word_ids))


def count_tokens(
    documents: Iterable[Iterable[Any]], terms: Iterable[Any] | None = None
) -> tuple[sp.csr_matrix, list[Any]]:
    """The counts and their terms: by default sorted, so that the order of the tokens has no effect."""
    stream = encode_tokens(documents)
    terms = [stream.words[index] for index in sort_terms(stream.words)] if terms is None else list(terms)
    columns = {term: column for column, term in enumerate(terms)}
    if unknown := [word for word in stream.words if word not in columns]:
        raise ValueError(f"terms lacks the tokens {format_names(unknown)}")
    targets = np.array([columns[word] for word in stream.words], np.int32)
    return TokenStream(targets[stream.ids], stream.offsets, terms).count_words().tocsr(), terms


def sort_terms(terms: Sequence[Any]) -> list[int]:
    """The indices that sort `terms`: as strings, if their types cannot be compared."""
    try:
        return sorted(range(len(terms)), key=terms.__getitem__)
    except TypeError:
        return sort_terms(list(map(str, terms)))


def merge_columns(counts: sp.spmatrix, targets: np.ndarray, column_count: int) -> sp.spmatrix:
    """Add each column to the column `targets[column]` of a new matrix. A target of -1 drops the column."""
    sources = np.flatnonzero(targets >= 0)
    ones = np.ones(len(sources), np.int32)
    return counts @ sp.csr_matrix((ones, (sources, targets[sources])), shape=(len(targets), column_count))


def get_index(documents: object) -> pd.Index | None:
    """The labels that a collection of documents carries, if any."""
    return documents.index if isinstance(documents, pd.Series) else None


def _batch_texts(texts: Iterable[str]) -> Iterator[list[bytes]]:
    batch = []
    size = 0
    for text in texts:
        batch.append(text.encode(errors="replace"))
        size += len(text) + 1
        if size > _BATCH_SIZE:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
