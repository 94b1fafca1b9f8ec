import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure

import ppl_hdp as ph
from ppl_hdp.report.choquet_plots import plot_hull_growth, plot_simplex
from ppl_hdp.report.layout import project_simplex


@pytest.mark.parametrize(("size", "terms"), [(1, 2), (2, 3), (3, 3), (1, 9), (2, 9), (3, 50)])
def test_a_document_lies_at_the_mixture_of_the_components_places(size, terms):
    rng = np.random.default_rng(0)
    components, weights = rng.dirichlet(np.ones(terms), size), rng.dirichlet(np.ones(size), 5)
    counts = sp.csr_matrix(np.vstack([np.zeros(terms), 100 * weights @ components]))
    table = project_simplex(pd.DataFrame(components), counts, pd.RangeIndex(6))
    places = {kind: rows[["x", "y"]].to_numpy() for kind, rows in table.groupby("kind")}
    np.testing.assert_allclose(places["document"], weights @ places["component"], atol=1e-9)
    assert len(plot_simplex(table, ax=Figure().add_subplot()).collections[0].get_offsets()) == 5


def test_the_hull_leaves_out_inner_components():
    components = pd.DataFrame([[0.8, 0.1, 0.1], [0.4, 0.3, 0.3], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]])
    table = project_simplex(components, sp.csr_matrix([[1, 2, 3]]), pd.RangeIndex(1))
    outline = plot_simplex(table, ax=Figure().add_subplot()).patches[0].get_xy()
    assert len(np.unique(outline, axis=0)) == 3


def test_growth_shows_the_exact_curve():
    growth = ph.geometry.hull_growth([10, 100], 3, repeats=3, seed=0)
    curves = {line.get_label(): line for line in plot_hull_growth(growth, ax=Figure().add_subplot()).lines}
    np.testing.assert_allclose(curves["uniform points"].get_ydata(), [5.6579, 10.3548], atol=1e-4)
