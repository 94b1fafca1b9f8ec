"""The label files that accompany a sparse matrix."""

import csv
import os
import re
from collections.abc import Iterable
from itertools import dropwhile, zip_longest
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from ppl_hdp.data.options import Options, format_option
from ppl_hdp.data.readers.files import get_plain_name, list_visible_files, read_lines
from ppl_hdp.data.readers.formats import MATRIX_SUFFIXES
from ppl_hdp.data.readers.omics import GENE_EXPRESSION
from ppl_hdp.data.tables import names

_TERMS = ("vocab", "vocabulary", "features", "genes", "terms")
_DOCUMENTS = ("barcodes",)
_FEATURE_TYPES = {
    GENE_EXPRESSION,
    "Antibody Capture",
    "CRISPR Guide Capture",
    "Multiplexing Capture",
    "Peaks",
}
_INTEGER = re.compile(r"\d{1,9}(?:\.0+)?")
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?")


class LabelFile(NamedTuple):
    """One label a line, blank lines included: only the matrix can tell whether they are labels."""

    name: str
    lines: list[str]
    may_have_header: bool = False
    feature_types: list[str] | None = None  # of a 10x features file

    def match_size(self, size: int) -> list[str] | None:
        """Exactly `size` labels, if the file can be read as that many."""
        nonblank = list(filter(None, self.lines))
        candidates = [self.lines, nonblank, *([nonblank[1:]] if self.may_have_header else [])]
        return next((labels for labels in candidates if len(labels) == size), None)

    def require_size(self, size: int, role: str, source: str) -> list[str]:
        labels = self.match_size(size)
        if labels is None:
            advice = f"; give the right one with {format_option('vocabulary')}" if role == "terms" else ""
            raise ValueError(
                f"{self.name} lists {len(self.lines):,} {role}, but {source} has {size:,}{advice}"
            )
        return labels


def load_vocabulary(path: Path, options: Options) -> LabelFile | None:
    """The vocabulary that was given, else the one beside the file, else None."""
    given = options.vocabulary
    if isinstance(given, str | os.PathLike):
        return _read_labels(Path(given).expanduser(), options.encoding)
    if hasattr(given, "items") and not hasattr(given, "index"):  # id -> term, or scikit-learn's term -> id
        is_inverted = isinstance(next(iter(given), 0), str)
        by_id = {int(value): key for key, value in given.items()} if is_inverted else given
        if sorted(by_id) != list(range(len(by_id))):
            raise ValueError(f"the ids of {format_option('vocabulary')} must run from 0 without gaps")
        given = [by_id[number] for number in range(len(by_id))]
    if given is not None:
        return LabelFile("the vocabulary", [str(term) for term in given])
    return _load_sidecar(path, _TERMS, options.encoding)


def load_barcodes(path: Path, options: Options) -> LabelFile | None:
    return _load_sidecar(path, _DOCUMENTS, options.encoding)


def is_label_file(path: Path) -> bool:
    is_matrix = get_plain_name(path).suffix in MATRIX_SUFFIXES  # such as kallisto's cells_x_genes.mtx
    return not is_matrix and bool(set(_split_name(path)) & {*_TERMS, *_DOCUMENTS})


def _load_sidecar(path: Path, roles: Iterable[str], encoding: str) -> LabelFile | None:
    """A file named for a role, and either for this matrix (vocab.kos.txt) or for none (vocab.txt)."""
    matrix_parts = set(_split_name(path)) - {"docword", "matrix"}
    files = {
        file: set(_split_name(file))
        for file in list_visible_files(path.parent)
        if file.name != path.name and is_label_file(file)
    }
    for subject in (matrix_parts, matrix_parts - {get_plain_name(path).suffix[1:]}, set()):
        for role in roles:
            for file, parts in files.items():
                if parts == subject | {role}:
                    return _read_labels(file, encoding)
    return None


def _split_name(path: Path) -> list[str]:
    name = re.sub(r"\.(?:txt|tsv|csv)$", "", get_plain_name(path).name)
    return re.split(r"[._\s-]+", name)


def _read_labels(path: Path, encoding: str) -> LabelFile:
    """One label a line, or a table with a column of labels, in the order of its ids if it has them."""
    lines = read_lines(path, encoding)
    suffix = get_plain_name(path).suffix
    rows = _split_rows(lines, suffix)
    width = mode(map(len, filter(any, rows))) if any(map(any, rows)) else 0
    # Shorter leading rows are titles, a header without a corner, or a gensim Dictionary's document count.
    body = list(dropwhile(lambda row: len(row) < width, filter(any, rows)))
    first_numeric = next((index for index, row in enumerate(body[:6]) if _has_number(row)), 0)
    if first_numeric > 1 and all(map(_has_number, body[first_numeric:])):
        body = body[first_numeric - 1 :]  # titles that a spreadsheet padded to the full width
    columns = [list(map(str.strip, column)) for column in zip_longest(*body, fillvalue="")]
    columns = [column for column in columns if any(column[1:] or column)]
    is_table = suffix in (".csv", ".tsv")
    if len(columns) < 2:
        labels = columns[0] if columns and width > 1 else [row[0].strip() if row else "" for row in rows]
        return LabelFile(path.name, labels, is_table and bool(labels) and _is_header(labels[0]))

    is_numeric = [all(map(_NUMBER.fullmatch, filter(None, column[1:] or column))) for column in columns]
    header = [column[0] for column in columns]
    if any(numeric and not _NUMBER.fullmatch(name) for name, numeric in zip(header, is_numeric, strict=True)):
        columns = [column[1:] for column in columns]
    text_columns = [index for index, numeric in enumerate(is_numeric) if not numeric] or [0]
    label_index = text_columns[0]
    if text_columns[:2] == [0, 1] and _are_ids_and_names(columns[0], columns[1], path):
        label_index = 1
    labels = columns[label_index]
    for index, column in enumerate(columns):
        may_be_ids = index != label_index and names.normalize_name(header[index]) not in {
            "rank",
            *names.COUNT,
        }
        ids = _parse_ids(column) if may_be_ids else None
        if ids == list(range(len(labels))) and header[0]:  # an unnamed first column is only a row index
            break
        if ids and ids != list(range(len(ids))):
            label_by_id = dict(zip(ids, labels, strict=True))
            return LabelFile(path.name, [label_by_id.get(id_, f"#{id_}") for id_ in range(max(ids) + 1)])
    if types := next(filter(_FEATURE_TYPES.intersection, columns), None):
        has_header = _is_header(labels[0]) and types[0] not in _FEATURE_TYPES
        return LabelFile(path.name, labels[has_header:], feature_types=types[has_header:])
    return LabelFile(path.name, labels, is_table and _is_header(labels[0]))


def _split_rows(lines: list[str], suffix: str) -> list[list[str]]:
    def parse_rows(separator: str) -> list[list[str]]:
        return [next(csv.reader([line[:10_000]], delimiter=separator), []) for line in lines]

    if 2 * sum("\t" in line for line in lines) > sum(map(bool, lines)):
        is_quoted = all(line.startswith('"') for line in lines)
        return parse_rows("\t") if is_quoted else [line.split("\t") for line in lines]
    # A semicolon or a space is part of a label ("Bacteria;Firmicutes"), unless it separates a number from it.
    if lines and ";" in lines[-1] and all(map(_has_number, filter(None, (rows := parse_rows(";"))[1:]))):
        return rows
    if suffix == ".csv":
        return parse_rows(",")
    for split, label_index in ((str.rsplit, 0), (str.split, -1)) if lines and " " in lines[-1] else ():
        rows = [split(line, None, 1) for line in lines]
        is_numbered = all(len(row) == 2 and _NUMBER.fullmatch(row[~label_index]) for row in rows)
        if is_numbered and 1 < len({row[label_index] for row in rows}) == len(rows):  # not "site 1", "site 2"
            return rows
    return [line.split("\t") for line in lines]


def _has_number(row: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def _is_header(label: str) -> bool:
    return label == "x" or names.normalize_name(label) in names.KNOWN


def _are_ids_and_names(first: list[str], second: list[str], path: Path) -> bool:
    """As in 10x's genes.tsv. A category, such as a part of speech or a phylum, does not name its term."""
    has_ids = bool({"genes", "features"}.intersection(_split_name(path))) or all(
        re.search(r"\d", cell) for cell in first[1:]
    )
    return has_ids and 2 * len(set(second)) > len(second)


def _parse_ids(column: list[str]) -> list[int] | None:
    """Zero-based ids, if the column is unique integers from 0 with few gaps, or a permutation of 1 to n."""
    if not all(_INTEGER.fullmatch(cell) for cell in column):
        return None
    ids = [int(float(cell)) for cell in column]
    if len(set(ids)) < len(ids):
        return None
    if min(ids) == 0 and max(ids) < 2 * len(ids):
        return ids
    is_frequency = ids == sorted(ids, reverse=True)
    return [id_ - 1 for id_ in ids] if max(ids) == len(ids) and not is_frequency else None
