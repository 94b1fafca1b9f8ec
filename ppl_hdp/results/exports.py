"""A posterior in the shapes that other tools take. These functions are methods of `Posterior`."""

import re
import warnings
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.checks import validate_integer
from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.labels import make_document_labels, make_term_labels
from ppl_hdp.data.options import format_names
from ppl_hdp.numerics.sparse import compute_column_sums
from ppl_hdp.posterior.topic_summaries import rank_terms
from ppl_hdp.results.tables import PosteriorTables, build_ranked_table

_REPEAT_SUFFIX = re.compile(r" \(\d+\)$|-\d+$")  # ours, and that of `var_names_make_unique`


def build_tidy_topic_word(self: PosteriorTables, top: int | None = None) -> pd.DataFrame:
    """Give `topic_word` with one row a topic and term.

    Parameters
    ----------
    top : int, optional
        The number of terms a topic; all by default.

    Returns
    -------
    DataFrame
        `topic`, `rank` (from 1), `term` and `probability`.
    """
    count = len(self._terms) if top is None else validate_integer("top", top)
    terms, probabilities, _ = rank_terms(self._mode, np.arange(len(self._ids)), count)
    names = self._terms.array.take(terms.ravel())
    return build_ranked_table(self._ids, terms, term=names, probability=probabilities.ravel())


def build_tidy_doc_topic(self: PosteriorTables, min_proportion: float = 0) -> pd.DataFrame:
    """Give `doc_topic` with one row a document and topic.

    Parameters
    ----------
    min_proportion : float
        Smaller proportions are left out.

    Returns
    -------
    DataFrame
        `document`, `topic` and `proportion`. Join `corpus.metadata` on `document`.
    """
    if not isinstance(min_proportion, Real) or not 0 <= float(min_proportion) <= 1:
        raise ValueError(f"min_proportion must lie from 0 to 1, not {min_proportion!r}")
    table = self.doc_topic
    values = table.to_numpy()
    rows, topics = np.nonzero(values >= min_proportion)
    return pd.DataFrame(
        {"document": table.index[rows], "topic": table.columns[topics], "proportion": values[rows, topics]}
    )


def export_pyldavis(self: PosteriorTables, top: int | None = None) -> dict[str, Any]:
    """Give the keyword arguments of `pyLDAvis.prepare`.

    Its page uses 0 for "no topic", so circle n is the n-th row of `topics()`, counted from 1.

    Parameters
    ----------
    top : int, optional
        Keep this many topics, and of each document only their tokens.

    Returns
    -------
    dict
    """
    count = len(self.topic_word) if top is None else validate_integer("top", top)
    topic_word = np.maximum(self.topic_word.to_numpy(dtype=float)[:count], 1e-30)  # it takes logarithms
    doc_topic = self.doc_topic.to_numpy(dtype=float)[:, :count]
    covered = doc_topic.sum(axis=1, keepdims=True)
    uniform = np.full_like(doc_topic, 1 / doc_topic.shape[1])
    return {
        "topic_term_dists": topic_word / topic_word.sum(axis=1, keepdims=True),
        "doc_topic_dists": np.divide(doc_topic, covered, out=uniform, where=covered > 0),
        "doc_lengths": self.corpus.lengths * covered.ravel(),
        "vocab": list(self._terms),
        "term_frequency": compute_column_sums(self._term_counts),
        "sort_topics": False,
        "start_index": 1,
        "mds": _project_topics,
    }


def export_anndata(self: PosteriorTables, adata: Any = None, key: str = "topics") -> Any:
    """Store the proportions and topics in an AnnData.

    Parameters
    ----------
    adata : AnnData, optional
        Matched to the fit by the names of cells and genes, so it may be a subset or in another order. Genes
        that were not fitted get NaN. By default a new one is made from the corpus.
    key : str
        The proportions go to `obsm[key]`, the topics to `varm[key]`, and ids, labels, shares and top words
        to `uns[key]`.

    Returns
    -------
    AnnData
    """
    adata = _create_anndata(self.corpus) if adata is None else adata
    rows = self._documents.astype(str).get_indexer(make_document_labels(adata.obs_names, adata.n_obs))
    if (rows < 0).any():
        raise ValueError(
            f"adata has cells that are not in the fit ({format_names(adata.obs_names[rows < 0], 3)}); "
            "result.transform(adata) gives the proportions of new cells"
        )
    columns = _match_genes(self, adata, rows)
    adata.obsm[key] = self.doc_topic.to_numpy()[rows]
    adata.varm[key] = np.where(columns[:, None] >= 0, self.topic_word.to_numpy().T[columns], np.nan)
    adata.uns[key] = {
        "ids": self._ids.to_numpy(),
        "labels": self.labels.to_numpy(dtype=object),
        "shares": self.shares.to_numpy(),
        "top_words": np.array(self._join_words(np.arange(len(self._ids)), 8), dtype=object),
    }
    return adata


def _project_topics(topic_word: Any) -> np.ndarray:
    """Classical scaling of Hellinger distances. pyLDAvis's own gives complex numbers, which JSON rejects."""
    roots = np.sqrt(np.asarray(topic_word))
    vectors, values, _ = np.linalg.svd(roots - roots.mean(0), full_matrices=False)
    return np.pad(vectors * values, ((0, 0), (0, 2)))[:, :2]


def _match_genes(posterior: PosteriorTables, adata: Any, rows: np.ndarray) -> np.ndarray:
    """Each gene's index among the terms, or -1. Genes that share a symbol are told apart by their counts."""
    terms = posterior._terms
    genes = make_term_labels(adata.var_names, adata.n_vars)
    columns = terms.get_indexer(genes)
    term_symbols, gene_symbols = (
        names.str.replace(_REPEAT_SUFFIX, "", regex=True) for names in (terms, genes)
    )
    repeated = term_symbols[terms.str.endswith(")") & term_symbols.duplicated()]
    in_fitted_order = gene_symbols.equals(term_symbols)
    for gene in np.flatnonzero(gene_symbols.isin(repeated)):
        candidates = np.flatnonzero(term_symbols == gene_symbols[gene])
        similarities = np.zeros(len(candidates))
        if adata.X is not None:
            values = sp.hstack(
                [sp.csr_matrix(adata.X[:, [gene]]), posterior._term_counts[:, candidates][rows]]
            )
            with np.errstate(invalid="ignore", divide="ignore"):
                similarities = np.nan_to_num(np.corrcoef(values.toarray().T)[0, 1:])
        if np.sort(np.append(similarities, 0))[-2] + 0.05 < similarities.max() > 0.5:
            columns[gene] = candidates[similarities.argmax()]
        elif in_fitted_order:
            columns[gene] = gene
        else:
            columns[gene] = -1
            warnings.warn(
                f"Several fitted genes are named {gene_symbols[gene]!r}: it gets NaN.", stacklevel=3
            )
    return columns


def _create_anndata(corpus: Corpus) -> Any:
    try:
        import anndata
    except ImportError as error:
        raise ImportError("to_anndata needs AnnData: pip install anndata") from error
    # AnnData writes text only as categories or plain objects.
    obs = corpus.metadata.copy()
    for name in obs.select_dtypes(exclude=["number", "bool", "category"]).columns:
        obs[name] = obs[name].map(str, na_action="ignore").astype(object).astype("category")
    obs.index = pd.Index(corpus.documents.astype(str), dtype=object).rename(None)
    var = pd.DataFrame(index=pd.Index(corpus.terms, dtype=object).rename(None))
    return anndata.AnnData(corpus.counts.copy(), obs=obs, var=var)
