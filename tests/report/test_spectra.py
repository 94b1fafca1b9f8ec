import itertools
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import ppl_hdp as ph
from ppl_hdp.report.plots import plot_exposures
from ppl_hdp.report.spectrum_plots import order_mutation_channels
from tests.report import awkward

SUBSTITUTIONS = ["C>A", "C>G", "C>T", "T>A", "T>C", "T>G"]
CHANNELS = [f"{a}[{change}]{b}" for change, a, b in itertools.product(SUBSTITUTIONS, "ACGT", "ACGT")]


@pytest.fixture(scope="module")
def catalog():
    return pd.DataFrame(np.random.default_rng(0).dirichlet(np.full(96, 0.3), 2), ["$S1$", "S2"], CHANNELS)


@pytest.fixture(scope="module")
def corpus(catalog):
    rng = np.random.default_rng(1)
    rates = rng.dirichlet([0.2, 0.2], 12) @ catalog[sorted(CHANNELS)].to_numpy()
    return ph.Corpus(rng.multinomial(rng.integers(300, 600, 12), rates), sorted(CHANNELS))


@pytest.fixture(scope="module", params=["result", "themes", "choquet"])
def posterior(request, corpus, catalog):
    if request.param == "choquet":
        return ph.fit(ph.Choquet(catalog), corpus, warmup=20, draws=20, seed=0, progress=False)
    model = ph.Admixture(2, likelihood="multinomial")
    result = ph.fit(model, corpus, chains=2, warmup=60, draws=20, seed=0, progress=False)
    return result.themes(2) if request.param == "themes" else result


def get_bar_heights(bars):
    return np.array([path.vertices[1, 1] - path.vertices[0, 1] for path in bars.get_paths()])


@pytest.mark.parametrize("spelling", [r"\1[\2>\3]\4", r"\1.\2.\3.\4", r"\1\2\4>\1\3\4", r"\2>\3:\1\2\4"])
def test_substitutions_get_the_customary_order_in_any_spelling(spelling):
    terms = [re.sub(r"(.)\[(.)>(.)\](.)", spelling, channel) for channel in CHANNELS]
    channels = order_mutation_channels(sorted(terms[1:], reverse=True))
    assert [channel.term for channel in channels] == [None, *terms[1:]]
    assert [channel.tick for channel in channels[:5]] == ["ACA", "ACC", "ACG", "ACT", "CCA"]


def test_indels_get_the_customary_order_and_other_terms_none():
    terms = [
        "1:Del:C:0",
        "1:Del:T:0",
        "1:Ins:C:0",
        "2:Del:R:0",
        "2:Del:R:1",
        "5:Del:R:0",
        "2:Ins:R:0",
        "2:Del:M:1",
    ]
    assert [channel.term for channel in order_mutation_channels(sorted(terms))] == terms
    assert order_mutation_channels([*CHANNELS, "total"]) is None


def test_the_spectrum_mirrors_its_match(posterior, catalog):
    topic = posterior.shares.index[1]
    options = {"topics": [topic], "catalog": 10 * catalog.T}
    table = posterior.plot_table("spectrum", **options).set_index("term").loc[CHANNELS]
    partner = posterior.match(catalog)["partner"][topic]
    np.testing.assert_allclose(table["probability"], posterior.topic_word.loc[topic, CHANNELS], rtol=1e-5)
    np.testing.assert_allclose(table["catalog"], catalog.loc[partner])
    assert table["cosine"].min() > 0.95

    own, intervals, mirrored = posterior.plot("spectrum", ax=Figure().add_subplot(), **options).collections
    scale = table[["probability", "high", "catalog"]].max(axis=None)
    np.testing.assert_allclose(scale * get_bar_heights(own), table["probability"], atol=1e-9)
    np.testing.assert_allclose(scale * get_bar_heights(mirrored), -table["catalog"], atol=1e-9)
    assert [to_hex(color) for color in own.get_facecolors()[:48:16]] == ["#03bcee", "#010101", "#e32926"]
    assert (len(intervals.get_segments()) > 48) != isinstance(posterior, ph.ChoquetResult)


def test_exposures_sum_to_each_documents_count(posterior, corpus):
    np.testing.assert_allclose(posterior.plot_table("exposures").sum(axis=1), corpus.lengths, rtol=1e-5)
    np.testing.assert_allclose(posterior.plot_table("exposures", unit="shares").sum(axis=1), 1, rtol=1e-5)
    tops = posterior.plot("exposures", ax=Figure().add_subplot()).patches[-1].get_data().values
    np.testing.assert_allclose(tops, np.sort(corpus.lengths)[::-1], rtol=1e-5)


def test_an_extreme_total_is_clipped_with_a_note():
    ax = plot_exposures(pd.DataFrame({"a": [10] * 11 + [5000]}), ax=Figure().add_subplot())
    assert ax.get_ylim() == (0, 20) and "5,000" in ax.get_title("right")


def test_the_report_of_mutations_has_spectra_and_exposures(corpus, catalog, tmp_path):
    page = ph.maximum_likelihood(corpus, 2, seed=0).report(tmp_path / "report.html", catalog=catalog)
    assert re.findall("<h2>(.*?)<", page.read_text("utf-8"))[1:4] == ["Matches", "Spectra", "Exposures"]


def test_other_vocabularies_keep_their_order_up_to_a_limit():
    result = awkward.result()
    assert len(result.plot("spectrum", topics=0, ax=Figure().add_subplot()).get_xticks()) == 120
    assert result.plot_table("spectrum", topics=0)["term"].tolist() == result.corpus.terms.tolist()
    with pytest.raises(ValueError, match="at most 200 terms"):
        ph.maximum_likelihood(np.ones((2, 201), int), 1, seed=0).plot_table("spectrum")
    with pytest.raises(ValueError, match="unit must be"):
        result.plot_table("exposures", unit="percent")
