"""The samplers that never visit a token: "cells", "blocked", "nuts" and "svi"."""

import numpy as np
import pytest
import scipy.sparse as sp

import ppl_hdp as ph
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.initialization.cell_warmup import estimate_rank
from ppl_hdp.inference.runner import build_chain_factory
from ppl_hdp.inference.samplers import should_use_cells
from ppl_hdp.inference.settings import Settings, resolve
from tests.support import EXACT_HDP, TINY, assert_mean_close, enumerate_posterior, planted, recovery_error

SEPARATED = planted(3, 40, 30, 50, seed=0, sharpness=0.1)[0]


def build_chain(sampler, model, counts, warmup=0):
    return build_chain_factory(model, counts, Settings(sampler, warmup=warmup))(np.random.SeedSequence(0))


def sample_draws(chain, num_draws):
    draws = ChainDraws()
    for _ in range(num_draws):
        chain.step()
        chain.record_draw(draws)
    return draws


def encode_topic_counts(draws, max_count):
    return np.equal.outer(draws.scalars["num_topics"], np.arange(1, max_count + 1))


@pytest.mark.parametrize(
    ("sampler", "case", "num_draws"),
    [("cells", 0, 4000), ("blocked", 1, 2500), ("nuts", 1, 2500)],
)
def test_matches_the_exact_posterior(sampler, case, num_draws):
    concentrations, probabilities, psi = EXACT_HDP[case]
    chain = build_chain(sampler, ph.HDP(3, *concentrations), TINY, warmup=100)
    chain.warm_up()
    draws = sample_draws(chain, num_draws)
    assert_mean_close(encode_topic_counts(draws, 3), probabilities)
    assert_mean_close(draws.psi, psi)
    assert np.mean(draws.scalars.get("diverging", 0)) < 0.005


def test_matches_enumeration_without_a_truncation():
    model = ph.HDP(None, 2.0, 0.5, 3.0)
    counts = sp.csr_matrix([[2, 1], [0, 3]])
    chain = build_chain("cells", model, counts)
    chain.warm_up()
    assert_mean_close(
        encode_topic_counts(sample_draws(chain, 4000), 6), enumerate_posterior(counts, model)[0][1:]
    )


def test_tokens_of_a_closed_slot_keep_their_topic():
    chain = build_chain("cells", ph.Admixture(3), 20 * TINY)
    chain.warm_up()
    before = chain.doc_topic.copy()
    closed = chain.state.psi[:3].argmin()
    chain.state.threshold = chain.state.psi[closed] * 1.0001
    chain.step()
    assert (chain.doc_topic[:, closed] == before[:, closed]).all() and (chain.doc_topic != before).any()
    assert (chain.doc_topic.sum(1) == before.sum(1)).all()


def test_svi_agrees_roughly_with_gibbs_and_says_that_it_is_approximate():
    options = {"chains": 1, "draws": 200, "seed": 0, "progress": False}
    gibbs, svi = (ph.fit(ph.Admixture(3), SEPARATED, sampler=name, **options) for name in ("auto", "svi"))
    assert gibbs.exact and not svi.exact
    assert recovery_error(gibbs.topic_word.to_numpy(), svi.topic_word).max() < 0.05
    for name in ("alpha", "beta"):
        assert 0.5 < np.mean(svi.chains[0].scalars[name]) / np.mean(gibbs.chains[0].scalars[name]) < 2


@pytest.mark.parametrize("sampler", ["cells", "nuts", "svi"])
def test_a_restored_chain_continues_as_the_original(sampler):
    # Shapes that other tests have compiled.
    model, counts = (
        (ph.Admixture(3), SEPARATED) if sampler == "svi" else (ph.HDP(3, *EXACT_HDP[1][0]), 30 * TINY)
    )
    original, restored = (build_chain(sampler, model, counts, warmup=10) for _ in range(2))
    original.warm_up()
    sample_draws(original, 3)
    restored.restore_state(original.export_state())
    assert sample_draws(restored, 5).scalars == sample_draws(original, 5).scalars


@pytest.mark.parametrize("model", [ph.HDP(), ph.Admixture(3)])
def test_auto_recovers_topics_from_billions_of_tokens(model):
    counts, truth = planted(3, 30, 20, 10**9, seed=0)
    assert resolve(Settings(), model, counts).sampler == "cells"
    result = ph.fit(model, counts, chains=1, draws=10, seed=0, progress=False)
    # With 30 documents, topics 0.06 from the truth explain the table as well, however heavy it is.
    assert recovery_error(truth, result.topic_word).max() < 0.1
    assert np.count_nonzero(result.shares > 0.002) == 3
    assert sum(result.chains[0].topic_tokens[-1]) == 30 * 10**9


def test_the_rank_is_evident_only_for_heavy_multinomial_counts():
    assert estimate_rank(planted(4, 60, 30, 10**6, seed=0)[0]) == 4
    assert estimate_rank(10_000 * planted(4, 60, 30, 100, seed=0)[0]) is None


def test_light_counts_stay_with_the_token_samplers():
    assert not should_use_cells(planted(3, 30, 200, 100, seed=0)[0])
    assert not should_use_cells(12 * sp.eye(10_000, format="csr"))


@pytest.mark.parametrize(
    ("alpha", "beta", "gamma"), [(1e-6, 1e-6, 1e-6), (1e4, 1e4, 1e4), (1e4, 1e-6, 1.0), (1e-6, 1e4, 1.0)]
)
def test_extreme_concentrations_empty_documents_and_unused_terms_stay_finite(alpha, beta, gamma):
    counts = sp.csr_matrix([[10**6, 0, 3, 0], [0, 0, 0, 0], [1, 0, 500, 40]])
    chain = build_chain("cells", ph.HDP(5, alpha, beta, gamma), counts, warmup=20)
    chain.warm_up()
    draws = sample_draws(chain, 20)
    assert np.isfinite(list(draws.scalars.values())).all()
    assert all(tokens.sum() == counts.sum() for tokens in draws.topic_tokens)
