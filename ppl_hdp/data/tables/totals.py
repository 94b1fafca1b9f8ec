"""Rows of a count matrix that repeat other rows or count no term: totals, higher ranks and summaries."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.options import format_names, format_option, quote_value
from ppl_hdp.data.tables import names
from ppl_hdp.data.tables.cells import EMPTY, WORD
from ppl_hdp.data.tables.table import Table
from ppl_hdp.numerics.sparse import compute_row_sums

# Evidence is -log2 of the probability that Poisson counts match a sum by chance.
_MIN_AMBIGUOUS_BITS = 8
_MIN_CERTAIN_BITS = 12
_MAX_EXHAUSTIVE_ROWS = 300  # among more rows, a subtotal must be adjacent to its members
_MIN_COVERAGE = 0.9  # subtotals partition a table; a word that equals the sum of its bigrams does not

_TOTAL_WORD = rf"(?i)(?:^|[\s_:(|])(?:{'|'.join(sorted(names.TOTAL))})(?:$|[\s_:)])"
_SUMMARY = (  # of HTSeq and STAR
    r"^(?:(?:__)?(?:no_feature|too_low_aQual|not_aligned|alignment_not_unique)|__ambiguous"
    r"|N_(?:unmapped|multimapping|noFeature|ambiguous))$"
)


class Filtered(NamedTuple):
    counts: sp.spmatrix
    kept: np.ndarray  # the indices of the remaining rows


class _Runs(NamedTuple):
    """Parallel arrays: target `index` is the sum of the rows from `start` up to `stop`."""

    target: np.ndarray
    start: np.ndarray
    stop: np.ndarray


class _Sums(NamedTuple):
    certain: np.ndarray  # a mask of rows
    ambiguous: np.ndarray
    overlap: np.ndarray | None  # one of two groups of rows that have the same total


def drop_total_row(table: Table) -> Table:
    """Drop a last row that holds only "Total" and numbers, as under a table of texts or a long table."""
    kinds = table.cells.kind[table.codes[-1]]
    words = table.cells.text[table.codes[-1]][kinds >= WORD]
    is_total = len(words) == 1 and names.normalize_name(words[0]) in names.TOTAL
    if len(table) > 2 and is_total and (kinds == EMPTY).any():
        table.notes.append(f"Left out the row {quote_value(words[0])} at {table.unit} {table.lines[-1]:,}.")
        return table.select_rows(slice(-1))
    return table


def has_total_word(labels: pd.Index) -> np.ndarray:
    return np.asarray(labels.str.contains(_TOTAL_WORD), bool)


def remove_totals(
    counts: sp.spmatrix,
    labels: pd.Index,
    noun: str,
    table: Table,
    policy: str | None,
    columns: Sequence[int] | None = None,
) -> Filtered:
    """Remove the rows of `counts` that would be counted twice, with a note, or raise if that is uncertain.

    `noun` is what the rows are in the file. `policy` is the option `totals`. `columns` gives their indices
    in `table`, if they are its columns.
    """
    keep = np.ones(counts.shape[0], bool)
    if policy == "keep":
        return Filtered(counts, np.flatnonzero(keep))
    labels = labels.astype(str)

    def drop(mask: np.ndarray, reason: str) -> None:
        if mask.any():
            keep[mask] = False
            table.notes.append(
                f"Left out {mask.sum():,} {noun}{'s' * int(mask.sum() > 1)} of {reason} "
                f"({format_names(labels[mask], 3)}); {format_option('totals', 'keep')} changes that."
            )

    def require_policy(mask: np.ndarray, reason: str) -> None:
        if mask.any() and policy != "drop":
            raise ValueError(
                f"{table.source}: the {noun} {quote_value(labels[mask][0])} {reason}; "
                "leave such totals out with "
                f"{format_option('totals', 'drop')}, or count them with {format_option('totals', 'keep')}"
            )

    drop(np.asarray(labels.str.contains(_SUMMARY), bool), "unassigned reads")
    if ranks := _subtract_lower_ranks(counts, labels):
        require_policy(ranks.is_parent & (not ranks.is_certain), "may include the counts of its lower ranks")
        counts = ranks.remainders
        has_remainder = compute_row_sums(counts, np.int64) > 0
        drop(ranks.is_parent & ~has_remainder, "higher ranks")
        if (partial := ranks.is_parent & has_remainder).any():
            table.notes.append(f"Subtracted the lower ranks' counts from {format_names(labels[partial], 3)}.")

    sums = _find_sums(counts, labels, keep)
    if sums.overlap is not None:
        advice = f"keep one group in the file, or count all with {format_option('totals', 'keep')}"
        if columns is not None:
            selection = table.format_selection([columns[index] for index in sums.overlap])
            advice = f"choose one group, as in {format_option('columns', selection)}"
        raise ValueError(
            f"{table.source}: several groups of {noun}s add up to the same totals "
            f"({format_names(labels[sums.certain | sums.ambiguous], 3)}), so they count "
            f"the same things: {advice}"
        )
    require_policy(sums.ambiguous, f"equals a sum of other {noun}s")
    drop(sums.certain | sums.ambiguous, "totals")
    inexact = _find_inexact_totals(counts, labels, keep)
    require_policy(inexact, "looks like a total but is not the sum of the others")
    drop(inexact, "totals or averages")
    return Filtered(counts if keep.all() else counts.tocsr()[keep], np.flatnonzero(keep))


def _find_sums(counts: sp.spmatrix, labels: pd.Index, keep: np.ndarray) -> _Sums:
    """Find the rows that equal the sum of a run of others, from the innermost level outwards."""
    # A random linear hash modulo 2^64: the hash of a run's sum is a difference of two prefix sums.
    hashes = counts @ np.random.default_rng(0).integers(-(2**63), 2**63, counts.shape[1])
    tokens = compute_row_sums(counts, np.int64)
    is_leaf = keep & (tokens > 0)
    bits = np.full(len(keep), -np.inf)
    is_evident = np.zeros(len(keep), bool)  # by its label, or because it sums the whole table
    is_covered = np.zeros(len(keep), bool)
    while len(leaves := np.flatnonzero(is_leaf)) > 2:
        runs = _find_runs(hashes[leaves])
        rows = leaves[runs.target]
        row_labels = labels[rows]
        sizes = runs.stop - runs.start
        is_grand = sizes >= len(leaves) - 1
        # In lower case, "total" is an ordinary term unless it sums the whole table.
        is_plain = np.asarray(row_labels.str.fullmatch("[a-z]+"), bool)
        is_named = has_total_word(row_labels) & (is_grand | ~is_plain)
        is_named |= is_grand & row_labels.str.lower().isin(["all", "(all)", "overall", "margin"])
        is_adjacent = is_grand | (runs.stop == runs.target) | (runs.start == runs.target + 1)
        evidence = _compute_evidence(counts, rows) - np.where(is_adjacent, 1, 2) * np.log2(len(leaves))
        evidence = np.where(is_named & is_grand, np.inf, evidence + _MIN_CERTAIN_BITS * is_named)
        found = np.flatnonzero((evidence >= _MIN_AMBIGUOUS_BITS) & (is_named | (sizes > 1)))
        if not len(found):
            break
        np.maximum.at(bits, rows[found], evidence[found])
        is_leaf[rows[found]] = False
        is_evident[rows[found][(is_named | is_grand)[found]]] = True
        for index in found[~is_grand[found]]:
            is_covered[leaves[runs.start[index] : runs.stop[index]]] = True

    is_sum = bits >= _MIN_AMBIGUOUS_BITS
    certain = is_evident & (bits >= _MIN_CERTAIN_BITS)
    if not is_sum.any():
        return _Sums(certain, is_sum, None)
    if tokens[is_leaf & is_covered].sum() >= _MIN_COVERAGE * tokens[is_leaf].sum():
        certain = is_sum & (bits.max() >= _MIN_CERTAIN_BITS)
    else:
        is_sum &= is_evident | (2 * counts.getnnz(axis=1) > counts.shape[1])
    overlap = None
    if len(leaves) <= _MAX_EXHAUSTIVE_ROWS:
        runs = _match_runs(hashes[leaves], hashes[is_sum], np.arange(len(leaves))[None, :])
        repeated = np.flatnonzero(pd.Index(runs.target).duplicated(keep=False) & (runs.stop > runs.start + 1))
        if len(repeated) > 1:
            overlap = leaves[runs.start[repeated[0]] : runs.stop[repeated[0]]]
    return _Sums(certain, is_sum & ~certain, overlap)


def _find_runs(hashes: np.ndarray) -> _Runs:
    """The rows that equal a run of other rows, or all the other rows together."""
    indices = np.arange(len(hashes))
    starts = indices[None, :]
    if len(hashes) > _MAX_EXHAUSTIVE_ROWS:
        prefixes = np.cumsum(hashes) - hashes
        starts = np.c_[pd.Index(prefixes).get_indexer(prefixes - hashes), indices + 1]
    runs = _match_runs(hashes, hashes, starts)
    valid = (runs.target < runs.start) | (runs.target >= runs.stop)
    grand = np.flatnonzero(2 * hashes == hashes.sum())
    return _Runs(
        np.r_[runs.target[valid], grand],
        np.r_[runs.start[valid], np.zeros_like(grand)],
        np.r_[runs.stop[valid], np.full_like(grand, len(hashes))],
    )


def _match_runs(hashes: np.ndarray, targets: np.ndarray, starts: np.ndarray) -> _Runs:
    """The runs of `hashes` that sum to a target, given candidate `starts` (-1 for none) for each target."""
    prefixes = np.r_[0, np.cumsum(hashes)]
    ends = prefixes[starts] + targets[:, None]
    stops = pd.Index(prefixes).get_indexer(ends.ravel()).reshape(ends.shape)
    starts = np.broadcast_to(starts, ends.shape)
    found = (starts >= 0) & (stops > starts)
    return _Runs(np.nonzero(found)[0], starts[found], stops[found])


def _compute_evidence(counts: sp.spmatrix, rows: np.ndarray) -> np.ndarray:
    """Bits of evidence in matching each of `rows`. Equal cells count once, as binary tables have many."""
    distinct, inverse = np.unique(rows, return_inverse=True)
    cells = counts[distinct].tocoo()
    pairs = pd.DataFrame({"row": cells.row, "count": cells.data}).drop_duplicates()
    return np.bincount(pairs["row"], 0.5 * np.log2(1 + 2 * np.pi * pairs["count"]), len(distinct))[inverse]


def _find_inexact_totals(counts: sp.spmatrix, labels: pd.Index, keep: np.ndarray) -> np.ndarray:
    """Rows that are named as totals and are as large, such as totals that include suppressed counts."""
    inexact = np.zeros(len(keep), bool)
    kept = np.flatnonzero(keep)
    if len(kept) < 3:
        return inexact
    inexact[kept[-2:]] = labels[kept[-2:]].isin(["Mean", "Average", "Median"])
    tokens = compute_row_sums(counts, np.int64)
    total = tokens[kept].sum()
    padded = np.r_[0, 0, tokens[kept], 0, 0]
    neighbor_sums = np.minimum(padded[:-4] + padded[1:-3], padded[3:-1] + padded[4:])
    large = np.flatnonzero(tokens[kept] >= _MIN_COVERAGE * neighbor_sums)  # spares most of the label search
    for index in large[has_total_word(labels[kept[large]])]:
        counts = counts.tocsr()
        row = kept[index]
        inexact[row] |= tokens[row] >= _MIN_COVERAGE * (total - tokens[row])
        if not re.fullmatch("[a-z]+", labels[row]) and 2 * counts[row].nnz > counts.shape[1]:
            is_last = row == kept[-1] and names.normalize_name(labels[row]) in names.TOTAL
            neighbors = (kept[max(index - 2, 0) : index], kept[index + 1 : index + 3])
            inexact[row] |= is_last or any(
                len(pair) == 2 and tokens[pair].all() and (counts[row] - sum(counts[pair])).min() >= 0
                for pair in neighbors
            )
    return inexact


class _Ranks(NamedTuple):
    remainders: sp.csr_matrix  # each row less its children
    is_parent: np.ndarray
    is_certain: bool


def _subtract_lower_ranks(counts: sp.spmatrix, labels: pd.Index) -> _Ranks | None:
    """For lineages such as "k__A" and "k__A|p__B", if the parents' counts include their children's."""
    if not labels.str.contains("[|;]").any():
        return None
    lineages = [tuple(re.split(r"\s*[|;]\s*", label.rstrip("|; "))) for label in labels]
    indices = {lineage: index for index, lineage in enumerate(lineages)}
    edges = []
    for child, lineage in enumerate(lineages):
        ancestors = (lineage[:depth] for depth in range(len(lineage) - 1, 0, -1))
        if parent := next((ancestor for ancestor in ancestors if ancestor in indices), None):
            edges.append((indices[parent], child))
    if not edges:
        return None
    tree = sp.csr_matrix((np.ones(len(edges), np.int64), np.transpose(edges)), (len(labels), len(labels)))
    is_parent = tree.getnnz(axis=1) > 0
    parents = np.flatnonzero(is_parent)
    child_sums = tree @ counts
    remainders = (counts - child_sums).tocsr()
    tolerance = 0.01 * compute_row_sums(child_sums, np.int64)[parents]  # for counts that were rounded
    is_cumulative = compute_row_sums((-remainders).maximum(0), np.int64)[parents] <= tolerance
    is_exact = compute_row_sums(abs(remainders), np.int64)[parents] <= tolerance
    evidence = _compute_evidence(child_sums, parents)
    if evidence[is_cumulative].sum() < max(_MIN_AMBIGUOUS_BITS, _MIN_COVERAGE * evidence.sum()):
        return None  # each read is in one row only, as in QIIME's collapsed tables
    return _Ranks(remainders.maximum(0), is_parent, bool(evidence[is_exact].sum() >= _MIN_AMBIGUOUS_BITS))
