import pandas as pd
import pytest

from ppl_hdp.data.tables.components import read_components

EXPECTED = pd.DataFrame([[0.5, 0.25, 0.25], [0.1, 0.2, 0.7]], ["u", "v"], ["A[C>A]G", "T[C>A]G", "A[T>G]C"])
TWO_LABELS = "Mutation type,Context,u,v\nC>A,ACG,0.5,0.1\nC>A,TCG,0.25,0.2\nT>G,ATC,0.25,0.7\n"


@pytest.mark.parametrize(
    "text",
    [
        EXPECTED.to_csv(),
        EXPECTED.T.to_csv(sep="\t", index_label="Type"),
        "Reference signatures\n\n" + EXPECTED.T.to_csv(sep=";", decimal=",") + "Total;1;1\n",
        TWO_LABELS,
    ],
)
def test_components_either_way_round(write, text):
    pd.testing.assert_frame_equal(read_components(write("v.txt", text)), EXPECTED)


@pytest.mark.parametrize("header", ["", "0,1,2\n", "1,2,3\n"])
def test_components_without_names(write, header):
    frame = read_components(write("v.csv", header + EXPECTED.to_csv(header=False, index=False)))
    assert frame.to_numpy().tolist() == EXPECTED.to_numpy().tolist()


def test_labels_decide_if_both_axes_sum_to_one(write):
    assert list(read_components(write("v.csv", "term,u,v\na,.9,.1\nb,.1,.9\n")).index) == ["u", "v"]
    assert list(read_components(write("v.csv", "component,a,b\n0,.9,.1\n1,.1,.9\n")).index) == [0, 1]


def test_a_catalog_with_two_label_columns_has_the_same_terms(read):
    corpus = read("c.csv", "Mutation type,Context,p1,p2\nC>A,ACG,5,1\nC>A,TCG,2,2\nT>G,ATC,2,7\n")
    assert list(corpus.terms) == list(EXPECTED.columns) and list(corpus.documents) == ["p1", "p2"]
