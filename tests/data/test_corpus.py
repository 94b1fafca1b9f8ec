from collections import Counter

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from ppl_hdp import Corpus
from ppl_hdp.data.corpus import as_corpus

COUNTS = np.array([[2, 0, 1, 0], [0, 0, 0, 0], [0, 3, 1, 0]])


@pytest.mark.parametrize(
    "make",
    [
        np.array,
        np.ndarray.tolist,
        lambda counts: counts.astype(np.float16),
        lambda counts: counts.astype(">u2"),
        lambda counts: counts.astype(object),
        sp.csr_array,
        sp.csc_matrix,
        sp.lil_matrix,
        sp.coo_array,
        pd.DataFrame,
        lambda counts: pd.DataFrame(counts).astype("Int64"),
        lambda counts: pd.DataFrame(counts).astype(pd.SparseDtype(int, 0)),
    ],
)
def test_every_matrix_gives_the_same_canonical_counts(make):
    corpus = as_corpus(make(COUNTS))
    assert isinstance(corpus.counts, sp.csr_matrix) and corpus.counts.dtype == np.int32
    assert corpus.counts.has_canonical_format and corpus.counts.nnz == 4
    assert (corpus.counts.toarray() == COUNTS).all()
    assert list(corpus.terms) == ["0", "1", "2", "3"] and list(corpus.lengths) == [3, 0, 4]


def test_repeats_and_stored_zeros_are_merged_in_a_copy():
    given = sp.csr_matrix((np.array([200, 0, 100], np.uint8), [2, 0, 2], [0, 3]), shape=(1, 3))
    assert Corpus(given).counts.toarray().tolist() == [[0, 0, 300]]
    assert given.data.tolist() == [200, 0, 100] and given.indices.tolist() == [2, 0, 2]


def test_floats_that_the_user_holds_stay_floats():
    given = sp.csr_matrix(COUNTS.astype(float))
    Corpus(given)
    assert given.dtype == float


def test_a_total_above_two_to_the_31_is_exact():
    big = 2**31 - 1
    corpus = Corpus(sp.coo_matrix((np.full(3, big, np.int32), ([0, 0, 1], [0, 0, 1]))))
    assert corpus.num_tokens == 3 * big and corpus.counts[0, 0] == 2 * big
    assert corpus.counts.data.sum(dtype=corpus.counts.dtype) == 3 * big


def test_a_memory_mapped_matrix_stays_mapped(tmp_path):
    matrix = sp.csr_matrix(COUNTS)
    parts = []
    for name in ("data", "indices", "indptr"):
        np.save(tmp_path / name, getattr(matrix, name))
        parts.append(np.load(tmp_path / f"{name}.npy", mmap_mode="r"))
    counts = Corpus(sp.csr_matrix(tuple(parts), shape=matrix.shape)).replace(notes=["a"]).counts
    assert np.shares_memory(counts.data, parts[0]) and np.shares_memory(counts.indices, parts[1])


@pytest.mark.parametrize("make", [np.array, sp.csr_matrix, sp.csc_matrix])
@pytest.mark.parametrize(
    ("value", "words"), [(-1, "negative"), (0.37, "TF-IDF"), (np.nan, "missing"), (np.inf, "limit")]
)
def test_a_value_that_is_no_count_is_named_with_its_location(make, value, words):
    counts = COUNTS.astype(float)
    counts[2, 1] = value
    with pytest.raises(ValueError, match=f"row 2, column 1: .*{words}"):
        Corpus(make(counts))
    with pytest.raises(ValueError, match="document 'z', term 'b'"):
        Corpus(make(counts), "abcd", "xyz")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (np.zeros((2, 2)), "zero"),
        ([], "zero"),
        ([1, 2], "one document"),
        ([[1, 2], [3]], "equal length"),
        (np.ones((2, 2), complex), "real"),
        ("ap.dat", "read_corpus"),
        (None, "NoneType"),
        (pd.DataFrame({"name": ["a"], "n": [1]}), "'name'"),
        ([["a"], "b c"], "document 1"),
        ([[(10**12, 1)]], "far beyond"),
        ([[(-1, 1)]], "outside"),
        ([[(0, 0.5)]], "TF-IDF"),
    ],
)
def test_bad_data_is_refused(data, words):
    with pytest.raises(ValueError, match=words):
        as_corpus(data)


def test_duplicate_labels_keep_their_rows_and_columns():
    corpus = as_corpus(pd.DataFrame(COUNTS, ["d", "d", "e"], ["a", "a", "a (2)", "a"]))
    assert list(corpus.terms) == ["a", "a (3)", "a (2)", "a (4)"]
    assert list(corpus.documents) == ["d", "d (2)", "e"]
    assert (corpus.counts.toarray() == COUNTS).all()


def test_token_lists_and_bags():
    tokens = [[], ["b", "a", "b"], ["c"]]
    for data in (tokens, map(iter, tokens), pd.Series(tokens), [Counter(each) for each in tokens]):
        assert as_corpus(data).to_frame().to_dict("list") == {"b": [0, 2, 0], "a": [0, 1, 0], "c": [0, 0, 1]}


def test_tokens_and_bags_equal_their_count_table_in_any_order():
    expected = Corpus(pd.DataFrame({"a": [1, 0], "b": [2, 0], "c": [0, 1]}))
    for data in ([["b", "a", "b"], ["c"]], [["a", "b", "b"], ["c"]], [{"b": 2, "a": 1}, {"c": 1}]):
        corpus = as_corpus(data)
        assert corpus.terms.equals(expected.terms)
        for name in ("data", "indices", "indptr"):
            np.testing.assert_array_equal(
                getattr(corpus.counts, name), getattr(expected.counts, name), strict=True
            )
    assert list(Corpus.from_tokens([[10, 9, 2]]).terms) == ["2", "9", "10"]


def test_given_terms_are_the_columns_of_token_lists():
    assert Corpus([["b", "a", "b"]], terms=["c", "b", "a"]).counts.toarray().tolist() == [[0, 2, 1]]
    with pytest.raises(ValueError, match="lacks the tokens 'b'"):
        Corpus([["b", "a"]], terms=["a", "c"])


def test_the_constructor_takes_tokens_too():
    corpus = Corpus([["b", "a", "b"], []], metadata=pd.DataFrame({"n": [1, 2]}, ["x", "y"]))
    assert corpus.to_frame().to_dict("index") == {"x": {"b": 2, "a": 1}, "y": {"b": 0, "a": 0}}


def test_a_gensim_stream_keeps_its_dictionary():
    class Stream:
        def __init__(self):
            self.id2word = dict(enumerate("abcd"))

        def __iter__(self):
            return iter([[(0, 2.0), (2, 1.0)], [], [(1, 3.0), (2, 1.0)]])

    corpus = as_corpus(Stream())
    assert list(corpus.terms) == list("abcd") and (corpus.counts.toarray() == COUNTS).all()


def test_metadata_follows_labels_and_never_guesses_an_order():
    frame = pd.DataFrame(COUNTS, list("xyz"))
    assert list(Corpus(frame, metadata=pd.DataFrame({"n": [3, 1, 2]}, list("zxy"))).metadata.n) == [1, 2, 3]
    shuffled = pd.DataFrame({"n": [3, 1, 2]}, [2, 0, 1])
    assert Corpus(COUNTS, metadata=shuffled).metadata.n.to_dict() == {2: 3, 0: 1, 1: 2}
    with pytest.raises(ValueError, match="different orders"):
        Corpus(pd.DataFrame(COUNTS), metadata=shuffled)
    with pytest.raises(ValueError, match="2 rows for 3"):
        Corpus(COUNTS, metadata=shuffled[:2])


def test_a_subset_keeps_terms_labels_and_metadata():
    part = Corpus(COUNTS, "abcd", "xyz", {"n": [1, 2, 3]})[np.array([False, True, True])]
    assert part.metadata.n.to_dict() == {"y": 2, "z": 3} and list(part.terms) == list("abcd")
    assert part[0].num_tokens == 0 and part[-1].num_tokens == 4
