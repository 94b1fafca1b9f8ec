import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from tests.diagnostics import simulated

QUICK = {"chains": 2, "warmup": 10, "draws": 8, "progress": False}


def test_a_fit_and_its_topics_import_nothing_heavy():
    code = (
        "import sys, ppl_hdp as ph; r = ph.fit(ph.HDP(), [['a', 'b'], ['b']], draws=5);"
        "r.topics(); r.topic_word; heavy = ('jax', 'arviz', 'sklearn', 'xarray', 'matplotlib');"
        "print([name for name in sys.modules if name.startswith(heavy)])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_the_recorded_seed_repeats_the_fit():
    first = ph.fit(ph.HDP(), simulated.COUNTS, **QUICK)
    assert ph.fit(ph.HDP(), simulated.COUNTS, seed=first.seed, **QUICK).trace.equals(first.trace)


@pytest.mark.filterwarnings("ignore")
def test_arviz_takes_the_trace():
    import arviz
    import matplotlib.pyplot as plt

    result = ph.fit(ph.HDP(gamma=50.0), simulated.COUNTS, seed=0, **QUICK)
    psi = result.trace["posterior"]["psi"]
    assert psi.dims == ("chain", "draw", "stick") and psi.sizes["stick"] > 100
    np.testing.assert_allclose(psi.sum("stick"), 1, atol=0.01)
    assert len(arviz.summary(result.to_arviz())) == 14
    plt.switch_backend("agg")
    arviz.plot_trace(result.to_arviz(sticks=2))
    assert plt.gcf().axes
    plt.close("all")


def test_a_truncation_that_binds_is_reported():
    with pytest.warns(UserWarning, match="truncation binds"):
        assert ph.fit(ph.HDP(max_topics=2), simulated.COUNTS, seed=0, **QUICK).truncation_binds
    assert not ph.fit(ph.HDP(), simulated.COUNTS, seed=0, **QUICK).truncation_binds
    assert not ph.fit(ph.Admixture(2), simulated.COUNTS, seed=0, **QUICK).truncation_binds


def test_new_documents_are_matched_by_name():
    result = simulated.result()
    new = pd.DataFrame(
        {"c0": [50, 0, 0], "zebra": [3, 4, 0], "b0": [50, 0, 0]}, index=["half", "alien", "empty"]
    )
    with pytest.warns(UserWarning, match="7 of 107 tokens.*zebra"):
        proportions, predicted = result.transform(new), result.predict(new)
    np.testing.assert_allclose(proportions.loc["half"], [0, 0.5, 0.5], atol=0.02)
    np.testing.assert_allclose(proportions.loc[["alien", "empty"]], [simulated.PSI] * 2)
    np.testing.assert_allclose(predicted.loc["empty"], simulated.PSI @ result.topic_word, atol=0.005)
    np.testing.assert_allclose(predicted.sum(axis=1), 1)
    assert "zebra" in proportions.attrs["notes"][0]


def test_predictions_pool_the_chains():
    modes = [simulated.chain(0), simulated.chain(1, by_document=True)]
    alone = [simulated.result([each]).predict(simulated.COUNTS) for each in modes]
    np.testing.assert_allclose(simulated.result(modes).predict(simulated.COUNTS), sum(alone) / 2, rtol=1e-5)


@pytest.mark.parametrize("counts", [[[3, 1, 2]], [[4], [2]], [[1]], [[0, 0, 0], [2, 0, 1], [0, 0, 5]]])
@pytest.mark.filterwarnings("error")
def test_every_table_copes_with_the_smallest_corpora(counts):
    result = ph.fit(ph.HDP(), np.array(counts), seed=0, **QUICK)
    for table in (result.doc_topic, result.transform(np.array(counts)), result.predict(np.array(counts))):
        np.testing.assert_allclose(table.sum(axis=1), 1)
    by = np.arange(len(counts))
    for table in (result.topics(), result.top_words(), result.proportions(), result.prevalence(by)):
        assert ((table["low"] >= 0) & (table["low"] <= table["high"]) & (table["high"] <= 1 + 1e-9)).all()
    assert len(result.topic_quality()) == len(result.shares)
    assert result.diagnose().verdict == "unreliable"


@pytest.mark.parametrize("model", [ph.HDP, "hdp", None])
def test_what_is_not_a_model_is_refused(model):
    with pytest.raises(ValueError, match="a model is HDP"):
        ph.fit(model, simulated.COUNTS)
