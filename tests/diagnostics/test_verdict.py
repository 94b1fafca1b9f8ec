import json
from dataclasses import replace

import numpy as np
import pytest

import ppl_hdp as ph
from ppl_hdp.diagnostics.convergence import summarize
from ppl_hdp.diagnostics.faults import DiagnosticInputs
from ppl_hdp.diagnostics.rules import build_remarks, classify_convergence
from tests.diagnostics.simulated import COUNTS, DRAWS, chain, chains, result, shifted

RAMP = np.linspace(-1, 0, DRAWS)


def test_independent_draws_of_one_mode_have_converged():
    diagnosis = result().diagnose()
    assert diagnosis.verdict == "converged"
    assert diagnosis.topics["reproducible"].all()
    assert np.isnan(diagnosis.summary.loc["num_topics", ["r_hat", "ess_bulk"]].astype(float)).all()
    assert json.loads(json.dumps(diagnosis.to_dict(), allow_nan=False))["verdict"] == "converged"
    assert str(diagnosis).startswith("Verdict: converged.")


def test_modes_that_predict_alike_are_stable(monkeypatch):
    # The simulated modes only claim to predict alike.
    monkeypatch.setattr("ppl_hdp.diagnostics.document_fit.MAX_MISFIT_COSINE", 0)
    diagnosis = result([*chains(2), chain(2, by_document=True), chain(3, by_document=True)]).diagnose()
    assert diagnosis.verdict == "stable"
    assert "different modes" in diagnosis.reason


def test_a_slow_quantity_in_one_mode_asks_for_more_draws():
    slow = [shifted(each, "alpha", 0.01 * np.sin(40 * RAMP + index)) for index, each in enumerate(chains())]
    diagnosis = result(slow).diagnose()
    assert diagnosis.verdict == "stable"
    assert "alpha" in diagnosis.reason
    assert "extend(" in diagnosis.advice


def test_an_approximate_sampler_is_never_converged():
    approximate = result(sampler="polya_urn")
    assert approximate.diagnose().verdict == "stable"
    assert "approximate" in repr(approximate)


def test_a_drift_too_small_to_matter_is_not_unreliable_and_other_drift_is_named():
    moving = [
        shifted(shifted(each, "log_predictive", 0.004 * RAMP), "gamma", 0.3 * RAMP) for each in chains()
    ]
    diagnosis = result(moving).diagnose()
    assert diagnosis.summary.loc["log_predictive", "drifting"]
    assert diagnosis.verdict == "stable"
    assert "gamma (+24%)" in " ".join(diagnosis.notes)


@pytest.mark.parametrize(
    ("draws", "cause"),
    [
        (lambda: chains(1), "one chain"),
        (lambda: chains(draws=20), "too few"),
        (lambda: chains(draws=1), "too few"),
        (lambda: [shifted(each, "log_predictive", 0.1 * RAMP) for each in chains()], "not settled"),
        (lambda: [*chains(3), shifted(chain(3), "log_predictive", 0.06 * RAMP)], "not settled"),
        (lambda: [*chains(3), shifted(chain(3), "log_predictive", -0.008)], "Chain 3 is stuck"),
        (lambda: [shifted(chain(0), "log_predictive", -0.05), chain(1)], "Chain 0 is stuck"),
        (lambda: [replace(each, tail_tokens=[300] * DRAWS) for each in chains()], "truncation"),
        (
            lambda: [replace(c, scalars={**c.scalars, "diverging": [0, 1] * 300}) for c in chains()],
            "diverged",
        ),
        (lambda: [*chains(3), shifted(chain(3), "beta", np.nan)], "not finite"),
    ],
)
def test_faults_are_unreliable_and_named(draws, cause):
    diagnosis = result(draws()).diagnose()
    assert diagnosis.verdict == "unreliable"
    assert cause in diagnosis.reason


def test_a_growing_number_of_topics_is_a_fault_unless_they_outnumber_the_terms():
    growth = [np.array([3000 - 2 * draw, 100 + draw, 100 + draw]) for draw in range(DRAWS)]
    growing = [replace(each, topic_tokens=growth) for each in chains()]
    fitted = result(growing)
    assert "effective number of topics changed" in fitted.diagnose().reason

    diagnosis = fitted.diagnose()
    tables = diagnosis.summary, diagnosis.topics, diagnosis.checks
    saturated = DiagnosticInputs(
        diagnosis.series,
        np.array([1600, 1600]),
        -3,
        *tables,
        tail_share=0,
        diverging=0,
        exact=True,
        warmup=100,
    )
    assert classify_convergence(saturated)[0] == "stable"
    assert "at most 2 topics are identified" in " ".join(build_remarks(saturated, "stable"))


def test_chains_stuck_together_are_unreliable():
    one_topic = ph.fit(ph.Admixture(1), COUNTS, warmup=20, draws=100, seed=0, progress=False)
    assert "cannot reproduce" in one_topic.diagnose().reason  # the model's limit, not the chains' fault
    as_hdp = [replace(each, scalars={**each.scalars, "gamma": [1.0] * 100}) for each in one_topic.chains]
    assert "missed topics" in result(as_hdp).diagnose().reason
    cold = [replace(each, warmup=0) for each in chains(draws=60)]
    assert "no warm-up" in result(cold).diagnose().reason


def test_stationary_series_are_seldom_called_drifting():
    from scipy.signal import lfilter

    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(60, 4, 400)))[..., 100:]
    assert summarize(dict(enumerate(noise)))["drifting"].sum() <= 1
    assert summarize(dict(enumerate(noise + np.linspace(0, 8, 300))))["drifting"].all()


def test_the_summary_agrees_with_arviz():
    import arviz

    fitted = result()
    ours, data = fitted.diagnose().summary.loc["alpha"], fitted.to_arviz()
    assert ours["r_hat"] == pytest.approx(float(arviz.rhat(data, var_names="alpha")["alpha"]))
    assert ours["ess_bulk"] == pytest.approx(float(arviz.ess(data, var_names="alpha")["alpha"]))
    assert ours["mcse"] == pytest.approx(float(arviz.mcse(data, var_names="alpha")["alpha"]))
