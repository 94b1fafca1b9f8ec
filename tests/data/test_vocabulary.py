import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from ppl_hdp.data.fields import expand_note
from ppl_hdp.data.vocabulary import align_to_vocabulary

TERMS = pd.Index(["cat", "dog", "fish"])
NEW = [[0, 1, 2], [0, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    "data",
    [
        ["Fish, fish and dog", "", "zebra"],
        [["fish", "dog", "fish"], [], ["zebra"]],
        [{"fish": 2, "dog": 1}, {}, {"zebra": 1}],
        pd.DataFrame({"zebra": [0, 0, 1], "fish": [2, 0, 0], "dog": [1, 0, 0]}),
    ],
)
def test_terms_match_by_name_and_unknown_ones_are_named(data):
    corpus = align_to_vocabulary(data, TERMS)
    assert corpus.counts.toarray().tolist() == NEW and "'zebra'" in expand_note(corpus.notes[0])


@pytest.mark.parametrize("data", [np.array(NEW), [[(1, 1), (2, 2)], [], []]])
def test_bare_counts_match_by_position(data):
    corpus = align_to_vocabulary(data, TERMS)
    assert corpus.counts.toarray().tolist() == NEW and corpus.terms.equals(TERMS) and not corpus.notes


def test_terms_that_are_numbers_in_another_order_match_by_name():
    frame = pd.DataFrame([[5, 6, 7]], columns=[2, 0, 1])
    assert align_to_vocabulary(frame, ["0", "1", "2"]).counts.toarray().tolist() == [[6, 7, 5]]
    assert align_to_vocabulary(frame[[0, 1, 2]], ["2", "0", "1"]).counts.toarray().tolist() == [[5, 6, 7]]
    assert align_to_vocabulary(frame.to_numpy(), ["2", "0", "1"]).counts.toarray().tolist() == [[5, 6, 7]]


def test_one_text_and_nothing_at_all():
    assert align_to_vocabulary("dog", TERMS).counts.toarray().tolist() == [[0, 1, 0]]
    assert align_to_vocabulary([[]], TERMS).shape == (1, 3) and align_to_vocabulary([], TERMS).shape == (0, 3)


def test_what_cannot_be_matched_is_refused():
    with pytest.raises(ValueError, match="2 columns, but the fit has 3"):
        align_to_vocabulary(np.ones((1, 2)), TERMS)
    with pytest.raises(ValueError, match="only numbered"):
        align_to_vocabulary(["dog"], ["0", "1"])
    with pytest.raises(ValueError, match="only numbered"):
        align_to_vocabulary([["dog"]], ["0", "1"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("new.csv", "id,text\n1,Fish and fish and dog\n2,\n3,zebra\n"),
        ("new.csv", ",ann,bob,cy\nfish,2,0,0\ndog,1,0,0\nzebra,0,0,1\n"),
        ("new.dat", "2 1:1 2:2\n0\n0\n"),
    ],
)
def test_a_file_is_read_like_a_corpus(read, name, text):
    like = ph.Corpus.from_texts(["cat dog fish"])
    assert read(name, text, like=like).counts.toarray().tolist() == NEW
