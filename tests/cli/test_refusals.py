"""Bad input ends in one line and status 2, before any sampling, and no file is lost."""

from pathlib import Path

import pytest

import ppl_hdp as ph
from ppl_hdp.files import OutputLock
from ppl_hdp.inference import runner
from tests.results.limits import limit_file_size

QUICK = "--chains 1 --warmup 5 --draws 5 --no-progress"


def read_directory():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def fail_sampling(*_, **__):
    raise OSError("sampling began")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit", "Missing argument"),
        ("fit absent.csv", "absent.csv"),
        ("fit notes.csv --chains many", "--chains"),
        ("fit notes.csv --chains 0", "chains"),
        ("fit notes.csv --sampler magic", "magic"),
        ("fit notes.csv --symmetric", "needs --topics"),
        ("fit notes.csv --topics 3 --gamma 2", "belong to the HDP"),
        ("fit notes.csv --by colour --report a.html", "no metadata column 'colour'"),
        ("fit notes.csv --by shop", "--report"),
        ("fit notes.csv --csv --json", "not both"),
        ("fit notes.csv --report old.html", "--overwrite"),
        ("fit notes.csv --save old.nc", "--overwrite"),
        ("fit notes.csv --report nowhere/a.html", "does not exist"),
        ("fit notes.csv --report .", "is a directory"),
        ("fit notes.csv -o a.xlsx", "must end in .csv"),
        ("fit notes.csv -o ./notes.csv --overwrite", "also an input"),
        ("compare notes.csv -m lda", "cannot read 'lda'"),
        ("compare notes.csv -o a.csv --scores a.csv", "also given to --output"),
        ("diagnose old.nc", "old.nc"),
        ("report notes.csv", "ppl-hdp fit notes.csv"),
        ("report absent.nc", "absent.nc"),
        ("export old.nc prevalence", "--by"),
        ("demo --report old.html", "--overwrite"),
    ],
)
def test_bad_input_is_one_line(run, notes, monkeypatch, line, message):
    monkeypatch.setattr(runner, "run_chains", fail_sampling)
    Path("old.html").write_text("mine")
    Path("old.nc").write_text("mine")
    before = read_directory()
    done = run(line)
    errors = done.err.splitlines()
    assert (done.status, done.out, len(errors)) == (2, "", 1)
    assert errors[0].startswith("error: ") and message in errors[0]
    assert read_directory() == before


def test_a_second_fit_takes_a_free_name(run, notes):
    run(f"fit notes.csv {QUICK} --seed 1")
    run(f"fit notes.csv {QUICK} --seed 2")
    run(f"fit notes.csv {QUICK} --no-save")
    assert sorted(read_directory()) == ["notes-2.nc", "notes.csv", "notes.nc"]
    assert [ph.load(name).seed for name in ("notes.nc", "notes-2.nc")] == [1, 2]


def test_overwriting_keeps_the_old_fit_until_the_new_one_is_complete(run, notes, monkeypatch):
    run(f"fit notes.csv {QUICK} --seed 1")
    run(f"fit notes.csv {QUICK} --seed 2 --save notes.nc --overwrite")
    assert sorted(read_directory()) == ["notes.csv", "notes.nc"]
    monkeypatch.setattr(runner, "run_chains", fail_sampling)
    assert run(f"fit notes.csv {QUICK} --seed 3 --save notes.nc --overwrite").status == 2
    assert ph.load("notes.nc").seed == 2


def test_a_file_size_limit_preserves_the_old_fit_and_the_other_outputs(run, notes):
    Path("old.nc").write_text("mine")
    expected = run(f"fit notes.csv {QUICK} --seed 1 --no-save").out
    with limit_file_size(16 * 1024):
        done = run(f"fit notes.csv {QUICK} --seed 1 --save old.nc --overwrite -o topics.csv")
    assert (done.status, done.out) == (2, expected)
    assert "error: could not write old.nc: File too large" in done.err
    assert (
        sorted(read_directory()) == ["notes.csv", "old.nc", "topics.csv"]
        and Path("old.nc").read_text() == "mine"
    )


def test_a_table_that_cannot_be_written_is_still_printed(run, notes):
    run(f"fit notes.csv {QUICK}")
    with limit_file_size(100):
        done = run("export notes.nc documents -o documents.csv --csv")
    assert (done.status, len(done.out.splitlines())) == (2, 41) and "documents.csv" in done.err


@pytest.mark.parametrize(
    ("line", "locked"),
    [
        ("fit notes.csv --save a.nc", "a.nc"),
        ("fit notes.csv --save old.nc --overwrite", "old.nc"),
        ("fit notes.csv --report a.html", "a.html"),
        ("resume old.nc", "old.nc"),
    ],
)
def test_an_output_of_another_run_is_refused(run, notes, monkeypatch, line, locked):
    monkeypatch.setattr(runner, "run_chains", fail_sampling)
    Path("old.nc").write_text("mine")
    with OutputLock(locked):
        done = run(line)
    assert (done.status, len(done.err.splitlines())) == (2, 1) and "in use by another run" in done.err


def test_the_default_name_skips_one_that_another_run_has_locked(run, notes):
    with OutputLock("notes.nc"):
        assert "Wrote notes-2.nc" in run(f"fit notes.csv {QUICK}").err


def test_overwriting_keeps_the_permissions(run, notes):
    paths = [Path("old.nc"), Path("old.csv")]
    for path in paths:
        path.touch(0o600)
    assert run(f"fit notes.csv {QUICK} --save old.nc -o old.csv --overwrite").status == 0
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o600, 0o600]


def test_a_fit_that_fails_at_its_start_leaves_no_file(run, notes, monkeypatch):
    monkeypatch.setattr(runner, "run_chains", fail_sampling)
    assert run("fit notes.csv").status == run("fit notes.csv --save a.nc").status == 2
    assert list(read_directory()) == ["notes.csv"]
