"""Text in many languages, stemming and collocations, and their saved settings."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppl_hdp import Corpus
from ppl_hdp.data.text.settings import TextSettings
from ppl_hdp.data.text.stop_words import LANGUAGE_CODES, load_stop_words
from ppl_hdp.data.vocabulary import align_to_vocabulary

GERMAN = "Der Zug war zwar spät, aber die Fahrt ist mit dem Ticket nicht teuer und wurde auch bezahlt"
ENGLISH = "The train was late, but the trip is not costly with a ticket and it has been paid for"


def reload_settings(corpus):
    return TextSettings.from_json(corpus.text_settings.to_json())


def count_terms(texts, **options):
    """Each term's total, after checking that the saved settings count the texts identically."""
    corpus = Corpus.from_texts(texts, verbose=False, **options)
    assert reload_settings(corpus) == corpus.text_settings
    for rows in (slice(None), slice(-1, None)):
        recounted = align_to_vocabulary(texts[rows], corpus.terms, reload_settings(corpus))
        assert recounted.to_frame().to_numpy().tolist() == corpus.counts[rows].toarray().tolist()
    return corpus.to_frame().sum().to_dict()


def create_filler_texts(text_count=60):
    rng = np.random.default_rng(0)
    return [" ".join(f"w{word}" for word in rng.integers(300, size=20)) for _ in range(text_count)]


@pytest.mark.parametrize(
    "texts",
    [
        ["图书馆 人工智能 猫", "火车站 图书馆"],
        ["โรงพยาบาล น้ำตาล รถไฟ", "มหาวิทยาลัย รถไฟ"],
        ["図書館 コンピュータ 食べ物"],
    ],
)
def test_segmented_words_stay_whole(texts):
    assert count_terms(texts) == Counter(" ".join(texts).split())


@pytest.mark.parametrize(
    "text", ["今天图书馆关门很早 学生只好回宿舍看书", "ฉันชอบนั่งรถไฟไปเที่ยวทะเล วันนี้อากาศร้อนมากจริง"]
)
def test_spaces_between_clauses_still_give_bigrams(text):
    assert {sum(map(str.isalpha, term)) for term in count_terms([text], stop_words=None)} == {2}


def test_turkish_capital_i():
    english = "Iceland Instagram posts describe glaciers, volcanoes, lagoons, puffins, lava"
    totals = count_terms(["Işık IŞIK ışık İzmir'de izmir kadın", english, "IRMAK KADIN"], stop_words=None)
    assert [totals[term] for term in ("ışık", "izmir", "kadın", "ırmak", "iceland")] == [3, 2, 2, 1, 1]


def test_acronyms_are_not_stop_words_but_emphasis_is():
    texts = [
        "The US and the WHO told us who is NOT in the U.S. of old",
        "TELL US WHO IT IS",
        "not the IT desk",
    ]
    texts += ["of the and to in a is for not it"] * 10
    assert count_terms(texts) == {"US": 2, "WHO": 1, "IT": 1, "told": 1, "old": 1, "tell": 1, "desk": 1}
    assert "US" not in count_terms(texts, stop_words="english,us")


@pytest.mark.parametrize(
    ("texts", "languages", "terms"),
    [
        ([GERMAN], "German", "zug spät fahrt ticket teuer bezahlt"),
        (
            ["Il treno era in ritardo ma non per colpa della neve che cade sulla linea"],
            "Italian",
            "treno ritardo colpa neve cade linea",
        ),
        (["Поезд был в пути, но мы не знали, что он уже на вокзале"], "Russian", "поезд пути знали вокзале"),
        (
            [GERMAN, GERMAN, ENGLISH],
            "German and English",
            "zug spät fahrt ticket teuer bezahlt train late trip costly paid",
        ),
    ],
)
def test_stop_words_are_chosen_from_the_corpus(texts, languages, terms):
    corpus = Corpus.from_texts(texts)
    assert set(corpus.terms) == set(terms.split())
    assert f"stop words of {languages};" in corpus.notes[1]


def test_english_keeps_its_content_words():
    content = "war die hat computer system interest research state"
    assert set(content.split()) <= set(count_terms([ENGLISH, ENGLISH, content]))


def test_every_language_has_a_list():
    assert len(LANGUAGE_CODES) > 50
    assert min(len(load_stop_words(language)) for language in LANGUAGE_CODES) > 20
    assert count_terms(["het huis en de fiets"], stop_words="Dutch") == {"huis": 1, "fiets": 1}


def test_released_settings_keep_the_released_rules():
    """The expected terms are the output of version 0.1.0 on this text."""
    saved = '{"stop_words": ["us"], "ngrams": 1, "lowercase": true, "tokenizer": null}'
    terms = ["bit", "l'or", "ly", "x1", "قَلَم", "书馆", "图书"]
    corpus = align_to_vocabulary(["US l'or bit.ly/x1 قَلَم 图书馆"], terms, TextSettings.from_json(saved))
    assert corpus.counts.toarray().tolist() == [[1] * 7] and not corpus.notes


def test_notes_and_settings_name_no_rare_term():
    texts = [*create_filler_texts(), "quillfeather vandersloot. " * 8]
    for options in ({}, {"collocations": True, "stem": True}, {"min_documents": 1, "max_terms": 1}):
        corpus = Corpus.from_texts(texts[:-1] * 3 + texts[-1:], **options)
        assert "quillfeather" not in corpus.terms
        assert "quillfeather" not in json.dumps([corpus.notes, corpus.text_settings.to_json()])
    assert "quillfeather" not in str(Corpus.from_texts(texts, stop_words="auto,quillfeather").notes)
    unknown = align_to_vocabulary(["quillfeather"], corpus.terms, corpus.text_settings)
    assert "1 of 1 tokens" in unknown.notes[0] and "quillfeather" not in json.dumps(unknown.notes)


def test_stems_are_labelled_by_their_commonest_spelling():
    texts = ["Economies economies studies studied studies beings be", "economy study"]
    assert count_terms(texts, stem=True) == {"economies": 3, "studies": 4, "beings": 1}
    assert count_terms([GERMAN, "Fahrten Fahrten Züge"], stem=True)["fahrten"] == 3
    assert count_terms(["tax rates", "tax rates", "taxes rate"], stem=True, ngrams=2)["tax rates"] == 3
    corpus = Corpus.from_texts(texts, stem=True)
    assert (
        align_to_vocabulary([["Studying"]], corpus.terms, corpus.text_settings).to_frame()["studies"][0] == 1
    )
    respelled = Corpus.from_texts(["economy economy economies"], stem=True)
    assert align_to_vocabulary(respelled, corpus.terms, corpus.text_settings).to_frame()["economies"][0] == 3
    with pytest.raises(ValueError, match="no stemmer for 'thai'"):
        Corpus.from_texts(texts, stop_words="thai", stem=True)


def test_collocations_are_scored_and_span_no_punctuation_or_stop_word():
    texts = [text.replace(" ", " said ", 3).replace("w1", "mr w1") for text in create_filler_texts()]
    texts += ["interest rates", "New York City", "red, blue", "salt and pepper", "said mr"] * 8
    texts += ["low interest rate", "interest"]
    totals = count_terms(texts, collocations=True, stem=True, min_documents=1)
    phrases = {term: total for term, total in totals.items() if " " in term}
    assert phrases == {"interest rates": 9, "new york city": 8}
    assert totals["interest"] == 1 and "rates" not in totals and "said mr" not in totals


def test_the_words_of_a_removed_collocation_are_counted():
    texts = [*create_filler_texts(), "solar wind. " * 6, "solar", "wind"]
    totals = count_terms(texts, collocations=True)
    assert totals["solar"] == totals["wind"] == 7


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(st.sampled_from(["aa", "bb", "cc", "the"]), max_size=6), max_size=5))
def test_ngrams_equal_a_direct_count(documents):
    documents = [*documents, ["aa"]]
    expected = Counter()
    for document in documents:
        words = [word for word in document if word != "the"]
        for size in (1, 2, 3):
            expected.update(" ".join(words[start : start + size]) for start in range(len(words) - size + 1))
    assert count_terms(list(map(" ".join, documents)), ngrams=3) == expected
