import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import gammaln

import ppl_hdp as ph
from ppl_hdp.posterior.marginal import estimate_log_marginals
from tests.support import assert_mean_close, planted

VERTICES = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]])


def fit(model, counts, **options):
    return ph.fit(model, counts, seed=0, progress=False, **options)


def enumerate_marginal(prior, counts):
    """Over every assignment of the tokens."""
    terms = np.repeat(np.arange(3), counts)
    labels = np.array(list(itertools.product(range(3), repeat=len(terms))))
    shapes = prior + (labels[..., None] == np.arange(3)).sum(1)
    logs = np.log(VERTICES[labels, terms]).sum(1) + (gammaln(shapes) - gammaln(prior)).sum(1)
    logs += gammaln(prior.sum()) - gammaln(prior.sum() + len(terms))
    return np.exp(logs + gammaln(len(terms) + 1) - gammaln(np.add(counts, 1)).sum()).sum()


def estimate_copies(components, prior, counts):
    table = sp.csr_matrix([counts] * 400)
    return estimate_log_marginals(np.random.default_rng(0), components, prior, table)


@pytest.mark.parametrize("prior", [[1, 1, 1], [0.02, 0.5, 3], [1e-9, 0.05, 0.05]])
def test_the_marginal_likelihood_matches_enumeration(prior):
    estimates = estimate_copies(VERTICES, np.array(prior, float), [4, 3, 2])
    ratios = np.exp(estimates.log_likelihoods) / enumerate_marginal(np.array(prior), [4, 3, 2])
    assert_mean_close(ratios, 1, min_effective_draws=100)
    assert ratios.std() < 0.15


def test_the_marginal_likelihood_of_a_million_tokens_is_the_priors_density():
    counts = np.round(1e6 * np.array([0.5, 0.3, 0.2]) @ VERTICES).astype(int)
    expected = np.log(2 / abs(np.linalg.det(VERTICES)) / (1e6 + 1) / (1e6 + 2))
    estimates = estimate_copies(VERTICES, np.ones(3), counts)
    assert_mean_close(np.exp(estimates.log_likelihoods - expected), 1, min_effective_draws=100)
    assert estimates.variances.mean() < 0.05


def test_arviz_compares_models_and_plots_replicates():
    import arviz as az

    counts, _ = planted(2, 24, 4, 60, seed=1, sharpness=0.5, concentration=1)
    trees = {
        f"{size} topics": fit(ph.Admixture(size), counts, chains=2, warmup=50, draws=50).to_arviz(
            predictive=True, log_likelihood=True
        )
        for size in (1, 2)
    }
    tree = trees["2 topics"]
    assert tree["log_likelihood"]["counts"].shape == (2, 50, 24)
    np.testing.assert_array_equal(tree["observed_data"]["counts"], counts.toarray())
    assert (tree["posterior_predictive"]["counts"].sum("term") == 60).all()
    assert az.compare(trees).index[0] == "2 topics"
    assert 1 < az.loo(tree).p < 15
    plt.switch_backend("agg")
    az.plot_ppc_dist(tree, num_samples=3)
    assert plt.get_fignums()
    plt.close("all")


def test_a_choquet_fit_gives_the_groups():
    tree = fit(ph.Choquet(VERTICES, 3), [4, 3, 2], draws=25).to_arviz(predictive=True, log_likelihood=True)
    expected = np.log(enumerate_marginal(np.ones(3), [4, 3, 2]))
    assert float(tree["log_likelihood"]["counts"].mean()) == pytest.approx(expected, abs=0.02)
    assert tree["posterior_predictive"]["counts"].dims == ("chain", "draw", "document", "term")


def test_an_invalid_log_likelihood_is_refused():
    counts, _ = planted(3, 10, 200, 50, seed=0)
    with pytest.raises(ValueError, match="PSIS cannot leave one out"):
        fit(ph.Admixture(3), counts, chains=1, warmup=5, draws=5).to_arviz(log_likelihood=True)
    with pytest.raises(ValueError, match="needs 100 full draws"):
        fit(ph.Choquet(VERTICES, 3), [4, 3, 2], draws=5).to_arviz(log_likelihood=True)
    sparse = fit(ph.Choquet(VERTICES, prior="sparse"), [4, 3, 2], draws=5, warmup=5)
    with pytest.raises(ValueError, match="compare"):
        sparse.to_arviz(log_likelihood=True)
    assert sparse.to_arviz(predictive=True)["posterior_predictive"].sizes["draw"] == 5
