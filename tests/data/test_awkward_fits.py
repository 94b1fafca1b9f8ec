"""Inputs that break other libraries, taken through a whole fit."""

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph

MODELS = pytest.mark.parametrize("model", [ph.HDP(), ph.Admixture(2)], ids=["hdp", "finite"])


def quick_fit(model, data, warmup=10):
    return ph.fit(model, data, chains=1, warmup=warmup, draws=10, seed=0, progress=False)


def assert_distributions(table, rows):
    assert len(table) == rows and table.to_numpy().min() >= 0 and np.allclose(table.sum(axis=1), 1, atol=1e-5)


@MODELS
@pytest.mark.parametrize(
    "counts",
    [
        [[3, 0, 1], [0, 0, 0], [1, 0, 4]],
        [[3, 1, 2]],
        [[3], [1]],
        [[1]],
        pd.DataFrame([[3, 1], [0, 2]], ["d", "d"], ["a", "a"]),
    ],
    ids=["empty document", "one document", "one term", "one token", "duplicate labels"],
)
def test_every_row_and_column_comes_back(model, counts):
    documents, terms = np.shape(counts)
    result = quick_fit(model, counts)
    assert_distributions(result.doc_topic, documents)
    assert_distributions(result.topic_word, len(result.shares))
    assert_distributions(result.transform(counts), documents)
    assert result.topic_word.shape[1] == terms
    total = np.sum(np.asarray(counts))
    assert all(tokens.sum() == total for tokens in result.chains[0].topic_tokens)
    # Topics that the representative draw lacks take their tokens with them.
    assert 0 < result.topics()["tokens"].sum() <= total + 1e-6


@MODELS
def test_new_documents_that_are_empty_unknown_or_half_and_half(model):
    rng = np.random.default_rng(0)
    pets, money = ["cat", "dog", "vet", "paw", "fur"], ["bank", "loan", "rate", "fund", "debt"]
    texts = [" ".join(rng.choice(words, 40)) for words in (pets, money) * 30]
    result = quick_fit(model, ph.Corpus.from_texts(texts), warmup=100)
    with pytest.warns(UserWarning, match="'zebra'"):
        new = result.transform(["", "zebra yak", " ".join((pets + money) * 4)])
    assert_distributions(new, 3)
    assert np.allclose(new.iloc[0], new.iloc[1])
    about_pets = result.topic_word[pets].sum(axis=1) > 0.5
    assert new.iloc[2][about_pets].sum() == pytest.approx(0.5, abs=0.03)


@MODELS
def test_a_total_above_two_to_the_31(model):
    counts = np.array([[2**31, 2**29, 0], [2**28, 2**31, 2**30]])
    result = quick_fit(model, counts, warmup=50)
    assert result.describe()["tokens"] == counts.sum()
    assert result.topics()["tokens"].sum() == pytest.approx(counts.sum(), rel=0.01)
    assert np.allclose(result.doc_topic @ result.topic_word, counts / counts.sum(1, keepdims=True), atol=0.01)


def test_tf_idf_is_refused():
    with pytest.raises(ValueError, match="TF-IDF"):
        ph.fit(ph.HDP(), [[0.6, 0.8], [1.0, 0.0]])
