"""How the terms of one topic differ between groups of documents."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.em.optimizer import CompressedCells, Factors
from ppl_hdp.numerics.sparse import compute_row_sums
from ppl_hdp.posterior.modes import Mode

_PSEUDO_TOKENS = 1.0  # of each term, shared between the two sides by their sizes


class Wording(NamedTuple):
    """Each is (group, term)."""

    inside: np.ndarray  # the term's probability among the topic's tokens in the group
    outside: np.ndarray  # and in all other documents
    log_ratio: np.ndarray
    variance: np.ndarray  # of the log ratio, between documents


def compare_wording(mode: Mode, topics: np.ndarray, counts: sp.csr_matrix, groups: sp.csr_matrix) -> Wording:
    """For the sum of `topics`. `groups` is the 0/1 (group, document) matrix."""
    factors = Factors(mode.doc_topic(), mode.topic_word())
    cells = CompressedCells(counts)
    own = cells.predict(Factors(factors.weights[:, topics], factors.components[topics])).astype(float)
    tokens = sp.csr_matrix(
        (counts.data * own / cells.predict(factors), counts.indices, counts.indptr), counts.shape
    )
    lengths = compute_row_sums(tokens)
    by_term = [(groups @ part).toarray() for part in (tokens, tokens.power(2), sp.diags(lengths) @ tokens)]
    moments = [*by_term, *((groups @ lengths**power)[:, None] for power in (1, 2))]
    total = groups.sum(0).A1 @ lengths + 1e-300
    sides = []
    for sums, squares, products, size, size_squares in (moments, [each.sum(0) - each for each in moments]):
        size = np.maximum(size, 1e-12)
        smoothed = sums + _PSEUDO_TOKENS * size / total
        rate = sums / size
        # A ratio's variance between documents, and at least that of as many independent tokens.
        spread = np.maximum(squares - 2 * rate * products + rate**2 * size_squares, smoothed * (1 - rate))
        sides.append((rate, np.log(smoothed / size), spread / smoothed**2))
    (inside, log_inside, inside_variance), (outside, log_outside, outside_variance) = sides
    return Wording(inside, outside, log_inside - log_outside, inside_variance + outside_variance)
