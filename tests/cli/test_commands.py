import dataclasses
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from tests.cli.conftest import FRUIT
from tests.report import awkward
from tests.support import plant_noisy_table

QUICK = "--chains 2 --warmup 30 --draws 30 --seed 1 --no-progress"


@pytest.fixture
def reports(monkeypatch):
    """The options of each report asked for. Drawing one takes seconds, and is tested elsewhere."""
    calls = []

    def report(self, path, **options):
        calls.append(options)
        Path(path).write_text("report")

    monkeypatch.setattr(ph.Posterior, "report", report)
    return calls


def test_fit_prints_topics_keeps_the_fit_and_writes_a_report(run, notes):
    done = run(f"fit notes.csv {QUICK} --topics 2 --report notes.html --by shop -o topics.csv")
    assert done.status == 0 and "Verdict:" in done.out
    assert done.out.startswith("2 themes.")
    first_terms = [line.split()[6] for line in done.out.splitlines()[2:4]]
    assert sorted(term in FRUIT for term in first_terms) == [False, True]
    assert "<h2>By shop</h2>" in Path("notes.html").read_text("utf-8")
    np.testing.assert_allclose(pd.read_csv("topics.csv")["share"], ph.load("notes.nc").themes().shares)


def test_a_report_matches_a_catalog(run, notes):
    run(f"fit notes.csv {QUICK} --topics 2")
    ph.load("notes.nc").topic_word.set_axis(["first reference", "second reference"]).to_csv("catalog.csv")
    assert run("report notes.nc --catalog catalog.csv -o notes.html").status == 0
    assert "second reference" in Path("notes.html").read_text("utf-8")


def test_options_reach_the_model_the_reader_and_the_sampler(run, notes):
    options = "--topics 2 --symmetric --alpha 0.5 --thin 2 --stop-words saw,plum"
    done = run(f"fit notes.csv {QUICK} {options} --json --save a.nc")
    result = ph.load("a.nc")
    assert result.model == ph.Admixture(2, alpha=0.5, symmetric=True, likelihood="multinomial")
    assert (result.seed, result.num_chains, result.num_draws, result.settings.thin) == (1, 2, 30, 2)
    assert "saw" not in result.corpus.terms
    assert [row["topic"] for row in json.loads(done.out)] == [0, 1]


def test_transform_splits_new_texts_as_the_fitted_ones(run, notes):
    run(f"fit notes.csv {QUICK} --topics 2")
    Path("new.csv").write_text('name,text\na,"Plum, pear and APPLE!"\nb,a drill and a saw\nc,zebra\nd,\n')
    done = run("transform notes.nc new.csv --text-column text --csv")
    table = pd.read_csv(io.StringIO(done.out), index_col=0)
    fruit = ph.load("notes.nc").themes().topic_word["apple"].idxmax()
    assert table[f"topic_{fruit}"].to_numpy() == pytest.approx([1, 0, 0.5, 0.5], abs=0.2)
    assert "zebra" in done.err
    assert f"topic {fruit} (" in run("transform notes.nc new.csv --text-column text").out.splitlines()[1]


def test_resume_adds_the_draws_of_a_longer_run(run, notes):
    run(f"fit notes.csv {QUICK}")
    assert "--draws N adds more" in run("resume notes.nc").err
    assert run("resume notes.nc --draws 10 --save longer.nc").status == 0
    assert ph.load("notes.nc").num_draws == 30
    assert run("resume notes.nc --draws 10").status == 0
    run(f"fit notes.csv {QUICK} --draws 40 --save whole.nc")
    expected = ph.load("whole.nc").trace["posterior"]["alpha"]
    assert all(
        ph.load(name).trace["posterior"]["alpha"].equals(expected) for name in ("longer.nc", "notes.nc")
    )


def test_ctrl_c_says_how_to_continue_and_that_works(run, notes, monkeypatch):
    from ppl_hdp.inference import runner

    run_chains = runner.run_chains

    def interrupted(model, counts, settings, **options):
        raise runner.Interrupted(run_chains(model, counts, dataclasses.replace(settings, draws=10)))

    with monkeypatch.context() as patch:
        patch.setattr(runner, "run_chains", interrupted)
        done = run(f"fit notes.csv {QUICK}")
    assert done.status == 130 and "ppl-hdp resume notes.nc" in done.err
    assert run("resume notes.nc").status == 0 and ph.load("notes.nc").complete


def test_ctrl_c_before_the_first_draw_leaves_a_fit_to_resume(run, notes, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("ppl_hdp.inference.runner.run_chains", interrupt)
        done = run(f"fit notes.csv {QUICK}")
    assert done.status == 130 and "ppl-hdp resume notes.nc" in done.err
    assert "ppl-hdp resume" in run("diagnose notes.nc").err
    assert run("resume notes.nc").out == run(f"fit notes.csv {QUICK} --no-save").out != ""


def test_the_default_save_leaves_out_personal_data(run, notes, reports):
    table = pd.read_csv(notes)
    table = table.assign(
        email=[f"person{row}@example.org" for row in table.index],
        phone=[f"555-01{row:02}" for row in table.index],
        salary=41_000 + table.index,
        year=1980 + table.index,
        text="Call 212-555-0100. " + table["text"],
    )
    table.to_csv(notes, index=False)
    done = run(f"fit notes.csv {QUICK} --text-column text --id-column email")
    corpus = ph.load("notes.nc").corpus
    assert list(corpus.metadata) == ["shop", "year"] and list(corpus.documents) == list(range(40))
    assert corpus.excerpts.str.startswith("Call [number].").all()
    assert "leaves out the metadata columns 'email', 'phone', 'salary'" in done.err
    run(f"fit notes.csv {QUICK} --text-column text --id-column email --by salary --report a.html")
    assert list(ph.load("notes-2.nc").corpus.metadata) == ["shop", "salary", "year"]
    run(f"fit notes.csv {QUICK} --text-column text --id-column email --save all.nc")
    assert ph.load("all.nc").corpus.metadata.at["person1@example.org", "phone"] == "555-0101"


def test_a_saved_fit_is_diagnosed_exported_and_reported(run, reports):
    result = awkward.result()
    result.save("fit.nc")
    assert json.loads(run("diagnose fit.nc --json").out)["verdict"] == result.diagnose().verdict
    assert "R-hat" in run("diagnose fit.nc -o summary.json").out
    assert json.loads(Path("summary.json").read_text())["reason"] == result.diagnose().reason
    assert all(term in run("export fit.nc topics").out for term in awkward.TERMS)
    assert ",'=1+1," in run("export fit.nc terms --csv").out
    assert {row["group"] for row in json.loads(run("export fit.nc prevalence --by side --json").out)} == {
        *awkward.GROUPS
    }
    for option, expected in {"": result.themes(), "--themes 3": result.themes(3), "--fine": result}.items():
        run(f"export fit.nc documents {option} -o documents.tsv --overwrite")
        exported = pd.read_csv("documents.tsv", sep="\t", index_col=0)
        np.testing.assert_allclose(exported, expected.doc_topic, rtol=1e-6)
    run("share fit.nc --themes 3 -o shared.nc")
    assert len(json.loads(run("export shared.nc topics --json").out)) == 3
    assert "documents=False" in run("export shared.nc documents").err
    assert all(run(f"export fit.nc {table}").status == 0 for table in ("typical", "quantiles", "checks"))
    run("report fit.nc")
    assert "Wrote fit-2.html" in run("report fit.nc --by year --by side --title T").err
    assert reports[1] == {"by": ["year", "side"], "title": "T", "fine": True, "catalog": None}


def test_saved_choquet_weights_are_read_by_the_same_commands(run, notes):
    vertices = pd.DataFrame([[0.9, 0.1], [0.1, 0.9]], ["fruit", "tools"], ["apple", "saw"])
    counts = pd.DataFrame([[90, 10], [10, 90]], columns=vertices.columns)
    ph.fit(ph.Choquet(vertices), counts, draws=50, seed=0, progress=False).save("weights.nc")
    Path("new.csv").write_text("name,saw,apple\nx,10,90\n")
    assert json.loads(run("transform weights.nc new.csv --json").out)[0]["fruit"] > 0.9
    assert "Verdict" in run("diagnose weights.nc").out and "tools" in run("export weights.nc topics").out
    assert "saw" in run("export weights.nc terms").out
    assert run("resume weights.nc --draws 5").status == 0 and ph.load("weights.nc").num_draws == 55


def test_a_fit_saved_without_documents_is_exported_but_not_resumed(run):
    awkward.result().save("shared.nc", documents=False)
    assert all(term in run("export shared.nc topics").out for term in awkward.TERMS)
    assert "no chains" in run("resume shared.nc").err


def test_compare_ranks_the_planted_size_above_too_few(run, notes):
    done = run(f"compare notes.csv -m 1,lda:2@direct_assignment {QUICK} --csv --scores s.csv --report c.html")
    assert pd.read_csv(io.StringIO(done.out))["model"][0] == "lda:2@direct_assignment"
    assert {"admixture:1", "unigram"} < set(pd.read_csv("s.csv"))
    assert "lda:2@direct_assignment predicts best" in Path("c.html").read_text("utf-8")


def test_the_demo_prints_topics_and_the_summary(run, reports):
    done = run("demo --chains 2 --warmup 5 --draws 8 --top 3")
    assert done.status == 0 and "top terms" in done.out and "R-hat" in done.out
    assert [path.name for path in Path().iterdir()] == ["ppl-hdp-demo.html"]


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ppl_hdp", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "pandas", "rich", "jinja2"}
    assert "transform" in done.stdout


def test_stems_and_collocations_are_saved_and_applied_to_new_texts(run):
    texts = ["Interest rates rose", "Banks cut the interest rate", "Interest rates fall", "The bank lends"]
    Path("news.txt").write_text("\n".join(texts * 4))
    run(f"fit news.txt {QUICK} --topics 2 --stem --collocations")
    result = ph.load("news.nc")
    assert "interest rates" in result.corpus.terms and "interest" not in result.corpus.terms
    assert not result.transform(["Banking interest rate"]).attrs["notes"]


def test_known_components_and_the_likelihood_reach_the_model_and_the_report(run):
    counts, truth = plant_noisy_table(2, 12, 8, 500, 0.05, 0)
    terms = list("abcdefgh")
    pd.DataFrame(counts.toarray(), columns=terms).to_csv("table.csv", index=False)
    pd.DataFrame({"first": truth[0]}, terms).to_csv("known.csv")
    options = "--known known.csv --likelihood overdispersed --save a.nc --report a.html"
    done = run(f"fit table.csv {QUICK} {options}")
    assert (done.status, ph.load("a.nc").likelihood) == (0, "overdispersed")
    assert "first" in done.out
    assert "overdispersed" in Path("a.html").read_text()
