from dataclasses import replace

import numpy as np
import pytest

import ppl_hdp as ph
from ppl_hdp.inference import runner, settings
from ppl_hdp.inference.token_gibbs.chain import TokenChain
from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE
from ppl_hdp.results import lengthening
from ppl_hdp.results import result as result_module
from tests.support import assert_same_draws, planted

COUNTS = planted(3, 110, 100, 100, seed=0)[0]
FIRST_DRAWS = 60
OPTIONS = {"seed": 0, "threads": 1, "progress": False}


@pytest.fixture(autouse=True)
def start_with_few_draws(monkeypatch):
    monkeypatch.setattr(settings, "_choose_draw_count", lambda *arguments: FIRST_DRAWS)
    monkeypatch.setattr(lengthening, "_MAX_TOKEN_DRAWS", 2 * FIRST_DRAWS)


@pytest.fixture
def corrupt_second_start(monkeypatch):
    """Chain 1 ends its first warm-up with every token in one topic, and stays there while it is kept."""
    warm_up = TokenChain.warm_up
    build_chain = TokenChain.__init__

    def build_marked_chain(chain, model, counts, settings, seed, **options):
        chain.is_corrupt = seed.spawn_key == (1,)
        build_chain(chain, model, counts, settings, seed, **options)

    def warm_up_badly(chain, on_progress):
        sweep_count = warm_up(chain, on_progress)
        if chain.is_corrupt:
            chain.initialize(np.zeros(len(chain.tokens), TOPIC_DTYPE))
        return sweep_count

    monkeypatch.setattr(TokenChain, "__init__", build_marked_chain)
    monkeypatch.setattr(TokenChain, "warm_up", warm_up_badly)


def test_chains_that_lack_only_draws_continue():
    result = ph.fit(ph.Admixture(3), COUNTS, **OPTIONS)
    assert result.num_draws == 2 * FIRST_DRAWS
    direct = ph.fit(ph.Admixture(3), COUNTS, draws=result.num_draws, **OPTIONS)
    assert_same_draws(result.chains, direct.chains)


@pytest.mark.parametrize("options", [{"draws": FIRST_DRAWS}, {"chains": 1}])
def test_a_given_number_or_a_single_chain_is_not_continued(options):
    assert ph.fit(ph.Admixture(3), COUNTS, **OPTIONS, **options).num_draws == FIRST_DRAWS


@pytest.mark.usefixtures("corrupt_second_start")
def test_only_a_stuck_chain_is_restarted():
    model = ph.HDP(gamma=1e-6)
    given = ph.fit(model, COUNTS, draws=FIRST_DRAWS, **OPTIONS)
    assert "Chain 1 is stuck" in given.diagnose().reason
    result = ph.fit(model, COUNTS, **OPTIONS)
    assert result.diagnose().verdict != "unreliable"
    has_restarted = [new.warmup > old.warmup for new, old in zip(result.chains, given.chains, strict=True)]
    assert has_restarted == [False, True, False, False]


@pytest.mark.usefixtures("corrupt_second_start")
def test_a_fit_stopped_before_a_restart_resumes_with_the_same_draws(monkeypatch, tmp_path):
    model = ph.HDP(gamma=1e-6)
    expected = ph.fit(model, COUNTS, **OPTIONS | {"threads": 2})

    def interrupt_restart(task, fraction):
        if task.draws.warmup:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="stopped early"):
        patch.setattr(runner._ChainTask, "_on_warmup_progress", interrupt_restart)
        ph.fit(model, COUNTS, checkpoint=tmp_path / "fit.nc", **OPTIONS)
    assert_same_draws(ph.load(tmp_path / "fit.nc").resume(progress=False).chains, expected.chains)
    for _ in range(2):  # the second call finds the fit complete
        assert_same_draws(
            ph.fit(model, COUNTS, checkpoint=tmp_path / "fit.nc", **OPTIONS).chains, expected.chains
        )


def build_trending_run():
    run = ph.fit(ph.Admixture(3), COUNTS, draws=FIRST_DRAWS, **OPTIONS)._run
    for chain in run.chains:
        chain.scalars["log_predictive"] = list(
            chain.scalars["log_predictive"] + np.linspace(-0.2, 0, FIRST_DRAWS)
        )
    return replace(run, settings=replace(run.settings, adaptive=True))


def test_draws_that_trend_become_warm_up():
    run = build_trending_run()
    result = result_module.complete_run(run, 1, False, None, None)
    assert result.diagnose().verdict != "unreliable"
    direct = ph.fit(ph.Admixture(3), COUNTS, draws=FIRST_DRAWS + result.num_draws, **OPTIONS)
    for chain, expected in zip(result.chains, direct.chains, strict=True):
        assert chain.warmup == expected.warmup + FIRST_DRAWS
        assert chain.scalars["log_joint"] == expected.scalars["log_joint"][FIRST_DRAWS:]


def test_a_fit_beyond_the_retry_budget_stays_unreliable(monkeypatch):
    monkeypatch.setattr(lengthening, "_RETRY_SWEEP_RANGE", (0, 100))
    result = result_module.complete_run(build_trending_run(), 1, False, None, None)
    assert "have not settled" in result.diagnose().reason
