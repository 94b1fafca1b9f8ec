"""What every kind of posterior offers alike."""

import h5py
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ppl_hdp as ph
from tests.diagnostics import simulated
from tests.diagnostics.simulated import COUNTS, TERMS, TOPIC_WORD

CORPUS = ph.Corpus(COUNTS, TERMS, [f"patient{row}" for row in range(40)], {"ward": ["east", "west"] * 20})
CATALOGUE = pd.DataFrame(TOPIC_WORD, ["A", "B", "C"], TERMS)
FITS = {
    "result": lambda: simulated.result(corpus=CORPUS),
    "choquet": lambda: ph.fit(ph.Choquet(CATALOGUE), CORPUS, draws=100, seed=0, progress=False),
    "maximum likelihood": lambda: ph.maximum_likelihood(CORPUS, 3, seed=0),
    "richest cheap": lambda: ph.richest_cheap_model(CORPUS, 4, seed=0, progress=False).select(3),
}


@pytest.fixture(scope="module", params=FITS)
def posterior(request):
    return FITS[request.param]()


@pytest.mark.filterwarnings("ignore")
def test_the_tables_agree_with_each_other_and_with_the_truth(posterior):
    assert isinstance(posterior, ph.Posterior)
    np.testing.assert_allclose(posterior.topic_word, TOPIC_WORD, atol=0.05)
    np.testing.assert_allclose(posterior.shares, posterior.doc_topic.mean())
    np.testing.assert_allclose(posterior.transform(CORPUS), posterior.doc_topic, atol=0.07)
    np.testing.assert_allclose(posterior.predict(CORPUS).sum(axis=1), 1)
    prevalence = posterior.prevalence("ward").pivot(index="group", columns="topic", values="prevalence")
    np.testing.assert_allclose(prevalence, posterior.doc_topic.groupby(CORPUS.metadata["ward"]).mean())
    assert not posterior.predictive_checks()["misfit"].any()
    assert np.array_equal(posterior.to_anndata().obsm["topics"], posterior.doc_topic)


def test_match_finds_the_catalogue_in_any_order_and_either_way_round(posterior):
    shuffled = CATALOGUE.iloc[::-1, ::-1]
    for other in (shuffled, shuffled.T):
        matches = posterior.match(other)
        assert matches["partner"].tolist() == ["A", "B", "C"]
        assert (matches["cosine"] > 0.99).all() and matches["mutual"].all()
    assert posterior.match(CATALOGUE[:1])["mutual"].tolist() == [True, False, False]
    assert posterior.match(posterior)["partner_label"].equals(posterior.labels)
    with pytest.raises(ValueError, match="shares no term"):
        posterior.match(CATALOGUE.add_prefix("other_"))


def test_merge_adds_and_drop_renormalises_while_ids_stay(posterior):
    first, second, third = posterior.shares.index
    for table in (lambda fit: fit.doc_topic, lambda fit: fit.transform(CORPUS)):
        before = table(posterior)
        merged = table(posterior.merge([third, first]))
        assert merged.columns.tolist() == [second, third]
        np.testing.assert_allclose(merged[third], before[first] + before[third])
        kept = before[[first, third]]
        np.testing.assert_allclose(
            table(posterior.drop(second)), kept.div(kept.sum(axis=1), axis=0), atol=1e-9
        )
    with pytest.raises(ValueError, match="no topic"):
        posterior.drop(second).merge([first, second])
    with pytest.raises(ValueError, match="at least one"):
        posterior.drop([first, second, third])


@pytest.mark.parametrize("kind", ["result", "choquet"])
def test_merged_intervals_are_those_of_the_summed_draws(kind):
    posterior = FITS[kind]()
    first, *others = posterior.shares.index
    rest = posterior.merge(others).topics().loc[others[0]]
    alone = posterior.topics().loc[first]
    np.testing.assert_allclose([rest.low, rest.high], [1 - alone.high, 1 - alone.low], atol=0.003)


def test_edits_are_saved(posterior, tmp_path):
    first, second, third = posterior.shares.index
    edited = posterior.rename({second: "Economy"}).merge([third, second])
    assert edited.labels[third] in ("Economy", "C + Economy") and posterior.labels[second] != "Economy"
    for each in (posterior, edited, edited.drop(first)):
        loaded = ph.load(each.save(tmp_path / "fit.nc"))
        assert type(loaded) is type(each)
        pd.testing.assert_frame_equal(loaded.topics(), each.topics())
        pd.testing.assert_frame_equal(loaded.doc_topic, each.doc_topic)
    labels = edited.plot("shares", ax=Figure().add_subplot()).get_yticklabels()
    assert "Economy" in labels[1].get_text()


def test_a_file_for_sharing_has_the_topics_and_nothing_of_the_documents(posterior, tmp_path):
    edited = posterior.rename({posterior.shares.index[0]: "Economy"})
    path = edited.save(tmp_path / "shared.nc", documents=False)
    loaded = ph.load(path)
    pd.testing.assert_frame_equal(loaded.topics(), edited.topics(), atol=0.002)
    np.testing.assert_allclose(loaded.transform(CORPUS), edited.transform(CORPUS), atol=0.02)
    assert b"patient" not in path.read_bytes() and b"east" not in path.read_bytes()
    with h5py.File(path) as file:
        assert set(file) == {"topics", "corpus"}
        assert not any(len(CORPUS) in array.shape for group in file.values() for array in group.values())
    with pytest.raises(ValueError, match="documents=False"):
        loaded.proportions()
    assert "Economy" in loaded.report(tmp_path / "report.html").read_text("utf-8")


def test_other_rankings_prefer_a_topics_own_terms_to_common_ones():
    topic_word = pd.DataFrame([[60, 25, 14, 1, 0], [60, 0, 4, 1, 35]], columns=[*"abcde"]) / 100
    posterior = ph.fit(ph.Choquet(topic_word), 1000 * topic_word, draws=10, seed=0, progress=False)
    for method, expected in {"probability": "aa", "frex": "be", "lift": "be", "distinctive": "be"}.items():
        assert "".join(posterior.top_words(1, method=method)["term"]) == expected
    assert posterior.labels[0].startswith("b, c")
