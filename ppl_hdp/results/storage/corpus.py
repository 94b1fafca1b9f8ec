"""A corpus as a group of a saved file."""

import json

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.data.parquet import decode_table, encode_table
from ppl_hdp.data.text.settings import TextSettings
from ppl_hdp.results.storage.groups import Group
from ppl_hdp.results.storage.sparse import pack_sparse, unpack_sparse


def corpus_group(corpus: Corpus) -> Group:
    labels = {
        "terms": corpus.terms,
        "documents": corpus.documents,
        "excerpts": corpus.excerpts,
        "loci": corpus.loci,
    }
    arrays = {name: pack_labels(each) for name, each in labels.items() if each is not None}
    if len(corpus.metadata.columns):
        arrays["metadata"] = _pack_table(corpus.metadata)
    attrs = {"notes": json.dumps(corpus.notes)}
    if corpus.text_settings is not None:
        attrs["text_settings"] = corpus.text_settings.to_json()
    counts = (
        pack_sparse("counts", [corpus.counts]) if corpus.genotypes is None else corpus.genotypes.to_arrays()
    )
    return Group(arrays | counts, attrs=attrs)


def unpack_corpus(group: Group) -> Corpus:
    arrays = group.arrays
    terms = unpack_labels(arrays["terms"])
    documents = unpack_labels(arrays["documents"])
    if "loci" in arrays:
        counts = Genotypes.from_arrays(arrays, len(documents))
    else:
        (cells,) = unpack_sparse("counts", arrays, [len(documents)], len(terms))
        counts = sp.csr_matrix(cells, (len(documents), len(terms)))
    text_settings = group.attrs.get("text_settings")
    return Corpus(
        counts,
        terms,
        documents,
        decode_table(arrays["metadata"].data).set_axis(documents) if "metadata" in arrays else None,
        text_settings=text_settings and TextSettings.from_json(text_settings),
        excerpts=unpack_labels(arrays["excerpts"]) if "excerpts" in arrays else None,
        loci=unpack_labels(arrays["loci"]) if "loci" in arrays else None,
        notes=json.loads(group.attrs.get("notes", "[]")),
    )


def pack_labels(labels: pd.Index) -> np.ndarray:
    return _pack_table(pd.DataFrame({"label": labels}))


def unpack_labels(packed: np.ndarray) -> pd.Index:
    labels = pd.Index(decode_table(packed.data)["label"]).rename(None)
    default = pd.RangeIndex(len(labels))
    return default if labels.dtype == np.int64 and labels.equals(default) else labels


def _pack_table(table: pd.DataFrame) -> np.ndarray:
    return np.frombuffer(encode_table(table), np.uint8)
