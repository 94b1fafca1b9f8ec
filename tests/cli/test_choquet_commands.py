import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph


@pytest.fixture
def survey(run):
    Path("counts.csv").write_text("id,a,=b,c\nfirst,5,3,2\nsecond,1,0,90\n")
    Path("vertices.csv").write_text(
        "\ufeffvertex;c;a;'=b\r\nu;0,1;0,7;0,2\r\nv;0,3;0,1;0,6\r\nw;0,6;0,2;0,2\r\n"
    )


def test_the_components_of_rcm_serve_as_vertices(run, notes):
    chosen = run("rcm notes.csv --seed 0 --max-components 4 --components v.csv --weights w.csv --path p.csv")
    assert chosen.status == 0
    assert "2 components" in chosen.out
    assert pd.read_csv("p.csv")["chosen"].tolist() == [False, True, False, False]
    inferred = run("choquet notes.csv --vertices v.csv --seed 0 --weights posterior.csv --save fit.nc")
    assert "Verdict: converged" in inferred.out
    np.testing.assert_allclose(pd.read_csv("posterior.csv"), pd.read_csv("w.csv"), atol=0.06)
    assert ph.load("fit.nc").weights.shape == (40, 2)
    assert "converged" in run("diagnose fit.nc").out


def test_rcm_writes_its_report(run, notes):
    assert run("rcm notes.csv --seed 0 --max-components 2 --report r.html --by shop --save r.nc").status == 0
    assert "grocer" in run("export r.nc prevalence --by shop").out
    assert "The answer is at max_components=2" in Path("r.html").read_text()


def test_vertices_are_read_as_spreadsheets_save_them(run, survey):
    table = pd.read_csv(io.StringIO(run("choquet counts.csv --vertices vertices.csv --seed 0 --csv").out))
    assert table["component"].tolist() == list("uvwuvw")
    np.testing.assert_allclose(table["weight"][:3], [0.496393, 0.258369, 0.245238], atol=0.02)


def test_observed_labels(run, survey):
    Path("labels.csv").write_text("id,w,u,v\nfirst,1,5,3\nsecond,0,0,9\n")
    printed = run("choquet labels.csv --vertices vertices.csv --labels --base diffuse --csv").out
    np.testing.assert_allclose(pd.read_csv(io.StringIO(printed))["weight"][:4], [0.5, 0.3, 0.1, 0.1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("choquet counts.csv --vertices none.csv", "no file"),
        ("choquet counts.csv --vertices counts.csv", "sum to 1"),
        ("choquet counts.csv --vertices gap.csv", "line 3"),
        ("choquet counts.csv --vertices vertices.csv --base x", "--base"),
        ("choquet counts.csv --vertices vertices.csv --weights vertices.csv --overwrite", "an input"),
        ("rcm counts.csv --by age", "no metadata column"),
        ("rcm counts.csv --method hull --path p.csv", "--path"),
    ],
)
def test_invalid_arguments_are_named(run, survey, line, message):
    Path("gap.csv").write_text("a,=b,c\n0.5,0.5,0\n0.5,,0.5\n")
    outcome = run(line)
    assert outcome.status == 2
    assert message in outcome.err
