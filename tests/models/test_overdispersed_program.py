"""The NumPyro program with known components and overdispersed counts."""

import itertools

import jax
import numpy as np
import pytest
from numpyro import handlers
from scipy.special import gammaln

import ppl_hdp as ph
from ppl_hdp.models.cells import as_cells, overdispersed_log_likelihood
from ppl_hdp.models.simulation import simulate


def test_the_density_is_that_of_simulated_counts():
    known = np.array([[0.6, 0.3, 0.1]])
    model = ph.Admixture(1, 1.0, 1.0, True, known=known, likelihood="overdispersed", dispersion=0.7)
    simulated = simulate(model, 40_000, 3, 4).counts.toarray()
    table = np.array([row for row in itertools.product(range(5), repeat=3) if sum(row) == 4])
    frequencies = (simulated[:, None] == table).all(2).mean(0)

    grid = np.linspace(-12, 25, 371)
    cells = as_cells(table)
    with jax.enable_x64():
        compute = jax.vmap(lambda scale: overdispersed_log_likelihood(cells, known.repeat(15, 0), scale, 0.7))
        densities = np.exp(jax.jit(compute)(grid[:, None].repeat(15, 1)))
    probabilities = np.trapezoid(densities, grid, axis=0) * np.exp(gammaln(5) - gammaln(table + 1).sum(1))
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    assert np.all(np.abs(frequencies - probabilities) < 4.5 * np.sqrt(probabilities / len(simulated)))


def test_the_conditioned_program_has_the_sites_of_both_features():
    model = ph.HDP(4, known=[[0.6, 0.3, 0.1]], likelihood="overdispersed")
    program = handlers.substitute(handlers.seed(model, 0), {"log_scale": np.zeros(2)})

    def get_values():
        sites = handlers.trace(program).get_trace(np.array([[3, 0, 9], [1, 1, 0]]))
        return {name: site["value"] for name, site in sites.items()}

    shapes = {name: value.shape for name, value in jax.eval_shape(get_values).items()}
    expected = {"psi": (4,), "psi_learnt": (3,), "phi": (4, 3), "phi_learnt": (3, 3), "dispersions": (3,)}
    assert expected.items() <= shapes.items()
