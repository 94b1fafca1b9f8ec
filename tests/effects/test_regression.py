import numpy as np
import pytest
from scipy import linalg, stats

from ppl_hdp.effects.regression import Regression, compute_q_values


@pytest.mark.parametrize("clustered", [False, True])
def test_errors_and_degrees_of_freedom_equal_their_dense_definitions(clustered):
    rng = np.random.default_rng(0)
    clusters = np.unique(rng.integers(0, 7, 40), return_inverse=True)[1] if clustered else np.arange(40)
    matrix = np.column_stack([np.ones(40), clusters % 2, rng.normal(size=40)])
    outcomes = rng.normal(size=(40, 2))
    contrast = np.array([0, 1, 0.5])
    regression = Regression(matrix, contrast[None], clusters if clustered else None)
    estimates, variances = regression.estimate(outcomes)

    weights = contrast @ np.linalg.pinv(matrix)
    residual_maker = np.eye(40) - matrix @ np.linalg.pinv(matrix)
    scores = np.array(
        [
            weights[rows]
            @ np.linalg.inv(linalg.sqrtm(residual_maker[rows][:, rows]).real)
            @ residual_maker[rows]
            for rows in (np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters))
        ]
    )
    eigenvalues = np.linalg.eigvalsh(scores @ scores.T)
    np.testing.assert_allclose(estimates[0], weights @ outcomes)
    np.testing.assert_allclose(variances[0], ((scores @ outcomes) ** 2).sum(0))
    assert regression.degrees_of_freedom[0] == pytest.approx(eigenvalues.sum() ** 2 / (eigenvalues**2).sum())


def test_six_clusters_keep_the_level_that_independent_errors_lose():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(6), [20, 30, 40, 25, 35, 50])
    matrix = np.column_stack([np.ones(200), clusters % 2])
    outcomes = rng.normal(size=(6, 4000))[clusters] + rng.normal(size=(200, 4000))
    rates = [
        np.mean(Regression(matrix, np.eye(2)[1:], each).pool([outcomes], 1).compute_p_values() < 0.05)
        for each in (clusters, None)
    ]
    assert 0.03 < rates[0] < 0.07 and rates[1] > 0.5


def test_noise_between_versions_is_counted_once_and_disagreement_is_added():
    rng = np.random.default_rng(0)
    treated = np.arange(300) % 2
    regression = Regression(np.column_stack([np.ones(300), treated]), np.eye(2)[1:], None)
    shared = rng.normal(size=(300, 4000))
    noisy = [shared + 0.5 * rng.normal(size=shared.shape) for _ in range(4)]
    assert 0.03 < np.mean(regression.pool(noisy, 4).compute_p_values() < 0.05) < 0.06
    opposed = regression.pool([shared + effect * treated[:, None] for effect in (-10, 15, 15, 15)], 4)
    assert (opposed.compute_p_values() > 0.3).all()


def test_q_values_equal_scipys_and_skip_missing_tests():
    p_values = np.random.default_rng(0).beta(0.3, 1, (3, 20))
    q_values = compute_q_values(np.pad(p_values, ((0, 0), (1, 0)), constant_values=np.nan))
    np.testing.assert_allclose(q_values[:, 1:], stats.false_discovery_control(p_values, axis=1))
    assert np.isnan(q_values[:, 0]).all()
