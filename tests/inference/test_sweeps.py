"""Single sweeps against closed forms: the rate of rare outcomes, and the leave-one-out normalizer."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats

from ppl_hdp.inference.token_gibbs import collapsed, partially_collapsed, polya_urn, predictive
from ppl_hdp.inference.token_gibbs.batch_schedule import get_schedule
from ppl_hdp.inference.token_gibbs.document import compute_document_histogram
from ppl_hdp.inference.token_gibbs.tokens import Tokens
from ppl_hdp.numerics.randomness import create_rng_state
from ppl_hdp.numerics.threads import open_parallel_map, serial
from tests.support import planted

SWEEP_CLASSES = {
    "collapsed": collapsed.CollapsedSweep,
    "partially_collapsed": partially_collapsed.PartiallyCollapsedSweep,
    "polya_urn": polya_urn.PolyaUrnSweep,
}


def invert_hash(bits):
    """The key for which SplitMix64 gives token 0 these 64 bits."""
    for shift, multiplier in [(31, 0x94D049BB133111EB), (27, 0xBF58476D1CE4E5B9), (30, 1)]:
        bits = (bits ^ bits >> shift ^ bits >> 2 * shift) * pow(multiplier, -1, 2**64) % 2**64
    return bits - (bits >> 63 << 64)


def invert_batch_hash(bits):
    """The key for which `draw_uniforms` gives the first token of the first batch the top 32 of these bits."""
    mixed = (bits >> 32) * pow(0x846CA68B, -1, 2**32) % 2**32
    return invert_hash((mixed ^ mixed >> 15 ^ mixed >> 30) << 32)


@pytest.mark.parametrize(
    ("sampler", "slot_count", "occupied", "beta", "invert"),
    [
        ("table", 48, False, 50.0, invert_batch_hash),
        ("lists", 48, False, 50.0, invert_hash),
        ("lists", 144, False, 50.0, invert_hash),  # two blocks of topics
        ("lists", 48, True, 1e-10, invert_hash),  # the rare topics are in the term's list
        ("partially_collapsed", 48, False, 50.0, invert_batch_hash),
        ("sparse", 144, False, 50.0, invert_hash),
        ("polya_urn", 48, False, 50.0, invert_hash),
    ],
    indirect=["sampler"],
)
def test_topics_of_probability_1e_8_are_drawn_at_that_rate(
    sampler, slot_count, occupied, beta, invert, monkeypatch
):
    """With one term, P(k) is proportional to prior[k] for a one-token document.

    Topic 0 takes all but the ends of the unit interval, so token 0's uniform is drawn only from the ends.
    """
    sample_count = 1000
    prior = np.append(1, np.full(slot_count - 1, 1e-8))
    tail = 1e-8 * slot_count
    tokens = Tokens.from_counts(sp.csr_matrix([[1], [slot_count * occupied]]))
    initial = np.append(slot_count - 1, np.arange(slot_count * occupied)).astype(np.uint16)
    rng_state = create_rng_state(0)
    frequencies = np.zeros(slot_count)
    for uniform in np.random.default_rng(0).uniform(-tail, tail, sample_count):
        key = invert(int(uniform * 2**64) % 2**64)
        for module in (collapsed, partially_collapsed):
            monkeypatch.setattr(module, "draw_key", lambda _, key=key: key)
        sweep = SWEEP_CLASSES[sampler](tokens, initial.copy(), slot_count, serial)
        sweep(prior, beta, rng_state)
        frequencies[sweep.topics[0]] += 1
    expected = prior / prior.sum() / (2 * tail)
    expected[0] = 1 - expected[1:].sum()
    assert stats.binomtest(int(frequencies[0]), sample_count, expected[0]).pvalue > 1e-5
    assert stats.chisquare(frequencies, sample_count * expected).pvalue > 1e-5


@pytest.mark.parametrize("sampler", ["partially_collapsed", "sparse"], indirect=True)
def test_one_sweep_assigns_pending_tokens_whose_term_has_no_weight(sampler):
    """At this beta, phi is zero for a term that only pending tokens have."""
    tokens = Tokens.from_counts(sp.csr_matrix([[3, 0], [2, 2]]))
    topics = np.array([0, 0, 0, 0, 0, 1, 1], np.uint16)
    sweep = SWEEP_CLASSES[sampler](tokens, topics, 16, serial)
    sweep(np.append(1.0, np.full(15, -1.0)), 1e-9, create_rng_state(0))
    assert not sweep.topics.any()


@pytest.mark.parametrize("sampler", ["partially_collapsed", "sparse"], indirect=True)
def test_more_tasks_than_term_groups_give_the_same_draws_on_any_threads(sampler, monkeypatch):
    monkeypatch.setattr(partially_collapsed, "_MIN_BLOCK_TOKENS", 100)
    monkeypatch.setattr(partially_collapsed, "_MAX_TASK_TERMS", 7)
    tokens = Tokens.from_counts(planted(4, 2100, 60, 10, seed=0)[0], 2)
    results = []
    for threads in (1, 12):
        with open_parallel_map(threads) as parallel:
            sweep = SWEEP_CLASSES[sampler](tokens, np.zeros(len(tokens), np.uint16), 16, parallel)
            rng_state = create_rng_state(0)
            for _ in range(5):
                documents = sweep(np.full(16, 0.5), 0.5, rng_state).statistics.documents
        results.append(sweep.topics)
    assert len(sweep.blocks) == 32
    assert np.array_equal(*results)
    expected = compute_document_histogram(tokens, sweep.topics, 16)
    assert np.array_equal(documents.histogram[:, 1:], expected.histogram[:, 1:])


def test_a_schedule_has_each_token_once_and_no_document_or_term_twice_in_a_batch():
    counts = sp.vstack([planted(4, 100, 60, 30, seed=0)[0], sp.csr_matrix((3, 60), dtype=int)], "csr")
    tokens = Tokens.from_counts(counts, 3)
    documents = np.repeat(np.arange(counts.shape[0]), np.diff(tokens.doc_starts))
    sweep = collapsed.CollapsedSweep(tokens, np.zeros(len(tokens), np.uint16), 16, serial)
    schedules = [get_schedule(tokens, tile) for tiles in sweep.diagonals for tile in tiles]
    assert sorted(np.concatenate([schedule.tokens for schedule in schedules])) == list(range(len(tokens)))
    for schedule in schedules:
        assert np.array_equal(schedule.docs, documents[schedule.tokens])
        assert np.array_equal(schedule.terms[: len(schedule.tokens)], tokens.terms[schedule.tokens])
        for batch in np.split(schedule.tokens, np.cumsum(schedule.sizes, dtype=int)):
            assert len(set(documents[batch])) == len(set(tokens.terms[batch])) == len(batch)


@pytest.mark.parametrize("sampler", ["lists", "table"], indirect=True)
def test_a_collapsed_sweep_reports_the_histogram_of_its_documents(sampler):
    """Tiles outlast a refresh of the lists' weights, and long documents keep their counts between tiles."""
    counts = sp.vstack([planted(4, 300, 60, 40, seed=0)[0], planted(4, 10, 60, 300, seed=1)[0]], "csr")
    tokens = Tokens.from_counts(counts, 3)
    sweep = SWEEP_CLASSES[sampler](tokens, np.zeros(len(tokens), np.uint16), 144, serial)
    rng_state = create_rng_state(0)
    for _ in range(3):
        documents = sweep(np.full(144, 0.02), 0.1, rng_state).statistics.documents
        expected = compute_document_histogram(tokens, sweep.topics, 144)
        assert np.array_equal(documents.histogram[:, 1:], expected.histogram[:, 1:])
        assert np.array_equal(documents.large, np.sort(expected.large))


def compute_log_normalizers(tokens, topics, prior, beta):
    terms = tokens.terms[: len(tokens)]
    documents = np.repeat(np.arange(len(tokens.doc_starts) - 1), np.diff(tokens.doc_starts))
    doc_counts = np.zeros((documents[-1] + 1, len(prior)))
    term_counts = np.zeros((len(tokens.term_totals), len(prior)))
    np.add.at(doc_counts, (documents, topics), 1)
    np.add.at(term_counts, (terms, topics), 1)
    own = np.eye(len(prior))[topics]
    phi = (term_counts[terms] - own + beta) / (term_counts.sum(0) - own + beta * len(term_counts))
    return np.log((phi * (doc_counts[documents] - own + prior)).sum(1))


@pytest.mark.parametrize("sampler", ["partially_collapsed", "polya_urn"])
@pytest.mark.parametrize("beta", [0.1, 1e-8])
def test_the_log_normalizer_leaves_each_token_out(sampler, beta):
    tokens = Tokens.from_counts(planted(3, 12, 60, 50, seed=0)[0], 2)
    rng = np.random.default_rng(0)
    topics = rng.integers(0, 40, len(tokens), np.uint16)
    prior = np.append(rng.gamma(0.3, size=44), np.zeros(4))
    expected = compute_log_normalizers(tokens, topics, prior, beta).mean()
    result = SWEEP_CLASSES[sampler](tokens, topics, len(prior), serial)(prior, beta, create_rng_state(0))
    assert result.log_normalizer / len(tokens) == pytest.approx(expected, abs=1e-5)


def test_the_table_and_the_lists_give_the_same_mean_log_normalizer(monkeypatch):
    """A batch is a tenth of these tokens, so the table's totals alone would overstate it by 0.1."""
    tokens = Tokens.from_counts(planted(3, 20, 40, 8, seed=0)[0])
    prior = np.append(np.full(3, 0.5), np.zeros(13))
    traces = []
    for is_dense in (False, True):
        monkeypatch.setattr(collapsed, "should_use_dense_counts", lambda *_, is_dense=is_dense: is_dense)
        sweep = collapsed.CollapsedSweep(tokens, np.zeros(len(tokens), np.uint16), len(prior), serial)
        rng_state = create_rng_state(0)
        traces.append([sweep(prior, 0.3, rng_state).log_normalizer / len(tokens) for _ in range(2000)])
    assert np.mean(traces[1][100:]) == pytest.approx(np.mean(traces[0][100:]), abs=0.01)


def test_a_sample_of_tokens_estimates_the_log_normalizer():
    """The documents' length is a multiple of the stride, and their terms are sorted."""
    tokens = Tokens.from_counts(planted(8, 25_000, 300, 16, seed=0)[0], 2)
    topics = np.random.default_rng(0).integers(0, 16, len(tokens), np.uint16)
    prior = np.full(16, 0.2)
    sweep = partially_collapsed.PartiallyCollapsedSweep(tokens, topics, 16, serial)
    rng_state = create_rng_state(0)
    for _ in range(10):
        sweep(prior, 0.1, rng_state)
    assert sweep.sample.stride == 4
    expected = compute_log_normalizers(tokens, topics, prior, 0.1)
    residuals = expected - np.log(tokens.term_totals[tokens.terms[: len(tokens)]])
    error = residuals.std() / np.sqrt(predictive.MIN_SAMPLE_SIZE)
    estimate = sweep(prior, 0.1, rng_state).log_normalizer / len(tokens)
    assert estimate == pytest.approx(expected.mean(), abs=4.5 * error)
