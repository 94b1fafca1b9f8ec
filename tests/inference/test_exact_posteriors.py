"""Each token sampler against enumeration."""

import numpy as np
import pytest
import scipy.sparse as sp

from ppl_hdp import HDP, Admixture
from ppl_hdp.inference.runner import run_chains
from ppl_hdp.inference.settings import Settings, resolve
from ppl_hdp.inference.token_gibbs import chain as token_chain
from tests.support import EXACT_HDP, TINY, assert_mean_close, enumerate_posterior

SIX_TOKENS = TINY[:2]


def sample_chain(model, counts, sampler, draws=8000):
    settings = resolve(Settings(sampler, chains=1, warmup=50, draws=draws, seed=0), model, counts)
    return run_chains(model, counts, settings)[0]


def encode_topic_counts(chain, max_count):
    return np.eye(max_count + 1)[np.array(chain.scalars["num_topics"], int)]


@pytest.fixture(autouse=True)
def two_term_groups(monkeypatch):
    """Tiny corpora would otherwise never be divided into tiles."""
    for chain_class in (token_chain.TokenChain, token_chain.PartiallyCollapsedChain):
        monkeypatch.setattr(chain_class, "group_counts", {0: 2})


@pytest.mark.parametrize(
    "sampler", ["auto", "table", "partially_collapsed", "direct_assignment"], indirect=True
)
@pytest.mark.parametrize(("concentrations", "occupied", "psi"), EXACT_HDP)
def test_truncated_hdp(sampler, concentrations, occupied, psi):
    chain = sample_chain(HDP(3, *concentrations), TINY, sampler)
    assert_mean_close(encode_topic_counts(chain, 3)[:, 1:], occupied)
    assert_mean_close(chain.psi, psi)


@pytest.mark.parametrize("sampler", ["lists", "table", "partially_collapsed"], indirect=True)
@pytest.mark.parametrize(
    "model",
    [Admixture(3, 1.5, 0.3), Admixture(3, 0.8, 1.5, symmetric=True), HDP(4, 3, 0.5, 0.6)],
    ids=["learnt psi", "symmetric", "four sticks"],
)
def test_finite_models(sampler, model):
    occupied, psi = enumerate_posterior(SIX_TOKENS, model)
    chain = sample_chain(model, SIX_TOKENS, sampler, 6000)
    assert_mean_close(encode_topic_counts(chain, len(psi)), occupied)
    assert_mean_close(chain.psi, psi)


@pytest.mark.parametrize("sampler", ["lists", "table", "partially_collapsed", "sparse"], indirect=True)
@pytest.mark.parametrize("gamma", [0.7, 40])
def test_untruncated_hdp(sampler, gamma):
    """At gamma = 40 many topics fall under the threshold for a slot."""
    model = HDP(None, 2, 0.4, gamma)
    occupied, first_stick = enumerate_posterior(SIX_TOKENS, model)
    chain = sample_chain(model, SIX_TOKENS, sampler, 6000)
    assert_mean_close(encode_topic_counts(chain, 6), occupied)
    assert_mean_close([psi[0] for psi in chain.psi], first_stick)
    assert_mean_close([psi @ psi for psi in chain.psi], first_stick)


@pytest.mark.parametrize("sampler", ["table"], indirect=True)
def test_a_batch_that_holds_most_of_the_tokens(sampler):
    """Here the table's proposals are furthest from Gibbs steps, and most terms occur twice in a batch."""
    counts = sp.csr_matrix(np.eye(5, dtype=int)[[0, 0, 0, 1, 1, 2, 3, 4]])
    model = Admixture(3, 1, 0.1)
    occupied, _ = enumerate_posterior(counts, model)
    assert_mean_close(encode_topic_counts(sample_chain(model, counts, sampler), 3), occupied)


def test_polya_urn_has_its_known_bias():
    """The expected values come from a separate implementation of the published algorithm."""
    concentrations, exact, _ = EXACT_HDP[0]
    shares = encode_topic_counts(sample_chain(HDP(3, *concentrations), TINY, "polya_urn"), 3)[:, 1:]
    assert shares.mean(0) == pytest.approx([0.13, 0.56, 0.31], abs=0.04)
    with pytest.raises(AssertionError, match=", not "):
        assert_mean_close(shares, exact)


def test_subcluster_is_near_the_posterior_but_not_exact():
    concentrations, exact, _ = EXACT_HDP[0]
    shares = encode_topic_counts(sample_chain(HDP(3, *concentrations), TINY, "subcluster", 4000), 3)[:, 1:]
    assert np.abs(shares.mean(0) - exact).sum() / 2 < 0.2
    with pytest.raises(AssertionError, match=", not "):
        assert_mean_close(shares, exact)


def test_the_enumeration_gives_the_quadrature_values():
    concentrations, occupied, psi = EXACT_HDP[1]
    values = enumerate_posterior(TINY, HDP(3, *concentrations))
    assert values[0][1:] == pytest.approx(occupied, abs=1e-6)
    assert values[1] == pytest.approx(psi, abs=1e-6)
