import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy
from scipy.stats import chi2_contingency

import ppl_hdp as ph
from ppl_hdp.inference.em.optimizer import Factors
from ppl_hdp.selection.richest_cheap import search
from ppl_hdp.selection.richest_cheap.pruning import drop_cheapest
from tests.support import recovery_error


def planted(size, terms, length=200, concentration=None, seed=0):
    rng = np.random.default_rng(seed)
    components = 0.7 * rng.dirichlet(np.full(terms, 0.2), size) + 0.3 * np.eye(size, terms)
    rows = rng.dirichlet(np.full(size, 0.5), 200) @ components
    rows = rows if concentration is None else rng.gamma(concentration * rows)
    return rng.multinomial(length, rows / rows.sum(axis=1, keepdims=True)), components


def choose(counts, max_components=10, **options):
    return ph.richest_cheap_model(counts, max_components, **{"seed": 0, "progress": False, **options})


@pytest.fixture(scope="module")
def model():
    return choose(planted(4, 40)[0])


@pytest.mark.parametrize(
    ("size", "terms", "length"),
    [(1, 5, 200), (1, 300, 200), (2, 5, 200), (4, 30, 40), (7, 300, 200), (3, 20, 10**7)],
)
def test_finds_the_planted_components(size, terms, length):
    counts, truth = planted(size, terms, length)
    model = choose(counts)
    assert model.num_components == size
    assert not model.at_max_components
    assert recovery_error(truth, model.components).max() < 0.2


@pytest.mark.parametrize("length", [1000, 10**7])
def test_as_many_components_as_terms_are_found_and_qualified(length):
    model = choose(planted(4, 4, length)[0])
    assert model.num_components == len(model.path) == 4
    assert "cannot be identified" in repr(model)


def test_overdispersion_is_not_taken_for_components(model):
    overdispersed = choose(planted(3, 100, concentration=50)[0])
    assert overdispersed.num_components == 3
    assert overdispersed.path["multinomial_loss"].idxmin() > 6
    assert overdispersed.overdispersed
    assert not model.overdispersed


def simulate_small_table(seed, size, concentration=None):
    """Six documents of 2,000 tokens on `size` overlapping components, one of them in a single document."""
    rng = np.random.default_rng(seed)
    rows = (0.12 * np.eye(size, 6) + 0.88 / 6)[[size - 1, 0, 0, 0, size - 2, size - 2]]
    rows = rows if concentration is None else rng.gamma(concentration * rows)
    return rng.multinomial(2000, rows / rows.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("size", [2, 3])
def test_g2_finds_the_size_of_a_table_with_few_documents(size):
    sizes = [choose(simulate_small_table(seed, size), seed=seed).num_components for seed in range(10)]
    assert sizes.count(size) >= 9


def test_g2_does_not_add_components_for_overdispersion():
    models = [choose(simulate_small_table(seed, 2, concentration=500), seed=seed) for seed in range(10)]
    assert sum(model.path.attrs["chosen_by_g2"] and model.num_components > 2 for model in models) <= 1


def test_a_size_chosen_by_g2_is_explained_reported_and_saved(tmp_path):
    model = choose(simulate_small_table(0, 3))
    assert f"G² test accepts: {model.path['g2'][3]:.1f} on 9 degrees of freedom" in repr(model)
    assert ">AIC<" in model.report(tmp_path / "report.html").read_text("utf-8")
    loaded = ph.load(model.save(tmp_path / "model.nc"))
    pd.testing.assert_frame_equal(loaded.path, model.path)


def test_the_path_has_g2_where_the_chi_square_limit_applies(model):
    counts = simulate_small_table(0, 3)
    small = choose(counts)
    independence = chi2_contingency(counts, lambda_="log-likelihood")
    expected = [independence.statistic, independence.dof, independence.statistic - 2 * independence.dof]
    assert small.path.loc[1, ["g2", "df", "aic"]].tolist() == pytest.approx(expected, abs=0.01)
    assert small.path["df"].tolist() == [25, 16, 9, 4, 1, 0]
    saturated = xlogy(counts, counts / 2000).sum()
    chosen_g2 = small.path["g2"][small.num_components]
    assert chosen_g2 == pytest.approx(2 * (saturated - small.log_likelihood), abs=0.05)
    assert "g2" not in model.path


def test_says_when_it_is_at_the_limit():
    model = choose(planted(6, 40)[0], 3)
    assert model.at_max_components
    assert "max_components=3" in repr(model)


def test_a_tolerance_trades_loss_for_size(model):
    excess = model.path["excess"]
    assert model.path.index[model.path["chosen"]].tolist() == [4]
    assert excess[1] > excess[2] > excess[3] > excess[4]
    cheaper = model.select(tolerance=excess[2] * 1.01)
    assert cheaper.num_components == cheaper.path["chosen"].idxmax() == 2
    assert cheaper.log_likelihood < model.log_likelihood < model.select(6).log_likelihood
    direct = choose(model.corpus, tolerance=excess[2] * 1.01, threads=1)
    pd.testing.assert_frame_equal(direct.weights, cheaper.weights)


def test_a_path_too_large_to_keep_gives_the_same_answer(model, monkeypatch):
    monkeypatch.setattr(search, "_MAX_PATH_BYTES", 12_000)
    assert choose(model.corpus).log_likelihood == pytest.approx(model.log_likelihood, abs=10)


def test_weights_are_the_choquet_measures_of_the_fitted_documents(model):
    fitted = model.weights @ model.components
    np.testing.assert_allclose(
        ph.geometry.choquet_measure(fitted, model.components), model.weights, atol=1e-8
    )
    cells = model.corpus.counts.tocoo()
    assert model.log_likelihood == pytest.approx(cells.data @ np.log(fitted.to_numpy()[cells.row, cells.col]))
    assert model.shares.is_monotonic_decreasing


def test_pruning_drops_an_inner_component_without_changing_the_fit():
    rng = np.random.default_rng(0)
    outer = rng.dirichlet(np.ones(8), 3)
    factors = Factors(rng.dirichlet([5, 1, 1, 1], 10), np.vstack([[0.2, 0.3, 0.5] @ outer, outer]))
    smaller = drop_cheapest(factors, np.ones(10))
    np.testing.assert_array_equal(smaller.components, outer)
    np.testing.assert_allclose(smaller.weights @ outer, factors.weights @ factors.components, atol=1e-6)


def test_the_hull_method_counts_extreme_points_and_refits():
    counts, _ = planted(2, 30)
    line = choose(counts, 8, method="hull", dims=1)
    assert (line.num_components, line.path) == (2, None)
    assert line.log_likelihood == pytest.approx(
        ph.maximum_likelihood(counts, 2, seed=0).log_likelihood, abs=5
    )
    assert choose(counts, 8, method="hull", dims=7).at_max_components


def test_empty_documents_and_unused_terms_keep_their_indices():
    counts = np.insert(np.insert(planted(2, 6)[0], 3, 0, axis=0), 1, 0, axis=1)
    model = choose(counts)
    assert (model.weights.shape, model.components.shape) == ((201, 2), (2, 7))
    np.testing.assert_allclose(model.weights.iloc[3], model.shares)
    assert (model.components.iloc[:, 1] == 0).all()
    assert choose([[30, 20, 10]]).num_components == choose([[30], [20]]).num_components == 1


@pytest.mark.parametrize(
    "options",
    [
        {"max_components": 0},
        {"max_components": 10**6},
        {"method": "pca"},
        {"tolerance": -1},
        {"dims": 3},
        {"seed": -1},
        {"threads": 0},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        choose([[30, 20], [1, 9]], **options)


def test_too_few_tokens_are_refused():
    with pytest.raises(ValueError, match="too few"):
        choose([[1, 0]])
