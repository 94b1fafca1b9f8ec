"""Maximum likelihood for genotypes."""

import numpy as np

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.inference.em.optimizer import EMFit, Factors
from ppl_hdp.inference.genotypes.initialization import SpectralInitializer
from ppl_hdp.inference.genotypes.likelihood import Ancestry, Likelihood
from ppl_hdp.inference.genotypes.optimizer import maximize_likelihood
from ppl_hdp.inference.samplers import validate_genotype_size
from ppl_hdp.numerics.threads import Parallel


def fit_genotypes(
    genotypes: Genotypes, start: int | Factors, seed: int, parallel: Parallel, max_iterations: int = 1000
) -> EMFit:
    """From a spectral start of the size `start`, or from those factors."""
    likelihood = Likelihood(genotypes, parallel)
    if isinstance(start, int):
        size = validate_genotype_size(start)
        ancestry = SpectralInitializer(likelihood, size, np.random.default_rng(seed)).build_start(size)
    else:
        ancestry = Ancestry(np.array(start.weights), np.array(start.components))
    fit = maximize_likelihood(likelihood, ancestry, max_iterations)
    return EMFit(Factors(*fit.ancestry), fit.log_likelihood, fit.iterations, fit.converged)
