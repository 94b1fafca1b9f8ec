import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ppl_hdp.results.storage.sparse import pack_sparse, unpack_sparse

TABLES = arrays(
    np.int32, st.tuples(st.integers(0, 4), st.just(5)), elements=st.sampled_from([0, 0, 1, 70_000])
)


@settings(derandomize=True, deadline=None)
@given(st.lists(TABLES, min_size=1, max_size=3), st.sampled_from([1, 300, 100_000]))
def test_matrices_survive_a_round_trip(tables, spacing):
    matrices = [sp.csr_matrix(table) for table in tables]
    matrices = [
        sp.csr_matrix((each.data, each.indices * spacing, each.indptr), (each.shape[0], 5 * spacing))
        for each in matrices
    ]
    unpacked = unpack_sparse("counts", pack_sparse("counts", matrices), list(map(len, tables)), 5 * spacing)
    for matrix, parts in zip(matrices, unpacked, strict=True):
        assert all(map(np.array_equal, parts, (matrix.data, matrix.indices, matrix.indptr), strict=True))


def test_a_column_out_of_range_is_refused():
    with pytest.raises(ValueError, match="out of range"):
        unpack_sparse("counts", pack_sparse("counts", [sp.csr_matrix([[0, 0, 1]])]), [1], 2)
