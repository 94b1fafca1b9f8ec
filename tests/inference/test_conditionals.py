"""The single steps, each against its distribution computed independently."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import betaln, digamma

from ppl_hdp.inference.conditionals import sticks
from ppl_hdp.inference.conditionals.concentrations import Concentration, build_gamma_ratio_terms
from ppl_hdp.inference.conditionals.statistics import CountHistogram
from ppl_hdp.inference.conditionals.tables import draw_tables
from ppl_hdp.inference.token_gibbs.tokens import CompressedArrays
from ppl_hdp.inference.token_gibbs.topic_words import PhiKeys, draw_rows
from ppl_hdp.models.priors import GammaPrior
from ppl_hdp.numerics import randomness
from ppl_hdp.numerics.categorical import choose_block_shift, locate_in_blocks, sum_blocks
from ppl_hdp.numerics.compiled import compile_cached
from ppl_hdp.numerics.randomness import create_rng_state, draw_key
from ppl_hdp.numerics.simd import allocate_aligned
from tests.support import assert_mean_close


def assert_follows(draws, masses):
    """A chi-squared test on about twenty classes of equal probability."""
    classes = np.minimum((np.cumsum(masses) - masses / 2) * 20, 19).astype(int)
    expected = np.bincount(classes, masses)
    observed = np.bincount(classes[draws], minlength=classes.max() + 1)
    assert (
        stats.chisquare(observed[expected > 0], expected[expected > 0] / expected.sum() * len(draws)).pvalue
        > 1e-5
    )


def draw_table_counts(counts, concentration, repeats):
    histogram = CountHistogram.from_entries(
        np.repeat(np.arange(repeats), len(counts)), np.tile(counts, repeats), repeats
    )
    return draw_tables(create_rng_state(0), *histogram, np.full(repeats, concentration))


@pytest.mark.parametrize("concentration", [0.2, 3.0, 500.0])
def test_tables_have_the_distribution_of_the_summed_indicators(concentration):
    counts = [1, 1, 2, 2, 2, 5, 31, 32, 33, 150] + [3] * 70
    masses = np.ones(1)
    for earlier in itertools.chain(*map(range, counts)):
        new_table_probability = concentration / (concentration + earlier)
        masses = np.convolve(masses, [1 - new_table_probability, new_table_probability])
    assert_follows(draw_table_counts(counts, concentration, 20_000), masses)


@compile_cached
def draw_by_blocks(weights, uniforms):
    shift = choose_block_shift(len(weights))
    blocks = np.zeros(16)
    sums = np.zeros_like(weights)
    targets = uniforms * sum_blocks(weights, shift, blocks)
    return np.array([locate_in_blocks(weights, shift, blocks, sums, each) for each in targets])


@pytest.mark.parametrize("slot_count", [16, 128, 144, 2048, 2064])
def test_a_draw_through_block_sums_follows_the_weights(slot_count):
    weights = allocate_aligned(slot_count)
    weights[:] = np.random.default_rng(0).gamma(0.5, size=slot_count)
    evenly_spaced = (np.arange(400_000) + 0.5) / 400_000
    shares = np.bincount(draw_by_blocks(weights, evenly_spaced), minlength=slot_count) / len(evenly_spaced)
    assert shares == pytest.approx(weights / weights.sum(), abs=1e-5)


def test_tables_of_a_huge_count():
    assert_mean_close(draw_table_counts([10**12], 2.0, 4000), 2 * (digamma(10**12 + 2) - digamma(2)))


@pytest.mark.parametrize("beta", [1e-6, 0.01, 0.3, 0.95, 1.0, 7.0, 1e4])
def test_each_cell_of_phi_is_gamma(beta):
    terms = 4000
    slot_count = 48
    rng_state = create_rng_state(0)
    phi = allocate_aligned(terms * slot_count)
    filled = {3: 1, 20: 40, 47: 10**6}
    offsets = len(filled) * np.arange(terms + 1)
    topics = np.tile(np.array(list(filled), np.uint16), terms)
    counts = CompressedArrays(np.tile(np.array(list(filled.values()), np.int32), terms), topics, offsets)
    keys = PhiKeys(*(draw_key(rng_state) for _ in PhiKeys._fields))
    sums = draw_rows(phi, slot_count, np.arange(terms), counts, beta, keys)
    phi = phi.reshape(terms, slot_count).astype(float)
    assert sums == pytest.approx(phi.sum(0))
    for topic, count in filled.items():
        assert stats.kstest(phi[:, topic], stats.gamma(count + beta).cdf).pvalue > 1e-5
    empty = np.delete(phi, list(filled), 1).ravel()
    distribution = stats.gamma(beta)
    floor = 1e-13  # smaller cells may be zero
    assert stats.binomtest(int((empty > floor).sum()), len(empty), distribution.sf(floor)).pvalue > 1e-5
    assert (
        stats.kstest(distribution.sf(empty[empty > floor]) / distribution.sf(floor), "uniform").pvalue > 1e-5
    )
    assert abs(empty.mean() - beta) < 4.5 * np.sqrt(beta / len(empty))


@compile_cached
def draw_binomials_and_poissons(rng_state, trials, probability, size):
    binomials = [randomness.draw_binomial(rng_state, trials, probability) for _ in range(size)]
    return np.array(binomials), np.array(
        [randomness.draw_poisson(rng_state, trials * probability) for _ in range(size)]
    )


@pytest.mark.parametrize(("trials", "probability"), [(5, 0.3), (12, 0.95), (400, 0.5), (100_000, 0.002)])
def test_binomial_and_poisson(trials, probability):
    binomials, poissons = draw_binomials_and_poissons(create_rng_state(0), trials, probability, 30_000)
    assert_follows(binomials, stats.binom(trials, probability).pmf(np.arange(trials + 1)))
    assert_follows(poissons, stats.poisson(trials * probability).pmf(np.arange(1000)))


def test_label_swaps_visit_each_order_as_often_as_its_sticks_allow():
    tables = np.array([5, 0, 2, 1])
    gamma = 2.5
    rng_state = create_rng_state(0)
    orders = list(itertools.permutations(range(4)))
    ordered = tables[np.array(orders)]
    later = ordered.sum(1, keepdims=True) - ordered.cumsum(1)
    masses = np.exp(betaln(1 + ordered, gamma + later)[:, :-1].sum(1))
    labels = np.arange(4)
    visits = []
    for _ in range(30_000):
        sticks.swap_neighbours(rng_state, tables, labels, gamma)
        visits.append(orders.index(tuple(labels)))
    assert_mean_close(np.eye(24)[visits], masses / masses.sum())


def test_a_concentration_follows_its_conditional():
    concentration = Concentration(GammaPrior(2, 0.5), 1.0)
    rng_state = create_rng_state(0)
    draws = []
    for _ in range(10_000):
        concentration.update(rng_state, 5, build_gamma_ratio_terms(np.array([4, 9])), scale=3)
        draws.append(concentration.value)
    x = np.linspace(1e-6, 80, 200_000)
    density = x**6 * np.exp(-x / 2 + betaln(3 * x, 4) + betaln(3 * x, 9))
    assert_mean_close(np.c_[draws, np.log(draws)], np.array([x, np.log(x)]) @ density / density.sum())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=30), st.floats(1e-6, 1e4))
def test_psi_is_a_distribution_and_tables_are_within_their_counts(counts, concentration):
    counts = np.array(counts)
    psi = sticks.draw_truncated_psi(create_rng_state(0), counts, concentration)
    assert psi.min() >= 0 and psi.sum() == pytest.approx(1)
    histogram = CountHistogram.from_entries(np.arange(len(counts)), counts, len(counts))
    tables = draw_tables(create_rng_state(0), *histogram, np.full(len(counts), concentration))
    assert np.all((np.minimum(counts, 1) <= tables) & (tables <= counts))
