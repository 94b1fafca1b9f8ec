import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from ppl_hdp.selection import cross_validation
from ppl_hdp.selection.scores import compute_stacking_weights, rank_models
from ppl_hdp.selection.splits import make_split
from tests.diagnostics.simulated import COUNTS, TOPIC_WORD
from tests.support import planted

FIT_OPTIONS = {"chains": 1, "warmup": 30, "draws": 10, "seed": 0, "progress": False}


def test_the_planted_size_beats_smaller_ones_on_long_documents():
    counts, _ = planted(4, 30, 100, 5000, seed=0)
    comparison = ph.compare(
        {size: ph.Admixture(size) for size in (1, 4, 2)}, counts, **FIT_OPTIONS | {"warmup": None}
    )
    table = comparison.table
    assert table.index[:2].tolist() == [4, 2]
    assert comparison.pointwise.max().max() < -745
    assert table.loc[4, "weight"] > 0.8 and table["weight"].sum() == pytest.approx(1)
    assert table.loc[1, "perplexity"] == pytest.approx(table.loc["unigram", "perplexity"], rel=0.05)
    assert "try more topics" in str(comparison)
    assert comparison.notes[0] == "4 predicts best."


def test_models_within_the_standard_error_are_reported_as_a_tie():
    models = {"first": ph.Admixture(3), "second": (ph.Admixture(3), {"draws": 11}), "worse": ph.Admixture(1)}
    comparison = ph.compare(models, planted(3, 60, 40, 200, seed=0)[0], **FIT_OPTIONS)
    best, second = comparison.table.index[:2]
    for text in (str(comparison), comparison._repr_html_()):
        assert f"A tie between {best} and {second}:" in text
        assert f"{best} predicts best" not in text


def test_stacking_weights_match_a_closed_form_at_any_offset():
    scores = np.log([[0.8, 0.2]] * 6 + [[0.2, 0.8]] * 4)  # 0.8 w + 0.2 (1 - w) = 0.6
    offsets = np.random.default_rng(0).uniform(-40_000, -1000, (10, 1))
    np.testing.assert_allclose(compute_stacking_weights(scores + offsets), [2 / 3, 1 / 3], atol=1e-6)
    separated = np.array([[-20_000, -21_000, -np.inf]] * 7 + [[-30_900, -30_000, -31_000]] * 3)
    np.testing.assert_allclose(compute_stacking_weights(separated), [0.7, 0.3, 0], atol=1e-6)


def test_errors_of_differences_are_paired():
    table = rank_models(
        pd.DataFrame({"worse": [-11.0, -102, -1003], "best": [-10.0, -100, -1000]}), tokens=555
    )
    assert table.loc["worse", ["elpd_diff", "dse"]].tolist() == pytest.approx([-6, 3**0.5])
    assert table.iloc[0][["elpd_diff", "dse", "perplexity"]].tolist() == pytest.approx([0, 0, np.e**2])


def test_no_scored_token_reaches_a_fit_or_a_prediction(monkeypatch):
    trained = []
    observed = []
    predict = ph.Result.predict
    monkeypatch.setattr(
        cross_validation, "fit", lambda model, data, **kw: trained.append(data) or ph.fit(model, data, **kw)
    )
    monkeypatch.setattr(
        ph.Result, "predict", lambda fit, new, **kw: observed.append(new) or predict(fit, new, **kw)
    )
    comparison = ph.compare([ph.Admixture(3)], COUNTS, folds=3, **FIT_OPTIONS)

    assert sorted(row for corpus in observed for row in corpus.documents) == list(range(40))
    for train, test in zip(trained, observed, strict=True):
        assert sorted([*train.documents, *test.documents]) == list(range(40))
        scored = comparison.split.scored[test.documents]
        assert (test.counts + scored != COUNTS[test.documents]).nnz == 0 < scored.nnz
        frequencies = train.counts.toarray().sum(0) + 0.5
        expected = scored @ np.log(frequencies / frequencies.sum())
        np.testing.assert_allclose(comparison.pointwise.loc[test.documents, "unigram"], expected)


def test_any_mix_of_models_and_samplers_on_a_stored_split():
    models = {
        "hdp": ph.HDP(),
        "partial": (ph.Admixture(3), {"sampler": "partially_collapsed"}),
        "known": (ph.Choquet(TOPIC_WORD), {"warmup": 10}),
    }
    first = ph.compare(models, COUNTS, **FIT_OPTIONS)
    assert first.table.index[-1] == "unigram" and len(first.pointwise) == 8
    repeated = ph.compare({"hdp": ph.HDP()}, COUNTS, split=first.split, holdout=0.5, **FIT_OPTIONS)
    pd.testing.assert_series_equal(repeated.pointwise["hdp"], first.pointwise["hdp"])
    assert "partial" in first._repr_html_()


def test_a_cluster_gives_the_local_scores():
    distributed = pytest.importorskip("dask.distributed")
    models = [ph.Admixture(2), ph.HDP()]
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}
    with distributed.Client(n_workers=2, threads_per_worker=1, **local) as client:
        distributed_comparison = ph.compare(models, COUNTS, folds=2, cluster=client, **FIT_OPTIONS)
    pd.testing.assert_frame_equal(
        distributed_comparison.pointwise, ph.compare(models, COUNTS, folds=2, **FIT_OPTIONS).pointwise
    )


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({}, {}, "no models"),
        (ph.HDP(), {}, "must be a dict"),
        ([ph.HDP(), ph.HDP()], {}, "is taken"),
        ({"unigram": ph.HDP()}, {}, "is taken"),
        ([ph.HDP()], {"drawz": 3}, "drawz"),
        ([ph.HDP()], {"folds": 41}, "needs 41 documents"),
        ([ph.HDP()], {"holdout": 20}, "holdout"),
        ([ph.HDP()], {"split": make_split(ph.Corpus(3 * COUNTS), 1, 0.2, 0)}, "another corpus"),
    ],
)
def test_bad_requests_are_refused(models, options, message):
    with pytest.raises(ValueError, match=message):
        ph.compare(models, COUNTS, **options)
