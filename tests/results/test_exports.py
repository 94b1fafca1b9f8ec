import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from tests.support import planted


@pytest.fixture(scope="module")
def result():
    counts, _ = planted(3, 30, 20, 40, seed=0)
    metadata = {"group": ["a", "b", None] * 10, "day": pd.date_range("2024-01-01", periods=30)}
    corpus = ph.Corpus(counts, [f"g{n}" for n in range(20)], [f"c{n}" for n in range(30)], metadata)
    return ph.fit(ph.Admixture(3), corpus, chains=1, warmup=20, draws=10, seed=0, progress=False)


def test_tidy_tables_pivot_back(result):
    words = result.tidy_topic_word().pivot(index="topic", columns="term", values="probability")
    assert np.array_equal(words[result.corpus.terms], result.topic_word)
    documents = result.tidy_doc_topic().pivot(index="document", columns="topic", values="proportion")
    assert np.array_equal(documents.loc[result.corpus.documents], result.doc_topic)


def test_tidy_tables_can_be_cut(result):
    assert list(result.tidy_topic_word(top=1)["term"]) == list(result.topic_word.idxmax(axis=1))
    assert len(result.tidy_doc_topic(min_proportion=0.5)) == (result.doc_topic.to_numpy() >= 0.5).sum()
    with pytest.raises(ValueError, match="min_proportion"):
        result.tidy_doc_topic(min_proportion=5)


@pytest.mark.parametrize("top", [None, 2])
def test_pyldavis_inputs_keep_ids_and_sizes(result, top):
    inputs = result.to_pyldavis(top=top)
    assert inputs["sort_topics"] is False and inputs["start_index"] == 1
    coordinates = inputs["mds"](inputs["topic_term_dists"])
    assert coordinates.dtype == float and coordinates.shape == (top or 3, 2)
    assert np.allclose(inputs["topic_term_dists"], result.topic_word[:top])
    assert np.allclose(inputs["doc_topic_dists"].sum(axis=1), 1)
    sizes = inputs["doc_lengths"] @ inputs["doc_topic_dists"]
    assert np.allclose(sizes / result.corpus.num_tokens, result.shares[:top], atol=1e-5)
    assert inputs["vocab"] == list(result.corpus.terms) and inputs["term_frequency"].sum() == 30 * 40


@pytest.mark.filterwarnings("ignore")
def test_anndata_is_matched_by_name_and_can_be_written(result, tmp_path):
    anndata = pytest.importorskip("anndata")
    result.to_anndata().write_h5ad(tmp_path / "cells.h5ad")
    whole = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert np.array_equal(whole.obsm["topics"], result.doc_topic) and whole.obs["group"]["c1"] == "b"

    part = anndata.AnnData(pd.DataFrame(np.ones((2, 2)), ["c7", "c2"], ["other", "g3"]))
    assert result.to_anndata(part, key="hdp") is part
    assert np.array_equal(part.obsm["hdp"], result.doc_topic.loc[["c7", "c2"]])
    assert np.isnan(part.varm["hdp"][0]).all() and np.allclose(part.varm["hdp"][1], result.topic_word["g3"])
    part.obs_names = ["c7", "stranger"]
    with pytest.raises(ValueError, match="'stranger'"):
        result.to_anndata(part)


@pytest.mark.filterwarnings("ignore:Variable names")
def test_genes_that_share_a_symbol_keep_their_own_loadings(result):
    anndata = pytest.importorskip("anndata")
    first, second = result.topic_word.idxmax(axis=1)[:2].str[1:].astype(int)
    symbols = np.array(result.corpus.terms)
    symbols[[first, second]] = "twin"
    counts = pd.DataFrame(result.corpus.counts.toarray(), result.corpus.documents, symbols)
    fitted = ph.maximum_likelihood(counts, 3, seed=0)
    for genes in ([max(first, second)], np.arange(20)[::-1]):
        adata = fitted.to_anndata(anndata.AnnData(np.log1p(counts.iloc[:, genes])))
        np.testing.assert_array_equal(adata.varm["topics"], fitted.topic_word.to_numpy().T[genes])
    with pytest.warns(UserWarning, match="named 'twin'"):
        adata = fitted.to_anndata(anndata.AnnData(0.0 * counts.iloc[:, [first]]))
    assert np.isnan(adata.varm["topics"]).all()
