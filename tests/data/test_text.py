from collections import Counter

import numpy as np
import pandas as pd
import pytest

from ppl_hdp import Corpus
from ppl_hdp.data.demo import demo_corpus
from ppl_hdp.data.text.settings import TextSettings
from ppl_hdp.data.vocabulary import align_to_vocabulary


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The nation’s well-being, in 1990!", "the nation well being in"),
        ("COVID-19 p53 3.5 x snake_case", "covid-19 p53 snake case"),
        ("L'été cafe\u0301 ＣＡＦÉ Straße İstanbul", "été café café straße istanbul"),
        ("see https://a.b/c or me@a.org<br />R&amp;B caf&eacute; x < yy", "see or café yy"),
        ("हिन्दी भाषा, العَرَبية Москва 한국어", "हिन्दी भाषा العربية москва 한국어"),
        ("قَلَم قلـــم قلم שָׁלוֹם", "قلم قلم قلم שלום"),
        ("L'or qu’il jusqu'à lorsqu'on d'un an, dall'Italia Dell's", "or il on un an italia dell"),
        ("go pic.example.com/aB3x (bit.ly/x1) shop.example.co.uk, EXAMPLE.ORG t.co/é1 bahn.de", "go"),
        ("late.It ended.so node.js rain.today", "late it ended so node js rain today"),
        ("josé.núñez@correo.es o'neil@mail.example.org root@localhost write", "write"),
        ("tel:555-0100 call555-010-0199x12 1-800-FLOWERS +44(0)2079460000 640x480", "tel call 640x480"),
        ("自然语言，猫 コンピュータ", "自然 然语 语言 猫 コンピュータ"),
    ],
)
def test_words_in_any_script(text, words):
    counted = Corpus.from_texts(["", text, " "], stop_words=None).to_frame()
    assert counted.loc[1].to_dict() == Counter(words.split()) and counted.shape[0] == 3


def test_batches_share_one_vocabulary(monkeypatch):
    texts = ["red fish", "", "blue\xa0fish fish", "half a pair \ud83d", "red"]
    whole = Corpus.from_texts(texts).to_frame()
    monkeypatch.setattr("ppl_hdp.data.text.tokens._BATCH_SIZE", 9)
    assert Corpus.from_texts(texts).to_frame().equals(whole) and list(whole["fish"]) == [1, 0, 2, 0, 0]


def test_rows_metadata_and_what_is_printed(capsys):
    frame = pd.DataFrame({"text": ["The cat, the CAT", None, "of the", "a dog"], "n": range(4)}, [9, 7, 5, 3])
    corpus = Corpus.from_texts(frame["text"], frame)
    assert corpus.to_frame().to_dict("list") == {"cat": [2, 0, 0, 0], "dog": [0, 0, 0, 1]}
    assert corpus.metadata.to_dict() == {"n": {9: 0, 7: 1, 5: 2, 3: 3}}
    assert list(corpus[2:].excerpts) == ["of the", "a dog"]
    printed = capsys.readouterr().err
    assert "stop words: 2 (the, of), 57% of the tokens" in printed and "2 of 4" in printed


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({}, "big,cat,dog,fish"),
        ({"min_documents": 2}, "big,cat"),
        ({"max_share": 0.7}, "cat,dog,fish"),
        ({"max_terms": 1}, "big"),
        ({"stop_words": None}, "big,cat,dog,fish,the"),
        ({"stop_words": "english,Big"}, "cat,dog,fish"),
        ({"stop_words": ["cat", "dog"]}, "big,fish,the"),
        ({"lowercase": False}, "Big,big,cat,dog,fish"),
        ({"ngrams": 2, "min_documents": 2}, "big,big cat,cat"),
        ({"tokenizer": lambda text: [word[:3] for word in text.split()]}, "big,cat,dog,fis"),
    ],
)
def test_options(options, terms):
    assert list(
        Corpus.from_texts(["The big cat", "Big the cat fish", "big dog"], **options).terms
    ) == terms.split(",")


def test_default_limits_drop_the_rare_and_the_everywhere_but_spare_a_small_vocabulary():
    rng = np.random.default_rng(0)
    texts = [f"filler once{n} " + " ".join(f"w{k}" for k in rng.integers(400, size=40)) for n in range(100)]
    assert set(Corpus.from_texts(texts).terms) == {f"w{k}" for k in range(400)}
    assert Corpus.from_texts(["cat dog fish", "cat dog bird"] * 50).shape == (100, 4)


@pytest.mark.parametrize(
    ("texts", "options", "words"),
    [
        ("one text", {}, "a list"),
        (["the of"], {}, "no word is left.*--stop-words"),
        (["12 !"], {}, "no words"),
        (["cat", 3], {}, "document 1 is not text"),
        (["cat"], {"ngrams": 50}, "--ngrams"),
        (["cat"], {"max_share": 50}, "--max-share"),
        (["cat"], {"min_documents": 0.1}, "--min-documents"),
        (["cat"], {"stop_words": "klingon"}, "--stop-words"),
        (["cat"], {"tokenizer": str.lower}, "list of tokens"),
    ],
)
def test_bad_texts_and_options(texts, options, words):
    with pytest.raises(ValueError, match=words):
        Corpus.from_texts(texts, **options)


def test_saved_settings_count_the_texts_as_before():
    texts = ["The Big Cat and the dog", "Big Cat, small dog", "fish"]
    corpus = Corpus.from_texts(texts, ngrams=2, lowercase=False, min_documents=2)
    again = align_to_vocabulary(texts, corpus.terms, TextSettings.from_json(corpus.text_settings.to_json()))
    assert "Big Cat" in corpus.terms and again.to_frame().equals(corpus.to_frame())


def test_a_tokenizer_is_not_saved_and_tokens_stand_in_for_it():
    corpus = Corpus.from_texts(["a+b c"], tokenizer=str.split)
    saved = TextSettings.from_json(corpus.text_settings.to_json())
    assert align_to_vocabulary([["A+b"]], corpus.terms, saved).counts.toarray().tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="'split', which is not saved"):
        align_to_vocabulary(["a+b"], corpus.terms, saved)


def test_the_demo_corpus_has_areas_with_their_own_words():
    corpus = demo_corpus()
    by_area = corpus.to_frame()[["message", "decimal"]].groupby(corpus.metadata["area"]).sum()
    assert len(corpus) > 1000 and list(by_area.idxmax()) == ["internet", "numbers"]
