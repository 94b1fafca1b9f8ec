import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ppl_hdp as ph
from tests.cli.conftest import run  # noqa: F401

SIZE = 2400
TERMS_PER_TOPIC = 12


@pytest.fixture(scope="module")
def themes():
    """15 tokens a document. Treatment moves 0.2 from topic b to a and changes a's first two terms."""
    rng = np.random.default_rng(0)
    treated = np.arange(SIZE) % 2
    day = rng.uniform(size=SIZE)
    rising = 0.1 + 0.2 * day**2
    means = np.column_stack([0.15 + 0.2 * treated, 0.35 - 0.2 * treated, rising, 0.5 - rising])
    proportions = rng.gamma(3 * means)
    topic_word = np.kron(np.eye(4), np.ones(TERMS_PER_TOPIC)) + 0.02
    topic_word = np.tile(topic_word / topic_word.sum(1, keepdims=True), (SIZE, 1, 1))
    topic_word[treated == 1, 0, :2] *= [1.7, 0.3]
    rates = np.einsum("dk,dkv->dv", proportions, topic_word)
    metadata = pd.DataFrame(
        {
            "treated": treated,
            "arm name": np.where(treated, "drug", "control"),
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(365 * day), "D"),
            "coin": rng.random(SIZE) < 0.5,
            "site": np.arange(SIZE) // 100,
            "age": np.where(np.arange(SIZE) < 30, np.nan, rng.normal(size=SIZE)),
            "country": "NO",
        }
    )
    terms = [f"{topic}{rank}" for topic in "abcd" for rank in range(TERMS_PER_TOPIC)]
    corpus = ph.Corpus(rng.multinomial(15, rates / rates.sum(1, keepdims=True)), terms, metadata=metadata)
    themes = ph.fit(ph.Admixture(4), corpus, chains=2, warmup=100, draws=60, seed=0, progress=False).themes()
    return themes.rename(themes.labels.str[0])


def by_name(themes, table):
    return table.set_axis(themes.labels[table["topic"]].to_numpy())


def test_a_planted_effect_is_recovered_where_regression_on_the_means_is_shrunk(themes):
    effects = by_name(themes, themes.effects("treated")).sort_index()
    assert list(effects) == ["topic", "term", "estimate", "se", "low", "high", "q_value"]
    assert (abs(effects["estimate"] - [0.2, -0.2, 0, 0]) < 3 * effects["se"]).all()
    assert (effects["se"] < 0.013).all() and (effects["q_value"][:2] < 1e-6).all()
    shrunk = (
        themes.doc_topic[effects["topic"]["a"]].groupby(themes.corpus.metadata["treated"]).mean().diff()[1]
    )
    assert shrunk < 0.9 * effects["estimate"]["a"]
    for formula in ("arm name", "~ `arm name`", "C(treated)"):
        np.testing.assert_allclose(themes.effects(formula)["se"], themes.effects("treated")["se"])


def test_effects_of_other_posteriors_and_of_edits_agree(themes):
    expected = by_name(themes, themes.effects("treated"))["estimate"]
    choquet = ph.fit(ph.Choquet(themes), themes.corpus, chains=1, warmup=5, draws=5, seed=0, progress=False)
    for other in (themes.result, choquet):
        named = other.align(themes)
        assert by_name(named, named.effects("treated"))["estimate"]["a"] == pytest.approx(
            expected["a"], abs=0.01
        )
    a, b, c, d = themes.labels.sort_values().index
    merged = themes.merge([a, c]).effects("treated").set_index("topic")["estimate"]
    assert merged[a] == pytest.approx(expected["a"] + expected["c"])
    assert themes.drop([c, d]).effects("treated").set_index("topic")["estimate"][b] == pytest.approx(
        -0.4, abs=0.05
    )


def test_a_trend_in_dates_follows_the_planted_curve(themes):
    trend = by_name(themes, themes.trend("treated + bs(date, df=4)", "date", points=9))
    rising = trend.loc["c"]
    truth = 0.1 + 0.2 * ((rising["value"] - pd.Timestamp("2020-01-01")).dt.days / 365) ** 2
    assert (abs(rising["estimate"] - truth) < 3.5 * rising["se"]).all()
    assert rising["q_value"].max() < 1e-6 < 0.01 < trend.loc["a", "q_value"].min()
    assert by_name(themes, themes.effects("date"))["estimate"]["c"] == pytest.approx(0.2, abs=0.05)  # a year


def test_wording_finds_the_terms_that_changed(themes):
    topic = themes.labels.sort_values().index[0]
    table = themes.wording(topic, "arm name", words=2)
    assert table.loc[table["q_value"] < 0.01, ["group", "term"]].to_numpy().tolist() == [
        ["control", "a1"],
        ["drug", "a0"],
    ]
    assert table.set_index("term")["ratio"]["a0"] == pytest.approx(1.7, rel=0.2)
    assert themes.wording(topic, "coin")["q_value"].min() > 0.01


def test_correlations_and_draws_match_the_documents(themes):
    pairs = themes.topic_correlations()
    expected = themes.doc_topic.corr().to_numpy()[pairs["topic"], pairs["other"]]
    np.testing.assert_allclose(pairs["correlation"], expected, atol=0.03)
    assert set(themes.labels[pairs.iloc[-1, :2]]) in ({"a", "b"}, {"b", "d"}, {"a", "d"}, {"c", "d"})
    assert ((pairs["high"] - pairs["low"]).between(0.03, 0.12)).all()
    draws = themes.draw_proportions(60)
    np.testing.assert_allclose(draws.sum("topic"), 1)
    assert (
        abs(draws.mean("draw") - themes.doc_topic.to_numpy()).mean() < 0.015 < 0.05 < draws.std("draw").mean()
    )


def test_prevalence_intervals_seldom_separate_random_halves(themes):
    rng = np.random.default_rng(0)
    separated = {True: [], False: []}
    for _ in range(15):
        halves = rng.random(SIZE) < 0.5
        for population, outcomes in separated.items():
            ends = themes.prevalence(halves, prob=0.95, population=population).groupby("topic")
            outcomes.extend(ends["low"].max() > ends["high"].min())
    assert np.mean(separated[True]) < 0.05 < np.mean(separated[False])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("party", {}, "no metadata column 'party'.*'treated'"),
        ("bs(yaer, df=4)", {}, "no metadata column 'yaer'"),
        ("country", {}, "'country' is constant"),
        ("treated + `arm name`", {}, r"collinear: arm name\[T.drug\] is determined by treated"),
        ("y ~ treated", {}, "before the ~"),
        ("treated +", {}, "cannot use the formula"),
        ("0 + treated", {}, "intercept"),
        ("np.log(treated)", {}, "infinite"),
        ("treated", {"groups": "country"}, "single value"),
    ],
)
def test_bad_covariates_are_named(themes, formula, options, message):
    with pytest.raises(ValueError, match=message):
        themes.effects(formula, **options)


def test_missing_covariates_and_single_clusters_are_reported(themes):
    with pytest.warns(UserWarning, match="Left out 30 of 2,400 documents, whose 'age' is missing"):
        assert len(themes.effects("treated * age", groups="site")) == 12
    with pytest.warns(UserWarning, match="too few documents or groups"):
        assert themes.effects("treated", groups="arm name")["se"].isna().all()


def test_plots_and_the_report_say_when_nothing_differs(themes, tmp_path):
    def draw(kind, **options):
        return themes.plot(kind, ax=Figure().add_subplot(), **options)

    ranked = draw("effects", formula="treated + coin")
    assert [label.get_text()[3] for label in ranked.get_yticklabels()][::3] == ["b", "a"]
    assert "No topic differs" in draw("effects", formula="treated + coin", term="coin").get_xlabel()
    assert (
        draw("effects", formula="coin + `arm name`", term="arm name").get_title("left") == "arm name = drug"
    )
    assert "No topic differs" in draw("prevalence", by="coin").get_title("left")
    assert len(draw("prevalence", by="treated").get_legend().get_texts()) == 2
    assert len(draw("trend", formula="bs(date, df=4)").collections) == 2
    page = themes.report(tmp_path / "report.html", by=["treated", "coin", "date"]).read_text("utf-8")
    assert "No topic differs beyond chance by coin." in page and "by treated." not in page
    assert "1 − 0" in page and "Trends by date" in page


def test_the_command_gives_the_same_table(themes, run):  # noqa: F811
    themes.save("fit.nc")
    table = pd.read_csv(io.StringIO(run("effects fit.nc treated --groups site --csv").out))
    np.testing.assert_allclose(table["se"], themes.effects("treated", "site")["se"])
    assert "No topic differs" in run("effects fit.nc coin").out
    assert "2 of 4 topics differ" in run("effects fit.nc treated+date --along date --report effects.html").out
