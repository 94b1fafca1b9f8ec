"""Each count format gives back what was written, and damaged files give only clear errors."""

import random

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

import ppl_hdp as ph

AWKWARD = ["NA", "null", "café", "a,b", 'say "x"', "x;y", "中文", "#tag", "=1+1", "o'clock", "true", "1st"]


def random_frame(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 9, 2)
    counts = rng.integers(0, 10 ** rng.integers(1, 12), shape) * (rng.random(shape) < 0.6)
    counts[-1, -1] += 1
    documents = pd.Index([f"doc{n}" for n in range(shape[0])], name="document")
    return pd.DataFrame(
        counts, documents, pd.Index(rng.permutation(AWKWARD)[: shape[1]].tolist(), name="term")
    )


def ldac(frame):
    rows = ([f"{term}:{count}" for term, count in enumerate(row) if count] for row in frame.to_numpy())
    return "".join(f"{len(row)} {' '.join(row)}\n" for row in rows)


def uci(frame):
    cells = sp.coo_matrix(frame.to_numpy())
    lines = (f"{d + 1} {t + 1} {n}\n" for d, t, n in zip(cells.row, cells.col, cells.data, strict=True))
    return f"{frame.shape[0]}\n{frame.shape[1]}\n{cells.nnz}\n{''.join(lines)}"


def long(frame):
    return frame.stack().rename("count").reset_index()


MATRICES = {
    "c.dat": lambda frame, path: path.write_text(ldac(frame)),
    "docword.txt": lambda frame, path: path.write_text(uci(frame)),
    "c.mtx": lambda frame, path: scipy.io.mmwrite(path, sp.coo_matrix(frame.to_numpy())),
    "c.npz": lambda frame, path: sp.save_npz(path, sp.csr_matrix(frame.to_numpy())),
}
TABLES = {
    "wide.csv": lambda frame, path: frame.to_csv(path),
    "reals.csv.gz": lambda frame, path: frame.astype(float).to_csv(path, sep=";", decimal=","),
    "turned.tsv": lambda frame, path: frame.T.to_csv(path, sep="\t"),
    "wide.xlsx": lambda frame, path: frame.rename(columns={"=1+1": "sum1"}).to_excel(path),
    "wide.parquet": lambda frame, path: frame.to_parquet(path),
    "long.csv.zip": lambda frame, path: long(frame).to_csv(path),
    "long.jsonl": lambda frame, path: long(frame).to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", MATRICES | TABLES)
def test_round_trip(tmp_path, name):
    for seed in range(25):
        frame = random_frame(seed)
        (MATRICES | TABLES)[name](frame, tmp_path / name)
        options = {"vocabulary": frame.columns} if name in MATRICES else {}
        corpus = ph.read_corpus(tmp_path / name, verbose=False, **options)
        assert corpus.counts.toarray().tolist() == frame.to_numpy().tolist(), seed
        assert [term.replace("sum1", "=1+1") for term in corpus.terms] == list(frame.columns), seed
        assert name in MATRICES or list(corpus.documents) == list(frame.index), seed


FRAME = pd.DataFrame([[1, 0, 12], [0, 0, 0], [4, 7, 1]], ["d1", "d2", "d3"], ["ab", "cd", "ef"])
SAMPLES = {
    "c.dat": ldac(FRAME),
    "docword.txt": uci(FRAME),
    "c.mtx": "%%MatrixMarket matrix coordinate real general\n" + uci(FRAME).replace("\n", " ", 2),
    "wide.csv": FRAME.to_csv(),
    "wide.txt": FRAME.to_csv(sep="\t"),
    "long.csv": long(FRAME.rename_axis(index="doc", columns="term")).to_csv(index=False),
    "texts.csv": 'id,date,text\n1,03/14/2020,"red, green and blue"\n2,04/01/2021,one cat two cats\n',
    "texts.jsonl": '{"id": 1, "text": "red green"}\n{"id": 2, "text": "one cat", "m": {"a": [1]}}\n',
}
PIECES = [
    *' \n\r\t,;:"#%-.e0{}[]\0é²٣',
    "\n\n",
    "9" * 12,
    "9" * 400,
    "1e999",
    "nan",
    "1,234",
    "Total",
    "text",
]


def damaged(text, rng):
    for _ in range(rng.randint(1, 5)):
        start = rng.randrange(len(text) + 1)
        stop = start + rng.choice([0, 0, 1, 1, 3, 12, 1000])
        text = text[:start] + rng.choice([*PIECES, "", "", text[: rng.randrange(30)]]) + text[stop:]
    return text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
def test_fuzzed_files_read_or_give_one_clear_line(read, name, rounds=150):
    rng = random.Random(0)
    for _ in range(rounds):
        text = damaged(SAMPLES[name], rng)
        try:
            corpus = read(name, text)
        except ValueError as error:
            message = str(error)
            assert "\n" not in message and len(message) < 600, text
            assert name in message or "no word" in message, text
        else:
            assert corpus.counts.data.min() > 0 and corpus.counts.has_canonical_format, text
