"""Learning the text settings and the vocabulary of raw texts, and counting their terms."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import Stemmer

from ppl_hdp.data.fields import CorpusFields
from ppl_hdp.data.options import format_option, quote_value, validate_integer
from ppl_hdp.data.text import words
from ppl_hdp.data.text.phrases import MERGE_PASSES, find_collocations, merge_collocations
from ppl_hdp.data.text.pruning import FrequencyLimits, prune_terms
from ppl_hdp.data.text.settings import TextSettings, Tokenizer, validate_texts
from ppl_hdp.data.text.stop_words import (
    detect_languages,
    find_acronyms,
    load_stop_words,
    parse_stop_words,
)
from ppl_hdp.data.text.tokens import TokenStream, get_index

MAX_TERMS = 50_000
MAX_NGRAM_LENGTH = 5
_EXCERPT_LENGTH = 600  # characters


def vectorize_texts(
    texts: Iterable[Any],
    metadata: Any = None,
    *,
    stop_words: Any = "auto",
    min_documents: int | None = None,
    max_share: float | None = None,
    max_terms: int | None = MAX_TERMS,
    ngrams: int = 1,
    collocations: bool = False,
    stem: bool | str = False,
    lowercase: bool = True,
    tokenizer: Tokenizer | None = None,
) -> CorpusFields:
    """Count the terms of `texts`, in alphabetical order. The notes say what was chosen and removed."""
    if isinstance(texts, str | bytes | pd.DataFrame) or not isinstance(texts, Iterable):
        raise ValueError(f"texts must be a list or one column of strings, not a {type(texts).__name__}")
    if max_share is not None and not (isinstance(max_share, Real) and 0 < float(max_share) <= 1):
        raise ValueError(f"{format_option('max_share')} must be above 0 and at most 1, not {max_share!r}")
    if tokenizer is not None and not callable(tokenizer):
        raise ValueError("tokenizer must be a function from a text to its tokens")
    limits = FrequencyLimits(
        None if min_documents is None else validate_integer("min_documents", min_documents),
        max_share,
        None if max_terms is None else validate_integer("max_terms", max_terms),
    )
    ngrams = validate_integer("ngrams", ngrams, 1, MAX_NGRAM_LENGTH)
    if collocations and ngrams > 1:
        raise ValueError(
            f"choose either {format_option('collocations')} or {format_option('ngrams')}: both count phrases"
        )
    selection = parse_stop_words(stop_words)
    if isinstance(texts, dict):
        texts = pd.Series(texts, dtype=object)
    if isinstance(metadata, pd.DataFrame) and isinstance(texts, pd.Series) and texts.name in metadata.columns:
        metadata = metadata.drop(columns=texts.name)  # it would make every saved fit as large as the data
    documents = get_index(texts)
    texts = list(validate_texts(texts))
    excerpts = list(map(_create_excerpt, texts))

    settings = TextSettings(ngrams=ngrams, lowercase=bool(lowercase), tokenizer=tokenizer)
    if tokenizer is None:
        settings = replace(settings, segmented=words.is_segmented(texts), turkish=words.is_turkish(texts))
    stream = settings.tokenize_texts(texts, mark_boundaries=collocations)
    del texts
    if not any(word != words.BOUNDARY for word in stream.words):
        raise ValueError(f"there are no words in the {len(excerpts):,} texts")

    frequencies = Counter(
        dict(zip(map(str, stream.words), stream.compute_frequencies().tolist(), strict=True))
    )
    del frequencies[words.BOUNDARY]
    languages = selection.languages + (detect_languages(frequencies) if selection.detect else [])
    language_words = frozenset().union(*map(load_stop_words, languages))
    settings = replace(
        settings,
        stop_words=language_words | selection.words,
        acronyms=find_acronyms(frequencies, language_words) - {word.upper() for word in selection.words},
        stemmer=_choose_stemmer(stem, languages or detect_languages(frequencies)) if stem else None,
    )
    stream = settings.fold_case(stream)
    if collocations:
        settings = replace(settings, collocations=_learn_collocations(stream, settings))

    # The words of a removed collocation are counted separately again, and the saved settings do not name it.
    while True:
        counts, terms = settings.count_terms(stream)
        is_stop_word = np.fromiter(map(settings.is_stop_word, terms), bool, len(terms))
        columns, removals = prune_terms(counts, terms, is_stop_word, limits, language_words)
        order = sorted(columns.tolist(), key=terms.__getitem__)
        terms = [terms[column] for column in order]
        used_collocations = _select_used_collocations(settings, terms)
        if len(used_collocations) == len(settings.collocations):
            break
        settings = replace(settings, collocations=used_collocations)
    if not terms:
        raise ValueError(f"no word is left after removing {'; '.join(removals)}")
    counts = counts[:, order].tocsr()

    notes = [f"Kept {counts.sum():,} tokens of {len(terms):,} terms in {len(excerpts):,} texts."]
    if selection.detect and languages != ["english"]:
        notes.append(
            f"Chose the stop words of {' and '.join(map(str.title, languages))}; see "
            f"{format_option('stop_words')}."
        )
    notes += _describe_settings(settings, terms)
    notes += [f"Removed {removal}." for removal in removals]
    if empty_count := np.count_nonzero(np.diff(counts.indptr) == 0):
        notes.append(f"Texts with no word left keep their rows: {empty_count:,} of {len(excerpts):,}.")
    return CorpusFields(counts, terms, documents, metadata, settings, excerpts, notes)


def _choose_stemmer(stem: bool | str, languages: list[str]) -> str:
    language = stem if isinstance(stem, str) else languages[0]
    if language not in Stemmer.algorithms():
        available = ", ".join(Stemmer.algorithms())
        raise ValueError(
            f"{format_option('stem')}: there is no stemmer for {quote_value(language)}, only for {available}"
        )
    return language


def _learn_collocations(stream: TokenStream, settings: TextSettings) -> tuple[str, ...]:
    get_key = settings.create_key_function()
    collocations = find_collocations(stream, settings.is_excluded, get_key)
    for _ in range(1, MERGE_PASSES):
        stream = merge_collocations(stream, collocations, get_key)
        collocations += find_collocations(stream, settings.is_excluded, get_key)
    return tuple(dict.fromkeys(collocations))


def _select_used_collocations(settings: TextSettings, terms: list[str]) -> tuple[str, ...]:
    """The collocations that are terms, or the start or end of one."""
    if not settings.collocations:
        return ()
    get_key = settings.create_key_function()
    phrases = [get_key(term).split(" ") for term in terms if " " in term]
    used = {" ".join(part) for phrase in phrases for part in (phrase, phrase[:2], phrase[-2:])}
    return tuple(collocation for collocation in settings.collocations if get_key(collocation) in used)


def _describe_settings(settings: TextSettings, terms: list[str]) -> list[str]:
    notes = []
    if settings.segmented:
        notes.append(
            "Spaces separate the words of the Chinese, Japanese or Thai texts, so words are kept whole."
        )
    if acronyms := sorted(settings.acronyms.intersection(terms)):
        notes.append(
            f"Kept as acronyms, unless {format_option('stop_words')} lists them: {', '.join(acronyms)}."
        )
    if settings.stemmer:
        notes.append(f"Merged words with one {settings.stemmer.title()} stem under their commonest spelling.")
    if settings.collocations:
        notes.append(f"Joined {sum(' ' in term for term in terms):,} collocations into terms.")
    return notes


def _create_excerpt(text: str) -> str:
    excerpt = text if len(text) <= _EXCERPT_LENGTH else text[:_EXCERPT_LENGTH].rsplit(" ", 1)[0] + " …"
    return excerpt if text.isascii() else excerpt.encode(errors="replace").decode()
