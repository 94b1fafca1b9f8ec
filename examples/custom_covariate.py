"""Topic prevalence that depends on a covariate, fitted jointly with the topics.

Document d has the mean proportions softmax(intercept + effect * x_d). NUTS samples the regression and the
concentrations; the package's Gibbs step samples the assignments.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, Gibbs
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from ppl_hdp.inference.numpyro_block import AssignmentGibbs
from ppl_hdp.models.collapsed import collapsed_mixture

EFFECT = np.array([0.8, 0.0, -0.8])
NUM_TOPICS = len(EFFECT)


def model(counts, covariate):
    alpha = numpyro.sample("alpha", dist.Exponential(0.1))
    beta = numpyro.sample("beta", dist.Exponential(1.0))
    # Adding a number to every topic's logit changes nothing, so each set of coefficients sums to zero.
    intercept = numpyro.sample("intercept", dist.ZeroSumNormal(2.0, (NUM_TOPICS,)))
    effect = numpyro.sample("effect", dist.ZeroSumNormal(2.0, (NUM_TOPICS,)))
    prevalence = jax.nn.softmax(intercept + jnp.outer(covariate, effect))
    collapsed_mixture(alpha * prevalence, beta, counts)


@partial(jax.jit, static_argnames=["warmup", "draws"])
def sample(key, counts, covariate, warmup=150, draws=400):
    """Draws of the effects, and the mean (term, topic) counts that say which topic is which."""
    kernel = Gibbs([(AssignmentGibbs(model), ["assignments"]), (NUTS(model), None)])
    mcmc = MCMC(kernel, num_warmup=warmup, num_samples=draws, progress_bar=False)
    mcmc.run(key, counts, covariate)
    sites = mcmc.get_samples()
    return sites["effect"], sites["assignments"][:, len(counts) :].mean(0)


def fit_planted_effects(seed, **options):
    """Plant EFFECT in a corpus; returns its posterior draws, with the topics in the planted order."""
    rng = np.random.default_rng(seed)
    covariate = rng.normal(size=80)
    topics = rng.dirichlet(np.full(40, 0.1), NUM_TOPICS)
    proportions = [rng.dirichlet(5 * mean) for mean in softmax(np.outer(covariate, EFFECT), axis=1)]
    counts = rng.multinomial(40, proportions @ topics)
    effects, term_topic = jax.device_get(sample(jax.random.key(seed), counts, covariate, **options))
    _, order = linear_sum_assignment(np.sqrt(topics) @ np.sqrt(term_topic / term_topic.sum(0)), maximize=True)
    return effects[:, order]


if __name__ == "__main__":
    for topic, draws in enumerate(fit_planted_effects(seed=0).T):
        low, high = np.quantile(draws, [0.05, 0.95])
        found = f"{draws.mean():+.2f} (90% interval {low:+.2f} to {high:+.2f})"
        print(f"topic {topic}: planted {EFFECT[topic]:+.2f}, found {found}")
