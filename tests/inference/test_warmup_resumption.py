import numpy as np
import pytest
import scipy.sparse as sp

import ppl_hdp as ph
from ppl_hdp.inference import runner
from ppl_hdp.inference.cell_gibbs.chain import CellChain
from ppl_hdp.inference.settings import Settings
from ppl_hdp.inference.token_gibbs.chain import TokenChain
from tests.support import planted

LIGHT = planted(3, 30, 40, 30, seed=0)[0]
HEAVY = planted(2, 8, 8, 10**4, seed=0)[0]
# Without a clear rank, and with more topics than its thinned copy shows: the warm-up makes a second attempt.
NOISY = sp.csr_matrix(np.random.default_rng(0).negative_binomial(1, 0.002, (25, 20)))


def assert_same_chains(chains, expected_chains):
    for chain, expected in zip(chains, expected_chains, strict=True):
        assert (chain.warmup, chain.scalars) == (expected.warmup, expected.scalars)
        np.testing.assert_equal(chain.state, expected.state)


def count_steps(monkeypatch, chain_class):
    steps = []
    step = chain_class.step

    def counting_step(chain, *arguments):
        step(chain, *arguments)
        steps.append(chain)

    monkeypatch.setattr(chain_class, "step", counting_step)
    return steps


@pytest.mark.parametrize(
    ("sampler", "counts", "warmup"),
    [
        ("lists", LIGHT, None),
        ("table", LIGHT, 60),
        ("partially_collapsed", LIGHT, None),
        ("subcluster", LIGHT, 60),
        ("cells", HEAVY, None),
        ("cells", HEAVY, 40),
        ("cells", NOISY, None),
    ],
    indirect=["sampler"],
)
def test_a_warm_up_continues_from_any_exported_state(sampler, counts, warmup):
    factory = runner.build_chain_factory(ph.HDP(), counts, Settings(sampler, warmup=warmup))
    chain = factory(np.random.SeedSequence(0))
    exported = []

    def export_state(fraction):
        exported.append({key: array.copy() for key, array in chain.export_warmup_state().items()})

    sweep_count = chain.warm_up(export_state)
    resumable = [index for index, state in enumerate(exported) if state]
    for index in (resumable[0], resumable[len(resumable) // 2], resumable[-1]):
        resumed = factory(np.random.SeedSequence(0))
        fractions = []
        assert resumed.resume_warmup(exported[index], fractions.append) == sweep_count
        assert len(fractions) == len(exported) - index - 1
        np.testing.assert_equal(resumed.export_state(), chain.export_state())


@pytest.mark.parametrize(("chain_class", "counts"), [(TokenChain, LIGHT), (CellChain, HEAVY)])
def test_a_fit_stopped_in_its_warm_up_repeats_no_exact_sweep(monkeypatch, tmp_path, chain_class, counts):
    options = {"chains": 3, "warmup": 400, "draws": 5, "seed": 0, "threads": 1, "progress": False}
    steps = count_steps(monkeypatch, chain_class)
    expected = ph.fit(ph.HDP(), counts, **options).chains
    step_count = len(steps)
    monkeypatch.undo()

    on_progress = runner._ChainTask._on_warmup_progress

    def interrupt_second_chain(task, fraction):
        if len(steps) == step_count * 3 // 5:  # the first chain is warmed up, and the third has not begun
            task.stop.set()
        try:
            on_progress(task, fraction)
        except runner._WarmupCancelled:
            raise KeyboardInterrupt from None

    steps = count_steps(monkeypatch, chain_class)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner._ChainTask, "_on_warmup_progress", interrupt_second_chain)
        ph.fit(ph.HDP(), counts, checkpoint=tmp_path / "fit.nc", **options)
    assert_same_chains(ph.fit(ph.HDP(), counts, checkpoint=tmp_path / "fit.nc", **options).chains, expected)
    assert len(steps) == step_count


def test_checkpoints_are_offered_during_the_warm_up():
    settings = Settings("collapsed", chains=2, warmup=10**9, draws=5, seed=0)
    offered = []

    def stop_at_first_checkpoint(chains):
        offered.extend(chains)
        raise TimeoutError

    def stop_without_checkpoint(fraction):
        assert fraction < 1e-4, "no checkpoint in 100,000 sweeps"

    with pytest.raises(TimeoutError):
        runner.run_chains(
            ph.HDP(),
            LIGHT,
            settings,
            threads=1,
            progress=stop_without_checkpoint,
            checkpoint=stop_at_first_checkpoint,
            checkpoint_seconds=0.05,
        )
    assert offered[0].state and not offered[0].is_warmed_up and not offered[1].state
