from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl_hdp as ph
from ppl_hdp.posterior import intervals
from tests.diagnostics import simulated


@cache
def direct_draws():
    """Proportions and word probabilities, from the Dirichlet laws of every snapshot."""
    rng = np.random.default_rng(0)
    snapshots = [each for chain in simulated.chains() for each in chain.snapshots] * 100
    proportions = rng.gamma([each.doc_topic_counts.toarray() + each.alpha * each.psi for each in snapshots])
    words = rng.gamma([each.topic_word_counts.toarray() + each.term_prior for each in snapshots])
    return proportions / proportions.sum(2, keepdims=True), words / words.sum(2, keepdims=True)


def assert_holds(draws, table, prob):
    """Each column of draws falls below and above its interval as often as it should."""
    for outside in (draws < table["low"].to_numpy(), draws > table["high"].to_numpy()):
        np.testing.assert_allclose(outside.mean(0), (1 - prob) / 2, atol=0.055)
        assert outside.mean() == pytest.approx((1 - prob) / 2, abs=0.02)


def test_intervals_match_direct_simulation():
    result, (proportions, words) = simulated.result(), direct_draws()
    assert_holds(proportions.mean(1), result.topics(prob=0.8), 0.8)
    table = result.proportions(top=None, prob=0.8)
    assert_holds(proportions[:, table["document"], table["topic"]], table, 0.8)
    table = result.top_words(4, prob=0.8)
    assert_holds(words[:, table["topic"], result.corpus.terms.get_indexer(table["term"])], table, 0.8)
    table = result.prevalence(np.arange(40) % 2, prob=0.8, population=False)
    assert_holds(np.hstack([proportions[:, ::2].mean(1), proportions[:, 1::2].mean(1)]), table, 0.8)


def test_intervals_cover_the_true_proportions_of_simulated_corpora():
    covered = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        topic_word = rng.dirichlet(np.full(200, 0.05), 4)
        doc_topic = rng.dirichlet(np.ones(4), 40)
        counts = rng.multinomial(80, doc_topic @ topic_word)
        model = ph.Admixture(4, alpha=4.0, beta=0.05, symmetric=True)
        result = ph.fit(model, counts, chains=2, draws=200, seed=seed, progress=False)
        table = result.proportions(top=None)
        true_topics = (result.topic_word.to_numpy() @ topic_word.T).argmax(1)
        truth = doc_topic[table["document"], true_topics[table["topic"]]]
        covered.append((table["low"] <= truth) & (truth <= table["high"]))
    assert 0.85 < np.mean(covered) < 0.95


@pytest.mark.parametrize("chain_count", [1, 4])
def test_intervals_from_one_snapshot_a_chain_cover_as_those_from_many(chain_count):
    """Short documents under a weak prior, so that most of the variance lies between snapshots."""
    rng = np.random.default_rng(0)
    counts = rng.multinomial(30, rng.dirichlet([0.3, 0.3], 150) @ np.array([[5, 3, 1, 1], [1, 1, 3, 5]]) / 10)
    model = ph.Admixture(2, alpha=0.6, beta=1.0, symmetric=True)
    chains = ph.fit(model, counts, chains=1, draws=2000, thin=5, seed=0, progress=False).chains
    corpus = ph.Corpus(counts)
    groups = np.arange(150) % 2
    snapshots = chains[0].snapshots
    draws = rng.gamma([each.doc_topic_counts.toarray() + 0.3 for each in snapshots * 10])
    draws /= draws.sum(2, keepdims=True)
    share_coverage = []
    group_coverage = []
    for _ in range(40):
        chosen = rng.choice(len(snapshots), chain_count, replace=False)
        result = simulated.result(
            [replace(chains[0], snapshots=[snapshots[index]]) for index in chosen], corpus
        )
        topic = (result.topic_word.to_numpy() @ snapshots[0].topic_word_counts.toarray()[0]).argmax()
        shares = result.topics().loc[topic]
        share_coverage.append(pd.Series(draws[..., 0].mean(1)).between(shares.low, shares.high).mean())
        group = result.prevalence(groups, topic, population=False).iloc[0]
        group_coverage.append(pd.Series(draws[:, ::2, 0].mean(1)).between(group.low, group.high).mean())
    assert np.mean(share_coverage) == pytest.approx(0.9, abs=0.05)
    if chain_count > 1:
        assert np.mean(group_coverage) == pytest.approx(0.9, abs=0.06)


def test_predictive_checks_pass_the_true_model_and_catch_burstiness():
    assert not simulated.result().predictive_checks()["misfit"].any()
    bursty = simulated.COUNTS.multiply(simulated.COUNTS > 3).tocsr()
    checks = ph.fit(ph.Admixture(1), bursty, warmup=2, draws=5, seed=0, progress=False).predictive_checks()
    row = checks.loc["distinct terms in a document"]
    assert row["misfit"] and row["observed"] < row["low"] and row["p_value"] == 1


@pytest.mark.parametrize("snapshot_count", [1, 16])
def test_simulated_quantiles_of_beta_laws_have_their_levels(snapshot_count):
    """Over nine orders of magnitude of both shapes, many of which share their draws."""
    successes, failures = 10 ** np.random.default_rng(0).uniform(-0.5, 8.5, (2, 3000, 1))
    shapes = intervals.BetaShapes(
        *(np.tile(each, snapshot_count) for each in (successes, failures + successes))
    )
    levels = np.array([0.05, 0.95])
    quantiles = intervals._compute_quantiles(shapes, levels)
    errors = stats.beta(successes, failures + successes).cdf(quantiles.T) - levels
    order_statistic = stats.beta(0.05 * intervals.SIMULATIONS + 1, 0.95 * intervals.SIMULATIONS)
    assert np.abs(errors).max() < order_statistic.isf(1e-4 / errors.size) - 0.05
    assert np.abs(errors.mean(0)).max() < 0.003
