"""Files that hold a matrix of counts, joined with their labels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from ppl_hdp.data.fields import CorpusFields
from ppl_hdp.data.genotypes.plink import read_plink
from ppl_hdp.data.genotypes.structure import read_structure
from ppl_hdp.data.genotypes.vcf import read_vcf
from ppl_hdp.data.limits import check_size
from ppl_hdp.data.options import Options, format_names, format_option
from ppl_hdp.data.readers.files import open_text, translate_library_errors
from ppl_hdp.data.readers.omics import read_biom, read_hdf5, select_features
from ppl_hdp.data.readers.saved import read_saved
from ppl_hdp.data.readers.sidecars import LabelFile, load_barcodes, load_vocabulary
from ppl_hdp.data.readers.sparse_text import read_ldac, read_matrix_market, read_uci


def _read_ldac_file(path: Path, options: Options) -> CorpusFields:
    vocabulary = load_vocabulary(path, options)
    with open_text(path, options.encoding) as file:
        counts = read_ldac(file, path.name, None if vocabulary is None else len(vocabulary.lines))
    if vocabulary is None:
        return CorpusFields(counts, notes=[_NO_VOCABULARY_NOTE])
    terms = vocabulary.lines
    term_count = int(counts.indices.max(initial=-1)) + 1
    if "" in terms[:term_count] or vocabulary.may_have_header:
        # The format gives no number of terms, so only an exact fit shows which lines are terms.
        matched = vocabulary.match_size(term_count)
        if matched is None and "" in terms[:term_count]:
            raise ValueError(
                f"{vocabulary.name}, line {terms.index('') + 1:,} is blank: remove it or name that term"
            )
        terms = matched or terms[vocabulary.may_have_header :]
        counts.resize(counts.shape[0], len(terms))
    return CorpusFields(counts, terms)


def _read_uci_file(path: Path, options: Options) -> CorpusFields:
    with open_text(path, options.encoding) as file:
        return _label_matrix(read_uci(file, path.name), path, options, first_id=1, default_orientation="rows")


def _read_matrix_market_file(path: Path, options: Options) -> CorpusFields:
    with open_text(path, options.encoding) as file:
        return _label_matrix(read_matrix_market(file, path.name), path, options, first_id=1)


def _read_numpy_file(path: Path, options: Options) -> CorpusFields:
    with translate_library_errors(path, "a NumPy file"):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays: dict[str, Any] = {"counts": loaded}
        else:
            with loaded:
                arrays = {"counts": sp.load_npz(path)} if "format" in loaded else dict(loaded)
        if hasattr(arrays.get("counts"), "check_format"):
            arrays["counts"].check_format(full_check=True)
    matrices = [name for name, array in arrays.items() if array.ndim == 2]
    selected = options.layer or ("counts" if "counts" in matrices or len(matrices) != 1 else matrices[0])
    if selected not in matrices:
        raise ValueError(
            f"{path.name} holds {format_names(arrays)}: choose a matrix with {format_option('layer')}"
        )

    def get_labels(*keys: str) -> LabelFile | None:
        key = next((key for key in keys if key in arrays and arrays[key].ndim == 1), None)
        return None if key is None else LabelFile(f"{path.name}'s {key!r}", arrays[key].astype(str).tolist())

    terms = get_labels("terms", "vocab", "vocabulary")
    return _label_matrix(arrays[selected], path, options, terms=terms, documents=get_labels("documents"))


def _label_matrix(
    matrix: Any,
    path: Path,
    options: Options,
    first_id: int = 0,
    default_orientation: str | None = None,
    terms: LabelFile | None = None,
    documents: LabelFile | None = None,
) -> CorpusFields:
    """Attach the labels, transposing the matrix to documents × terms if their numbers require it."""
    terms = terms if terms and options.vocabulary is None else load_vocabulary(path, options)
    barcodes = None if documents else load_barcodes(path, options)
    orientation = options.documents_in or default_orientation
    notes = []
    if orientation is None:
        has_term_count = [terms is not None and terms.match_size(size) is not None for size in matrix.shape]
        # A square matrix with barcodes is genes × cells, unless kallisto named it otherwise.
        is_10x = barcodes and "cells_x_" not in path.name
        orientation = (
            "columns"
            if has_term_count == [True, False] or (is_10x and has_term_count != [False, True])
            else "rows"
        )
        if has_term_count[0] == has_term_count[1] and not barcodes:
            notes.append(
                f"Read the {matrix.shape[0]:,} rows as documents; "
                f"{format_option('documents_in')} changes that."
            )
    if orientation == "columns":
        matrix = matrix.transpose()
    documents = documents or barcodes
    labels = []
    for size, file, role in zip(matrix.shape, (documents, terms), ("documents", "terms"), strict=True):
        if file is None and not isinstance(matrix, np.ndarray):
            check_size(size, matrix.nnz, role, f"the header of {path.name}")
        labels.append(None if file is None else file.require_size(size, role, path.name))
    if terms is None:
        notes.append(_NO_VOCABULARY_NOTE)
    numbered = range(first_id, first_id + matrix.shape[1])
    fields = CorpusFields(matrix, labels[1] or numbered, labels[0], notes=notes)
    return select_features(fields, terms.feature_types if terms else None, options)


_NO_VOCABULARY_NOTE = (
    f"Found no vocabulary, so terms are numbered as in the file; {format_option('vocabulary')} names them."
)

MATRIX_READERS: dict[str, Callable[[Path, Options], CorpusFields]] = {
    "ldac": _read_ldac_file,
    "uci": _read_uci_file,
    "mtx": _read_matrix_market_file,
    "npz": _read_numpy_file,
    "h5ad": read_hdf5,
    "biom": read_biom,
    "plink": read_plink,
    "vcf": read_vcf,
    "structure": read_structure,
    "saved": lambda directory, _: read_saved(directory),
}
