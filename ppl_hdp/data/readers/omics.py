"""The containers of single-cell and microbiome counts: Cell Ranger's HDF5, AnnData and BIOM."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.conversion import convert_anndata
from ppl_hdp.data.fields import CorpusFields
from ppl_hdp.data.options import Options, format_names, format_option, quote_value
from ppl_hdp.data.readers.files import open_text, translate_library_errors

GENE_EXPRESSION = "Gene Expression"


def read_hdf5(path: Path, options: Options) -> CorpusFields:
    import h5py

    with translate_library_errors(path, "HDF5"), h5py.File(path) as file:
        if "observation" in file:
            return read_biom(path, options)
        fields = feature_types = None
        if "matrix" in file:
            fields = _read_cell_ranger(file["matrix"], "features/name")
            if "features/feature_type" in file["matrix"]:
                feature_types = file["matrix/features/feature_type"].asstr()[:]
        elif "obs" not in file:  # Cell Ranger 2 has a group for each genome
            fields = _join_genomes({name: _read_cell_ranger(file[name], "gene_names") for name in file})
    if fields is None:
        try:
            import anndata
        except ImportError as error:
            raise ValueError(f"reading {path.name} needs AnnData: pip install 'ppl-hdp[anndata]'") from error
        with translate_library_errors(path, "AnnData"):
            adata = anndata.read_h5ad(path)
        fields = convert_anndata(adata, options.layer)
        source: Any = adata.raw if options.layer == "raw" and "raw" not in adata.layers else adata
        feature_types = source.var.get("feature_types")
    return select_features(fields, feature_types, options)


def read_biom(path: Path, options: Options) -> CorpusFields:
    """Samples as documents and observations as terms, from BIOM 1 (JSON) or 2 (HDF5)."""
    import biom
    import h5py

    with translate_library_errors(path, "BIOM"):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                table = biom.Table.from_hdf5(file)
        else:
            with open_text(path, options.encoding) as file:
                content = json.load(file)
            # Many writers omit the first three keys. A declared type or shape must not truncate or allocate.
            content = {"type": None, "generated_by": None, "date": None} | content
            content["matrix_element_type"] = "float"
            content["shape"] = (len(content["rows"]), len(content["columns"]))
            table = biom.Table.from_json(content)
    samples = table.ids("sample")
    metadata = pd.DataFrame([dict(row or {}) for row in table.metadata(axis="sample") or ()] or None, samples)
    return CorpusFields(
        table.matrix_data.T, table.ids("observation"), samples, metadata.apply(_parse_numbers)
    )


def select_features(
    fields: CorpusFields, feature_types: Sequence[str] | None, options: Options
) -> CorpusFields:
    """Keep the genes by default: antibodies, guides and peaks are other assays, with their own scales."""
    type_counts = Counter(() if feature_types is None else feature_types)
    selected = options.feature_type
    if selected is None and GENE_EXPRESSION in type_counts and options.known_terms is None:
        selected = GENE_EXPRESSION
    if selected in (None, "all") or list(type_counts) == [selected]:
        return fields
    if selected not in type_counts:
        raise ValueError(
            f"{format_option('feature_type')}: no feature has the type {quote_value(selected)}; "
            f"the types are: {format_names(type_counts) or 'not given'}"
        )
    del type_counts[selected]
    columns = np.flatnonzero(np.asarray(feature_types) == selected)
    others = ", ".join(f"{count:,} of {quote_value(name)}" for name, count in type_counts.items())
    option = format_option("feature_type", "all")
    note = f"Kept the {selected} features and left out {others}; {option} keeps them."
    return fields._replace(
        counts=sp.csr_matrix(fields.counts)[:, columns],
        terms=pd.Index(fields.terms)[columns],
        notes=[*fields.notes, note],
    )


def _read_cell_ranger(group: Any, names_key: str) -> CorpusFields:
    matrix = sp.csc_matrix(
        (group["data"][:], group["indices"][:], group["indptr"][:]), shape=group["shape"][:]
    )
    matrix.check_format(full_check=True)
    return CorpusFields(matrix.T, group[names_key].asstr()[:], group["barcodes"].asstr()[:])


def _join_genomes(genomes: dict[str, CorpusFields]) -> CorpusFields:
    """The genes of all genomes, over the union of their barcodes."""
    if len(genomes) == 1:
        return next(iter(genomes.values()))
    barcodes = pd.Index(
        np.concatenate([np.asarray(fields.documents) for fields in genomes.values()])
    ).unique()
    blocks = []
    genes = []
    for genome, fields in genomes.items():
        entries = fields.counts.tocoo()
        rows = barcodes.get_indexer(fields.documents)[entries.row]
        blocks.append(sp.csr_matrix((entries.data, (rows, entries.col)), (len(barcodes), entries.shape[1])))
        genes += [
            gene if gene.startswith(genome) else f"{genome}_{gene}" for gene in np.asarray(fields.terms)
        ]
    return CorpusFields(
        sp.hstack(blocks), genes, barcodes, notes=[f"Joined the genomes {format_names(genomes)}."]
    )


def _parse_numbers(column: pd.Series) -> pd.Series:
    """BIOM stores numbers as strings. Codes with leading zeros stay strings."""
    with suppress(TypeError, ValueError):
        if not column.astype(str).str.match(r"0\d").any():
            return pd.to_numeric(column)
    return column
