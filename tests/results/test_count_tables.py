"""Overdispersed counts and known components, from `fit` to what users read."""

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from tests.support import plant_noisy_table, planted, recovery_error

TERMS = [f"term {index}" for index in range(32)]
_COUNTS, _TRUTH = plant_noisy_table(5, 70, 32, 4000, 0.05, 0)
DATA = pd.DataFrame(_COUNTS.toarray(), columns=TERMS)
TRUTH = pd.DataFrame(_TRUTH, list("ABCDE"), TERMS)
ABSENT = pd.DataFrame(np.random.default_rng(5).dirichlet(np.full(32, 0.3), 2), ["X", "Y"], TERMS)
KNOWN = pd.concat([TRUTH.loc[["A", "B"]], ABSENT])
QUICK = {"chains": 2, "warmup": 200, "draws": 50, "seed": 0, "progress": False}
TINY_RUN = {"chains": 1, "warmup": 3, "draws": 3, "seed": 0, "progress": False}


@pytest.fixture(scope="module")
def result():
    return ph.fit(ph.HDP(known=KNOWN[TERMS[::-1]]), DATA[:50], **QUICK)


def test_auto_learns_the_planted_dispersion_and_reproduces_the_data(result):
    assert result.likelihood == result.model.likelihood == result.describe()["likelihood"] == "overdispersed"
    assert result.trace.posterior["dispersion"].mean() == pytest.approx(0.05, rel=0.2)
    assert not result.predictive_checks()["misfit"].any()
    assert result.diagnose().verdict != "unreliable"


def test_known_components_are_exact_named_and_weightless_if_absent(result):
    ids = pd.Series(result.labels.index, result.labels)[KNOWN.index]
    assert np.allclose(result.topic_word.loc[ids], KNOWN)
    assert result.shares[ids[["X", "Y"]]].sum() < 0.002
    assert result.topics()["tokens"].sum() == pytest.approx(DATA[:50].to_numpy().sum(), rel=0.01)
    assert result.topic_quality()["exclusivity"][result.shares > 0.05].between(0.1, 0.9).all()
    words = result.top_words(topics=ids["A"])
    assert np.allclose(words["low"], words["high"], atol=1e-7)


def test_themes_are_the_planted_components(result):
    themes = result.themes()
    assert len(themes.shares) == 5
    assert recovery_error(TRUTH.to_numpy(), themes.topic_word).max() < 0.1
    assert set(themes.labels) & set(KNOWN.index) == {"A", "B"}
    assert np.allclose(themes.topic_word[themes.labels == "A"], TRUTH.loc["A"])
    assert len(result.themes(2).shares) == 2


def test_a_minor_known_component_does_not_name_the_theme_that_it_joins():
    rng = np.random.default_rng(0)
    components = np.kron(np.eye(3), np.full(4, 0.25))
    minor = rng.uniform(0, 0.02, (40, 1))
    proportions = np.hstack([minor, (1 - minor) * rng.dirichlet([0.3, 0.3], 40)])
    known = pd.DataFrame(components[:1], ["minor"])
    result = ph.fit(ph.HDP(known=known), rng.poisson(5000 * proportions @ components), **QUICK)
    assert result.shares[result.labels == "minor"].item() == pytest.approx(0.01, abs=0.004)
    assert len(result.themes().labels) == 2
    assert "minor" not in result.themes().labels.tolist()


def test_merging_a_known_component_weighs_it_by_its_tokens(result):
    known = result.labels.index[result.labels == "A"][0]
    pair = [known, result.labels.index[~result.labels.isin(KNOWN.index)][0]]
    expected = np.average(result.topic_word.loc[pair], 0, result.shares[pair])
    assert np.allclose(result.merge(pair).topic_word.loc[known], expected, atol=1e-3)


def test_transform_agrees_with_the_fit_whatever_the_other_documents(result):
    themes = result.themes()
    proportions = themes.transform(DATA[:50])
    assert (proportions - themes.doc_topic).abs().sum(axis=1).mean() < 0.03
    assert np.allclose(themes.transform(DATA[3:4]), proportions[3:4], atol=1e-9)


def test_predictions_use_a_documents_own_noise(result):
    observed = np.random.default_rng(0).binomial(DATA[50:], 0.5)
    held_out = DATA[50:].to_numpy() - observed
    predicted = result.predict(observed).to_numpy()
    noiseless = (result.transform(observed) @ result.topic_word).to_numpy()
    assert np.allclose(predicted.sum(1), 1)
    assert (held_out * np.log(predicted / noiseless)).sum() > 0.005 * held_out.sum()


def test_a_saved_fit_continues_as_if_never_stopped(result, tmp_path):
    loaded = ph.load(result.save(tmp_path / "fit.nc"))
    assert loaded.model == result.model
    pd.testing.assert_frame_equal(loaded.topics(), result.topics())
    extended = loaded.extend(3, progress=False)
    assert extended.chains[0].scalars == result.extend(3, progress=False, threads=1).chains[0].scalars


@pytest.mark.parametrize("documents", [True, False])
def test_saved_themes_keep_their_names_and_likelihood(result, documents, tmp_path):
    themes = result.themes()
    loaded = ph.load(themes.save(tmp_path / "themes.nc", documents=documents))
    assert loaded.labels.tolist() == themes.labels.tolist()
    assert np.allclose(loaded.topics()["tokens"], themes.topics()["tokens"])
    assert np.allclose(loaded.transform(DATA[50:]), themes.transform(DATA[50:]), atol=1e-4)


def test_known_topics_in_light_counts():
    counts, truth = planted(4, 120, 150, 60, 0)
    absent = np.random.default_rng(1).dirichlet(np.full(150, 0.05))
    result = ph.fit(ph.Admixture(5, known=[absent, truth[2]]), counts, **QUICK)
    assert (result.sampler, result.likelihood) == ("cells", "multinomial")
    assert recovery_error(truth, result.topic_word).max() < 0.15
    shares = result.shares.set_axis(result.labels)
    assert shares["known 0"] < 0.01 < 0.1 < shares["known 1"]


def test_auto_stays_multinomial_for_a_named_sampler_and_for_multinomial_counts():
    assert ph.fit(ph.HDP(), DATA, sampler="cells", **TINY_RUN).likelihood == "multinomial"
    counts, _ = plant_noisy_table(3, 40, 30, 1000, 0, 0)
    assert ph.fit(ph.HDP(), counts, **TINY_RUN).likelihood == "multinomial"


@pytest.mark.parametrize("counts", [[[5, 0]], [[0, 0], [10**9, 3], [10**6, 100]], [[1, 0], [0, 1]]])
@pytest.mark.parametrize(
    "model",
    [
        ph.HDP(likelihood="overdispersed"),
        ph.Admixture(4, likelihood="overdispersed", dispersion=0.01, symmetric=True, known=[[1, 0]]),
        ph.Admixture(1, likelihood="overdispersed", dispersion=0.01, known=[[1, 0]]),
    ],
)
def test_awkward_tables_give_finite_answers(model, counts):
    result = ph.fit(model, np.array(counts), **TINY_RUN | {"warmup": 110})
    assert np.allclose(result.doc_topic.sum(axis=1), 1)
    assert np.allclose(result.predict(np.array(counts)).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("options", "sampler", "message"),
    [
        ({"likelihood": "poisson"}, "auto", "likelihood must be one of"),
        ({"dispersion": 0.1}, "auto", "dispersion needs likelihood"),
        ({"likelihood": "overdispersed"}, "collapsed", "needs sampler"),
        ({"known": KNOWN}, "nuts", "known= needs"),
        ({"known": KNOWN.T}, "auto", "transpose"),
        ({"known": KNOWN.to_numpy().T}, "auto", "transpose"),
        ({"known": KNOWN.add_prefix("x")}, "auto", "name its columns"),
        ({"known": KNOWN - 0.01}, "auto", "non-negative"),
        ({"known": KNOWN.iloc[[0, 0]].set_axis(["p", "q"])}, "auto", "are equal"),
        ({"known": KNOWN, "max_topics": 4}, "auto", "must exceed"),
    ],
)
def test_refusals_name_the_cause(options, sampler, message):
    with pytest.raises(ValueError, match=message):
        ph.fit(ph.HDP(**options), DATA, sampler=sampler, **TINY_RUN)


def test_transient_topics_are_no_themes():
    """On light, noisy counts the prior's own topics grow large enough to match between chains."""
    rng = np.random.default_rng(1)
    means = 1000 * rng.dirichlet(np.full(4, 0.2), 40) @ rng.dirichlet(np.ones(48), 4)
    counts = rng.negative_binomial(3, 3 / (3 + means))
    result = ph.fit(ph.HDP(gamma=10.0), counts, **QUICK | {"draws": 120})
    assert len(result.themes().shares) == 4
