from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ppl_hdp.cli import main

FRUIT, TOOLS = ["apple", "pear", "plum", "cherry", "melon"], ["hammer", "saw", "drill", "chisel", "wrench"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=printed.out, err=printed.err)

    return run


@pytest.fixture
def notes(run):
    """notes.csv in that directory: texts about fruit and about tools."""
    generator = np.random.default_rng(0)
    texts = [" ".join(generator.choice(words, 25)) for words in [FRUIT, TOOLS] * 20]
    pd.DataFrame({"shop": ["grocer", "hardware"] * 20, "text": texts}).to_csv("notes.csv", index=False)
    return Path("notes.csv")
