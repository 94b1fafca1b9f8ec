import itertools

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln, softmax

from ppl_hdp.inference.cell_gibbs.allocation import draw_weights, split_cells
from ppl_hdp.inference.cell_gibbs.hmc import run_hmc_step
from ppl_hdp.numerics.cells import CellList
from tests.support import assert_mean_close, planted


def test_a_move_keeps_an_exact_posterior():
    """Start each move from an independent exact draw, values by enumerating the splits of every cell."""
    counts = np.array([[14, 3], [2, 9]])
    doc_prior = np.array([1.5, 0.4])
    term_prior = np.array([[0.3], [0.8]])
    first = np.array(list(itertools.product(*(range(n + 1) for n in counts.flat)))).reshape(-1, 2, 2)
    splits = np.stack([first, counts - first], -1)
    documents = splits.sum(2) + doc_prior
    terms = splits.sum(1) + term_prior
    log_weights = (gammaln(documents) + gammaln(terms) - gammaln(splits + 1).sum(1)).sum((1, 2))
    probabilities = softmax(log_weights - gammaln(terms.sum(1)).sum(1))

    def compute_moments(shapes, axis):
        total = shapes.sum(axis, keepdims=True)
        return np.r_[
            probabilities @ (shapes / total).reshape(-1, 4),
            probabilities @ (shapes * (shapes + 1) / total / (total + 1)).reshape(-1, 4),
        ]

    rng = np.random.default_rng(0)
    cells = CellList.from_matrix(sp.csr_matrix(counts))
    values = []
    moved = []
    totals = []
    for split in rng.choice(len(probabilities), 2000, p=probabilities):
        theta, phi = start = draw_weights(rng, documents[split], terms[split])
        for _ in range(8):  # so that a small error adds up
            theta, phi = run_hmc_step(rng, cells, theta, phi, doc_prior, term_prior, 8)
        totals.append(theta.sum(1))
        theta = theta / theta.sum(1, keepdims=True)
        values.append(np.r_[theta.ravel(), theta.ravel() ** 2, phi.ravel(), phi.ravel() ** 2])
        moved.append(phi is not start[1])
    assert np.mean(moved) > 0.9
    assert_mean_close(totals, counts.sum(1) + doc_prior.sum())
    assert_mean_close(values, np.r_[compute_moments(documents, 2), compute_moments(terms, 1)])


def test_most_moves_are_accepted_at_any_count():
    for length in (10**3, 10**9):
        counts, _ = planted(3, 30, 20, length, seed=0)
        rng = np.random.default_rng(0)
        cells = CellList.from_matrix(counts)
        truth = planted(3, 30, 20, length, seed=0)[1]
        theta = np.linalg.lstsq(truth.T, counts.toarray().T)[0].T.clip(1e-9)
        phi = truth.T + 1e-30
        moved = []
        for _ in range(40):
            doc_topic, term_topic = split_cells(rng, cells, theta, phi).compute_margins(cells, 3)
            start = draw_weights(rng, doc_topic + 1.0, term_topic + 0.05)
            theta, phi = run_hmc_step(rng, cells, *start, np.ones(3), 0.05, 30)
            moved.append(phi is not start[1])
        assert np.mean(moved) > 0.55
