from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from ppl_hdp.diagnostics.document_fit import FitSummary, compute_document_fit, summarize_fit
from ppl_hdp.posterior.modes import Mode

RNG = np.random.default_rng(0)
VERTICES = RNG.dirichlet(np.full(30, 0.2), 3)
WEIGHTS = np.column_stack([RNG.dirichlet([2, 2], 20), np.zeros(20)])


def simulate_with_third_vertex(document_count):
    weights = WEIGHTS.copy()
    weights[:document_count] = [0.2, 0.2, 0.6]
    counts = np.random.default_rng(0).multinomial(2000, weights @ VERTICES)
    return pd.DataFrame(counts, [f"tumour {index}" for index in range(20)])


def fit(model, counts, **options):
    return ph.fit(model, counts, seed=0, progress=False, **options)


@pytest.mark.parametrize(
    ("length", "dispersion"), [(5, 0), (60, 0), (100_000, 0), (100_000, 0.05), (300, 0.3)]
)
def test_the_error_ratio_is_calibrated_at_any_length_and_noise(length, dispersion):
    rng = np.random.default_rng(length)
    components = rng.dirichlet(np.full(60, 0.5), 3)
    weights = rng.dirichlet(np.ones(3), 2000)
    rates = weights @ components * (rng.gamma(1 / dispersion, dispersion, (2000, 60)) if dispersion else 1)
    corpus = ph.Corpus(rng.multinomial(length, rates / rates.sum(1, keepdims=True)))
    mode = Mode.from_probabilities(weights, components, corpus.lengths)
    table = compute_document_fit(replace(mode, dispersion=dispersion), corpus, np.arange(2000))
    assert table["error_ratio"].mean() == pytest.approx(1, abs=0.12)
    assert table["misfit"].mean() < 0.002
    counts = corpus.counts.toarray()
    fitted = weights @ components
    cosines = (counts * fitted).sum(1) / np.linalg.norm(counts, axis=1) / np.linalg.norm(fitted, axis=1)
    np.testing.assert_allclose(table["cosine"], cosines)


def test_a_missing_vertex_changes_the_verdict_and_the_report(tmp_path):
    counts = simulate_with_third_vertex(4)
    complete = fit(ph.Choquet(VERTICES, 3), counts).diagnose()
    assert (complete.verdict, complete.notes) == ("converged", ())
    assert "median 0.99" in str(complete)
    result = fit(ph.Choquet(VERTICES[:2], 2), counts)
    assert result.document_fit()["misfit"].tolist() == [True] * 4 + [False] * 16
    assert result.document_fit("tumour 1").index.tolist() == ["tumour 1"]
    assert result.diagnose().verdict == "unreliable"
    assert "4 of 20 documents: tumour" in result.diagnose().reason
    page = result.report(tmp_path / "report.html").read_text()
    assert "Fit of each document" in page
    assert "4 of 20 documents" in page


def test_one_outlier_is_a_note():
    diagnosis = fit(ph.Choquet(VERTICES[:2], 2), simulate_with_third_vertex(1)).diagnose()
    assert diagnosis.verdict == "converged"
    assert "1 of 20 documents: tumour 0 " in diagnosis.notes[-1]


def test_too_few_components_show_in_every_kind_of_fit():
    counts = simulate_with_third_vertex(4)
    result = fit(ph.Admixture(1, likelihood="multinomial"), counts, chains=2, warmup=10, draws=20)
    assert "cannot reproduce" in str(result.diagnose())
    assert "cannot reproduce" in str(result.themes().diagnose())
    assert "cannot reproduce" in repr(ph.maximum_likelihood(counts, 1, seed=0))
    model = ph.richest_cheap_model(counts, 4, seed=0, progress=False)
    assert not model.document_fit()["misfit"].any()
    assert "cannot reproduce" in model.select(1).notes[-1]


def test_texts_and_empty_documents_are_never_flagged():
    corpus = ph.Corpus.from_texts(
        ["alpha beta " * 200, "gamma delta " * 200] * 3, min_documents=1, verbose=False
    )
    model = ph.maximum_likelihood(corpus, 1, seed=0)
    assert model.document_fit()["cosine"].max() < 0.8
    assert not model.document_fit()["misfit"].any()
    assert summarize_fit(model._fitted.mode, corpus) == FitSummary()
    row = fit(ph.Choquet(VERTICES, 3), [[0] * 30, [1] * 30], draws=5).document_fit().iloc[0]
    assert np.isnan(row["cosine"]) and not row["misfit"]
