"""Conversion of in-memory data to the fields of a corpus."""

import os
import sys
from array import array
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.counts import canonicalize_counts
from ppl_hdp.data.fields import CorpusFields
from ppl_hdp.data.limits import check_size
from ppl_hdp.data.options import format_names, format_option, quote_value
from ppl_hdp.data.text.tokens import count_tokens, encode_tokens, get_index, sort_terms
from ppl_hdp.data.text.vectorization import vectorize_texts


class ClassifiedData(NamedTuple):
    kind: Literal["counts", "anndata", "texts", "tokens", "bags"]
    values: Any  # can be iterated more than once
    term_names: Mapping[int, str] | None = None  # of a gensim corpus


def classify_data(data: Any) -> ClassifiedData:
    if isinstance(data, str | bytes | os.PathLike):
        raise ValueError(
            f"{quote_value(data)} is not a corpus: use read_corpus for a file, or a list for texts"
        )
    if hasattr(data, "obs_names") and hasattr(data, "var_names"):
        return ClassifiedData("anndata", data)
    if sp.issparse(data) or isinstance(data, pd.DataFrame):
        return ClassifiedData("counts", data)
    if hasattr(data, "dims") and getattr(data, "ndim", None) == 2:  # xarray
        return ClassifiedData("counts", data.to_pandas())
    if hasattr(data, "__array__") and np.asarray(data).dtype.kind not in "OUT":
        return ClassifiedData("counts", data)
    if isinstance(data, Mapping):
        data = pd.Series(data, dtype=object)
    if not isinstance(data, Iterable):
        raise ValueError(f"data must be counts, token lists or texts, not {type(data).__name__}")
    documents = data if isinstance(data, pd.Series | list) else list(data)
    for document in documents:
        if isinstance(document, str):
            return ClassifiedData("texts", documents)
        if isinstance(document, Mapping):
            return ClassifiedData("bags", documents)
        if isinstance(document, Iterable) and not isinstance(document, bytes):
            if iter(document) is document:
                return classify_data([list(each) for each in documents])
            for first in document:
                if isinstance(first, str):
                    return ClassifiedData("tokens", documents)
                if np.ndim(first) != 1:
                    return ClassifiedData("counts", list(documents))
                term_names = getattr(data, "id2word", None) or getattr(data, "dictionary", None)
                return ClassifiedData("bags", documents, term_names)
        elif not pd.isna(document):
            return ClassifiedData("counts", documents)
    return ClassifiedData(
        "tokens" if all(isinstance(each, Iterable) for each in documents) else "texts", documents
    )


def convert_data(data: ClassifiedData, terms: Iterable[Any] | None = None) -> CorpusFields:
    """`terms` are the columns for token lists, and name the term ids of bags that have no dictionary."""
    match data.kind:
        case "anndata":
            return convert_anndata(data.values)
        case "texts":
            fields = vectorize_texts(data.values)
            print(*fields.notes, sep="\n", file=sys.stderr)
            return fields
        case "tokens":
            return CorpusFields(*count_tokens(data.values, terms), get_index(data.values))
        case "bags":
            term_names = data.term_names or (None if terms is None else dict(enumerate(terms)))
            return _convert_bags(data.values, term_names)
    return _convert_frame(data.values) if isinstance(data.values, pd.DataFrame) else CorpusFields(data.values)


def convert_anndata(adata: Any, layer: str | None = None) -> CorpusFields:
    """Cells as documents and genes as terms, from `X`, a layer, or "raw"."""
    layers = [name for name in adata.layers if name is not None] + ["raw"] * (adata.raw is not None)
    if layer is not None and layer not in layers:
        raise ValueError(f"there is no layer {layer!r}; the layers are: {format_names(layers) or 'none'}")
    source = adata.raw if layer == "raw" and layer not in adata.layers else adata
    matrix = adata.layers[layer] if layer is not None and source is adata else source.X
    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    try:
        counts = canonicalize_counts(matrix, adata.obs_names, source.var_names)
    except ValueError as error:
        if layer is None and layers:
            raise ValueError(
                f"{error}; choose one of {format_names(layers)} with {format_option('layer')}"
            ) from error
        raise
    return CorpusFields(counts, source.var_names, adata.obs_names, adata.obs.copy())


def _convert_frame(frame: pd.DataFrame) -> CorpusFields:
    dtypes = frame.dtypes
    if len(dtypes) and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return CorpusFields(frame.sparse.to_coo(), frame.columns, frame.index)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        return CorpusFields(frame.to_numpy(), frame.columns, frame.index)
    for name, dtype in frame.infer_objects().dtypes.items():
        if dtype.kind not in "biuf" and len(frame):
            raise ValueError(
                f"column {quote_value(name)} does not hold numbers: make it the index, pass it as metadata, "
                "or count its words with Corpus.from_texts"
            )
    return CorpusFields(frame.to_numpy(dtype=float, na_value=np.nan), frame.columns, frame.index)


def _convert_bags(bags: Iterable[Any], term_names: Mapping[int, str] | None) -> CorpusFields:
    """From gensim's (term id, count) pairs with its dictionary, or from (term, count) pairs or mappings."""
    keys: list[Any] = []
    values = array("d")
    offsets = [0]
    for bag in bags:
        try:
            for key, value in bag.items() if isinstance(bag, Mapping) else bag:
                keys.append(key)
                values.append(value)
        except (TypeError, ValueError) as error:
            raise ValueError(f"document {len(offsets) - 1} is not a list of (term, count) pairs") from error
        offsets.append(len(keys))
    if keys and pd.api.types.infer_dtype(keys) != "integer":
        ids, _, words = encode_tokens([keys])
        order = sort_terms(words)
        columns = np.argsort(order)[ids]
        terms: list[Any] | None = [words[index] for index in order]
        term_count = len(words)
    else:
        term_count = len(term_names) if term_names else max(keys, default=-1) + 1
        if keys and not 0 <= min(keys) <= max(keys) < term_count:
            raise ValueError(f"term ids run from {min(keys)} to {max(keys)}, outside 0 to {term_count - 1}")
        if not term_names:
            check_size(term_count, len(keys), "terms", "the largest term id")
        columns = np.array(keys, dtype=np.int64)
        terms = [term_names[index] for index in range(term_count)] if term_names else None
    counts = sp.csr_matrix((np.asarray(values), columns, offsets), shape=(len(offsets) - 1, term_count))
    return CorpusFields(counts, terms, get_index(bags))
