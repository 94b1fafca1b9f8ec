import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import ppl_hdp as ph

COUNTS = [[1, 0, 0, 2], [0, 0, 0, 0], [0, 1200, 1, 0]]
BANNER = "%%MatrixMarket matrix coordinate integer general\n"
ENTRIES = "1 1 1\n1 4 2\n3 2 1200\n3 3 1\n"
FILES = {
    "ldac": "2 3:2 0:1\n0\n2 1:1200 2:1\n",
    "uci": "3\n4\n4\n" + ENTRIES,
    "mtx": BANNER + "% a comment\n3 4 4\n" + ENTRIES,
}
SPELLINGS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "padded": lambda text: text.replace(" ", " \t").replace("\n", "   \n"),
    "unfinished": str.rstrip,
    "reals": lambda text: text.replace("1200", "1.2e3").replace("1\n", "1.0\n"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("kind", FILES)
def test_files_as_people_save_them(read, kind, spelling):
    assert read("corpus.txt", SPELLINGS[spelling](FILES[kind])).counts.toarray().tolist() == COUNTS


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz"])
def test_compressed_files_whole_and_cut(write, suffix):
    path = write("corpus.dat" + suffix, FILES["ldac"])
    assert ph.read_corpus(path).counts.toarray().tolist() == COUNTS
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ValueError, match="cannot read"):
        ph.read_corpus(path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 0:1\n\n3 1:1 2:1\n", "line 3: it declares 3 terms but lists 2"),
        ("1 0:1\n2 1:1 2\n", "line 2: expected"),
        ("1 0:1\n1 1:1:1\n", "line 2: expected"),
        ("1 0:1\n1 1:\n", "line 2: a colon"),
        ("1 0:1\n1 1:x\n", "line 2: 'x' is not a number"),
        ("1 0:1\n1 1:-2\n", "line 2: .*negative"),
        ("1 0:1\n1 1:0.5\n", "line 2: .*TF-IDF"),
        ("1 0:1\n1 1:nan\n", "line 2: .*missing"),
        ("0\n0\n", "zero"),
        ("2\n2\n2\n1 1 1\n", "declares 2 entries but the file lists 1"),
        ("2\n2\n1\n1 3 1\n", "line 4: term 3 is outside"),
        ("2\n2\n1\n0 1 1\n", "line 4: document 0 is outside"),
        ("2\n2\n2\n1 1\n1 2 2 1\n", "line 4: expected"),
        (BANNER.replace("integer", "complex") + "1 1 1\n1 1 1 0\n", "does not hold counts"),
    ],
)
def test_a_malformed_file_is_named_by_its_line(read, text, words):
    with pytest.raises(ValueError, match=words):
        read("corpus.dat", text)


def test_lines_are_counted_across_blocks(read):
    with pytest.raises(ValueError, match="line 60,001:"):
        read("corpus.dat", "2 10:1 11:2\n\n" * 30_000 + "2 1:1\n")


@pytest.mark.parametrize(
    "text",
    [
        "1 2000000000:1\n",
        "1 99999999999999:1\n",
        "2000000000 1:1\n",
        "2000000000\n2\n1\n1 1 1\n",
        "2\n2000000000\n1\n1 1 1\n",
        "2\n2\n2000000000000\n1 1 1\n",
        BANNER + "2000000000 2000000000 1\n1 1 1\n",
        BANNER + "2 2 2000000000\n1 1 1\n",
        BANNER.replace("coordinate", "array") + "2000000000 2000000000\n1\n",
        BANNER.replace("coordinate", "array") + "2000000000 0\n",
    ],
)
def test_a_size_far_beyond_the_content_is_refused_in_little_memory(read, text):
    read("small.dat", "1 0:1\n")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"beyond|declares"):
            read("corpus.dat", text)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_counts_above_two_to_the_31(read):
    assert read("corpus.dat", "2 0:3000000000 0:1\n1 1:2147483647\n").lengths.tolist() == [
        3000000001,
        2**31 - 1,
    ]


@pytest.mark.parametrize("make", [np.array, sp.coo_matrix])
@pytest.mark.parametrize("counts", [COUNTS, [[1.0, 2, 0], [2, 0, 5], [0, 5, 7]]])
def test_every_matrix_market_layout_that_scipy_writes(tmp_path, make, counts):
    scipy.io.mmwrite(tmp_path / "m.mtx", make(counts))
    assert ph.read_corpus(tmp_path / "m.mtx").counts.toarray().tolist() == counts
