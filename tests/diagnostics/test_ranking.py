import numpy as np
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from ppl_hdp.posterior.ranking import find_largest


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 30), st.integers(1, 35))
def test_the_largest_are_those_of_a_stable_sort_of_the_dense_rows(seed, columns, top):
    rng = np.random.default_rng(seed)
    counts, rows = rng.poisson(0.5, (4, columns)).astype(float), np.array([2, 0, 2, 3])
    row_prior, (prior, scale) = rng.choice([0.5, 2], 4), rng.choice([0.25, 1], (2, columns))
    dense = ((counts + np.outer(row_prior, prior)) * scale)[rows]
    found, values = find_largest(sp.csr_matrix(counts), rows, row_prior, prior, scale, top)
    assert np.array_equal(found, np.argsort(-dense, axis=1, kind="stable")[:, :top])
    assert np.array_equal(values, np.take_along_axis(dense, found, axis=1))
