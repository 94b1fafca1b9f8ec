import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

import ppl_hdp as ph
from ppl_hdp.inference import runner
from ppl_hdp.inference.draws import ChainDraws
from tests.diagnostics import simulated
from tests.diagnostics.simulated import COUNTS
from tests.results.limits import limit_file_size

QUICK = {"chains": 2, "warmup": 10, "seed": 0, "progress": False}


def test_a_killed_fit_resumes_to_the_draws_of_an_uninterrupted_one(tmp_path):
    path = tmp_path / "fit.nc"
    np.save(tmp_path / "counts.npy", COUNTS.toarray())
    code = (
        "import numpy, ppl_hdp as ph;"
        f"ph.fit(ph.HDP(), numpy.load('counts.npy'), draws=100_000, thin=3, checkpoint='fit.nc', **{QUICK})"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as process:
        while not (path.exists() and ph.load(path).num_chains == 2) and process.poll() is None:
            time.sleep(0.2)
        process.kill()
    killed = ph.load(path)
    assert not killed.complete and "stopped early" in killed.notes[0]

    draws = killed.num_draws + 10
    expected = ph.fit(ph.HDP(), COUNTS, draws=draws, thin=3, **QUICK)
    assert killed.extend(10, progress=False).trace.equals(expected.trace)
    assert ph.fit(ph.HDP(), COUNTS, draws=draws, thin=3, checkpoint=path, **QUICK).trace.equals(
        expected.trace
    )


def test_ctrl_c_keeps_the_draws_so_far(tmp_path):
    def interrupt(fraction):
        if fraction > 0.12:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="stopped early"):
        part = ph.fit(
            ph.HDP(), COUNTS, draws=400, checkpoint=tmp_path / "fit.nc", **QUICK | {"progress": interrupt}
        )
    assert 0 < part.num_draws < 400 or part.num_chains == 1
    expected = ph.fit(ph.HDP(), COUNTS, draws=400, **QUICK)
    for resumed in (part.resume(progress=False), ph.load(tmp_path / "fit.nc").resume(progress=False)):
        assert resumed.complete and resumed.trace.equals(expected.trace)
        assert resumed.topics().equals(expected.topics())


def test_unequal_chains_are_saved_completely_and_shown_at_one_length(tmp_path):
    chains = [simulated.chain(0, 100), simulated.chain(1, 80), simulated.chain(2, 3), ChainDraws()]
    loaded = ph.load(simulated.result(chains).save(tmp_path / "fit.nc"))
    assert (loaded.num_chains, loaded.num_draws) == (2, 80)
    assert [each.scalars for each in loaded._run.chains] == [each.scalars for each in chains]
    empty = ph.Result(replace(loaded._run, chains=[ChainDraws()] * 4))
    with pytest.raises(ValueError, match="before its first draw"):
        empty.topics()


def test_the_same_call_continues_from_its_checkpoint_and_another_leaves_it_alone(tmp_path, monkeypatch):
    path, options = tmp_path / "fit.nc", QUICK | {"draws": 5, "seed": None}
    first = ph.fit(ph.HDP(), COUNTS, checkpoint=path, **options)
    before = path.read_bytes()
    for model, counts, change, cause in [
        (ph.HDP(beta=0.1), COUNTS, {}, "model"),
        (ph.HDP(), 2 * COUNTS, {}, "data"),
        (ph.HDP(), COUNTS, {"seed": first.seed + 1}, "seed"),
    ]:
        with pytest.raises(ValueError, match=f"another fit.*{cause}"):
            ph.fit(model, counts, checkpoint=path, **options | change)
    assert path.read_bytes() == before
    monkeypatch.setattr(runner, "keep_snapshot", None)  # no draw may be made again
    assert ph.fit(ph.HDP(), COUNTS, checkpoint=path, **options).trace.equals(first.trace)


def test_a_bad_checkpoint_path_fails_before_the_work(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    for name, message in [("thesis.txt", "not a saved"), ("absent/fit.nc", "cannot write")]:
        with pytest.raises(ValueError, match=message):
            ph.fit(ph.HDP(), COUNTS, draws=5, thin=10**9, checkpoint=tmp_path / name, **QUICK)
    assert (tmp_path / "thesis.txt").read_text() == "years of work"


def test_a_file_size_limit_does_not_lose_the_draws(tmp_path):
    expected = ph.fit(ph.HDP(), COUNTS, draws=5, **QUICK)
    with limit_file_size(16 * 1024):
        with pytest.warns(UserWarning, match="could not be written.*too large.*fit.nc"):
            result = ph.fit(ph.HDP(), COUNTS, draws=5, checkpoint=tmp_path / "fit.nc", **QUICK)
        with pytest.raises(OSError, match="too large"):
            result.save(tmp_path / "fit.nc")
    assert result.trace.equals(expected.trace) and not list(tmp_path.iterdir())


def test_a_second_fit_with_the_same_checkpoint_is_refused(tmp_path):
    options = QUICK | {"draws": 5, "checkpoint": tmp_path / "fit.nc"}
    refusals = []

    def start_second_fit(fraction):
        with pytest.raises(ValueError, match="in use by another run") as refusal:
            ph.fit(ph.HDP(), COUNTS, **options)
        refusals.append(refusal)

    assert ph.fit(ph.HDP(), COUNTS, **options | {"progress": start_second_fit}).complete and refusals


def test_a_fit_stopped_before_any_sweep_can_be_resumed_or_replaced(tmp_path, monkeypatch):
    def stop(*_, **__):
        raise SystemExit

    path = tmp_path / "fit.nc"
    options = QUICK | {"draws": 5, "seed": None}
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(runner, "run_chains", stop)
        ph.fit(ph.HDP(), COUNTS, checkpoint=path, **options)
    stopped = ph.load(path)
    other_path = path.copy(tmp_path / "other.nc")
    expected = ph.fit(ph.HDP(), COUNTS, **options | {"seed": stopped.seed}).trace
    assert stopped.num_draws == 0 and stopped.resume(progress=False).trace.equals(expected)
    assert ph.fit(ph.HDP(), COUNTS, checkpoint=path, **options).trace.equals(expected)
    assert ph.fit(ph.HDP(beta=0.1), COUNTS, checkpoint=other_path, **options).complete
