"""The samplers' joint density against the NumPyro programs."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer.util import log_density
from scipy import stats

import ppl_hdp as ph
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.settings import Settings
from ppl_hdp.inference.token_gibbs.chain import PartiallyCollapsedChain
from ppl_hdp.models.cells import as_cells
from ppl_hdp.models.collapsed import Assignments
from ppl_hdp.numerics.generators import MIN_CONCENTRATION
from tests.support import planted

COUNTS = planted(2, 5, 6, 12, seed=0, sharpness=0.5)[0]


def count_in_stick_order(chain):
    """The (document, topic) and (topic, term) counts."""
    snapshot = chain.take_snapshot(0)
    size = len(chain.state.stick_psi)
    sticks = chain.state.stick_of_slot[np.flatnonzero(chain.statistics.topic_tokens)]
    doc_topic = np.zeros((COUNTS.shape[0], size))
    topic_word = np.zeros((size, COUNTS.shape[1]))
    doc_topic[:, sticks] = snapshot.doc_topic_counts.toarray()
    topic_word[sticks] = snapshot.topic_word_counts.toarray()
    return doc_topic, topic_word


@pytest.mark.parametrize(
    "model", [ph.HDP(4), ph.Admixture(3, alpha=dist.LogNormal(1.0, 0.5)), ph.Admixture(3, symmetric=True)]
)
def test_log_joint_differs_from_the_programs_by_a_constant(model):
    """p(words, z, globals) = p(words, theta, phi, globals) p(z | theta, phi) / p(theta, phi | z) anywhere."""
    chain = PartiallyCollapsedChain(
        model, COUNTS, Settings("partially_collapsed", warmup=0), np.random.SeedSequence(0)
    )
    chain.warm_up()
    program = jax.jit(lambda sites: log_density(model, (COUNTS,), {"raw": False}, sites)[0])
    rng = np.random.default_rng(0)
    draws = ChainDraws()
    expected = []
    for _ in range(12):
        chain.step()
        chain.record_draw(draws)
        (doc_topic, topic_word) = count_in_stick_order(chain)
        psi = draws.psi[-1]
        sites = {
            name: draws.scalars[name][-1] for name in ("alpha", "beta", "gamma") if name in draws.scalars
        }
        theta, phi = (rng.dirichlet(np.ones(rows.shape[1]), len(rows)) for rows in (doc_topic, topic_word))
        with jax.enable_x64():
            total = float(program(sites | {"psi": psi, "theta": theta, "phi": phi}))
        total += (doc_topic * np.log(theta)).sum() + (topic_word * np.log(phi)).sum()
        total -= (COUNTS.toarray() * np.log(theta @ phi)).sum()
        prior = np.maximum(sites["alpha"] * psi, MIN_CONCENTRATION)
        total -= sum(map(stats.dirichlet.logpdf, theta, doc_topic + prior, strict=True))
        total -= sum(map(stats.dirichlet.logpdf, phi, topic_word + sites["beta"], strict=True))
        if isinstance(model, ph.HDP):  # the sampler's density is that of the sticks, not of their pieces
            total += np.log(np.cumsum(psi[::-1])[1:]).sum()
        expected.append(total)
    assert np.ptp(expected) > 1
    assert np.ptp(np.subtract(draws.scalars["log_joint"], expected)) < 1e-4


@pytest.mark.parametrize("scale", [1, 10**7])
def test_the_collapsed_site_is_dirichlet_multinomial_even_in_single_precision(scale):
    rng = np.random.default_rng(0)
    doc_topic = scale * rng.poisson(1.5, (5, 3))
    topic_word = scale * rng.poisson(1.5, (3, 6))
    site = jax.jit(lambda a, b: Assignments(a, b, as_cells(COUNTS)).log_prob(np.r_[doc_topic, topic_word.T]))
    differences = []
    for size in (1e-6, 0.01, 1.0, 10.0):
        document_prior = size * rng.uniform(0.5, 2, (5, 3))
        term_prior = size * rng.uniform(0.5, 2, (3, 6))
        pairs = (doc_topic, document_prior), (topic_word, term_prior)
        exact = sum(
            stats.dirichlet_multinomial.logpmf(rows, prior, rows.sum(1)).sum() for rows, prior in pairs
        )
        differences.append(float(site(document_prior, term_prior)) - exact)
    assert np.ptp(differences) < 0.01
