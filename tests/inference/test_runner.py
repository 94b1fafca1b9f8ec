import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ppl_hdp import HDP, Admixture, Corpus, read_corpus
from ppl_hdp.inference import recording
from ppl_hdp.inference.runner import Interrupted, run_chains
from ppl_hdp.inference.settings import Settings, resolve
from ppl_hdp.inference.token_gibbs import collapsed
from tests.support import TINY, assert_same_draws, planted

TOKEN_SAMPLERS = ["collapsed", "partially_collapsed", "direct_assignment", "polya_urn", "subcluster"]
LARGE = planted(8, 1100, 400, 100, seed=0)[0]  # divided into tiles


def sample_chains(model, counts, runner_options=None, **options):
    resolved = resolve(
        Settings(**{"chains": 1, "warmup": 10, "draws": 6, "seed": 0} | options), model, counts
    )
    return run_chains(model, counts, resolved, **runner_options or {})


def assert_consistent(chain, counts):
    assert all(np.isfinite(values).all() for values in chain.scalars.values())
    assert all(psi.sum() == pytest.approx(1, abs=1e-4) for psi in chain.psi)
    for snapshot in chain.snapshots:
        words = snapshot.topic_word_counts.toarray()
        documents = snapshot.doc_topic_counts.toarray()
        assert np.array_equal(words.sum(0), counts.toarray().sum(0))
        assert np.array_equal(documents.sum(1), counts.toarray().sum(1))
        assert np.array_equal(words.sum(1), documents.sum(0))
        assert np.array_equal(words.sum(1), chain.topic_tokens[snapshot.draw])


@pytest.mark.parametrize("sampler", ["lists", *TOKEN_SAMPLERS], indirect=True)
def test_the_draws_depend_neither_on_threads_nor_on_stopping(sampler):
    options = {"sampler": sampler, "chains": 2}
    uninterrupted = sample_chains(HDP(), LARGE, {"threads": 1}, **options)
    assert uninterrupted[0].scalars["alpha"] != uninterrupted[1].scalars["alpha"]
    half = sample_chains(HDP(), LARGE, {"threads": 3}, draws=3, **options)
    assert_same_draws(uninterrupted, sample_chains(HDP(), LARGE, {"threads": 4, "previous": half}, **options))
    assert len(half[0]) == 3


@pytest.mark.parametrize(("budget", "kept"), [(1, [19]), (12, [0, 19]), (10**6, list(range(20)))])
def test_the_snapshots_of_a_large_corpus_do_not_grow_with_the_draws(monkeypatch, budget, kept):
    monkeypatch.setattr(recording, "_SNAPSHOT_BUDGET", budget)
    assert [snapshot.draw for snapshot in sample_chains(HDP(), TINY, draws=20)[0].snapshots] == kept


def test_a_memory_mapped_corpus_gives_the_same_draws(tmp_path):
    mapped = read_corpus(Corpus(LARGE).save(tmp_path / "corpus")).counts
    assert_same_draws(sample_chains(HDP(), mapped), sample_chains(HDP(), LARGE))
    assert (mapped != LARGE).nnz == 0


def test_thinning_keeps_draws_of_the_same_chain():
    thinned = sample_chains(HDP(), TINY, draws=4, thin=3)[0].scalars["alpha"]
    assert thinned == sample_chains(HDP(), TINY, draws=12)[0].scalars["alpha"][2::3]


def test_ctrl_c_leaves_chains_that_can_resume():
    def interrupt(fraction):
        if fraction > 0.1:
            raise KeyboardInterrupt

    with pytest.raises(Interrupted) as stopped:
        sample_chains(HDP(), TINY, {"progress": interrupt}, draws=500, chains=2)
    assert 0 < len(stopped.value.chains[0]) < 500
    resumed = sample_chains(HDP(), TINY, {"previous": stopped.value.chains}, draws=500, chains=2)
    assert_same_draws(resumed, sample_chains(HDP(), TINY, draws=500, chains=2))


@pytest.mark.parametrize("sampler", ["lists", "table", "partially_collapsed"], indirect=True)
@pytest.mark.parametrize("max_topics", [None, 20])
@pytest.mark.parametrize("alpha", [1e-6, 1e4])
@pytest.mark.parametrize("beta", [1e-6, 1e4])
@pytest.mark.parametrize("gamma", [1e-6, 1e4])
def test_extreme_concentrations_stay_finite(sampler, max_topics, alpha, beta, gamma):
    counts = planted(3, 12, 15, 20, seed=0)[0]
    assert_consistent(sample_chains(HDP(max_topics, alpha, beta, gamma), counts, sampler=sampler)[0], counts)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    arrays(
        np.int32, st.tuples(st.integers(1, 6), st.integers(1, 6)), elements=st.sampled_from([0, 0, 1, 2, 50])
    ),
    st.sampled_from(
        [HDP(), HDP(1), HDP(2), HDP(40), Admixture(1), Admixture(17), Admixture(3, symmetric=True)]
    ),
    st.sampled_from(TOKEN_SAMPLERS),
    st.sampled_from([0, 1, 30]),
)
def test_every_token_is_accounted_for(table, model, sampler, warmup):
    table[0, 0] += not table.any()
    counts = sp.csr_matrix(table)
    sampler = "auto" if sampler == "subcluster" and isinstance(model, Admixture) else sampler
    assert_consistent(sample_chains(model, counts, sampler=sampler, warmup=warmup)[0], counts)


@pytest.mark.parametrize("sampler", ["table", "partially_collapsed"], indirect=True)
def test_counts_past_sixteen_bits_are_kept(sampler):
    counts = sp.csr_matrix([[70_000, 3, 0], [70_000, 0, 5], [1, 2, 3]])
    assert_consistent(sample_chains(Admixture(1), counts, sampler=sampler, warmup=0, draws=2)[0], counts)


def test_a_chain_that_outgrows_the_table_continues_as_if_never_stopped(monkeypatch):
    monkeypatch.setattr(collapsed, "should_use_dense_counts", lambda tokens, slot_count: slot_count <= 256)
    model = HDP(None, 300, 1, 300)
    counts = planted(3, 30, 20, 40, seed=0)[0]
    uninterrupted, partial = (sample_chains(model, counts, warmup=0, draws=draws) for draws in (30, 1))
    assert "list_ends" in uninterrupted[0].state and "list_ends" not in partial[0].state
    assert_same_draws(uninterrupted, sample_chains(model, counts, {"previous": partial}, warmup=0, draws=30))


def test_only_a_tight_truncation_holds_tokens_in_its_last_topic():
    counts = planted(6, 100, 100, 60, seed=0)[0]
    assert min(sample_chains(HDP(3), counts, warmup=60)[0].tail_tokens) > 0
    assert max(sample_chains(HDP(200), counts, warmup=60)[0].tail_tokens) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "gibbs"}, "sampler must be one of"),
        ({"chains": 0}, "chains"),
        ({"draws": 2.5}, "draws"),
        ({"seed": -1}, "seed"),
        ({"warmup": 0, "initial_topics": 9}, "allows only 3"),
        ({"sampler": "subcluster"}, "needs an HDP"),
        ({"chains": 10**13}, "GB of memory"),
        ({"draws": 10**13}, "GB of memory"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sample_chains(Admixture(3), TINY, **options)
