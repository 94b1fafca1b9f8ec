import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ppl_hdp.numerics.threads import build_parallel_map


def test_a_busy_pool_neither_blocks_a_map_nor_keeps_its_results():
    with ThreadPoolExecutor(1) as pool:

        def run_nested_map():
            results = build_parallel_map(pool, 2)(np.ones, [1, 2, 3])
            sizes = [len(result) for result in results]
            first = weakref.ref(results[0])
            del results
            return sizes, first()

        assert pool.submit(run_nested_map).result() == ([1, 2, 3], None)
