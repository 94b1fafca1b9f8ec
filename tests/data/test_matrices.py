import json

import biom
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

import ppl_hdp as ph
from ppl_hdp.data.corpus import as_corpus

COUNTS = np.array([[1, 0, 2], [0, 3, 0]])
LDAC = "2 0:1 2:2\n1 1:3\n"
UCI = "2\n3\n3\n1 1 1\n1 3 2\n2 2 3\n"


@pytest.mark.parametrize(
    ("name", "text", "beside"),
    [
        ("ap.dat", LDAC, "vocab.txt"),
        ("ap.dat.gz", LDAC, "ap.vocab"),
        ("ap.lda-c", LDAC, "ap.lda-c.vocab"),
        ("docword.kos.txt.gz", UCI, "vocab.kos.txt.gz"),
    ],
)
def test_the_vocabulary_is_found_beside_the_file(write, name, text, beside):
    write("vocab.other.txt", "x\ny\nz\n")
    write(beside, "\ufeffnull\r\ncafé \r\nNA\r\n\r\n")
    path = write(name, text)
    for source in (path, path.parent):
        assert list(ph.read_corpus(source).terms) == ["null", "café", "NA"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.txt", "a\n\nb\nc\n"),
        ("v.txt", "a\t10\nb\t4\nc\t1\n"),
        ("v.txt", "2\n1\tb\t1\n0\ta\t1\n2\tc\t1\n"),
        ("v.txt", "a\t1.5\nb\t0.25\nc\t2e-3\n"),
        ("v.txt", "a\t3\nb\t2\nc\t1\n"),
        ("v.txt", "a\tNOUN\nb\tVERB\nc\tADJ\n"),
        ("v.txt", "c\t2\na\t0\nb\t1\n"),
        ("v.txt", "c 2\na 0\nb 1\n"),
        ("v.txt", "2 b\n3 c\n1 a\n"),
        ("v.txt", "3\n0\ta\t2\n1\tb\t3\n2\tc\t1\n"),
        ("v.csv", "word,count\na,2\nb,3\nc,1\n"),
        ("v.csv", "Exported terms\n\nword,,id\nb,,1.0\nc,,2.0\na,,0.0\n"),
        ("v.tsv", '"b"\t"1"\n"c"\t"2"\n"a"\t"0"\n'),
        ("v.csv", "Exported terms,\n,\nword,idf\na,1.5\nb,2.5\nc,0.5\n"),
        ("v.csv", "word;id\nb;1\nc;2\na;0\n"),
        ("v.csv", ",word,id\n0,b,1\n1,c,2\n2,a,0\n"),
        ("v.csv", "term\na\nb\nc\n"),
        ("v.csv", ",term\n0,a\n1,b\n2,c\n"),
    ],
)
@pytest.mark.parametrize("corpus", [LDAC, UCI])
def test_vocabularies_as_programs_save_them(read, write, corpus, name, text):
    assert list(read("c.dat", corpus, vocabulary=write(name, text)).terms) == list("abc")


def test_vocabularies_in_memory_and_none(read):
    assert read("c.dat", LDAC, vocabulary=list("abcd")).shape == (2, 4)
    assert list(read("c.dat", LDAC, vocabulary={"c": 2, "a": 0, "b": 1}).terms) == list("abc")
    assert list(read("c.dat", LDAC).terms) == list("012") and list(read("c.dat", UCI).terms) == list("123")
    with pytest.raises(ValueError, match="line 1: term id 2 is beyond the vocabulary of 2"):
        read("c.dat", LDAC, vocabulary=list("ab"))
    with pytest.raises(ValueError, match=r"lists 2 terms, but c\.dat has 3"):
        read("c.dat", UCI, vocabulary=list("ab"))


@pytest.mark.parametrize("prefix", ["", "GSM1_"])
def test_a_10x_directory_with_its_table_of_cells(write, tmp_path, prefix):
    scipy.io.mmwrite(tmp_path / f"{prefix}matrix.mtx", sp.coo_matrix(COUNTS.T))
    write(
        f"{prefix}features.tsv.gz",
        "".join(f"E{n}\t{gene}\tGene Expression\n" for n, gene in enumerate("ABA")),
    )
    write(f"{prefix}barcodes.tsv.gz", "AAC-1\nGGT-1\n")
    write("cells.csv", "barcode,type\nGGT-1,T\nTTT-1,other\nAAC-1,B\n")
    write("metrics.csv", "reads,cells\n10,2\n")
    corpus = ph.read_corpus(tmp_path)
    assert (corpus.counts.toarray() == COUNTS).all() and list(corpus.terms) == ["A", "B", "A (2)"]
    assert corpus.metadata.to_dict() == {"type": {"AAC-1": "B", "GGT-1": "T"}}


def test_cell_rangers_hdf5(tmp_path):
    matrix = sp.csc_matrix(COUNTS.T)
    with h5py.File(tmp_path / "cells.h5", "w") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{name}"] = getattr(matrix, name)
        file["matrix/barcodes"], file["matrix/features/name"] = (
            np.array([b"x", b"y"]),
            np.array([b"a", b"b", b"c"]),
        )
    assert ph.read_corpus(tmp_path / "cells.h5").to_frame().loc["y"].to_dict() == {"a": 0, "b": 3, "c": 0}


def write_matrix(group, counts, **labels):
    matrix = sp.csc_matrix(np.transpose(counts))
    for name in ("data", "indices", "indptr", "shape"):
        group[name] = getattr(matrix, name)
    for name, values in labels.items():
        group[name] = np.array(values, "S")


@pytest.mark.parametrize("container", ["mtx", "h5", "h5ad"])
def test_only_genes_are_kept_by_default(write, tmp_path, container):
    types = ["Gene Expression", "Antibody Capture", "Gene Expression"]
    path = tmp_path / f"matrix.{container}"
    if container == "mtx":
        scipy.io.mmwrite(path, sp.coo_matrix(COUNTS.T))
        write(
            "features.tsv",
            "".join(f"E{name}\t{name}\t{kind}\n" for name, kind in zip("abc", types, strict=True)),
        )
    elif container == "h5":
        with h5py.File(path, "w") as file:
            labels = {"barcodes": list("xy"), "features/name": list("abc"), "features/feature_type": types}
            write_matrix(file.create_group("matrix"), COUNTS, **labels)
    else:
        var = pd.DataFrame({"feature_types": types}, list("abc"))
        pytest.importorskip("anndata").AnnData(COUNTS, var=var).write_h5ad(path)
    corpus = ph.read_corpus(path)
    assert corpus.to_frame().to_dict("list") == {"a": [1, 0], "c": [2, 0]}
    assert "--feature-type all" in corpus.notes[-1]
    assert list(ph.read_corpus(path, feature_type="Antibody Capture").terms) == ["b"]
    everything = ph.read_corpus(path, feature_type="all")
    assert everything.num_tokens == ph.read_corpus(path, like=everything).num_tokens == 6
    with pytest.raises(ValueError, match="no feature has the type 'Peaks'"):
        ph.read_corpus(path, feature_type="Peaks")


def test_both_genomes_of_cell_ranger_2(tmp_path):
    with h5py.File(tmp_path / "cells.h5", "w") as file:
        write_matrix(file.create_group("hg19"), [[1], [2]], barcodes=["x", "y"], gene_names=["hg19_A"])
        write_matrix(file.create_group("mm10"), [[3], [4]], barcodes=["z", "x"], gene_names=["A"])
    assert ph.read_corpus(tmp_path / "cells.h5").to_frame().to_dict() == {
        "hg19_A": {"x": 1, "y": 2, "z": 0},
        "mm10_A": {"x": 4, "y": 0, "z": 3},
    }


@pytest.mark.parametrize("gene_count", [2, 3])
def test_a_kallisto_directory(write, tmp_path, gene_count):
    counts = np.array([[1, 5, 2], [0, 3, 0]])[:, :gene_count]
    scipy.io.mmwrite(tmp_path / "cells_x_genes.mtx", sp.coo_matrix(counts))
    write("cells_x_genes.genes.txt", "\n".join("abc"[:gene_count]))
    write("cells_x_genes.barcodes.txt", "AAC\nGGT\n")
    assert (
        ph.read_corpus(tmp_path)
        .to_frame()
        .equals(ph.Corpus(counts, "abc"[:gene_count], ["AAC", "GGT"]).to_frame())
    )


def test_biom_as_json_and_hdf5(write, tmp_path):
    table = biom.Table(COUNTS.T, list("abc"), list("xy"), sample_metadata=[{"day": "1"}, {"day": "12"}])
    with h5py.File(tmp_path / "binary.biom", "w") as file:
        table.to_hdf5(file, "test")
    sparse = json.loads(table.to_json("test"))
    dense = {name: sparse[name] for name in ("rows", "columns")} | {
        "matrix_type": "dense",
        "data": COUNTS.T.tolist(),
    }
    for path in (
        tmp_path / "binary.biom",
        write("sparse.json.gz", json.dumps(sparse)),
        write("dense.biom", json.dumps(dense)),
    ):
        corpus = ph.read_corpus(path)
        assert corpus.to_frame().equals(ph.Corpus(COUNTS, "abc", "xy").to_frame())
        assert corpus.metadata["day"].tolist() == [1, 12]
    with pytest.raises(ValueError, match="not a whole number"):
        ph.read_corpus(write("shares.biom", json.dumps(dense | {"data": (COUNTS.T / 2).tolist()})))
    with pytest.raises(ValueError, match="as BIOM"):
        ph.read_corpus(write("cut.biom", json.dumps(dense)[:50]))


def test_separators_that_belong_to_labels_and_gaps_in_ids(read, write):
    assert read("c.dat", LDAC, vocabulary=write("v.csv", "k;a\nk;b\nk;c")).terms[0] == "k;a"
    assert read("c.dat", LDAC, vocabulary=write("v.txt", "site 2\nsite 1\nsite 3")).terms[0] == "site 2"
    assert list(read("c.dat", "2 0:1 2:2\n", vocabulary=write("v.txt", "2\tc\n0\ta\n")).terms) == [
        "a",
        "#1",
        "c",
    ]


def test_numpy_files(tmp_path, write):
    np.savez(tmp_path / "named.npz", X=COUNTS, terms=list("abc"), documents=list("xy"))
    assert ph.read_corpus(tmp_path / "named.npz").to_frame().loc["x", "c"] == 2
    sp.save_npz(tmp_path / "turned.npz", sp.csc_matrix(COUNTS.T))
    assert (ph.read_corpus(tmp_path / "turned.npz", vocabulary=list("abc")).counts.toarray() == COUNTS).all()
    np.savez(tmp_path / "two.npz", a=COUNTS, b=2 * COUNTS)
    assert ph.read_corpus(tmp_path / "two.npz", layer="b").num_tokens == 12
    sp.save_npz(tmp_path / "huge.npz", sp.coo_matrix(([1], ([0], [0])), shape=(2 * 10**9, 5)))
    for path, words in [
        ("two.npz", "--layer"),
        ("huge.npz", "far beyond"),
        (write("cut.npz", "PK"), "cannot read"),
    ]:
        with pytest.raises(ValueError, match=words):
            ph.read_corpus(tmp_path / path)


@pytest.mark.filterwarnings("ignore")
def test_anndata(tmp_path):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"type": pd.Categorical(["B", "T"])}, ["x", "y"])
    adata = anndata.AnnData(np.log1p(COUNTS), obs=obs, layers={"counts": sp.csr_matrix(COUNTS)})
    adata.write_h5ad(tmp_path / "cells.h5ad")
    corpus = ph.read_corpus(tmp_path / "cells.h5ad", layer="counts")
    assert (corpus.counts.toarray() == COUNTS).all() and corpus.metadata["type"]["y"] == "T"
    with pytest.raises(ValueError, match=r"not a whole number.*'counts'.*--layer"):
        as_corpus(adata)
