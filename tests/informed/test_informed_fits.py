"""Fits with `keywords=` and `prevalence=`, as users see them."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from ppl_hdp.cli import main
from ppl_hdp.data.covariates import CovariateEncoder, validate_formula
from ppl_hdp.data.readers.keywords import read_keywords
from ppl_hdp.results.result import Result
from tests.support import assert_same_draws, planted

OPTIONS = {"chains": 2, "warmup": 60, "draws": 30, "seed": 0, "progress": False}
TERMS = [f"w{index}" for index in range(150)]
TRUTH = planted(4, 1, len(TERMS), 1, seed=0)[1]
MEANS = {"a": [0.1, 0.5, 0.2, 0.2], "b": [0.4, 0.2, 0.2, 0.2]}
KEYWORDS = {
    name: [TERMS[term] for term in np.argsort(TRUTH[topic] - TRUTH.mean(0))[-3:]]
    for name, topic in {"<rising>": 0, "falling": 1}.items()
}


def simulate_corpus(document_count, length, seed):
    rng = np.random.default_rng(seed)
    metadata = pd.DataFrame(
        {"arm": rng.choice(list(MEANS), document_count), "day": rng.random(document_count)}
    )
    theta = np.array([rng.dirichlet(2 * np.array(MEANS[arm])) for arm in metadata["arm"]])
    return ph.Corpus(rng.multinomial(length, theta @ TRUTH), TERMS, metadata=metadata)


CORPUS = simulate_corpus(400, 20, 0)
MODELS = {
    "finite": ph.Admixture(4, keywords=KEYWORDS, prevalence="arm + bs(day, df=4)"),
    "HDP": ph.HDP(keywords=KEYWORDS, prevalence="arm + bs(day, df=4)"),
}


@pytest.fixture(scope="module", params=MODELS)
def result(request):
    return ph.fit(MODELS[request.param], CORPUS, **OPTIONS)


def test_keyword_topics_keep_names_and_ids(result, tmp_path):
    views = [result, result.themes(), result.themes(3)]
    views += [ph.load(view.save(tmp_path / "fit.nc")) for view in views[:2]]
    views.append(ph.load(result.save(tmp_path / "summary.nc", documents=False)))
    for view in views:
        assert view.labels[:2].to_dict() == dict(enumerate(KEYWORDS))
        assert not set(view.labels[2:]) & set(KEYWORDS)
        assert view.topics()["tokens"].sum() == pytest.approx(CORPUS.num_tokens, rel=0.01)
    for view in views[:2]:
        assert np.abs(view.topic_word[:2].to_numpy() - TRUTH[:2]).sum(1).max() / 2 < 0.15
    assert result.merge([0, 2]).topics()["tokens"].sum() == pytest.approx(result.topics()["tokens"].sum())
    with pytest.raises(ValueError, match="each of the 2 keyword topics"):
        result.themes(1)


def test_report_shows_the_names(result, tmp_path):
    assert "&lt;rising&gt;" in result.report(tmp_path / "report.html").read_text()


def test_keywords_that_the_data_do_not_support_keep_their_topic():
    keywords = {**KEYWORDS, "twin": KEYWORDS["falling"], "unused": ["extra"]}
    corpus = ph.Corpus(np.pad(CORPUS.counts.toarray(), ((0, 0), (0, 1))), [*TERMS, "extra"])
    themes = ph.fit(ph.HDP(keywords=keywords), corpus, **OPTIONS).themes()
    assert themes.labels[:4].tolist() == list(keywords)
    assert np.isfinite(themes.topics()[["share", "low", "high", "agreement"]]).all(axis=None)


def test_new_documents_get_the_prior_of_their_covariates(result):
    covariates = pd.DataFrame({"arm": list(MEANS), "day": [0.5, 0.5]})
    empty = np.zeros((2, len(TERMS)), int)
    for view in (result, result.themes()):
        proportions = view.transform(empty, covariates=covariates).to_numpy()
        assert proportions[:, :2] == pytest.approx(np.array(list(MEANS.values()))[:, :2], abs=0.08)
    predicted = result.predict(empty, covariates=covariates).to_numpy()
    assert np.abs(predicted - np.array(list(MEANS.values())) @ TRUTH).sum(1).max() / 2 < 0.1
    assert np.abs(result.transform(CORPUS) - result.doc_topic).mean(axis=None) < 0.02
    with pytest.raises(ValueError, match="need the column 'arm'"):
        result.transform(empty)


def test_proportions_are_not_shrunk_across_arms(result):
    by_arm = result.doc_topic[0].groupby(CORPUS.metadata["arm"]).mean()
    effect = result.effects("arm").set_index("topic").loc[0]
    assert by_arm["b"] - by_arm["a"] == pytest.approx(effect["estimate"], abs=0.015)
    assert effect["estimate"] == pytest.approx(0.3, abs=3 * effect["se"])


def test_draws_depend_on_neither_threads_nor_saving(result, tmp_path):
    start = ph.fit(result.model, CORPUS, **OPTIONS | {"draws": 10}, threads=1)
    extended = ph.load(start.save(tmp_path / "fit.nc")).extend(20, progress=False)
    assert_same_draws(extended.chains, result.chains)


def test_checkpoint_of_other_covariates_is_refused(tmp_path):
    options = OPTIONS | {"chains": 1, "warmup": 0, "draws": 2, "checkpoint": tmp_path / "fit.nc"}
    ph.fit(MODELS["finite"], CORPUS, **options)
    other = CORPUS.replace(metadata=CORPUS.metadata.assign(day=CORPUS.metadata["day"] ** 2))
    with pytest.raises(ValueError, match="metadata differs"):
        ph.fit(MODELS["finite"], other, **options)


def test_comparison_passes_the_covariates_on():
    models = {"with": ph.Admixture(4, prevalence="arm"), "without": ph.Admixture(4)}
    table = ph.compare(models, simulate_corpus(2000, 3, 1), **OPTIONS | {"chains": 1}).table
    assert table.index[0] == "with"


def test_saved_formula_is_never_run(result, tmp_path):
    marker = tmp_path / "marker"
    model = replace(result.model, prevalence=f"I(open({str(marker)!r}, 'w'))")
    model = model.bind(CORPUS.terms, None, result.model.prior_data.covariates)
    loaded = ph.load(Result(replace(result._run, model=model)).save(tmp_path / "fit.nc"))
    assert loaded.extend(2, progress=False).num_draws == 32
    for call in (lambda: loaded.transform(CORPUS), lambda: ph.fit(loaded.model, CORPUS)):
        with pytest.raises(ValueError, match="prevalence cannot use"):
            call()
    assert not marker.exists()


@pytest.mark.parametrize(
    "formula",
    [
        "{print(1)}",
        "I(day.__class__)",
        "I(np.load('x'))",
        "C(arm, contr.treatment(eval('1')))",
        "I([x for x in day])",
        "I(day[0])",
        "I(lambda: 1)",
        "I('`' + str(1) + '`')",
        "I(9**9**9)",
        "I('a' * 9999999999)",
        "bs(day, df=1000000000)",
        "print(1) ~ day",
    ],
)
def test_code_in_a_formula_is_refused(formula):
    with pytest.raises(ValueError, match="prevalence"):
        validate_formula(formula)


def test_new_documents_use_the_training_knots_and_levels():
    metadata = CORPUS.metadata.rename(columns={"day": "the day"})
    metadata["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(400) % 37, "D")
    formula = "C(arm, contr.treatment('b')) * scale(`the day`) + I(`the day`**2)"
    formula += " + cr(date, df=3, constraints='center')"
    metadata["wave"] = np.arange(400) % 3
    metadata["site"] = pd.Categorical(np.arange(400) // 2 % 3, [2, 0, 1])
    encoder = CovariateEncoder(f"{formula} + C(wave) + site", metadata)
    training = encoder.encode_training_documents()
    values = training.values[training.rows]
    assert values.T @ values / len(values) == pytest.approx(np.eye(values.shape[1]), abs=1e-8)
    for row in range(3):
        assert encoder.encode(metadata[row : row + 1].astype(str)) == pytest.approx(values[row : row + 1])
    late = metadata[:1].assign(date=pd.Timestamp("2030-01-01"))
    assert encoder.encode(late) == pytest.approx(encoder.encode(late.assign(date=metadata["date"].max())))
    with pytest.warns(UserWarning, match="1 of 2 documents have a missing or unknown"):
        assert not encoder.encode(metadata[:2].assign(arm=["a", "c"]))[1].any()


def test_missing_keywords_and_covariates_are_reported():
    texts = ["Matches and coaches", "a match of voters", "voters and the ballot"] * 5
    corpus = ph.Corpus.from_texts(texts, stem="english", min_documents=1)
    corpus = corpus.replace(metadata=pd.DataFrame({"age": [None, *range(14)]}))
    model = ph.Admixture(2, keywords={"sport": ["Coach", "referee"]}, prevalence="age")
    with pytest.warns(UserWarning) as caught:
        notes = ph.fit(model, corpus, **OPTIONS).notes
    assert [str(warning.message) for warning in caught] == notes
    assert notes[0].startswith("1 of 15 documents")
    assert notes[1].endswith("ignored: 'referee' (sport).")


@pytest.mark.parametrize(
    ("arguments", "sampler", "message"),
    [
        ({"keywords": {"a": "w1"}}, "auto", "list of terms"),
        ({"keywords": ["w1"]}, "auto", "must map topic names"),
        ({"keywords": {"a": ["absent"]}}, "auto", "no keyword of 'a'"),
        ({"keywords": dict.fromkeys("abc", ("w1",))}, "auto", "counts the 3 keyword topics"),
        ({"keywords": KEYWORDS}, "nuts", 'sampler="auto" or "collapsed"'),
        ({"keywords": KEYWORDS, "known": TRUTH[:1]}, "auto", "neither known="),
        ({"prevalence": "arm", "likelihood": "overdispersed"}, "auto", "neither known="),
        ({"prevalence": "party"}, "auto", "no metadata column 'party'"),
    ],
)
def test_refusals(arguments, sampler, message):
    with pytest.raises(ValueError, match=message):
        ph.fit(ph.Admixture(2, **arguments), CORPUS, sampler=sampler)


@pytest.mark.parametrize(
    "contents",
    [
        b"sport: match, head coach\nvote: ballot\n",
        b"\xef\xbb\xbfsport : match;\r\n\r\nvote:ballot,\r\nsport:\thead coach",
        '{"sport": ["match", "head coach"], "vote": ["ballot"]}'.encode("utf-16"),
    ],
)
def test_keyword_files(contents, tmp_path):
    (tmp_path / "keywords").write_bytes(contents)
    assert read_keywords(tmp_path / "keywords", "utf-8") == {
        "sport": ["match", "head coach"],
        "vote": ["ballot"],
    }


def test_estimator_puts_keyword_topics_first():
    table = pd.DataFrame(CORPUS.counts.toarray(), columns=TERMS)
    estimator = ph.TopicModel(4, keywords=KEYWORDS, warmup=60, draws=10, random_state=0).fit(table)
    assert (estimator.components_[:2] @ TRUTH.T).argmax(1).tolist() == [0, 1]


def test_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts = [" ".join(np.repeat(TERMS, row)) for row in CORPUS.counts[:100].toarray()]
    CORPUS.metadata[:100].assign(text=texts).to_csv("survey.csv", index=False)
    (tmp_path / "keywords.txt").write_text(f"Falling: {', '.join(KEYWORDS['falling'])}, absent")
    options = "--topics 4 --keywords keywords.txt --prevalence arm --chains 1 --warmup 40 --draws 5"
    for line in (f"fit survey.csv {options}", "transform survey.nc survey.csv"):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        assert not stop.value.code
    printed = capsys.readouterr()
    assert "Falling" in printed.out
    assert "'absent' (Falling)" in printed.out + printed.err
    assert ph.load("survey.nc").model.prevalence == "arm"


@pytest.mark.parametrize("other_topic_count", [0, 1])
def test_filler_goes_to_a_topic_without_keywords_or_is_reported(other_topic_count):
    rng = np.random.default_rng(0)
    topics = np.kron(np.eye(6), np.full(20, 1 / 20))
    filler = rng.beta(2, 2, (300, 1))
    theta = np.hstack([(1 - filler) * np.eye(5)[np.arange(300) % 5], filler])
    keywords = {f"subject {topic}": [20 * topic] for topic in range(5)}
    if not other_topic_count:
        keywords["rare"] = [100]
    with warnings.catch_warnings(action="ignore"):
        result = ph.fit(ph.Admixture(6, keywords=keywords), rng.multinomial(40, theta @ topics), **OPTIONS)
    assert (result.topic_word.to_numpy() @ topics.T).argmax(1).tolist() == list(range(6))
    assert ["mislead: 'rare'" in note for note in result.notes] == [True] * (1 - other_topic_count)
