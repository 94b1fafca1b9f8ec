import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import gammaln

from ppl_hdp.posterior.fold_in import Topics, fold_in, predict_next_token

COUNTS = np.array([[9.0, 3, 0, 1], [1, 2, 7, 4]])
TOPICS = Topics(sp.csr_matrix(COUNTS), np.array([0.5, 0.2, 0.3, 0.4]), np.array([1.5, 0.7]))
PHI = (COUNTS + TOPICS.term_prior) / (COUNTS + TOPICS.term_prior).sum(1, keepdims=True)


def enumerated_prediction(terms):
    """The exact next-token law, with theta and phi integrated out."""
    total = 0
    for topics in itertools.product(range(2), repeat=len(terms)):
        words, held = COUNTS + TOPICS.term_prior, TOPICS.prior + np.bincount(topics, minlength=2)
        np.add.at(words, (topics, terms), 1)
        weight = np.exp(gammaln(words).sum() - gammaln(words.sum(1)).sum() + gammaln(held).sum())
        total = total + weight * (held / words.sum(1)) @ words
    return total / total.sum()


@pytest.mark.parametrize("terms", [[0], [2], [0, 0, 1, 2], [1, 1, 1, 1, 3, 2, 2]])
def test_prediction_is_near_enumeration_and_far_nearer_than_with_fixed_topics(terms):
    document, exact = sp.csr_matrix(np.bincount(terms, minlength=4)), enumerated_prediction(terms)
    error = np.abs(predict_next_token([TOPICS], document, 1)[0] - exact).max()
    assert error < 0.003 * len(terms)
    assert error < np.abs(fold_in(TOPICS, document, 1)[0] @ PHI - exact).max() / 4


def test_proportions_match_quadrature():
    document, grid = np.array([4, 2, 3, 1]), np.linspace(0, 1, 200_001)[1:-1]
    density = grid**0.5 * (1 - grid) ** -0.3 * np.prod((np.c_[grid, 1 - grid] @ PHI) ** document, axis=1)
    proportions = fold_in(TOPICS, sp.csr_matrix(document), 1)
    assert proportions[0, 0] == pytest.approx(grid @ density / density.sum(), abs=0.01)


def test_an_empty_document_gets_the_prior():
    empty, prior = sp.csr_matrix((1, 4)), TOPICS.prior / TOPICS.prior.sum()
    np.testing.assert_allclose(fold_in(TOPICS, empty, 1)[0], prior)
    np.testing.assert_allclose(predict_next_token([TOPICS], empty, 1)[0], prior @ PHI, rtol=1e-6)


def test_heavy_counts_give_the_exact_mixture():
    document = sp.csr_matrix(np.round(1e10 * np.array([0.2, 0.8]) @ PHI))
    np.testing.assert_allclose(fold_in(TOPICS, document, 1)[0], [0.2, 0.8], atol=1e-3)


def test_a_documents_answer_depends_on_nothing_else():
    documents = sp.csr_matrix(np.random.default_rng(0).poisson(2, (100, 4)))
    for answer in (lambda *args: fold_in(TOPICS, *args), lambda *args: predict_next_token([TOPICS], *args)):
        np.testing.assert_array_equal(answer(documents, 2)[70], answer(documents[70], 1)[0])
