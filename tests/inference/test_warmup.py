import numpy as np
import pytest

import ppl_hdp as ph
from ppl_hdp.inference.initialization import warmup
from ppl_hdp.inference.initialization.mode_search import ModeSearch
from ppl_hdp.inference.settings import Settings
from ppl_hdp.inference.token_gibbs.chain import TokenChain
from ppl_hdp.numerics.threads import serial
from tests.support import planted, recovery_error


def assert_recovers(model, topics, seed, **options):
    counts, truth = planted(topics, 400, 400, 100, seed)
    result = ph.fit(model, counts, chains=1, draws=100, seed=seed, progress=False, **options)
    assert (result.shares > 0.005).sum() == topics
    assert recovery_error(truth, result.topic_word).max() < 0.25


@pytest.mark.parametrize(("seed", "start"), list(enumerate([None, 1, 200, 1000])))
def test_the_planted_topics_are_found_from_any_start(seed, start):
    assert_recovers(ph.HDP(), 8, seed, initial_topics=start)


@pytest.mark.parametrize("seed", range(3))
def test_an_admixture_neither_duplicates_nor_misses_a_topic(seed):
    assert_recovers(ph.Admixture(12, symmetric=seed == 2), 12, seed)


def test_one_round_merges_a_duplicated_topic_and_nothing_else():
    counts, _ = planted(5, 400, 400, 100, 0)
    chain = TokenChain(ph.Admixture(5), counts, Settings(warmup=100), np.random.SeedSequence(0))
    chain.warm_up()
    chain.state.topic_limit = None
    search = ModeSearch(chain.tokens, chain.state, serial, lambda: None)
    topics = chain.topics + np.uint16(5) * ((chain.topics == 0) & (np.arange(counts.sum()) % 2 == 0))
    search.sort_topics(topics)
    assert np.count_nonzero(search.psi) == 6
    search.merge_and_split()
    assert len(set(zip(search.topics, chain.topics, strict=True))) == np.count_nonzero(search.psi) == 5


def test_splits_compensate_for_too_few_initial_topics(monkeypatch):
    monkeypatch.setattr(warmup, "_choose_initial_topic_count", lambda *arguments: 2)
    assert_recovers(ph.HDP(), 8, 0)


@pytest.mark.parametrize("sampler", ["collapsed", "partially_collapsed"])
def test_a_large_corpus_is_searched_on_a_sample(monkeypatch, sampler):
    monkeypatch.setattr(warmup, "_MAX_SEARCH_TOKEN_RANGE", (20_000, 20_000))
    monkeypatch.setattr(warmup, "_MIN_SEARCH_DOCUMENTS", 10)
    assert_recovers(ph.HDP(), 5, 0, sampler=sampler)


@pytest.mark.parametrize(
    ("sample_tokens", "corpus_tokens", "expected"),
    [(2_500_000, 20_000_000, 200), (3_000_000, 100_000_000, 300), (100_000_000, 100_000_000, 70)],
)
def test_only_a_small_sample_of_a_large_corpus_anneals_longer(sample_tokens, corpus_tokens, expected):
    assert warmup._choose_annealing_sweeps(None, sample_tokens, corpus_tokens) == expected


def test_without_a_warm_up_the_chain_keeps_about_its_initial_topic_count():
    counts, _ = planted(8, 400, 400, 100, 0)
    for start, minimum, maximum in [(1, 1, 4), (200, 150, 300)]:
        result = ph.fit(
            ph.HDP(), counts, chains=1, warmup=0, draws=1, initial_topics=start, seed=0, progress=False
        )
        assert minimum <= result.chains[0].scalars["num_topics"][0] <= maximum


@pytest.mark.parametrize("sweeps", [1, 7, 90])
def test_a_given_length_is_kept(sweeps):
    counts, _ = planted(3, 30, 40, 20, 0)
    result = ph.fit(ph.HDP(), counts, chains=1, warmup=sweeps, draws=2, seed=0, progress=False)
    assert result.chains[0].warmup == sweeps
    assert np.isclose(result.shares.sum(), 1)


def test_a_short_warm_up_still_merges_duplicates():
    counts = np.kron(np.eye(2, dtype=int), np.full((20, 5), 5))
    result = ph.fit(ph.HDP(), counts, chains=1, warmup=30, draws=30, seed=0, progress=False)
    assert result.shares[:2].sum() > 0.9


def test_subcluster_creates_topics_by_splitting():
    counts, _ = planted(4, 200, 100, 80, 0, concentration=0.5)
    result = ph.fit(
        ph.HDP(), counts, sampler="subcluster", chains=1, warmup=0, draws=150, seed=0, progress=False
    )
    assert 4 <= (result.chains[0].topic_tokens[-1] > 400).sum() <= 6
