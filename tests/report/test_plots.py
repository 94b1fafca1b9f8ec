from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

from ppl_hdp.report import plots
from ppl_hdp.report.cells import format_cell, format_percent, shorten_labels
from ppl_hdp.report.chain_plots import build_rank_table
from ppl_hdp.report.layout import compute_map_layout
from ppl_hdp.report.prevalence_plots import select_distinctive_topics
from ppl_hdp.report.style import render_svg

AWKWARD = ["<script>", "$x$", "=1+1", r"$\bad{$", "_under", "日本語", "a\x00b"]


def get_drawn_text(draw, table, **options):
    svg, _ = render_svg(draw, table, None, options)
    return " | ".join(node.text or "" for node in ElementTree.fromstring(svg).findall(".//{*}text"))


def build_prevalence(groups, values):
    """values is (group, topic)."""
    table = pd.DataFrame(values, index=pd.Index(groups, name="group")).rename_axis(columns="topic")
    table = table.stack().rename("prevalence").reset_index()
    words = [AWKWARD[topic % len(AWKWARD)] for topic in table["topic"]]
    low, high = 0.95 * table["prevalence"], 1.05 * table["prevalence"]
    return table.assign(low=low, high=high, se=0.001, documents=10, top_words=words)


def test_terms_stay_text_in_plots_of_topics():
    shares = np.full(len(AWKWARD), 0.1)
    topics = pd.DataFrame({"share": shares, "low": shares, "high": shares, "top_words": AWKWARD})
    topics = topics.assign(x=0.0, y=np.linspace(-1, 1, len(topics)))
    for draw in (plots.plot_shares, plots.plot_topic_map):
        text = get_drawn_text(draw, topics)
        assert all(term in text for term in [*AWKWARD[:-1], "a b"])


@pytest.mark.parametrize("groups", [["$a$", "_b"], ["$a$", "_b", "c", "d", "e"]])
def test_groups_stay_text(groups):
    table = build_prevalence(groups, np.random.default_rng(0).dirichlet(np.ones(3), len(groups)))
    text = get_drawn_text(plots.plot_prevalence, table, by="$by$")
    assert all(label in text for label in [*groups, "$by$", "<script>", "$x$"])


def test_dates_and_a_missing_group_draw_as_lines():
    table = build_prevalence(["a", "b", "c", "(missing)"], [[0.9, 0.1], [0.2, 0.8], [0.3, 0.7], [0.5, 0.5]])
    table["position"] = pd.to_datetime(["2001-01-01", "2005-01-01", "2006-01-01", None]).repeat(2)
    ax = plots.plot_prevalence(table, ax=Figure().add_subplot())
    assert [line.get_ydata().tolist() for line in ax.lines] == [[0.9, 0.2, 0.3], [0.1, 0.8, 0.7]]


def test_every_group_gets_its_own_topic_before_any_gets_two():
    values = [[0.3, 0.35, 0.35, 0, 0], [0.3, 0, 0, 0.35, 0.35], [0.32, 0.17, 0.17, 0.17, 0.17]]
    values = np.column_stack([values, [0, 0, 0.05]])
    chosen = select_distinctive_topics(build_prevalence(["a", "b", "c"], values), 3)
    assert chosen[0] in (1, 2) and chosen[1] in (3, 4) and chosen[2] == 5


def test_wide_intervals_do_not_make_a_negligible_topic_the_telling_one():
    table = build_prevalence(["a", "b"], [[0.6, 0.4, 1e-6], [0.4, 0.6, 2e-6]])
    assert select_distinctive_topics(table.assign(low=table["prevalence"] / 2), 2) == [0, 1]


def test_ranks_separate_chains_that_are_apart_but_not_tied_ones():
    apart = build_rank_table(np.arange(400.0).reshape(2, 200), bins=4)
    assert apart.to_numpy().T.tolist() == [[100, 100, 0, 0], [0, 0, 100, 100]]
    assert build_rank_table(np.ones((2, 2000)), bins=4).to_numpy().min() > 430


@pytest.mark.parametrize("seed", range(3))
def test_the_map_keeps_clusters_together_in_many_dimensions(seed):
    generator = np.random.default_rng(seed)
    cluster = np.arange(40) % 8
    points = generator.normal(size=(8, 200))[cluster] + generator.normal(size=(40, 200))
    layout = compute_map_layout(pd.DataFrame(cdist(points, points))).to_numpy()
    nearest = (cdist(layout, layout) + 9 * np.eye(40)).argmin(axis=1)
    assert np.mean(cluster[nearest] == cluster) > 0.8
    assert np.abs(layout).max() <= 1 + 1e-9


@pytest.mark.parametrize("size", [1, 2, 3, 6])
def test_the_map_places_identical_topics(size):
    assert np.isfinite(compute_map_layout(pd.DataFrame(np.zeros((size, size)))).to_numpy()).all()


def test_the_comparison_shows_two_standard_errors_and_leaves_out_the_baseline():
    table = pd.DataFrame({"elpd_diff": [0, -10, -900], "dse": [0, 3, 40]}, index=["a", "$b$", "unigram"])
    ax = plots.plot_comparison(table, ax=Figure().add_subplot())
    assert [bar[:, 0].tolist() for bar in ax.collections[0].get_segments()] == [[0, 0], [-16, -4]]
    assert "unigram" in get_drawn_text(plots.plot_comparison, table, baseline=True)


def test_numbers_read_well():
    assert [format_percent(x) for x in (0, 1e-9, 0.00042, 0.0042, 0.42)] == [
        "0%",
        "<0.001%",
        "0.042%",
        "0.42%",
        "42.0%",
    ]
    values = (1990, 435838, 0.12345, -2.5e6, np.nan, None, True)
    assert [format_cell(x) for x in values] == ["1990", "435,838", "0.123", "-2,500,000", "–", "–", "yes"]


@pytest.mark.parametrize("count", [2, 5])
def test_long_group_names_show_where_they_differ(count):
    endings = ["placebo", "treatment", "leaflet", "letter", "visit"][:count]
    groups = [f"Respondents who were assigned to receive the {ending}" for ending in endings]
    table = build_prevalence(groups, np.random.default_rng(0).dirichlet(np.ones(3), count))
    documents = get_drawn_text(plots.plot_documents, pd.DataFrame(np.eye(count)), groups=pd.Series(groups))
    for text in (get_drawn_text(plots.plot_prevalence, table), documents):
        assert all(ending in text for ending in endings)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("ab ", max_size=12).map(lambda end: 20 * "a" + end), unique=True, max_size=6))
def test_shortened_labels_stay_distinct(labels):
    shortened = shorten_labels(labels, 16)
    assert len(set(shortened)) == len(labels) and all(len(label) <= 20 for label in shortened)


def test_disputed_topics_are_not_drawn_as_agreed():
    topics = pd.DataFrame({"tokens": [9, 7, 8], "share": 0.3, "low": 0.2, "high": 0.4, "label": list("abc")})
    topics["reproducible"] = [True, False, False]
    ax = plots.plot_shares(topics, ax=Figure().add_subplot())
    assert [bar.get_facecolor() == (1, 1, 1, 1) for bar in ax.patches] == [False, True, True]
    assert [label.get_text() for label in ax.get_yticklabels()][:2] == ["0: a", "1: b (disputed)"]
    curves = plots.plot_sizes(topics, ax=Figure().add_subplot()).lines
    assert {curve.get_label(): curve.get_ydata().tolist() for curve in curves} == {
        "chains agree (1)": [9],
        "chains disagree (2)": [8, 7],
    }
