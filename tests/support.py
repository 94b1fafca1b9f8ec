"""Planted corpora, exact posteriors by enumeration, and comparison within Monte Carlo error."""

import itertools
from math import lgamma

import numpy as np
import scipy.sparse as sp
from scipy.special import betaln, gammaln

TINY = sp.csr_matrix([[2, 1, 0], [0, 1, 2], [1, 0, 1]])

# For HDP(max_topics=3) on TINY: (alpha, beta, gamma), P(1, 2, 3 occupied topics), the mean of psi.
EXACT_HDP = [
    ((1.5, 0.3, 1.0), [0.073277, 0.479620, 0.447102], [0.448171, 0.275914, 0.275914]),
    ((4.0, 0.05, 2.0), [0.004198, 0.250132, 0.745670], [0.333333, 0.262208, 0.404459]),
]


def planted(topics, documents, terms, length, seed, sharpness=0.05, concentration=3.0, sizes=None):
    """Counts drawn from known topics, and those topics. `sizes` are the topics' expected shares."""
    generator = np.random.default_rng(seed)
    truth = generator.dirichlet(np.full(terms, sharpness), topics)
    sizes = generator.dirichlet(np.full(topics, 5.0)) if sizes is None else np.divide(sizes, np.sum(sizes))
    mixed = generator.dirichlet(concentration * sizes, documents) @ truth
    return sp.csr_matrix(generator.multinomial(length, mixed / mixed.sum(1, keepdims=True))), truth


def plant_noisy_table(topic_count, document_count, term_count, length, dispersion, seed):
    """Counts whose probabilities have Gamma noise of variance `dispersion`, and the topics behind them."""
    generator = np.random.default_rng(seed)
    truth = generator.dirichlet(np.full(term_count, 0.3), topic_count)
    mixed = generator.dirichlet(np.full(topic_count, 0.4), document_count) @ truth
    if dispersion:
        mixed *= generator.standard_gamma(1 / dispersion, mixed.shape)
    return sp.csr_matrix(generator.multinomial(length, mixed / mixed.sum(1, keepdims=True))), truth


def recovery_error(truth, topic_word):
    """Total variation from each planted topic to the nearest fitted one."""
    fitted = np.asarray(topic_word)
    return np.array([0.5 * np.abs(fitted - topic).sum(1).min() for topic in truth])


def assert_mean_close(draws, expected, sigmas=4.5, batches=40, min_effective_draws=200):
    """The mean of correlated draws (first axis) is the expected one, within batch-means error.

    The error is bounded too: a chain that does not mix has an error wide enough to pass anything.
    """
    draws = np.asarray(draws, float)
    means = np.array([batch.mean(0) for batch in np.array_split(draws, batches)])
    error = means.std(0, ddof=1) / np.sqrt(batches)
    max_error = draws.std(0) / np.sqrt(min_effective_draws) + 2 / len(draws)
    assert np.all(error <= max_error), f"the chain does not mix: standard error {error} exceeds {max_error}"
    gap = np.abs(draws.mean(0) - expected)
    assert np.all(gap <= sigmas * error + 2 / len(draws)), f"{draws.mean(0)} ± {error}, not {expected}"


def assert_same_draws(chains, others):
    for chain, other in zip(chains, others, strict=True):
        assert chain.scalars == other.scalars
        assert all(map(np.array_equal, chain.psi + chain.topic_ids, other.psi + other.topic_ids, strict=True))
        assert np.array_equal(chain.state["topics"], other.state["topics"])
        for first, second in zip(chain.snapshots, other.snapshots, strict=True):
            assert (first.draw, first.alpha) == (second.draw, second.alpha)
            assert np.array_equal(first.psi, second.psi)
            assert np.array_equal(first.topic_ids, second.topic_ids)
            assert (first.topic_word_counts != second.topic_word_counts).nnz == 0
            assert (first.doc_topic_counts != second.doc_topic_counts).nnz == 0


def _stirling(largest):
    numbers = np.zeros((largest + 1, largest + 1))
    numbers[0, 0] = 1
    for n in range(largest):
        numbers[n + 1] = n * numbers[n] + np.roll(numbers[n], 1)
    return numbers


def enumerate_posterior(counts, model):
    """P(0, 1, 2, ... occupied topics) and the mean of psi, for fixed concentrations and about 8 tokens.

    Sums over assignments and table counts, given which psi integrates in closed form. Without a
    truncation the labels are dropped, and in place of psi's mean stands that of its sum of squares,
    which is also the mean of the first stick.
    """
    counts = sp.csr_matrix(counts).toarray()
    docs, terms = (np.repeat(index, counts[counts > 0]) for index in np.nonzero(counts))
    size = getattr(model, "num_topics", None) or model.max_topics
    stirling = _stirling(len(docs))
    occupied, psi_mean = np.zeros((size or len(docs)) + 1), 0.0
    for topics in itertools.product(range(size), repeat=len(docs)) if size else _partitions(len(docs)):
        width = size or max(topics) + 1
        words, urns = np.zeros((width, counts.shape[1])), np.zeros((len(counts), width), int)
        np.add.at(words, (topics, terms), 1)
        np.add.at(urns, (docs, topics), 1)
        total = model.beta * counts.shape[1]
        log_words = (gammaln(words + model.beta) - lgamma(model.beta)).sum()
        log_words -= (gammaln(words.sum(1) + total) - lgamma(total)).sum()
        ways = []  # for each topic, by its number of tables
        for column in urns.T:
            polynomial = np.ones(1)
            for count in column:
                polynomial = np.convolve(polynomial, stirling[count, : count + 1])
            ways.append(polynomial)
        tables = np.array(list(itertools.product(*(np.flatnonzero(way) for way in ways))))
        log_psi, means = _integrate_psi(tables, model)
        weights = np.prod([way[column] for way, column in zip(ways, tables.T, strict=True)], axis=0)
        weights = weights * model.alpha ** tables.sum(1) * np.exp(log_words + log_psi)
        occupied[len(set(topics))] += weights.sum()
        psi_mean = psi_mean + weights @ means
    return occupied / occupied.sum(), psi_mean / occupied.sum()


def _partitions(size):
    partitions = [(0,)]
    for _ in range(size - 1):
        partitions = [(*head, label) for head in partitions for label in range(max(head) + 2)]
    return partitions


def _integrate_psi(tables, model):
    """log E[prod psi^tables] and the posterior mean, for each row of tables."""
    width, total = tables.shape[1], tables.sum(1)
    if getattr(model, "symmetric", False):
        return -total * np.log(width), np.full(tables.shape, 1 / width)
    if hasattr(model, "num_topics"):
        return gammaln(tables + 1).sum(1) - gammaln(total + width), (tables + 1) / (total + width)[:, None]
    gamma = model.gamma
    if model.max_topics is None:
        squares = ((tables * (tables + 1)).sum(1) + gamma) / (total + gamma) / (total + gamma + 1)
        return width * np.log(gamma) + gammaln(tables).sum(1) - gammaln(total + gamma), squares
    taken, left = 1 + tables[:, :-1], gamma + total[:, None] - tables.cumsum(1)[:, :-1]
    stick, ones = taken / (taken + left), np.ones((len(tables), 1))
    return betaln(taken, left).sum(1), np.hstack([stick, ones]) * np.hstack([ones, (1 - stick).cumprod(1)])
