import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppl_hdp.report.files import format_table, write_text


def parse_rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_formulas_stay_text_in_cells_labels_and_headers():
    table = pd.DataFrame(
        {"=A1": ["=1+1", "-2", " @cmd"], "kind": pd.Categorical(["+x", "a", "-x"]), "number": [-1.5, 2, 3]},
        index=pd.Index(["=B2", "<script>", "$x$"], name="term"),
    )
    assert parse_rows(format_table(table, "csv")) == [
        ["term", "'=A1", "kind", "number"],
        ["'=B2", "'=1+1", "'+x", "-1.5"],
        ["<script>", "-2", "a", "2.0"],
        ["$x$", "' @cmd", "'-x", "3.0"],
    ]
    assert table["=A1"].iloc[0] == "=1+1"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text(st.sampled_from("ab=+-@,;\"'\t\r\n é語1"), min_size=1), min_size=1, max_size=5))
def test_any_text_keeps_its_row_and_column(texts):
    table = pd.DataFrame({"text": texts, "row": range(len(texts))})
    read = parse_rows(format_table(table, "csv"))[1:]
    assert [row for _, row in read] == [str(row) for row in range(len(texts))]
    assert not any(text.lstrip().startswith(("=", "@")) for text, _ in read)
    assert [record["text"] for record in json.loads(format_table(table, "json"))] == texts


def test_json_is_strict_and_keeps_small_numbers():
    table = pd.DataFrame({"x": [np.nan, np.inf, 1.25e-9]})
    assert json.loads(format_table(table, "json")) == [{"x": None}, {"x": None}, {"x": 1.25e-9}]


def test_tsv_is_written_as_utf8(tmp_path):
    text = format_table(pd.DataFrame({"term": ["é"], "count": [1]}), "tsv")
    assert write_text(text, tmp_path / "a.tsv").read_text("utf-8") == "term\tcount\né\t1\n"
    with pytest.raises(ValueError, match="does not exist"):
        write_text(text, tmp_path / "missing" / "a.tsv")
