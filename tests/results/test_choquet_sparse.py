"""The default Choquet fit where most weights are 0."""

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph

RNG = np.random.default_rng(0)
CATALOG = pd.DataFrame(RNG.dirichlet(np.full(40, 0.5), 20), [f"S{index}" for index in range(20)]).rename(
    columns="t{}".format
)
TRUTH = np.zeros((12, 20))
TRUTH[:, :4] = (RNG.random((12, 4)) < [1, 0.6, 0.6, 0.3]) * RNG.gamma(2, size=(12, 4))
TRUTH /= TRUTH.sum(1, keepdims=True)
MEANS = 5000 * TRUTH @ CATALOG.to_numpy()
NOISY = pd.DataFrame(RNG.negative_binomial(30, 30 / (30 + MEANS)), columns=CATALOG.columns)
POISSON = pd.DataFrame(RNG.poisson(MEANS), columns=CATALOG.columns)


def fit(data, model=None, **options):
    return ph.fit(model or ph.Choquet(CATALOG), data, **{"seed": 0, "progress": False, **options})


@pytest.fixture(scope="module")
def result():
    return fit(POISSON)


def compute_error(weights, truth=TRUTH):
    return np.abs(weights.to_numpy() - truth).sum(1).mean() / 2


def test_the_default_finds_the_absent_vertices(result):
    assert (result.prior, result.likelihood) == ("sparse", "multinomial")
    assert result.diagnose().verdict == "converged"
    assert (
        compute_error(result.weights)
        < compute_error(fit(POISSON, ph.Choquet(CATALOG, 20), draws=100).weights) / 2
    )
    assert result.presence.to_numpy()[TRUTH > 0.05].min() > 0.99
    assert result.presence.to_numpy()[TRUTH == 0].mean() < 0.02
    table = result.intervals()
    is_covered = (table["low"] <= TRUTH.ravel()) & (TRUTH.ravel() <= table["high"])
    assert is_covered[TRUTH.ravel() > 0].mean() > 0.75
    np.testing.assert_array_equal(table["presence"], result.presence.to_numpy().ravel())
    merged = result.merge(["S1", "S2"]).presence["S1"]
    assert (merged >= result.presence[["S1", "S2"]].max(axis=1)).all()


def test_noisy_counts_choose_the_overdispersed_likelihood(tmp_path):
    noisy = fit(NOISY, chains=2, draws=100)
    assert (noisy.prior, noisy.likelihood) == ("sparse", "overdispersed")
    assert 1 / 60 < noisy.dispersions.median() < 1 / 15
    assert compute_error(noisy.weights) < 0.08
    assert compute_error(noisy.transform(NOISY[:3]), noisy.weights.to_numpy()[:3]) < 0.03
    np.testing.assert_allclose(noisy.predict(NOISY[:2]).sum(axis=1), 1)
    loaded = ph.load(noisy.save(tmp_path / "fit.nc"))
    pd.testing.assert_series_equal(loaded.dispersions, noisy.dispersions)
    assert loaded.to_arviz()["posterior"]["prevalence"].dims == ("chain", "draw", "component")
    shared = ph.load(noisy.save(tmp_path / "shared.nc", documents=False))
    assert compute_error(shared.transform(NOISY)) < 0.12


def test_one_document_and_an_empty_one():
    alone = fit(NOISY[:1], chains=1, draws=100)
    assert (alone.prior, alone.likelihood) == ("sparse", "overdispersed")
    assert compute_error(alone.weights, TRUTH[:1]) < 0.2
    weights = fit(pd.concat([POISSON, 0 * POISSON[:1]], ignore_index=True), chains=1, draws=300).weights
    assert compute_error(weights[-1:], TRUTH.mean(0)) < 0.2


def test_dense_weights_and_explicit_priors_keep_the_dirichlet():
    vertices = CATALOG[:4]
    rng = np.random.default_rng(0)
    counts = rng.multinomial(300, rng.dirichlet(np.ones(4), 50) @ vertices.to_numpy())
    default, flat = (fit(counts, ph.Choquet(vertices, alpha), draws=20) for alpha in (None, 4))
    pd.testing.assert_frame_equal(default.intervals(), flat.intervals())
    assert (default.presence == 1).all(axis=None)
    explicit = fit(NOISY, ph.Choquet(CATALOG, 1), draws=5, warmup=5)
    assert (explicit.prior, explicit.likelihood, explicit.model.alpha) == ("dirichlet", "multinomial", 1)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ({"prior": "sparse", "alpha": 2}, {}, "no alpha"),
        ({"prior": "flat"}, {}, "prior must be one of"),
        ({"dispersion": 0.1}, {}, "dispersion needs"),
        ({"likelihood": "overdispersed", "observed": "labels"}, {}, "counts of terms"),
        ({"prior": "sparse"}, {"sampler": "nuts"}, 'sampler="auto"'),
    ],
)
def test_conflicting_options_are_refused(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        fit(POISSON, ph.Choquet(CATALOG, **arguments), **options)


def test_an_interrupted_fit_resumes_with_the_same_draws_at_any_thread_count(tmp_path):
    def interrupt(fraction):
        raise KeyboardInterrupt

    path = tmp_path / "fit.nc"
    options = {"chains": 2, "draws": 260, "warmup": 10}
    with pytest.warns(UserWarning, match="after 250 of 260 draws"):
        fit(POISSON, checkpoint=path, progress=interrupt, threads=1, **options)
    with pytest.raises(ValueError, match="another fit"):
        fit(POISSON, ph.Choquet(CATALOG, 20), checkpoint=path, **options)
    expected = fit(POISSON, threads=2, **options)
    np.testing.assert_array_equal(ph.load(path).resume(progress=False)._run.weights, expected._run.weights)
    longer = fit(POISSON, checkpoint=path, **options).extend(5, progress=False)
    assert longer.num_draws == 265
    np.testing.assert_array_equal(longer._run.weights[:, :260], expected._run.weights)


@pytest.mark.parametrize("alpha", [None, 20])
def test_a_fit_that_dies_in_its_first_batch_leaves_a_checkpoint(alpha, tmp_path, monkeypatch):
    def crash(*arguments):
        raise MemoryError

    path = tmp_path / "fit.nc"
    model = ph.Choquet(CATALOG, alpha)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr("ppl_hdp.results.choquet.run.ChoquetRun._sample_documents", crash)
        patch.setattr("ppl_hdp.results.choquet.joint_run.JointChoquetRun._sample_block", crash)
        fit(POISSON, model, checkpoint=path, draws=5, warmup=5)
    stopped = ph.load(path)
    with pytest.raises(ValueError, match="resume"):
        stopped.diagnose()
    pd.testing.assert_frame_equal(
        stopped.resume(progress=False).weights, fit(POISSON, model, draws=5, warmup=5).weights
    )


def test_slow_mixing_raises_the_effort(monkeypatch):
    """The first check finds slow shares, and the second one slow document."""
    findings = iter([(True, np.zeros(3, bool)), (False, np.arange(3) == 1), (False, np.zeros(3, bool))])
    monkeypatch.setattr(
        "ppl_hdp.results.choquet.joint_run.find_slow_mixing", lambda *arguments: next(findings)
    )
    run = fit(POISSON[:3], chains=1)._run
    assert (run.schedule.thin_factor, run.round_counts.tolist(), run.weights.shape[1]) == (2, [1, 3, 1], 1000)
    assert compute_error(pd.DataFrame(run.weights.mean((0, 1))), TRUTH[:3]) < 0.03


def test_the_report_shows_presence(result, tmp_path):
    page = result.report(tmp_path / "report.html").read_text()
    assert "presence" in page.lower()
