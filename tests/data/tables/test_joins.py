import pandas as pd
import pytest

import ppl_hdp as ph

COUNTS = [[3, 0], [0, 5], [2, 2]]
TEXTS = ["red fish", "blue fish", "old cats"]
EXPECTED = ["x", "y", "z"]


@pytest.fixture(params=["wide", "texts", "Corpus", "from_texts", "with_metadata"])
def join(request, read, write):
    """The column `group` after a join, through each entry point that takes metadata."""

    def join(ids, metadata_ids, groups):
        metadata = pd.DataFrame({"group": groups, "id": metadata_ids})
        counts = pd.DataFrame(COUNTS, pd.Index(ids, name="id"), ["a", "b"])
        texts = pd.Series(TEXTS, counts.index, name="text")
        if request.param in ("wide", "texts"):
            table = counts if request.param == "wide" else texts
            corpus = read("c.csv", table.to_csv(), metadata=write("m.csv", metadata.to_csv(index=False)))
        elif request.param == "Corpus":
            corpus = ph.Corpus(counts, metadata=metadata)
        elif request.param == "from_texts":
            corpus = ph.Corpus.from_texts(texts, metadata, verbose=False)
        else:
            corpus = ph.Corpus(counts).with_metadata(metadata)
        return corpus.metadata["group"].tolist()

    return join


@pytest.mark.parametrize(
    ("ids", "reversed_ids"),
    [
        (range(3), [2, 1, 0]),
        (["s1", "s2", "s3"], ["S3", "S2", "S1"]),
        (["s1", "s2", "s10"], ["s10", "s02", "s01"]),
        (["007", "008", "100"], [100, 8, 7]),
        ([7, 8, 9], [9.0, 8.0, 7.0]),
        (["a.1", "a.2", "b.1"], ["b-1", "a-2", "a-1"]),
        (["s1", "S1", "s01"], ["s01", "S1", "s1"]),
    ],
)
def test_ids_match_however_they_are_written(join, ids, reversed_ids):
    assert join(ids, reversed_ids, EXPECTED[::-1]) == EXPECTED


def test_repeated_ids(join):
    assert join(["s1", "s2", "s1"], ["s3", "s2", "s1"], ["z", "y", "x"]) == ["x", "y", "x"]
    assert join(["s1", "s2", "s1"], ["s1", "s2", "s1"], EXPECTED) == EXPECTED
    with pytest.raises(ValueError, match="different rows for the document 's1'"):
        join(["s1", "s2", "s1"], ["s1", "s1", "s2"], EXPECTED)


@pytest.mark.parametrize(
    ("ids", "metadata_ids", "message"),
    [(["s1", "s2", "s3"], ["p3", "p2", "p1"], "do not match"), (range(3), [1, 2, 3], "start at 0")],
)
def test_ids_that_do_not_match_are_refused(join, ids, metadata_ids, message):
    with pytest.raises(ValueError, match=message):
        join(ids, metadata_ids, EXPECTED)


@pytest.mark.parametrize("name", ["name", "speaker"])
def test_a_shared_column_is_a_key(read, name):
    text = f"{name},text\nAnn,red fish\nBob,blue fish\nAnn,old cats\n"
    corpus = read("t.csv", text, metadata={name: ["Cy", "Bob", "Ann"], "group": ["z", "y", "x"]})
    assert corpus.metadata.to_dict("list") == {name: ["Ann", "Bob", "Ann"], "group": ["x", "y", "x"]}
    with pytest.raises(ValueError, match="different rows"):
        read("t.csv", text, metadata={name: ["Ann", "Ann", "Bob"], "group": EXPECTED})


def test_a_measurement_that_overlaps_the_ids_is_not_a_key(read):
    corpus = read("c.csv", "id,a,b\n1,3,0\n2,0,5\n3,2,2\n", metadata={"dose": [3, 1, 9], "group": EXPECTED})
    assert corpus.metadata["group"].tolist() == EXPECTED


@pytest.mark.parametrize(
    ("text", "metadata"),
    [
        (",name,text\n1,Ann,red fish\n2,Bob,blue fish\n", ",name,group\n1,Bob,y\n2,Ann,x\n"),
        (",text\n1,red fish\n0,blue fish\n", ",group\n0,y\n1,x\n"),
        ("id,text\n1,red fish\n2,blue fish\n", ",group\n0,x\n1,y\n"),
        ("id,text\n1,red fish\n2,blue fish\n", "name,group\nBob,x\nAnn,y\n"),
    ],
)
def test_row_numbers_and_names_are_not_always_ids(read, write, text, metadata):
    assert read("t.csv", text, metadata=write("m.csv", metadata)).metadata["group"].tolist() == ["x", "y"]


def test_an_attribute_does_not_reorder_the_constructors_metadata():
    corpus = ph.Corpus(COUNTS, documents=[1, 2, 3], metadata={"rank": [3, 1, 2]})
    assert corpus.metadata["rank"].tolist() == [3, 1, 2]


def test_new_labels_keep_their_metadata():
    corpus = ph.Corpus(COUNTS, documents=["s1", "s2", "s3"], metadata={"group": EXPECTED})
    assert corpus.replace(documents=["s2", "p", "q"]).metadata["group"].tolist() == EXPECTED
