"""The input format of STRUCTURE (Pritchard, Stephens and Donnelly).

A sample has one row for each copy of its genome, or one row with the copies side by side. Its label and
perhaps other columns precede the alleles. A row of locus names may come first. The file does not say which
of these it uses, so the layout is inferred where only one fits.
"""

from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppl_hdp.data.fields import CorpusFields
from ppl_hdp.data.genotypes.loci import pack_categories
from ppl_hdp.data.options import Options, format_option, quote_value
from ppl_hdp.data.readers.files import read_lines

_MAX_LEADING_COLUMNS = 6  # that are inferred; fastStructure's files have this many
_MISSING_VALUES = ["-9", "-1", "NA", "?", "."]


class _Layout(NamedTuple):
    leading_columns: int
    rows_per_sample: int
    columns_per_locus: int


def read_structure(path: Path, options: Options) -> CorpusFields:
    header, cells = _read_rows(path, options.encoding)
    layout = _infer_layout(path, header, cells, options)
    samples = cells.reshape(-1, layout.rows_per_sample, cells.shape[1])
    sample_count = len(samples)
    by_sample = samples[:, :, layout.leading_columns :].reshape(
        sample_count, layout.rows_per_sample, -1, layout.columns_per_locus
    )
    calls = by_sample.transpose(2, 0, 1, 3).reshape(by_sample.shape[2], sample_count, -1)
    is_missing = np.isin(calls, _MISSING_VALUES if options.missing is None else [str(options.missing)])
    if (
        options.missing is None
        and not is_missing.any()
        and (calls == "0").any()
        and len(np.unique(calls)) > 2
    ):
        raise ValueError(
            f"0 in {path.name} could be an allele or a missing call: "
            f"give {format_option('missing', 0)} or {format_option('missing', -9)}"
        )
    if len(header) == cells.shape[1]:
        header = header[layout.leading_columns :]
    names = (
        header[:: len(header) // len(calls)]
        if header
        else [f"locus{index + 1}" for index in range(len(calls))]
    )
    genotypes, terms, loci = pack_categories(np.where(is_missing, None, calls.astype(object)), names)  # type: ignore[call-overload]
    columns = {
        "population" if index == 1 else f"column{index + 1}": samples[:, 0, index]
        for index in range(1, layout.leading_columns)
    }
    labels = (
        pd.Index(samples[:, 0, 0], dtype="str") if layout.leading_columns else pd.RangeIndex(sample_count)
    )
    note = (
        f"Read {sample_count:,} samples at {len(calls):,} loci, with "
        f"{format_option('ploidy', calls.shape[2])} and "
        f"{format_option('leading_columns', layout.leading_columns)}."
    )
    return CorpusFields(genotypes, terms, labels, pd.DataFrame(columns, labels), notes=[note], loci=loci)


def _read_rows(path: Path, encoding: str) -> tuple[list[str], np.ndarray]:
    """The row of locus names, which may be empty, and the (row, column) cells of the samples."""
    rows = [(number, line.split()) for number, line in enumerate(read_lines(path, encoding), 1) if line]
    if not rows:
        raise ValueError(f"{path.name} is empty")
    width = len(rows[len(rows) // 2][1])
    while rows[0][1][0].startswith("#") and len(rows[0][1]) != width:
        del rows[0]
    header = []
    if len(rows) > 1 and _is_header(rows[0][1], rows[-1][1]):
        header = rows.pop(0)[1]
        if len(header) > width:
            raise ValueError(
                f"{path.name} has {len(header):,} names for {width:,} columns: a name cannot hold a space"
            )
        if len(rows[0][1]) == len(header) < width and rows[0][1][0] == "-1":  # the distances between loci
            del rows[0]
    for number, row in rows:
        if len(row) != width:
            raise ValueError(
                f"line {number} of {path.name} has {len(row):,} fields, where other samples have {width:,}"
            )
    return header, np.array([row for _, row in rows])


def _is_header(first: list[str], last: list[str]) -> bool:
    """Whether `first` is shorter than a sample's row, or ends in a name where samples have numbers."""
    is_number = [row[-1].lstrip("-").isdigit() or row[-1] in _MISSING_VALUES for row in (first, last)]
    return len(first) < len(last) or is_number == [False, True]


def _infer_layout(path: Path, header: list[str], cells: np.ndarray, options: Options) -> _Layout:
    row_count, width = cells.shape
    run_lengths = [(label, len(list(run))) for label, run in groupby(cells[:, 0])]
    rows_per_sample = run_lengths[0][1]
    if options.leading_columns == 0:
        if options.ploidy is None or not header:
            raise ValueError(
                f"without labels, {path.name} needs a row of locus names and {format_option('ploidy')}"
            )
        rows_per_sample = options.ploidy if len(header) == width else 1
        if row_count % rows_per_sample:
            raise ValueError(
                f"the {row_count:,} rows of {path.name} are not {rows_per_sample} for each sample"
            )
    else:
        for label, length in run_lengths:
            if length != rows_per_sample:
                raise ValueError(
                    f"sample {quote_value(label)} has {length} rows in {path.name}, "
                    f"but the first sample has {rows_per_sample}"
                )
    if rows_per_sample > 1 and options.ploidy not in (None, rows_per_sample):
        raise ValueError(
            f"{format_option('ploidy', options.ploidy)} disagrees with the {rows_per_sample} rows a sample "
            f"of {path.name}"
        )

    by_sample = cells.reshape(-1, rows_per_sample, width)
    shared_count = int(np.argmin([*(by_sample == by_sample[:, :1]).all(axis=(0, 1)), False]))
    names_loci = 0 < len(header) < width
    if options.leading_columns is not None:
        leading = [options.leading_columns]
    elif rows_per_sample > 1 and not names_loci and shared_count <= _MAX_LEADING_COLUMNS:
        leading = [shared_count]  # the columns that are equal in all of a sample's rows
    else:
        leading = list(range(1, _MAX_LEADING_COLUMNS + 1))
    ploidies = [1] if rows_per_sample > 1 else [options.ploidy] if options.ploidy else [1, 2, 3, 4, 6, 8]
    candidates = [
        _Layout(count, rows_per_sample, ploidy)
        for count in leading
        for ploidy in ploidies
        if count < width and (width - count) % ploidy == 0
    ]
    layouts = [
        each
        for each in candidates
        if not names_loci or each.leading_columns + len(header) * each.columns_per_locus == width
    ]
    if options.ploidy and not layouts:  # a name for each copy, such as "A A" or "A_1 A_2"
        layouts = [each for each in candidates if each.leading_columns + len(header) == width]
    if layouts and options.leading_columns is None and rows_per_sample > 1:
        first_locus = layouts[0].leading_columns
        if first_locus < shared_count <= _MAX_LEADING_COLUMNS and len(set(cells[:, first_locus])) > 1:
            layouts.append(layouts[0]._replace(leading_columns=shared_count))  # it looks like a population
    # Such names would pass for haploid loci, so those need the option.
    if len(layouts) == 1 and (options.ploidy or rows_per_sample * layouts[0].columns_per_locus > 1):
        return layouts[0]
    problem = f"the layout of {path.name} is ambiguous" if layouts else f"no layout fits {path.name}"
    raise ValueError(
        f"{problem}, with {width:,} columns and {len(header):,} names in its header: give "
        f"{format_option('ploidy')} "
        f"and {format_option('leading_columns')}, the number of columns before the first locus"
    )
