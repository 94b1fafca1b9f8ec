"""The examples, and the Python code in the README and the tutorial, run as they are written."""

import ast
import dataclasses
import json
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from ppl_hdp.data import demo
from ppl_hdp.inference.settings import resolve

ROOT = Path(__file__).parents[1]
NOTEBOOKS = ("topics_in_text", "choquet_weights", "changing_the_model")


def shortened(settings, model, counts):
    """Short chains, only to save time."""
    return resolve(dataclasses.replace(settings, warmup=80, draws=60), model, counts)


@pytest.fixture(scope="module")
def docstrings():
    return demo.demo_texts()


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch, docstrings):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example"])
    monkeypatch.setattr(demo, "demo_texts", docstrings.copy)  # parsed once, not for each example
    monkeypatch.setattr("ppl_hdp.results.fitting.resolve", shortened)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def run_cells(cells, name):
    """Run them in one namespace, and display each one's last expression as a notebook would."""
    namespace = {"__name__": "__main__"}
    for cell in cells:
        module = ast.parse(cell, name)
        last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
        exec(compile(module, name, "exec"), namespace)
        if last:
            value = eval(compile(ast.Expression(last.value), name, "eval"), namespace)
            getattr(value, "_repr_html_", value.__repr__)()
    return namespace


def write_speeches():
    """A stand-in for the user's own speeches.csv."""
    generator = np.random.default_rng(0)
    themes = [
        "tax budget deficit trade jobs",
        "war army navy treaty peace",
        "school health care child family",
    ]
    mixes = generator.dirichlet([0.2] * 3, 60).repeat(5, axis=1) / 5
    texts = [" ".join(generator.choice(" ".join(themes).split(), 40, p=mix)) for mix in mixes]
    table = pd.DataFrame({"text": texts, "party": ["Left", "Right"] * 30, "year": range(1950, 2010)})
    table.to_csv("speeches.csv", index=False)


def test_the_comparison_script():
    table = runpy.run_path(ROOT / "examples/compare_models.py")["comparison"].table
    assert table.loc["HDP", "perplexity"] < table.loc["5 topics", "perplexity"]
    assert Path("comparison.html").exists()


def test_the_diagnostic_script():
    verdict = runpy.run_path(ROOT / "examples/diagnostic_report.py")["diagnosis"].verdict
    assert f"Verdict: {verdict}" in Path("diagnostics.html").read_text("utf-8")


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs_and_stores_no_output(name):
    cells = json.loads((ROOT / f"examples/{name}.ipynb").read_text("utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] or cell["execution_count"] for cell in code)
    run_cells(["".join(cell["source"]) for cell in code], name)
    assert plt.get_fignums()


def test_the_signatures_notebook_is_the_tutorial_and_finds_the_missing_signature(monkeypatch):
    monkeypatch.setattr("ppl_hdp.results.choquet.run._DRAWS", 50)
    monkeypatch.setattr("ppl_hdp.results.choquet.joint_run._MAX_STAGES", 0)
    cells = json.loads((ROOT / "examples/signatures.ipynb").read_text("utf-8"))["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    page = (ROOT / "docs/signatures-tutorial.md").read_text("utf-8")
    blocks = re.findall(r"^```python\n(.*?)\n```", page, re.DOTALL | re.MULTILINE)
    assert blocks == [cell.removesuffix(";") for cell in code]
    values = run_cells(code, "signatures")
    assert values["refit"].document_fit()["misfit"].mean() >= 0.1
    assert values["found"].match(values["signatures"])["cosine"].min() > 0.95
    assert (values["called"] - values["planted"]).abs().max() <= 1
    assert not values["weights"].document_fit()["misfit"].any()


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_code_of_a_page(page):
    write_speeches()
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert blocks
    run_cells(blocks, page)
