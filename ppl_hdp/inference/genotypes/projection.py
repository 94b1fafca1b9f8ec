"""The posterior of each sample's proportions on a reference panel of known frequencies."""

import numpy as np

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.inference.genotypes.allocation import allocate_copies
from ppl_hdp.inference.genotypes.likelihood import Ancestry, Likelihood
from ppl_hdp.inference.genotypes.optimizer import fit_proportions
from ppl_hdp.inference.genotypes.proportion_move import (
    Proportions,
    Surrogate,
    build_surrogate,
    draw_log_proportions,
    move_proportions,
)
from ppl_hdp.inference.settings import Settings
from ppl_hdp.numerics.randomness import create_rng_state, draw_key
from ppl_hdp.numerics.threads import Parallel

_MAX_GIBBS_LOCI = 1000  # with fewer the surrogate can be poor, and a Gibbs step is cheap


def sample_projection(
    frequencies: np.ndarray,
    concentration: np.ndarray,
    genotypes: Genotypes,
    settings: Settings,
    first_sample: int,
    previous: np.ndarray | None,
    parallel: Parallel,
) -> np.ndarray:
    """(chain, draw, sample, component) float32 draws, continuing from `previous` of the same layout.

    Samples are independent, so the chains are copies of the samples in one pass.
    """
    done = 0 if previous is None else previous.shape[1]
    rng_state = create_rng_state(np.random.SeedSequence(settings.seed, spawn_key=(first_sample, done)))
    rng = np.random.default_rng(draw_key(rng_state))
    single = Likelihood(genotypes, parallel)
    center = Ancestry(fit_proportions(single, frequencies, concentration), frequencies)
    samples = np.tile(np.arange(genotypes.sample_count), settings.chains)
    surrogate = Surrogate(*(part[samples] for part in build_surrogate(single, center)))
    likelihood = Likelihood(genotypes.take_samples(samples), parallel)
    prior = np.tile(concentration, (len(samples), 1))

    def evaluate(logs: np.ndarray) -> Proportions:
        return Proportions(logs, likelihood.evaluate(Ancestry(np.exp(logs), frequencies)))

    def run_gibbs_step(proportions: np.ndarray) -> Proportions:
        counts = allocate_copies(likelihood, Ancestry(proportions, frequencies), draw_key(rng_state))
        return evaluate(draw_log_proportions(rng, counts.by_sample + prior))

    # A Gibbs step also restores the tiny proportions that float32 rounded to zero.
    current = run_gibbs_step(surrogate.centers if previous is None else previous[:, -1].reshape(prior.shape))
    draws = np.empty((settings.draws or 0, *prior.shape), np.float32)
    for step in range(-(settings.warmup or 0), len(draws) * settings.thin):
        if genotypes.locus_count <= _MAX_GIBBS_LOCI:
            current = run_gibbs_step(np.exp(current.logs))
        current = move_proportions(rng_state, likelihood, surrogate, frequencies, prior, current)
        if step >= 0:
            draws[step // settings.thin] = np.exp(current.logs)
    return draws.reshape(len(draws), settings.chains, genotypes.sample_count, -1).swapaxes(0, 1)
