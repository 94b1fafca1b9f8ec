"""The saved settings that determine how texts are counted, and the steps that apply them."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from Stemmer import Stemmer

from ppl_hdp.data.options import quote_value
from ppl_hdp.data.text import words
from ppl_hdp.data.text.phrases import MERGE_PASSES, KeyFunction, count_ngrams, merge_collocations
from ppl_hdp.data.text.tokens import TokenStream, encode_texts, encode_tokens, merge_columns, sort_terms
from ppl_hdp.numerics.sparse import compute_column_sums

Tokenizer = Callable[[str], Iterable[str]]


class TermCounts(NamedTuple):
    counts: sp.csc_matrix
    terms: list[str]


@dataclass(frozen=True)
class TextSettings:
    """All that is needed to count new texts as a corpus's own were counted. Field names are saved keys."""

    stop_words: frozenset[str] = frozenset()
    ngrams: int = 1
    lowercase: bool = True
    tokenizer: Tokenizer | str | None = None  # only its name is saved: loading a fit runs no code
    version: int = 2  # of the rules that split words
    segmented: bool = False  # spaces separate the words of Chinese, Japanese or Thai
    turkish: bool = False
    acronyms: frozenset[str] = frozenset()  # spelled like stop words, and kept in upper case
    stemmer: str | None = None  # a Snowball algorithm
    collocations: tuple[str, ...] = ()  # in order of priority

    def to_json(self) -> str:
        fields = vars(self).copy()
        if callable(self.tokenizer):
            fields["tokenizer"] = getattr(self.tokenizer, "__name__", type(self.tokenizer).__name__)
        return json.dumps(fields, default=sorted)

    @staticmethod
    def from_json(saved: str) -> TextSettings:
        fields = {"version": 1} | json.loads(saved)
        for name, container in (("stop_words", frozenset), ("acronyms", frozenset), ("collocations", tuple)):
            fields[name] = container(fields.get(name, ()))
        return TextSettings(**fields)

    def is_stop_word(self, term: str) -> bool:
        return term.lower() in self.stop_words and term not in self.acronyms

    def is_excluded(self, term: str) -> bool:
        """Whether a token can be no part of a phrase."""
        return term == words.BOUNDARY or self.is_stop_word(term)

    def count_documents(self, documents: Iterable[Any], tokenized: bool) -> TermCounts:
        """Count new texts or token lists."""
        if tokenized:
            stream = encode_tokens(documents)
        else:
            stream = self.tokenize_texts(validate_texts(documents), mark_boundaries=bool(self.collocations))
        return self.count_terms(self.fold_case(stream))

    def tokenize_texts(self, texts: Iterable[str], mark_boundaries: bool) -> TokenStream:
        if callable(self.tokenizer):
            return encode_tokens(map(self.tokenizer, texts))
        if self.tokenizer is not None:
            raise ValueError(
                f"this fit used your tokenizer {self.tokenizer!r}, which is not saved with it: "
                "pass lists of tokens, [tokenizer(text) for text in texts]"
            )
        if self.version == 1:
            texts = map(words.remove_markup, texts)
            return encode_texts(texts, lambda chunk: words.split_chunk_v1(chunk, self.lowercase))
        split_chunk = words.split_chunk_with_boundaries if mark_boundaries else words.split_chunk
        return encode_texts(map(self._prepare_text, texts), lambda chunk: split_chunk(chunk, self.segmented))

    def fold_case(self, stream: TokenStream) -> TokenStream:
        if not self.lowercase:
            return stream.map_words(str)
        lower = str.lower if self.version == 1 else words.convert_to_lowercase
        return stream.map_words(lambda word: word if word in self.acronyms else lower(str(word)))

    def count_terms(self, stream: TokenStream) -> TermCounts:
        """Count the words and phrases of a case-folded stream. Stop words are still among the terms."""
        get_key = self.create_key_function()
        for _ in range(MERGE_PASSES if self.collocations else 0):
            stream = merge_collocations(stream, self.collocations, get_key)
        counts = stream.count_words()
        terms = stream.words
        if self.ngrams > 1:
            included = ~np.fromiter(map(self.is_stop_word, terms), bool, len(terms))
            ngram_counts, ngrams = count_ngrams(stream.select_tokens(included[stream.ids]), self.ngrams)
            counts = sp.hstack([counts, ngram_counts], format="csc")
            terms = terms + ngrams
        frequencies = compute_column_sums(counts)
        if self.stemmer is None and self.ngrams == 1 and frequencies.all() and words.BOUNDARY not in terms:
            return TermCounts(counts, terms)

        # Terms with one key share a column, labelled by their most frequent spelling.
        labels: dict[str, str] = {}
        order = np.array(sort_terms(terms), np.int64)
        for index in order[np.argsort(-frequencies[order], kind="stable")].tolist():
            if frequencies[index] and terms[index] != words.BOUNDARY:
                labels.setdefault(get_key(terms[index]), terms[index])
        columns = {key: column for column, key in enumerate(labels)}
        targets = np.array([columns.get(get_key(term), -1) for term in terms], np.int64)
        return TermCounts(merge_columns(counts, targets, len(labels)), list(labels.values()))

    def create_key_function(self) -> KeyFunction:
        """A function that is equal for the spellings of one term: the stems of its words."""
        if self.stemmer is None:
            return str
        stemmer = Stemmer(self.stemmer, 0)

        @cache
        def stem_term(term: str) -> str:
            if self.is_stop_word(term):
                return f"\0{term}"  # no stem is equal to this, so "beings" is not removed with "be"
            return " ".join(stemmer.stemWords(term.split(" ")))

        return stem_term

    def _prepare_text(self, text: str) -> str:
        text = words.remove_markup(text)
        is_all_capitals = text.isupper() and " " in text  # its capitals mark no acronym
        if self.turkish:
            text = words.apply_turkish_rules(text, self.lowercase)
        return words.convert_to_lowercase(text) if is_all_capitals and self.lowercase else text


def validate_texts(texts: Iterable[Any]) -> Iterator[str]:
    for index, text in enumerate(texts):
        if isinstance(text, str):
            yield text
        elif pd.isna(text) is True:
            yield ""
        else:
            advice = "; for lists of tokens use Corpus.from_tokens" if isinstance(text, list) else ""
            raise ValueError(f"document {index} is not text: {quote_value(text)}{advice}")
