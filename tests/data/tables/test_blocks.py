"""Large files are read in blocks, which must change no result and no line number."""

import io

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from ppl_hdp.data.tables import delimited, excel


@pytest.fixture(autouse=True)
def use_small_limits(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_LENGTH", 100)
    monkeypatch.setattr(excel, "_BLOCK_SIZE", 100)
    for module in (delimited, excel):
        monkeypatch.setattr(module, "MAX_CELL_LENGTH", 2000)


@pytest.mark.parametrize("seed", range(5))
def test_blocks_agree_with_pandas(read, seed):
    generator = np.random.default_rng(seed)
    words = generator.choice(["a", "é", "b c", 'd\n"e",\nf'], 400, p=[0.4, 0.3, 0.27, 0.03])
    frame = pd.DataFrame(
        {"doc": generator.integers(0, 30, 400), "word": words, "n": generator.integers(1, 9, 400)}
    )
    text = frame.to_csv(index=False).replace("\n7,", "\n\n7,")
    counts = read("t.csv", text).to_frame().stack()
    assert counts[counts > 0].to_dict() == frame.groupby(["doc", "word"])["n"].sum().to_dict()
    line = text.count("\n") + 1
    with pytest.raises(ValueError, match=f"line {line}, column 'n'"):
        read("t.csv", text + "1,a,-1\n")
    with pytest.raises(ValueError, match=f"line {line} has 4 cells"):
        read("t.csv", text + "1,a,1,1\n" * 50)


def test_an_oversized_line_is_not_read_to_its_end():
    file = io.StringIO("id,text\n1," + "x" * 100_000)
    with pytest.raises(ValueError, match="limit of 2,000 characters"):
        list(delimited.read_text_blocks(file, "t.csv"))
    assert file.tell() < 2500


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.xlsx"])
def test_an_oversized_cell_is_refused(tmp_path, name):
    frame = pd.DataFrame({"id": [1, 2], "text": ["red fish", "x" * 3000]})
    writers = {"t.csv": frame.to_csv, "t.xlsx": frame.to_excel}
    writers.get(name, lambda path: frame.to_json(path, orient="records", lines=True))(tmp_path / name)
    with pytest.raises(ValueError, match="limit of 2,000 characters"):
        ph.read_corpus(tmp_path / name, separator="," if name == "t.csv" else None)
