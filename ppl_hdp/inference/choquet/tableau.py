"""A quadratic approximation of one document's log posterior, swept on the vertices that are present.

For an absent vertex k, raising its exposure by t while lowering each present vertex a by t rows[a, k] changes
the term means least. Along that line the approximation is slopes[k] t - precisions[k] t^2 / 2.
"""

from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.choquet.sums import add_multiple
from ppl_hdp.numerics.compiled import compile_reduction


class Tableau(NamedTuple):
    gram: np.ndarray  # (vertex, vertex): the curvature of the log likelihood
    ridge: np.ndarray  # (vertex,): added to the diagonal of `gram`
    rows: np.ndarray  # (vertex, vertex): only the rows of present vertices are maintained
    slopes: np.ndarray  # (vertex,)
    precisions: np.ndarray  # (vertex,)
    members: np.ndarray  # (vertex,): the present vertices come first


@compile_reduction
def add_member(tableau: Tableau, size: int, vertex: int) -> None:
    """Make `vertex` the member at index `size`."""
    gram, ridge, rows, _, precisions, members = tableau
    row = rows[vertex]
    for index in range(len(row)):
        row[index] = gram[vertex, index]
    row[vertex] += ridge[vertex]
    for member in members[:size]:
        row[member] = 0.0
    for member in members[:size]:
        add_multiple(row, -gram[vertex, member], rows[member], len(row))
    for index in range(len(row)):
        precisions[index] -= row[index] * row[index] * (1 / row[vertex])
    _pivot(tableau, size, vertex)
    members[size] = vertex


@compile_reduction
def remove_member(tableau: Tableau, size: int, index: int) -> None:
    """Remove the member at `index` from the first `size`."""
    _, _, rows, _, precisions, members = tableau
    vertex = members[index]
    members[index] = members[size - 1]
    row = rows[vertex]
    precision = 1 / row[vertex]
    for other in range(len(row)):
        precisions[other] += row[other] * row[other] * precision
    precisions[vertex] = precision
    _pivot(tableau, size - 1, vertex)


@compile_reduction
def _pivot(tableau: Tableau, size: int, vertex: int) -> None:
    """Goodnight's sweep operator, which is its own inverse."""
    _, _, rows, slopes, _, members = tableau
    row = rows[vertex]
    inverse = 1 / row[vertex]
    row[vertex] = 1.0
    for index in range(len(row)):
        row[index] *= inverse
    for member in members[:size]:
        factor = rows[member, vertex]
        rows[member, vertex] = 0.0
        add_multiple(rows[member], -factor, row, len(row))
    factor = slopes[vertex]
    slopes[vertex] = 0.0
    add_multiple(slopes, -factor, row, len(row))
