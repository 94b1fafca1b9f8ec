"""Table counts: how many of a topic's tokens were drawn from psi rather than copied in a document."""

import math

import numpy as np

from ppl_hdp.inference.conditionals.statistics import MIN_LARGE_COUNT, unpack_entry
from ppl_hdp.numerics.compiled import compile_cached, compile_internal
from ppl_hdp.numerics.randomness import draw_binomial, draw_uniform


@compile_cached
def draw_tables(
    rng_state: np.ndarray, histogram: np.ndarray, large: np.ndarray, concentrations: np.ndarray
) -> np.ndarray:
    """The table count of each row of a CountHistogram.

    The j-th token of a count opens a table with probability c / (c + j - 1), so one binomial draw serves
    all the counts that reach j.
    """
    tables = np.empty(len(histogram), np.int64)
    for row in range(len(histogram)):
        concentration = concentrations[row]
        tail_count = opened = 0
        for count in range(MIN_LARGE_COUNT, 1, -1):
            tail_count += histogram[row, count]
            if tail_count:
                opened += draw_binomial(rng_state, tail_count, concentration / (concentration + (count - 1)))
        tables[row] = opened + tail_count + histogram[row, 1]
    for entry in large:
        row, count = unpack_entry(entry)
        tables[row] += _draw_late_tables(rng_state, count, concentrations[row])
    return tables


@compile_internal
def _draw_late_tables(rng_state: np.ndarray, count: int, concentration: float) -> int:
    """Tables opened after MIN_LARGE_COUNT tokens, in time that grows with the tables and not the count.

    The probability only decreases, so skip ahead at the current one and thin to that of the candidate.
    """
    position = float(MIN_LARGE_COUNT)
    tables = 0
    while position < count:
        candidate = position + np.floor(
            -math.log(draw_uniform(rng_state)) / math.log1p(concentration / position)
        )
        if (
            candidate < count
            and draw_uniform(rng_state) * (concentration + candidate) < concentration + position
        ):
            tables += 1
        position = candidate + 1
    return tables
