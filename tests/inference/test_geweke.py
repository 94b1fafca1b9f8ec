"""Geweke's test: sweeps that alternate with redrawn words must leave the prior unchanged."""

import numpy as np
import pytest
import scipy.sparse as sp

from ppl_hdp import HDP, Admixture
from ppl_hdp.inference.runner import build_chain_factory
from ppl_hdp.inference.settings import Settings
from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE, Tokens
from ppl_hdp.models.priors import GammaPrior

TERMS = 3
ALPHA = GammaPrior(4, 2)
BETA = GammaPrior(4, 5)
GAMMA = GammaPrior(4, 2)


def draw_concentration(prior, rng):
    return rng.gamma(prior.concentration, 1 / prior.rate)


def draw_words(topics, beta, rng):
    cumulative = rng.dirichlet(np.full(TERMS, beta), topics.max() + 1).cumsum(1)[topics]
    return (cumulative[:, :-1] < rng.random((len(topics), 1))).sum(1)


def compute_statistics(docs, topics, words, alpha, beta, gamma):
    distinct = [len(np.unique(topics + 10_000 * other)) for other in (0, docs, words)]
    return [*np.log([alpha, beta, gamma]), *distinct, np.bincount(topics).max(), distinct[1] * np.log(alpha)]


def sample_from_prior(model, docs, rng):
    alpha = draw_concentration(model.alpha, rng)
    beta = draw_concentration(model.beta, rng)
    gamma = 1.0
    if isinstance(model, Admixture):
        psi = rng.dirichlet(np.ones(model.num_topics))
    else:
        gamma = draw_concentration(model.gamma, rng)
        sticks = np.append(rng.beta(1, gamma, (model.max_topics or int(20 * gamma + 20)) - 1), 1)
        psi = sticks * np.append(1, np.cumprod(1 - sticks[:-1]))
    topics = rng.choice(len(psi), len(docs), p=psi)
    for token, earlier in enumerate(np.arange(len(docs)) - np.searchsorted(docs, docs)):
        if rng.random() * (earlier + alpha) < earlier:
            topics[token] = topics[token - 1 - rng.integers(earlier)]
    return compute_statistics(docs, topics, draw_words(topics, beta, rng), alpha, beta, gamma)


def sample_from_chain(model, sampler, docs, rng, steps):
    topics = np.zeros(len(docs), TOPIC_DTYPE)
    chain = None
    values = []
    for _ in range(steps):
        words = draw_words(topics, chain.state.beta.value if chain else 1.0, rng)
        counts = sp.csr_matrix(
            np.bincount(docs * TERMS + words, minlength=(docs[-1] + 1) * TERMS).reshape(-1, TERMS)
        )
        tokens = Tokens.from_counts(counts, 2)
        topics = topics[np.lexsort((words, tokens.group_of_term[words], docs))]
        if chain is None:
            chain = build_chain_factory(model, counts, Settings(sampler))(np.random.SeedSequence(0))
            chain.tokens = tokens
            chain.initialize(topics)
        chain.tokens = tokens
        chain.rebuild_sweep(topics, len(chain.state.psi))
        chain.step()
        topics = chain.topics
        concentrations = (getattr(chain.state, name).value for name in ("alpha", "beta", "gamma"))
        values.append(
            compute_statistics(docs, topics.astype(int), tokens.terms[: len(docs)], *concentrations)
        )
    return np.array(values)


@pytest.mark.parametrize(
    ("model", "sampler", "lengths"),
    [
        (HDP(None, ALPHA, BETA, GAMMA), "partially_collapsed", [5, 3, 4]),
        (HDP(4, ALPHA, BETA, GAMMA), "partially_collapsed", [5, 3, 4]),
        (Admixture(3, ALPHA, BETA), "lists", [40, 3]),
        (Admixture(3, ALPHA, BETA), "table", [2] * 20),  # more documents than are open at once
        # Enough topics that term lists, and the slots, fill several rows of lanes.
        (HDP(None, GammaPrior(20, 0.2), BETA, GammaPrior(20, 0.3)), "lists", [30, 20, 10]),
        (Admixture(150, GammaPrior(20, 0.2), GammaPrior(4, 2)), "lists", [30, 20]),  # two blocks of topics
        (HDP(None, GammaPrior(20, 0.2), BETA, GammaPrior(20, 0.3)), "table", [10] * 6),
        (HDP(None, GammaPrior(20, 0.2), BETA, GammaPrior(20, 0.3)), "partially_collapsed", [4] * 30),
        (Admixture(150, GammaPrior(20, 0.5), GammaPrior(4, 2)), "sparse", [30, 20]),  # three blocks of topics
    ],
    indirect=["sampler"],
)
def test_the_joint_distribution_is_invariant(model, sampler, lengths):
    rng = np.random.default_rng(0)
    docs = np.repeat(np.arange(len(lengths)), lengths)
    forward = np.array([sample_from_prior(model, docs, rng) for _ in range(2500)])
    chained = sample_from_chain(model, sampler, docs, rng, 4200)[200:]
    batches = chained.reshape(25, -1, chained.shape[1]).mean(1)
    # The chain's own error enters the tolerance, so a chain that does not mix must not pass.
    assert np.all(batches.var(0, ddof=1) / len(batches) <= forward.var(0) / 40)
    error = np.sqrt(forward.var(0) / len(forward) + batches.var(0, ddof=1) / len(batches))
    assert np.all(np.abs(forward.mean(0) - chained.mean(0)) <= 4.5 * error + 1e-12)
