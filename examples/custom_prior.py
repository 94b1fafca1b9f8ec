"""An HDP with a non-conjugate prior: alpha and gamma jointly log-normal, beta half-Cauchy.

NUTS samples the concentrations and the sticks; the package's Gibbs step samples the assignments.
"""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, Gibbs

import ppl_hdp as ph
from ppl_hdp.inference.numpyro_block import AssignmentGibbs
from ppl_hdp.models.collapsed import collapsed_mixture
from ppl_hdp.models.simulation import simulate
from ppl_hdp.models.sticks import sample_gem

CORRELATION = 0.7


def model(counts, max_topics):
    alpha = numpyro.sample("alpha", dist.LogNormal(0.0, 1.0))
    gamma = numpyro.sample("gamma", dist.LogNormal(CORRELATION * jnp.log(alpha), (1 - CORRELATION**2) ** 0.5))
    beta = numpyro.sample("beta", dist.HalfCauchy(0.5))
    psi = sample_gem("psi", gamma, max_topics)
    assignments = collapsed_mixture(alpha * psi, beta, counts)
    numpyro.deterministic("num_topics", jnp.count_nonzero(assignments.sum(0)))


def sample(key, counts, max_topics, warmup=300, draws=1000):
    assignments = AssignmentGibbs(model, start=ph.HDP(max_topics))
    kernel = Gibbs([(assignments, ["assignments"]), (NUTS(model), None)])
    mcmc = MCMC(kernel, num_warmup=warmup, num_samples=draws, progress_bar=False)
    mcmc.run(key, counts, max_topics, extra_fields=["~z.assignments"])
    return mcmc.get_samples()


if __name__ == "__main__":
    corpus = simulate(ph.HDP(12, alpha=2.0, beta=0.1, gamma=1.0), num_documents=80, num_terms=60, length=50)
    draws = jax.jit(lambda key: sample(key, corpus.counts, 12))(jax.random.key(0))
    print("Simulated with alpha = 2, beta = 0.1 and gamma = 1.")
    names = "alpha", "beta", "gamma", "num_topics"
    numpyro.diagnostics.print_summary({name: draws[name] for name in names}, group_by_chain=False)
