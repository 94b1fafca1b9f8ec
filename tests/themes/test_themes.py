import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.cluster.hierarchy import is_valid_linkage

import ppl_hdp as ph
from ppl_hdp.themes.partition import partition_documents
from tests.diagnostics import simulated
from tests.support import planted, recovery_error

QUICK = {"chains": 2, "warmup": 100, "draws": 60, "progress": False}
SUBJECTS = 4
TERMS_PER_SUBJECT = 150


def build_subject_corpus():
    """Like real text: four subjects of many small stories each, and filler terms in every document."""
    rng = np.random.default_rng(0)
    subjects = np.arange(320) % SUBJECTS
    rows = np.zeros((len(subjects), SUBJECTS + 1, TERMS_PER_SUBJECT))
    common = rng.dirichlet(np.ones(TERMS_PER_SUBJECT), SUBJECTS + 1)
    for row, subject in zip(rows, subjects, strict=True):
        filler = rng.uniform(0.1, 0.5)
        row[subject] = (1 - filler) * rng.dirichlet(15 * common[subject])
        row[-1] = filler * common[-1]
    counts = rng.multinomial(60, rows.reshape(len(subjects), -1))
    return ph.Corpus(counts, metadata={"subject": subjects}, excerpts=[f"text {row}" for row in range(320)])


@pytest.fixture(scope="module")
def fits():
    return [ph.fit(ph.HDP(), build_subject_corpus(), seed=seed, **QUICK) for seed in range(2)]


def find_subjects(themes):
    by_subject = themes.topic_word.to_numpy().reshape(-1, SUBJECTS + 1, TERMS_PER_SUBJECT).sum(2)
    return by_subject[:, :SUBJECTS].argmax(1)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("model", "size"), [(ph.HDP(), 1), (ph.Admixture(4), 1), (ph.HDP(), 6)])
def test_the_default_number_is_the_planted_one(model, size, seed):
    counts, truth = planted(size, 150, 200, 80, seed)
    themes = ph.fit(model, counts, seed=seed, **QUICK).themes()
    assert len(themes.topics()) == size
    assert recovery_error(truth, themes.topic_word).max() < 0.2


def test_themes_of_agreeing_chains_are_their_own_draws():
    result = simulated.result()
    themes = result.themes()
    pd.testing.assert_frame_equal(themes.topics().iloc[:, :3], result.topics().iloc[:, :3], atol=0.003)
    assert themes.members.tolist() == [0, 1, 2] and (themes.topics()["agreement"] > 0.95).all()
    fewer = result.themes(2)
    np.testing.assert_allclose(fewer.doc_topic, themes.doc_topic.T.groupby(fewer.members).sum().T)
    with pytest.raises(ValueError, match="only 3 topics"):
        result.themes(4)


def test_a_chain_in_another_mode_lowers_the_agreement_and_widens_the_intervals():
    plain = simulated.result().themes().topics()
    chains = [
        *simulated.chains(3),
        simulated.shifted(simulated.chain(3, by_document=True), "log_predictive", -1),
    ]
    mixed = simulated.result(chains).themes(3).topics()
    assert (mixed["agreement"] < plain["agreement"] - 0.05).all()
    assert (mixed["high"] - mixed["low"]).sum() > 2 * (plain["high"] - plain["low"]).sum()


def test_many_small_topics_give_the_same_subjects_from_every_seed(fits):
    assert len(fits[0].shares) > 20
    first, second = (result.themes(SUBJECTS) for result in fits)
    subjects = fits[0].corpus.metadata["subject"]
    assert (find_subjects(first)[first.doc_topic.idxmax(axis=1)] == subjects).all()
    assert first.match(second)["cosine"].min() > 0.99
    assert first.topics()["recurrence"].between(0.5, first.topics()["agreement"]).all()
    np.testing.assert_allclose(first.transform(fits[0].corpus), first.doc_topic, atol=0.005)
    assert first.typical_documents(1)["excerpt"].str.startswith("text ").all()
    own_subjects = find_subjects(fits[0])
    specific = fits[0].topic_word.iloc[:, -TERMS_PER_SUBJECT:].sum(axis=1) < 0.2
    assert (find_subjects(first)[first.members] == own_subjects)[specific].mean() > 0.95


def test_long_documents_that_differ_in_few_dimensions_get_few_clusters():
    counts = planted(4, 400, 300, 2000, seed=0)[0]
    # The counts' square roots are not linear in the proportions, which adds dimensions.
    assert 4 <= partition_documents(counts, 30, may_reduce=True).cluster_count < 15
    assert len(set(partition_documents(counts, 30).clusters)) == 30


def test_themes_do_not_depend_on_threads(fits):
    one, many = (ph.Result(fits[0]._run).themes(5, threads=threads) for threads in (1, 3))
    pd.testing.assert_frame_equal(one.doc_topic, many.doc_topic, check_exact=True)


def test_filler_is_flagged_and_comes_last():
    from ppl_hdp.posterior.modes import Mode
    from ppl_hdp.themes.quality import find_filler

    proportions = np.column_stack([np.full(40, 0.3), 0.7 * np.eye(4)[np.arange(40) % 4]])
    mode = Mode.from_probabilities(proportions, np.eye(5), np.full(40, 50.0))
    assert find_filler(mode).tolist() == [True, False, False, False, False]
    assert not find_filler(mode.regroup(sp.csr_matrix(np.eye(5)[1:]), np.full(40, 50.0))).any()


def test_names_and_colors_follow_a_theme_across_sizes_and_fits(fits):
    themes = fits[0].themes(SUBJECTS)
    named = themes.rename(
        {topic: f"subject {subject}" for topic, subject in enumerate(find_subjects(themes))}
    )
    colors = {group.name: group.color for group in named._grouping.values()}
    for other in (named.themes(6), fits[1].themes(5).align(named)):
        groups = list(other._grouping.values())
        assert {group.name: group.color for group in groups if group.name} == colors
        assert len({group.color for group in groups}) == len(groups)
        for group, subject in zip(groups, find_subjects(other), strict=True):
            assert group.name in (None, f"subject {subject}")


def test_the_tree_joins_themes_of_one_subject_first(fits):
    themes = fits[0].themes(6)
    tree = themes.tree
    assert is_valid_linkage(tree.iloc[:, :4].to_numpy(float))
    assert len(set(find_subjects(themes)[tree["themes"][0]])) == 1
    assert themes.merge(tree["themes"].iloc[-1]).shares.tolist() == [pytest.approx(1)]


def test_themes_are_saved_with_their_fit_and_their_edits(fits, tmp_path):
    themes = fits[0].themes(6).rename({0: "Economy"}).merge([3, 4]).drop([1])
    loaded = ph.load(themes.save(tmp_path / "themes.nc"))
    assert loaded.shares.index.tolist() == [0, 2, 3, 5] and set(loaded.members) <= {0, 2, 3, 5}
    pd.testing.assert_frame_equal(loaded.topics(), themes.topics())
    pd.testing.assert_series_equal(loaded.members, themes.members)
    pd.testing.assert_frame_equal(loaded.result.topics(), fits[0].topics())
    assert "Economy" in loaded.report(tmp_path / "themes.html", by="subject").read_text("utf-8")


@pytest.mark.parametrize("counts", [[[3, 1, 2]], [[4], [2]], [[1]], [[0, 0, 0], [9, 0, 1], [0, 0, 15]]])
@pytest.mark.filterwarnings("error")
def test_the_smallest_corpora_have_themes(counts):
    result = ph.fit(ph.HDP(), np.array(counts), chains=2, warmup=10, draws=8, seed=0, progress=False)
    for themes in (result.themes(), result.themes(len(result.shares))):
        assert themes.topics()["share"].sum() == pytest.approx(1)
        np.testing.assert_allclose(themes.transform(np.array(counts)).sum(axis=1), 1)


def test_a_fit_leads_with_its_default_themes_and_keeps_them_when_saved(fits, tmp_path, monkeypatch):
    themes = fits[0].themes()
    assert len(themes.shares) < len(fits[0].shares)
    page = fits[0].report(tmp_path / "report.html").read_text("utf-8")
    assert "<h1>Themes</h1>" in page and "<h2>Fine topics</h2>" in page
    monkeypatch.setattr("ppl_hdp.results.result.find_themes", None)
    loaded = ph.load(fits[0].save(tmp_path / "fit.nc"))
    assert isinstance(loaded, ph.Result)
    pd.testing.assert_frame_equal(loaded.themes().topics(), themes.topics())
