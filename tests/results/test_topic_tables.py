import itertools

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from ppl_hdp.posterior.topic_summaries import find_topics_near_quantiles
from tests.diagnostics import simulated
from tests.diagnostics.simulated import COUNTS, DOC_TOPIC, TERMS, TOPIC_WORD

METADATA = pd.DataFrame(
    {
        "side": ["left", "right", None, "left"] * 10,
        "year": 1990 + np.arange(40) // 2,
        "day": pd.date_range("2020-01-01", periods=40),
    }
)


@pytest.fixture(scope="module")
def result():
    return simulated.result(corpus=ph.Corpus(COUNTS, TERMS, [f"d{row}" for row in range(40)], METADATA))


def test_the_estimates_are_near_the_truth_and_agree_with_each_other(result):
    np.testing.assert_allclose(result.topic_word, TOPIC_WORD, atol=0.04)
    assert np.abs(result.doc_topic - DOC_TOPIC).to_numpy().mean() < 0.03
    np.testing.assert_allclose(result.shares, result.doc_topic.mean())
    np.testing.assert_allclose(result.topic_word.sum(axis=1), 1)
    assert result.topics(words=2)["top_words"].tolist() == ["a0, a1", "b0, b1", "c0, c1"]
    assert result.num_topics().to_numpy().tolist() == [[3, 3, 3]] * 2


def test_ranked_tables_equal_sorting_the_dense_ones(result):
    words = result.top_words(100, topics=1)
    np.testing.assert_allclose(words["probability"], np.sort(result.topic_word.loc[1])[::-1])
    typical, expected = result.typical_documents(4, topics=[2]), result.doc_topic[2].nlargest(4)
    assert typical["document"].tolist() == expected.index.tolist()
    np.testing.assert_allclose(typical["proportion"], expected)
    assert (
        result.proportions("d7", top=2)["topic"].tolist()
        == result.doc_topic.loc["d7"].nlargest(2).index.tolist()
    )


def test_quality_and_distances_equal_their_definitions(result):
    present, scores = COUNTS.toarray()[:, 12:15] > 0, []
    for first, second in itertools.combinations(present.T, 2):
        both = np.mean(first & second)
        scores.append(np.log(both / first.mean() / second.mean()) / -np.log(both))
    quality = result.topic_quality(words=3).loc[2]
    assert quality["coherence"] == pytest.approx(np.mean(scores))
    held = result.topic_word.mul(result.topics()["tokens"], axis=0)
    assert quality["exclusivity"] == pytest.approx((held.loc[2] / held.sum()).iloc[12:15].mean(), abs=0.005)
    roots = np.sqrt(result.topic_word.to_numpy())
    assert result.topic_distances().loc[0, 2] == pytest.approx(np.linalg.norm(roots[0] - roots[2]) / 2**0.5)


def test_prevalence_by_category_keeps_missing_values(result):
    table = result.prevalence("side", topics=0).set_index("group")
    expected = result.doc_topic[0].groupby(METADATA["side"].fillna("(missing)").to_numpy())
    assert table["documents"].to_dict() == {"left": 20, "right": 10, "(missing)": 10}
    np.testing.assert_allclose(table["prevalence"], expected.mean()[table.index])
    np.testing.assert_allclose(table["se"], expected.sem()[table.index], rtol=0.05)
    shuffled = result.corpus.metadata["side"].sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(result.prevalence(shuffled, topics=0).set_index("group"), table)


def test_prevalence_cuts_numbers_and_dates_into_ordered_ranges(result):
    years = result.prevalence("year", topics=0, bins=2)
    assert years["group"].tolist() == ["1990 to 1999", "2000 to 2009"]
    assert years["position"].tolist() == [1994.5, 2004.5]
    assert result.prevalence("year", topics=0, bins=20)["group"].tolist() == list(range(1990, 2010))
    assert result.prevalence("day", topics=0, bins=4)["group"][0] == "2020-01-01 to 2020-01-10"


def test_the_quantile_summary_takes_the_nearest_of_the_large_topics(result):
    tokens = np.r_[np.arange(1100, 99, -10), 99, 5]
    topics, quantiles = find_topics_near_quantiles(tokens, 5, 100)
    assert tokens[topics].reshape(5, 5)[:, 2].tolist() == [1080, 850, 600, 350, 150]
    assert quantiles[::5].tolist() == [1, 0.75, 0.5, 0.25, 0.05]
    summary = result.quantile_summary(topics=1)
    assert summary["topic"].tolist()[::2] == [0, 1, 2]
    assert summary["top_words"][0].count(",") == 7
    assert result.quantile_summary(min_tokens=10**6).empty


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.topics(prob=90), "between 0 and 1"),
        (lambda result: result.topics(words=0), "words"),
        (lambda result: result.top_words(topics=[3]), "no topic 3"),
        (lambda result: result.proportions(["d1", "zz"]), "zz"),
        (lambda result: result.prevalence("party"), "'side', 'year'"),
        (lambda result: result.prevalence([1, 2]), "2 values"),
    ],
)
def test_bad_arguments_are_named(result, call, message):
    with pytest.raises(ValueError, match=message):
        call(result)
