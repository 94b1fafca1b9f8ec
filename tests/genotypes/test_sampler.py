"""The genotype sampler, against enumeration, quadrature and importance sampling."""

import itertools

import numpy as np
import pytest
from scipy.special import gammaln

import ppl_hdp as ph
from ppl_hdp.inference.genotypes.chain import GenotypeChain
from ppl_hdp.inference.genotypes.frequency_prior import DRIFT_LOG_MEAN, DRIFT_LOG_SCALE, FrequencyPrior
from ppl_hdp.inference.genotypes.likelihood import Ancestry, Likelihood
from ppl_hdp.inference.genotypes.proportion_move import (
    Proportions,
    build_surrogate,
    draw_log_proportions,
    move_proportions,
)
from ppl_hdp.inference.settings import Settings
from ppl_hdp.models.priors import GammaPrior
from ppl_hdp.numerics.randomness import create_rng_state
from ppl_hdp.numerics.threads import serial
from tests.genotypes.simulated import draw_frequencies, pack_dense, simulate_counts
from tests.support import assert_mean_close

# A diploid SNP with a missing call, and a triallelic locus with a haploid call.
COUNTS = np.array([[2, 0, 1, 0, 0], [0, 2, 0, 0, 0], [0, 0, 1, 0, 1]])
ALLELE_COUNTS = [2, 3]
SAMPLES, TERMS = (np.repeat(index, COUNTS[COUNTS > 0]) for index in np.nonzero(COUNTS))  # of each copy


def compute_log_marginal(counts, shapes):
    """The Dirichlet-multinomial log probability along the last axis, without the coefficient."""
    shapes = shapes + np.zeros(counts.shape)
    return (
        (gammaln(shapes + counts) - gammaln(shapes)).sum(-1)
        - gammaln((shapes + counts).sum(-1))
        + gammaln(shapes.sum(-1))
    )


def summarize_counts(by_sample, by_term):
    """Statistics that do not depend on the labels. Leading axes are kept."""
    shared = np.einsum("...k,...ik->i...", by_sample[..., 0, :], by_sample)
    return np.stack([np.count_nonzero(by_sample.sum(-2), -1), *shared, (by_term**2).sum((-2, -1))], -1)


def run_chain(model, sweep_count):
    factory = GenotypeChain.build_factory(
        model, pack_dense(COUNTS, ALLELE_COUNTS), Settings(seed=0, warmup=20), serial, None
    )
    chain = factory(np.random.SeedSequence(0))
    chain.warm_up()
    summaries = []
    for _ in range(sweep_count):
        chain.step()
        summaries.append(summarize_counts(*chain.counts))
    return summaries


def test_finite_chain_matches_enumeration():
    assignments = np.eye(3)[list(itertools.product(range(3), repeat=len(SAMPLES)))]
    by_sample = np.einsum("ci,ack->aik", np.eye(3)[SAMPLES], assignments)
    by_term = np.einsum("cv,ack->akv", np.eye(5)[TERMS], assignments)
    logs = compute_log_marginal(by_sample, 0.5).sum(1)
    logs += sum(compute_log_marginal(block, 0.2).sum(1) for block in np.split(by_term, [2], 2))
    expected = np.average(summarize_counts(by_sample, by_term), 0, np.exp(logs))
    assert_mean_close(run_chain(ph.Admixture(3, alpha=1.5, beta=0.2, symmetric=True), 1500), expected)


def test_hdp_chain_with_drift_matches_importance_sampling():
    """The assignments and hyperparameters come from the prior, and the frequencies are summed out."""
    rng = np.random.default_rng(0)
    draw_count = 40_000
    stick_count = 12
    sticks = rng.beta(1, 0.8, (draw_count, stick_count))
    psi = sticks * np.cumprod(1 - sticks, axis=1) / (1 - sticks + 1e-300)
    by_sample = np.zeros((draw_count, 3, stick_count))
    by_term = np.zeros((draw_count, stick_count, 5))
    for sample, term in zip(SAMPLES, TERMS, strict=True):
        cumulative = (by_sample[:, sample] + 2 * psi).cumsum(1)
        component = (cumulative < rng.random((draw_count, 1)) * cumulative[:, -1:]).sum(1)
        by_sample[np.arange(draw_count), sample, component] += 1
        by_term[np.arange(draw_count), component, term] += 1
    ancestral = pack_dense(COUNTS, ALLELE_COUNTS).normalize(
        rng.standard_gamma(rng.gamma(3, 0.5, (draw_count, 1, 1)).repeat(5, 2)) + 1e-100
    )
    shapes = rng.lognormal(DRIFT_LOG_MEAN, DRIFT_LOG_SCALE, (draw_count, stick_count, 1)) * ancestral
    logs = sum(
        compute_log_marginal(by_term[..., block], shapes[..., block]).sum(1)
        for block in (slice(2), slice(2, 5))
    )
    expected = np.average(summarize_counts(by_sample, by_term), 0, np.exp(logs))
    assert_mean_close(run_chain(ph.HDP(alpha=2.0, beta=GammaPrior(3.0, 2.0), gamma=0.8), 1600), expected)


@pytest.mark.parametrize("prior", [(0.05, 0.3, 0.02), (2.0, 1.0, 1.5)])
def test_proportion_move_alone_reaches_the_posterior(prior):
    """Copies of one sample start from the prior, with a surrogate built at a wrong point."""
    rng = np.random.default_rng(0)
    allele_counts = [2] * 25 + [3] * 5
    frequencies = draw_frequencies(rng, 3, allele_counts)
    counts = simulate_counts(rng, np.array([[0.25, 0.75, 0]]), frequencies, allele_counts, [2] * 30)
    priors = np.tile(prior, (2000, 1))
    likelihood = Likelihood(pack_dense(counts.repeat(len(priors), 0), allele_counts))
    surrogate = build_surrogate(likelihood, Ancestry(np.full(priors.shape, 1 / 3), frequencies))
    logs = draw_log_proportions(rng, priors)
    current = Proportions(logs, likelihood.evaluate(Ancestry(np.exp(logs), frequencies)))
    rng_state = create_rng_state(0)
    for _ in range(20):
        current = move_proportions(rng_state, likelihood, surrogate, frequencies, priors, current)

    def summarize(proportions):
        return np.hstack([proportions, proportions**2, proportions < 1e-6])

    candidates = rng.dirichlet(prior, 100_000)
    weights = np.exp(np.log(candidates @ frequencies) @ counts[0])
    assert_mean_close(summarize(np.exp(current.logs)), np.average(summarize(candidates), 0, weights))


def test_drift_prior_updates_match_importance_sampling():
    rng = np.random.default_rng(0)
    counts = np.array([[40, 2, 9, 0, 1], [25, 20, 3, 0, 17]], np.int32)
    slots = np.arange(2)
    prior = FrequencyPrior(pack_dense(COUNTS, ALLELE_COUNTS), GammaPrior(3.0, 2.0))
    prior.concentrations = np.ones(2)
    draws = []
    for _ in range(3000):
        prior.update_concentrations(rng, slots, counts)
        prior.update_ancestral(rng, slots, counts)
        draws.append([prior.beta.value, *np.log(prior.concentrations), *prior.ancestral])

    beta = rng.gamma(3.0, 0.5, (100_000, 1))
    log_concentrations = rng.normal(DRIFT_LOG_MEAN, DRIFT_LOG_SCALE, (len(beta), 2))
    ancestral = prior.genotypes.normalize(rng.standard_gamma(beta.repeat(5, 1)) + 1e-100)
    shapes = np.exp(log_concentrations)[:, :, None] * ancestral[:, None]
    logs = sum(
        compute_log_marginal(counts[:, block], shapes[:, :, block]).sum(1)
        for block in (slice(2), slice(2, 5))
    )
    expected = np.average(np.hstack([beta, log_concentrations, ancestral]), 0, np.exp(logs))
    assert_mean_close(draws, expected, min_effective_draws=100)
