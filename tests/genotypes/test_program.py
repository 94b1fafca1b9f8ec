"""The NumPyro program of genotypes, against SciPy's densities."""

import numpy as np
import pytest
from numpyro import handlers
from scipy import stats

import ppl_hdp as ph
from ppl_hdp.models.collapsed import collapsed_mixture

COUNTS = np.array([[1, 0, 1, 2, 0, 1], [0, 0, 0, 1, 1, 2]])
CORPUS = ph.Corpus(COUNTS, loci=list("aaabbc"))


@pytest.mark.parametrize("is_correlated", [False, True])
def test_the_density_has_one_simplex_a_locus(is_correlated):
    model = ph.Admixture(2, alpha=2.0, symmetric=True, **({} if is_correlated else {"beta": 0.7}))
    values = {
        "beta": 0.7,
        "theta": np.array([[0.3, 0.7], [0.9, 0.1]]),
        "phi_2": np.array([[[0.2, 0.8]], [[0.6, 0.4]]]),
        "phi_3": np.array([[[0.1, 0.2, 0.7]], [[0.5, 0.3, 0.2]]]),
        "ancestral_2": np.array([[0.45, 0.55]]),
        "ancestral_3": np.array([[0.3, 0.3, 0.4]]),
        "drift_concentration": np.array([3.0, 20.0]),
    }
    sites = handlers.trace(handlers.substitute(model, values)).get_trace(CORPUS, raw=False)
    phi = np.hstack([values["phi_3"][:, 0], values["phi_2"][:, 0], np.ones((2, 1))])
    assert sites["counts"]["fn"].log_factor.sum() == pytest.approx(
        (COUNTS * np.log(values["theta"] @ phi)).sum(), rel=1e-5
    )
    for size in (2, 3):
        ancestral = values[f"ancestral_{size}"][0]
        shapes = (
            np.outer(values["drift_concentration"], ancestral) if is_correlated else np.full((2, size), 0.7)
        )
        drawn = values[f"phi_{size}"]
        expected = sum(map(stats.dirichlet.logpdf, drawn[:, 0], shapes, strict=True))
        assert sites[f"phi_{size}"]["fn"].log_prob(drawn) == pytest.approx(expected, rel=1e-4)


def test_the_collapsed_program_refuses_loci():
    with pytest.raises(ValueError, match="genotypes"):
        collapsed_mixture(np.ones(2), 0.5, CORPUS)
