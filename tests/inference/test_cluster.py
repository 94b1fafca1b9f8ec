"""Fits on two worker processes of a local Dask cluster."""

import os
import signal

import numpy as np
import pytest
import scipy.sparse as sp

import ppl_hdp as ph
from ppl_hdp.inference import memory
from ppl_hdp.inference.runner import run_chains
from ppl_hdp.inference.settings import Settings
from tests.support import assert_same_draws, planted

distributed = pytest.importorskip("dask.distributed")

COUNTS = planted(8, 1100, 400, 100, seed=0)[0]
OPTIONS = {"warmup": 10, "draws": 12, "seed": 0, "progress": False}
SHARDED = OPTIONS | {"sampler": "partially_collapsed", "chains": 1}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(memory_limit=2e9, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("options", [OPTIONS | {"chains": 3}, SHARDED, SHARDED | {"warmup": 0}])
def test_a_cluster_gives_the_local_draws(client, options):
    model = ph.HDP(gamma=30)  # its slots grow during the run
    assert_same_draws(
        ph.fit(model, COUNTS, cluster=client, **options).chains, ph.fit(model, COUNTS, **options).chains
    )


@pytest.mark.parametrize("options", [OPTIONS | {"chains": 2}, SHARDED])
def test_a_fit_too_large_for_the_workers_is_refused(client, options):
    wide = sp.csr_matrix((np.ones(2, int), ([0, 1], [0, 1])), (2, 30_000))
    with pytest.raises(ValueError, match=r"Dask worker's limit is 2\.00 GB"):
        ph.fit(ph.Admixture(20_000), wide, cluster=client, **options)


def test_a_fit_too_large_for_the_client_runs_on_the_workers(client, monkeypatch):
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: type("Memory", (), {"total": 1_200_000}))
    options = OPTIONS | {"chains": 2}
    with pytest.raises(ValueError, match="GB of memory"):
        ph.fit(ph.Admixture(8), COUNTS, **options)
    assert ph.fit(ph.Admixture(8), COUNTS, cluster=client, **options).complete


def test_whole_chains_survive_the_loss_of_every_copy_of_the_corpus(client):
    """The scheduler drops idle replicas within seconds, so one worker can hold the only copy."""
    settings = Settings("collapsed", chains=2, warmup=10, draws=12, seed=0)
    process_ids = list(client.run(os.getpid).values())

    def kill_workers(chains):
        while process_ids:
            os.kill(process_ids.pop(), signal.SIGKILL)

    chains = run_chains(
        ph.HDP(), COUNTS, settings, checkpoint=kill_workers, checkpoint_seconds=0, cluster=client
    )
    client.wait_for_workers(2)
    assert not process_ids
    assert_same_draws(chains, run_chains(ph.HDP(), COUNTS, settings))


def test_a_killed_shard_costs_only_the_sweeps_since_the_checkpoint(client):
    settings = Settings("partially_collapsed", chains=1, warmup=10, draws=30, seed=0)
    process_id = next(iter(client.run(os.getpid).values()))
    saved = []

    def save_then_kill(chains):
        if len(chains[0]):
            if not saved:
                os.kill(process_id, signal.SIGKILL)
            saved.append(chains)

    with pytest.raises(ConnectionError, match="checkpoint"):
        run_chains(
            ph.HDP(), COUNTS, settings, checkpoint=save_then_kill, checkpoint_seconds=0, cluster=client
        )
    client.wait_for_workers(2)
    resumed = run_chains(ph.HDP(), COUNTS, settings, previous=saved[-1], cluster=client)
    assert_same_draws(resumed, run_chains(ph.HDP(), COUNTS, settings))
