"""The public calls on genotypes. No test here may expand the packed counts."""

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from ppl_hdp.cli.app import main
from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.posterior.loci import remove_locus_shrinkage
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.report.ancestry_plots import align_colors
from tests.genotypes.simulated import (
    draw_frequencies,
    pack_dense,
    simulate_counts,
    simulate_snps,
    write_plink,
)
from tests.support import assert_mean_close

QUICK = {"chains": 2, "warmup": 20, "draws": 60, "seed": 0, "progress": False}


@pytest.fixture(autouse=True)
def forbid_expansion(monkeypatch):
    monkeypatch.setattr(Genotypes, "to_sparse", lambda self: pytest.fail("the genotypes were expanded"))


@pytest.fixture(scope="module")
def simulation():
    return simulate_snps(0)


@pytest.fixture(scope="module")
def bed(simulation, tmp_path_factory):
    return write_plink(tmp_path_factory.mktemp("plink") / "data.bed", simulation.dosages)


@pytest.fixture(scope="module")
def corpus(bed, simulation):
    populations = pd.DataFrame({"population": [f"<P{index}>" for index in simulation.proportions.argmax(1)]})
    return ph.read_corpus(bed, metadata=populations, verbose=False)


@pytest.fixture(scope="module")
def result(corpus):
    return ph.fit(ph.Admixture(3), corpus, **QUICK)


@pytest.fixture(scope="module")
def point_fit(corpus):
    return ph.maximum_likelihood(corpus, 3, seed=0)


def match_components(fit, truth):
    return (truth.T @ fit.doc_topic.to_numpy()).argmax(1)


def test_log_likelihood_is_binomial(point_fit, simulation):
    predicted = point_fit.weights.to_numpy() @ point_fit.components.to_numpy()[:, ::2]
    terms = simulation.dosages * np.log(predicted) + (2 - simulation.dosages) * np.log1p(-predicted)
    assert point_fit.log_likelihood == pytest.approx(np.nansum(terms), abs=0.05)
    assert point_fit.transform(point_fit.corpus).to_numpy() == pytest.approx(
        point_fit.weights.to_numpy(), abs=0.01
    )


def test_intervals_cover_the_truth(result, simulation):
    order = match_components(result, simulation.proportions)
    table = result.proportions(top=None)
    low, high = (
        table.pivot(index="document", columns="topic", values=end).loc[result.corpus.documents, order]
        for end in ("low", "high")
    )
    assert 0.8 < ((low <= simulation.proportions) & (simulation.proportions <= high)).to_numpy().mean() < 0.97
    alleles = result.top_words(400, method="probability").query("term.str.endswith(':A')")
    truth = simulation.frequencies[
        np.argsort(order)[alleles["topic"]], result.corpus.terms.get_indexer(alleles["term"]) // 2
    ]
    assert 0.8 < ((alleles["low"] <= truth) & (truth <= alleles["high"])).mean() < 0.97
    assert result.diagnose().verdict != "unreliable"
    assert not result.predictive_checks()["misfit"].any()


def test_every_posterior_has_one_simplex_a_locus(result, point_fit, tmp_path):
    summary = ph.load(result.save(tmp_path / "summary.nc", documents=False))
    new = result.corpus[:5]
    for fit in (
        result,
        point_fit,
        summary,
        result.themes(),
        result.themes(2),
        result.merge([0, 1]),
        result.drop(0),
    ):
        for table in (fit.topic_word, fit.predict(new)):
            assert table.T.groupby(fit.corpus.loci).sum().to_numpy() == pytest.approx(1, abs=1e-5)
        assert fit.transform(new).sum(axis=1).to_numpy() == pytest.approx(1)
        assert 0.02 < fit.fst().iloc[0, 1] < 0.5
        assert 0 < fit.topic_distances().iloc[0, 1] < 0.5
    assert summary.transform(new).to_numpy() == pytest.approx(result.transform(new).to_numpy(), abs=1e-4)
    assert result.topics()["tokens"].sum() == pytest.approx(result.corpus.num_tokens)


def test_a_saved_fit_continues_with_the_same_draws(corpus, tmp_path):
    options = QUICK | {"warmup": 3, "initial_topics": 3}
    whole = ph.fit(ph.HDP(), corpus, **options | {"draws": 8}, threads=1)
    part = ph.load(ph.fit(ph.HDP(), corpus, **options | {"draws": 4}).save(tmp_path / "fit.nc"))
    assert part.corpus.has_same_counts(corpus) and part.corpus.loci.equals(corpus.loci)
    assert [chain.scalars for chain in part.extend(4, progress=False).chains] == [
        chain.scalars for chain in whole.chains
    ]


def test_the_size_is_found(corpus):
    model = ph.richest_cheap_model(corpus, seed=0, progress=False)
    assert model.num_components == 3
    assert model.select(2).log_likelihood < model.log_likelihood
    hdp = ph.fit(ph.HDP(), corpus, **QUICK | {"chains": 1, "draws": 10})
    assert hdp.shares[2] > 0.2 and hdp.shares[:3].sum() > 0.97
    models = {"two": ph.Admixture(2), "three": ph.Admixture(3)}
    assert list(ph.compare(models, corpus, **QUICK | {"chains": 1, "draws": 5}).table.index) == [
        "three",
        "two",
        "unigram",
    ]


def test_projection_matches_alleles_by_name(point_fit, simulation, tmp_path):
    dosages = simulation.dosages[:8]
    kept = np.arange(len(dosages.T))[:20:-1]
    swapped = write_plink(tmp_path / "swapped.bed", 2 - dosages[:, kept], kept, alleles="G A")
    with pytest.warns(UserWarning, match=f"Used the {len(kept)} loci"):
        projection = ph.fit(
            ph.Choquet(point_fit.components), ph.read_corpus(swapped), seed=0, draws=100, progress=False
        )
    assert projection.weights.to_numpy() == pytest.approx(point_fit.weights[:8].to_numpy(), abs=0.08)
    loaded = ph.load(projection.save(tmp_path / "projection.nc"))
    assert loaded.intervals().equals(projection.intervals())
    assert loaded.extend(5, progress=False).num_draws == 105
    flipped = ph.read_corpus(write_plink(tmp_path / "flipped.bed", dosages, alleles="T C"))
    with pytest.raises(ValueError, match=r"alleles differ .* opposite strand"):
        ph.fit(ph.Choquet(point_fit), flipped)


def test_multinomial_calls_refuse_genotypes(corpus, result):
    vertices = result.topic_word / result.topic_word.sum(axis=1).to_numpy()[:, None]
    for call in (
        lambda: ph.fit(ph.Choquet(vertices), corpus),
        lambda: ph.fit(ph.HDP(), corpus, sampler="collapsed"),
        lambda: ph.richest_cheap_model(corpus, method="hull", progress=False),
        lambda: ph.fit(ph.HDP(), corpus, backend="jax"),
        lambda: ph.fit(ph.HDP(likelihood="overdispersed"), corpus),
        lambda: result.transform([["a", "b"]]),
        result.topic_quality,
        result.to_pyldavis,
    ):
        with pytest.raises(ValueError, match="genotypes"):
            call()


def test_unshrunk_proportions_are_unbiased_with_missing_calls():
    rng = np.random.default_rng(0)
    frequencies = draw_frequencies(rng, 2, [3] * 12)
    counts = simulate_counts(rng, np.tile([0.9, 0.1], (4000, 1)), frequencies, [3] * 12, [1] * 12)
    counts[:, :15] = 0
    shrunk = Mode.from_probabilities(np.full((4000, 2), 0.5), frequencies, counts.sum(1))
    assert_mean_close(remove_locus_shrinkage(shrunk, pack_dense(counts, [3] * 12)), [0.9, 0.1])


def test_effects_compare_groups(result):
    estimates = result.effects("population").query("term != 'Intercept'")["estimate"]
    assert 0.5 < estimates.max() < 1


def test_colors_follow_components_across_sizes():
    four = np.eye(4).repeat([9, 3, 5, 4], axis=0)
    three = np.column_stack([four[:, 3], four[:, 0] + four[:, 1], four[:, 2]])
    two = np.column_stack([four[:, 2] + four[:, 3], four[:, 0] + four[:, 1]])
    assert [list(each) for each in align_colors([two, three, four])] == [[0, 1], [2, 1, 0], [1, 3, 0, 2]]


def test_report_and_plot_show_the_groups(result, point_fit, tmp_path):
    html = result.report(tmp_path / "report.html", by="population").read_text()
    assert "Ancestry by population" in html and "&lt;P2&gt;" in html and "<P2>" not in html
    ax = ph.plot_ancestry([result, point_fit.merge([0, 1])], "population")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["K = 2", "K = 3"]
    assert sorted(label.get_text() for label in ax.get_xticklabels()) == ["<P0>", "<P1>", "<P2>"]


def test_the_command_writes_q_and_p_files(bed, point_fit, tmp_path):
    arguments = ["ancestry", str(bed), "--components", "3", "--seed", "0", "--prefix", str(tmp_path / "out")]
    with pytest.raises(SystemExit) as exit_info:
        main(arguments)
    assert not exit_info.value.code
    assert np.loadtxt(tmp_path / "out.3.Q") == pytest.approx(point_fit.weights.to_numpy(), abs=1e-6)
    assert np.loadtxt(tmp_path / "out.3.P") == pytest.approx(
        point_fit.components.filter(like=":A").T.to_numpy(), abs=1e-6
    )
    with pytest.raises(SystemExit, match="2"):  # the files exist
        main(arguments)


def test_the_default_command_reports_by_population(bed, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpus.metadata.to_csv("populations.csv", index_label="IID")
    options = "--metadata populations.csv --by population --report out.html --chains 2 --warmup 5 --draws 5"
    with pytest.raises(SystemExit) as exit_info:
        main(["fit", str(bed), *options.split()])
    assert not exit_info.value.code
    assert "Ancestry by population" in (tmp_path / "out.html").read_text()
