import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats

from ppl_hdp.inference.cell_gibbs.allocation import compute_log_predictive, draw_weights, split_cells
from ppl_hdp.numerics.cells import CellList
from tests.support import TINY, assert_mean_close

WEIGHTS = np.array([0.0, 0.5, 1e-3, 0.0, 0.3, 0.199, 0.0])


@pytest.mark.parametrize("count", [1, 3, 200, 10**10])
def test_a_split_is_multinomial(count):
    cells = CellList.from_matrix(sp.csr_matrix(np.full((4000, 1), count)))
    allocation = split_cells(
        np.random.default_rng(0), cells, np.tile(7 * WEIGHTS, (4000, 1)), np.full((1, 7), 0.1)
    )
    drawn = allocation.compute_margins(cells, 7)[0]
    assert (drawn.sum(1) == count).all() and not drawn[:, WEIGHTS == 0].any()
    probabilities = WEIGHTS[WEIGHTS > 0]
    scores = (drawn[:, WEIGHTS > 0] - count * probabilities) / np.sqrt(
        count * probabilities * (1 - probabilities)
    )
    assert_mean_close(scores, 0)
    assert_mean_close(scores[:, [0, 2, 3]] ** 2, 1)
    assert_mean_close(scores[:, 0] * scores[:, 2], -np.sqrt(0.3 / 0.7))
    assert_mean_close(drawn[:, 4] <= 0.28 * count, stats.binom.cdf(int(0.28 * count), count, 0.3))


def test_topics_stay_distributions_at_a_tiny_concentration():
    _, phi = draw_weights(np.random.default_rng(0), np.ones((1, 3000)), np.full((3, 3000), 1e-9))
    np.testing.assert_allclose(phi.sum(0), 1)
    assert_mean_close(phi.T, 1 / 3)


def test_log_predictive_is_the_mean_over_tokens_left_out_one_at_a_time():
    rng = np.random.default_rng(0)
    cells = CellList.from_matrix(3 * TINY)
    alpha = 2.0
    beta = 0.3
    psi = np.array([0.5, 0.3])
    allocation = split_cells(rng, cells, rng.random((3, 2)), rng.random((3, 2)))
    margins = allocation.compute_margins(cells, 2)
    logs = []
    for cell, topic, count in zip(*allocation, strict=True):
        row = margins[0][cells.document[cell]] - np.eye(2)[topic]
        terms = margins[1].copy()
        terms[cells.term[cell], topic] -= 1
        probability = (row + alpha * psi) @ ((terms + beta) / (terms + beta).sum(0))[
            cells.term[cell]
        ] + alpha * 0.2 / 3
        logs += [np.log(probability / (row.sum() + alpha))] * count
    assert compute_log_predictive(cells, allocation, *margins, alpha, beta, psi) == pytest.approx(
        np.mean(logs)
    )
