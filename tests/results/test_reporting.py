import base64
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import ppl_hdp as ph
from ppl_hdp.results.reporting import tables
from ppl_hdp.results.reporting.pages import build_notebook_page
from ppl_hdp.results.reporting.topics import build_topic_details
from tests.report import awkward


def read_headings(path):
    return re.findall(r"<h2>(.*?)</h2>", path.read_text("utf-8"))


def test_the_report_holds_every_section_and_needs_nothing_outside_it(tmp_path):
    result = awkward.result()
    path = result.report(tmp_path / "report.html", by=["side", "year"], title="<A & B>", fine=True)
    assert [name for name in read_headings(path) if name != "Documents"] == [
        *("Topics", "By side", "By year", "Topic map"),
        *("Quantile summary", "Chains", "Predictive checks", "Fit of each document", "Settings"),
    ]
    page = path.read_text("utf-8")
    assert "<h1>&lt;A &amp; B&gt;</h1>" in page and page.count("<script>") == 1
    assert all(re.match("#|data:", address) for address in re.findall(r'(?:src|href)="(.*?)"', page))
    downloads = [base64.b64decode(data).decode() for data in re.findall(r'text/csv;.*?,(.*?)"', page)]
    assert "'=1+1" in downloads[0]
    for attribute in ("download", "id"):
        names = re.findall(f' {attribute}="(.*?)"', page)
        assert len(set(names)) == len(names) > 10
    assert not any(re.search(r'(^|,)"?=', text, re.MULTILINE) for text in downloads)


@pytest.mark.filterwarnings("error::RuntimeWarning", "error:.*(singular|layout|legend):UserWarning")
@pytest.mark.parametrize(
    ("model", "counts", "chains", "draws"),
    [
        (ph.Admixture(1, alpha=1.0, beta=1.0), [[3]], 1, 1),
        (ph.Admixture(3, alpha=1.0, beta=1.0), [[30, 0, 1], [0, 0, 0], [0, 30, 1], [1, 0, 30]], 2, 5),
    ],
)
def test_the_smallest_fits_have_reports(tmp_path, model, counts, chains, draws):
    result = ph.fit(model, np.array(counts), chains=chains, warmup=10, draws=draws, seed=0, progress=False)
    page = result.report(tmp_path / "report.html").read_text("utf-8")
    assert "<strong>Verdict: unreliable</strong>" in page
    assert not re.search(r">[^<]*\bnan\b[^<]*</(td|dd|li|small)>", page)


def test_a_notebook_shows_the_first_topics_without_scripts():
    cell = awkward.result()._repr_html_()
    assert "Verdict" in cell and cell.count("<tbody") == 15
    assert "<script" not in cell and "&lt;script&gt;" in cell and "mathjax_ignore" in cell


def test_plots_draw_their_tables():
    result = awkward.result()

    def draw(kind, **options):
        return result.plot(kind, ax=Figure().add_subplot(), **options)

    assert [bar.get_width() for bar in draw("shares", top=4).patches] == result.shares.head(4).tolist()
    alpha = result.trace["posterior"]["alpha"].to_numpy()
    np.testing.assert_allclose([line.get_ydata() for line in draw("trace", quantity="alpha").lines], alpha)
    np.testing.assert_allclose(
        draw("map", top=6).collections[0].get_offsets(), result.plot_table("map", top=6)[["x", "y"]]
    )
    assert result.plot_table("ranks").sum().tolist() == [60, 60]
    assert [label.get_text() for label in draw("documents", by="side").get_xticklabels()] == awkward.GROUPS
    assert draw("prevalence", by=result.corpus.metadata["year"]).get_xlabel() == "year"
    assert draw("sizes").get_xscale() == "log" and len(draw("checks").get_yticks()) == len(
        result.predictive_checks()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.plot("pie"), "no plot 'pie'; choose from shares"),
        (lambda result: result.plot("prevalence"), "needs by="),
        (lambda result: result.plot_table("trace", quantity="x"), "no quantity 'x'"),
        (lambda result: result.report("unused.html", by="party"), "column 'party'.*'side', 'year'"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(awkward.result())


def test_topics_of_single_terms_are_explained():
    counts = np.tile(200 * np.eye(12, dtype=int), (3, 1))
    result = ph.fit(ph.Admixture(12), counts, chains=1, draws=10, seed=0, progress=False)
    assert "single terms" in result._repr_html_() and "(100%)" in result._repr_html_()
    assert tables.build_reading_notes(awkward.result()) == []


def test_a_topics_own_commonest_term_is_its_most_distinctive():
    _, distinctive, _ = build_topic_details(awkward.result(), pd.Index([0]), 1)[0]
    assert distinctive.entries[0].text == awkward.result().topic_word.loc[0].idxmax()


def test_the_headline_counts_the_rows_of_the_table():
    result = awkward.result()
    facts = build_notebook_page(result).facts
    major = result.diagnose().topics.query("share >= 0.002")
    assert facts["topics"] == str(len(result.topics()))
    assert f"{major['reproducible'].sum()} of {len(major)}" in facts.values()


def test_a_theme_has_one_color_in_all_plots_and_keeps_it_when_others_are_dropped():
    themes = awkward.result().themes(6)
    edited = themes.drop([0])
    expected = themes.plot_table("shares")["color"].drop(0).tolist()

    def draw(kind):
        return edited.plot(kind, ax=Figure().add_subplot())

    assert len(set(expected)) == 5
    assert [to_hex(bar.get_edgecolor()) for bar in draw("shares").patches] == expected
    for kind in ("documents", "exposures"):
        bands = sorted(draw(kind).patches, key=lambda band: band.get_label())
        assert [to_hex(band.get_edgecolor()) for band in bands] == expected
    assert list(map(to_hex, draw("tree").collections[0].get_edgecolors())) == expected
    discs = pd.Series(
        map(to_hex, draw("map").collections[0].get_edgecolors()), edited.plot_table("map").index
    )
    assert discs.sort_index().tolist() == expected
    assert f"--color:{expected[0]}" in edited._repr_html_()


def test_the_tree_plot_has_the_merges_of_the_themes():
    themes = awkward.result().themes(6)
    nodes = themes.plot_table("tree")
    for merge in themes.tree.itertuples():
        assert set(nodes.index[nodes["parent"] == 6 + merge.Index]) == {merge.left, merge.right}
        assert nodes["distance"][6 + merge.Index] == pytest.approx(merge.distance)
        assert np.ptp(nodes["position"][merge.themes]) == merge.size - 1  # no branches cross
    assert len(themes.plot("tree", top=1, ax=Figure().add_subplot()).get_yticks()) == 1


def test_components_of_many_terms_show_their_probabilities():
    counts = np.tile(np.arange(40, 0, -1), (3, 1))
    assert "(4.9%), " in ph.maximum_likelihood(counts, 1, seed=0)._repr_html_()


@pytest.mark.parametrize("method", ["sampling", "choquet", "maximum likelihood"])
def test_a_report_shows_no_unnamed_metadata_and_no_contact_details(tmp_path, method):
    rows = range(24)
    texts = [
        f"{('cats purr', 'dogs bark')[row % 2]}, call 020 7946 0{row:03} or a{row}@example.org"
        for row in rows
    ]
    columns = {"salary": [51_300 + 7 * row for row in rows], "office": ["Lund", "Graz"] * 12}
    metadata = pd.DataFrame(columns | {"shift": ["early", "late"] * 12})
    corpus = ph.Corpus.from_texts(texts, metadata, verbose=False)
    corpus = corpus.replace(
        documents=[f"p{row}@example.com" for row in rows], metadata=metadata.to_dict("list")
    )
    posterior = ph.maximum_likelihood(corpus, 2, seed=0)
    if method != "maximum likelihood":
        model = ph.Admixture(2) if method == "sampling" else ph.Choquet(posterior)
        posterior = ph.fit(model, corpus, warmup=10, draws=10, seed=0, progress=False)
    page = posterior.report(tmp_path / "report.html", by="shift").read_text("utf-8")
    text = "".join(base64.b64decode(data).decode() for data in re.findall(r'base64,(.*?)"', page))
    text += re.sub(r'base64,.*?"', "", page)
    assert "By shift" in text and "cats purr" in text
    assert not re.search(r"@example|7946 0|salary|Lund|51,3\d\d", text)
