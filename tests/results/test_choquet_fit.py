from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

import ppl_hdp as ph
from ppl_hdp.results.choquet.result import ChoquetResult
from tests.support import assert_mean_close, planted

VERTICES = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]])
NAMED = pd.DataFrame(VERTICES, ["<script>", "$x$", "=1+1"], ["a", "b", "c"])
REFERENCE_MEAN = [0.496393, 0.258369, 0.245238]


def fit(model, data, **options):
    return ph.fit(model, data, **{"seed": 0, "progress": False, **options})


def draws(result):
    return result.trace["posterior"]["weights"].to_numpy()


@pytest.fixture(scope="module")
def result():
    counts = pd.DataFrame([[5, 3, 2], [0, 0, 0], [10, 50, 400]], ["x", "y", "z"], ["a", "b", "c"])
    return fit(
        ph.Choquet(NAMED, 3), ph.Corpus(counts, metadata=pd.DataFrame({"group": list("uuv")}, counts.index))
    )


def test_tables_are_labelled_and_the_chains_converge(result):
    weights = result.trace["posterior"]["weights"]
    assert weights.dims == ("chain", "draw", "document", "component")
    assert_mean_close(weights.sel(document="x").to_numpy().reshape(-1, 3), REFERENCE_MEAN)
    np.testing.assert_allclose(result.weights.loc["y"], 1 / 3)
    assert result.intervals("z").set_index("component")["low"]["=1+1"] > 0.9
    assert result.topics(words=1)["top_words"].tolist() == ["a", "b", "c"]
    assert result.diagnose().verdict == "converged"
    assert result.to_arviz()["posterior"]["weights"].shape == (4, 1000, 3, 3)


@pytest.mark.parametrize(
    ("size", "terms", "length", "alpha"), [(3, 3, 200, 3), (4, 10, 10**6, 2), (4, 100, 20, 4)]
)
def test_95_percent_intervals_cover(size, terms, length, alpha):
    rng = np.random.default_rng(size)
    vertices, truth = rng.dirichlet(np.ones(terms), size), rng.dirichlet(np.full(size, alpha / size), 1000)
    counts = rng.multinomial(length, truth @ vertices)
    table = fit(ph.Choquet(vertices, alpha), counts, chains=1, draws=500, warmup=20).intervals(prob=0.95)
    assert 0.93 <= np.mean((table["low"] <= truth.ravel()) & (truth.ravel() <= table["high"])) <= 0.97


@pytest.mark.parametrize("labels", [1000, 100_000])
def test_the_posterior_contracts_at_the_root_rate_with_its_constant(labels):
    truth = np.array([0.5, 0.3, 0.2, 0])
    counts = np.random.default_rng(0).multinomial(labels, truth[:3], 3000)
    result = fit(ph.Choquet(VERTICES, 1, "diffuse", "labels"), counts, chains=1, draws=1)
    for weights, constant in ((draws(result)[0, 0], 0.7663), (result.weights.to_numpy(), 0.5419)):
        scaled = np.sqrt(labels) * np.abs(weights - truth).sum(axis=1) / 2
        assert scaled.mean() == pytest.approx(
            constant, abs=4 * scaled.std() / np.sqrt(3000) + labels**-0.5 / 2
        )


def test_observed_labels_are_exact(tmp_path):
    model = ph.Choquet(NAMED, 2, "diffuse", "labels")
    result = fit(model, [["$x$"] * 5 + ["<script>"] * 3])
    np.testing.assert_allclose(result.weights, [[0.3, 0.5, 0, 0.2]])
    assert result.weights.columns[-1] == "off the vertices"
    np.testing.assert_allclose(
        result.intervals()["high"], [*beta([3, 5], [7, 5]).ppf(0.95), 0, beta(2, 8).ppf(0.95)]
    )
    assert_mean_close(draws(result).reshape(-1, 4), [0.3, 0.5, 0, 0.2])
    pd.testing.assert_frame_equal(ph.load(result.save(tmp_path / "fit.nc")).intervals(), result.intervals())
    with pytest.raises(ValueError, match="other"):
        fit(model, [["$x$", "other"]])


def test_terms_are_matched_by_name_and_strangers_are_named():
    in_order = fit(ph.Choquet(NAMED, 3), [5, 3, 2], draws=5)
    with pytest.warns(UserWarning, match="'d'"):
        shuffled = fit(ph.Choquet(NAMED, 3), pd.DataFrame({"c": [2], "d": [1], "a": [5], "b": [3]}), draws=5)
    np.testing.assert_array_equal(draws(in_order), draws(shuffled))
    with pytest.raises(ValueError, match=r"term 'c'.*document 'second'"):
        counts = pd.DataFrame([[1, 1, 0], [1, 0, 4]], ["first", "second"], ["a", "b", "c"])
        fit(ph.Choquet([[1, 0, 0], [0.5, 0.5, 0]]), counts)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[1, 2]], {}, "2 columns"),
        ([[0, 0, 0]], {}, "no token"),
        ([[1, 2, 3]], {"sampler": "polya_urn"}, "auto, nuts or svi"),
        ([[1, 2, 3]], {"initial_topics": 3}, "initial_topics"),
        ([[1, 2, 3]], {"draws": 10**12}, "GB"),
    ],
)
def test_bad_calls_are_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        fit(ph.Choquet(VERTICES, 3), data, **options)


def test_a_seed_fixes_the_draws_at_any_thread_count():
    counts = np.random.default_rng(0).integers(0, 9, (70, 3))
    one, many = (fit(ph.Choquet(VERTICES, 3), counts, draws=9, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(draws(one), draws(many))
    assert not np.array_equal(draws(one), draws(fit(ph.Choquet(VERTICES, 3), counts, draws=9, seed=1)))


def test_saving_loading_and_extending(result, tmp_path):
    loaded = ph.load(result.save(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(loaded.weights, result.weights)
    longer = loaded.extend(1000)
    np.testing.assert_array_equal(draws(longer)[:, :1000], draws(result))
    assert not np.array_equal(draws(longer)[:, 1000:], draws(result))
    assert_mean_close(draws(longer)[:, 1000:, 0].reshape(-1, 3), REFERENCE_MEAN)


def test_new_documents(result):
    weights = result.transform([["c", "c", "b", "b", "b", *"aaaaa"], []])
    np.testing.assert_allclose(weights, [REFERENCE_MEAN, [1 / 3] * 3], atol=0.03)
    np.testing.assert_allclose(result.predict([[5, 3, 2]]), weights[:1] @ NAMED)


def test_short_runs_and_one_stuck_weight_among_many_are_unreliable():
    counts = np.random.default_rng(0).integers(1, 9, (150, 3))
    assert fit(ph.Choquet(VERTICES, 3), counts[:2], draws=20).diagnose().verdict == "unreliable"
    assert fit(ph.Choquet(VERTICES, 3), counts[:2], draws=2).diagnose().verdict == "unreliable"
    assert fit(ph.Choquet(VERTICES, 3), counts[:2], chains=1, draws=4000).diagnose().verdict == "stable"
    good = fit(ph.Choquet(VERTICES, 3), counts)
    assert good.diagnose().verdict == "converged"
    stuck = draws(good).copy()
    stuck[2, :, 77] = stuck[2, :, 77] * 0.2 + [0, 0, 0.8]
    bad = ChoquetResult(replace(good._run, weights=stuck)).diagnose()
    assert bad.verdict == "unreliable"
    assert "weights[77," in bad.reason


def test_takes_the_components_of_a_fit():
    counts, _ = planted(3, 60, 30, 100, seed=0)
    topics = fit(ph.Admixture(3), counts, chains=1, warmup=50, draws=20)
    result = fit(ph.Choquet(topics), counts, draws=100)
    assert np.abs(result.weights.to_numpy() - topics.doc_topic.to_numpy()).mean() < 0.03


def test_nuts_on_the_program_agrees():
    result = fit(ph.Choquet(VERTICES), [5, 3, 2], sampler="nuts", chains=1, warmup=200, draws=3000)
    assert_mean_close(draws(result).reshape(-1, 3), REFERENCE_MEAN)


def test_the_report_keeps_labels_as_text(result, tmp_path):
    page = result.report(tmp_path / "report.html", by="group").read_text()
    assert "<strong>Verdict: converged</strong>" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in result._repr_html_()


def test_an_interrupted_fit_resumes_from_its_checkpoint(tmp_path):
    def interrupt(fraction):
        raise KeyboardInterrupt

    counts = np.random.default_rng(0).integers(1, 9, (70, 3))
    path = tmp_path / "fit.nc"
    with pytest.warns(UserWarning, match="after 32 of 70 documents"):
        partial = fit(ph.Choquet(VERTICES, 3), counts, draws=9, checkpoint=path, progress=interrupt)
    assert not partial.complete and len(ph.load(path).weights) == 32
    with pytest.raises(ValueError, match="another fit"):
        fit(ph.Choquet(VERTICES, 3), counts + 1, draws=9, checkpoint=path)
    expected = draws(fit(ph.Choquet(VERTICES, 3), counts, draws=9))
    np.testing.assert_array_equal(draws(ph.load(path).resume(progress=False)), expected)
    np.testing.assert_array_equal(
        draws(fit(ph.Choquet(VERTICES, 3), counts, draws=9, checkpoint=path)), expected
    )
