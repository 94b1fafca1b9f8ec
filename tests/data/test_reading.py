import subprocess
import sys

import pandas as pd
import pytest

import ppl_hdp as ph

WIDE = "sample,a,b\ns1,1,2\ns2,3,0\n"


def test_a_document_a_line(read):
    corpus = read("notes.txt", "\ufeffRed fish, blue fish\r\nOld fish, new fish\r\n\r\n")
    assert corpus.lengths.tolist() == [4, 4] and list(corpus.documents) == [0, 1]
    assert list(read("notes.txt", "red fish\n\nblue\n").documents) == ["line 1", "line 3"]
    assert read("notes.txt", "red fish\n\nblue\n", metadata={"n": [1, 2, 3]}).lengths.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "1 Samuel 3:16 says this\n2 Kings 1:1 says that\n",
        "Well, name it\nYes, go ahead\nNo, thanks friend\n",
        "cat\ndog\nfish\n",
        "\tIndented first paragraph\n\tIndented second paragraph\n",
    ],
)
def test_prose_is_not_mistaken_for_numbers_or_a_table(read, text):
    corpus = read("notes.txt", text)
    assert list(corpus.excerpts) == [line.strip() for line in text.splitlines()] and corpus.metadata.empty


def test_a_directory_of_texts_with_its_table(write, tmp_path):
    for name, text in {"a/10.txt": "ten", "a/2.txt": "two two", "b/empty.TXT": "", ".hidden": "x"}.items():
        write(name, text)
    write("about.csv", "file,year\n2,1990\n10,1991\nempty,1992\n")
    write("README.md", "about these files")
    write("scan.pdf", b"%PDF\xff")
    corpus = ph.read_corpus(tmp_path)
    assert list(corpus.documents) == ["a/2.txt", "a/10.txt", "b/empty.TXT"] and list(corpus.lengths) == [
        2,
        1,
        0,
    ]
    assert corpus.metadata.to_dict("list") == {"folder": ["a", "a", "b"], "year": [1990, 1991, 1992]}
    assert "scan.pdf" in corpus.notes[0]


def test_a_directory_with_one_table_or_several(write, tmp_path):
    write("one.csv", WIDE)
    assert ph.read_corpus(tmp_path).shape == (2, 2)
    write("two.csv", WIDE)
    with pytest.raises(ValueError, match=r"'one\.csv', 'two\.csv'"):
        ph.read_corpus(tmp_path)


def test_metadata_is_joined_by_label_else_by_row(read, write):
    corpus = read("c.csv", WIDE, metadata=write("m.tsv", "group\tname\nx\ts2\ny\ts9\n"))
    assert corpus.metadata["group"].fillna("?").tolist() == ["?", "x"] and "'s1'" in corpus.notes[-1]
    assert read("c.csv", WIDE, metadata=pd.DataFrame({"n": [2, 1]}, ["s2", "s1"])).metadata.n.tolist() == [
        1,
        2,
    ]
    assert read("c.dat", "1 0:1\n0\n", metadata=write("m.csv", "id,n\n1,5\n0,6\n")).metadata.n.tolist() == [
        5,
        6,
    ]
    with pytest.raises(ValueError, match="1 rows for 2 documents"):
        read("c.csv", WIDE, metadata={"n": [1]})
    with pytest.raises(ValueError, match="different rows for the document 's1'"):
        read("c.csv", WIDE, metadata={"sample": ["s1", "s1", "s2"], "n": [1, 2, 3]})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_is_asked_for_and_then_read(read, encoding):
    raw = "id,text\n1,café au lait\n".encode(encoding)
    with pytest.raises(ValueError, match="--encoding"):
        read("t.csv", raw)
    assert "café" in read("t.csv", raw, encoding=encoding).terms


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"format": "docx"}, "--format"),
        ({"encoding": "morse"}, "--encoding"),
        ({"separator": "::"}, "--separator"),
        ({"min_documents": 2}, "--min-documents.* does not apply"),
        ({"vocabulary": ["x", "y"]}, "--vocabulary.* does not apply"),
        ({"columns": "a,z"}, "no column 'z'; it has 'sample', 'a', 'b'"),
        ({"metadata": "absent.csv"}, "absent.csv"),
    ],
)
def test_a_wrong_option_is_named(read, options, words):
    with pytest.raises(ValueError, match=words):
        read("c.csv", WIDE, **options)


def test_a_missing_file(tmp_path):
    with pytest.raises(ValueError, match="no file or directory"):
        ph.read_corpus(tmp_path / "absent.dat")


def test_reading_loads_no_heavy_library(write):
    path = write("t.csv", "text\nred fish")
    code = f"""import sys, ppl_hdp
ppl_hdp.read_corpus({str(path)!r})
assert not {{"numba", "jax", "sklearn", "xarray", "matplotlib"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["t.txt", "t.tsv.gz"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_a_byte_order_mark_declares_the_encoding(read, name, encoding):
    content = "\ufeffsample\tcafé\tthé\r\ns1\t1\t2\r\ns2\t3\t0\r\n".encode(encoding)
    assert read(name, content).to_frame().to_dict("list") == {"café": [1, 3], "thé": [2, 0]}


def test_a_directory_of_mixed_encodings_names_the_files(write, tmp_path):
    write("x/1.txt", "plain words")
    write("y/1.txt", "café".encode("cp1252"))
    write("y/2.txt", "more words")
    with pytest.raises(ValueError, match=r"y/1\.txt.*--encoding"):
        ph.read_corpus(tmp_path)
    assert "café" in ph.read_corpus(tmp_path, encoding="cp1252").terms
    write("x/2.txt", "café")
    with pytest.raises(ValueError, match=r"y/1\.txt.*save them as utf-8") as error:
        ph.read_corpus(tmp_path)
    assert "--encoding" not in str(error.value)


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_mallet_labels_are_metadata(read, separator):
    rows = [
        (f"post{index}", ["sport", "music"][index % 2], "they played a long set today") for index in range(6)
    ]
    corpus = read("posts.txt", "".join(separator.join(row) + "\n" for row in rows))
    assert list(corpus.terms) == ["long", "played", "set", "today"]
    assert corpus.metadata.iloc[:2, -1].tolist() == ["sport", "music"]


def test_a_first_word_that_may_be_a_mallet_label_is_ambiguous(read):
    content = "".join(f"r{index} The bus came late\n" for index in range(6))
    with pytest.raises(ValueError, match=r"--format mallet.*--format lines"):
        read("answers.txt", content)
    assert "r0" in read("answers.txt", content, format="lines").terms
    assert read("answers.txt", content, format="mallet").metadata["label"]["r0"] == "The"
