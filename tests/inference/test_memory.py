import subprocess
import sys

import psutil
import pytest

import ppl_hdp as ph
from ppl_hdp.inference import memory
from tests.support import TINY

FIT_UNDER_LIMIT = """
import resource, psutil, ppl_hdp as ph
fit, model, counts = ph.fit, ph.HDP(), ph.Corpus([[1, 2], [3, 4]])
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, resource.RLIM_INFINITY))
fit(model, counts, chains=1, draws=2_000_000, progress=False)
"""


def fail_on_progress(fraction):
    assert fraction == 0, "sampling has started"


def test_extending_by_too_many_draws_is_refused_before_anything_is_written(tmp_path):
    result = ph.fit(ph.HDP(), TINY, chains=2, warmup=0, draws=2, seed=0, progress=False)
    with pytest.raises(ValueError, match="GB of memory"):
        result.extend(10**9, progress=fail_on_progress, checkpoint=tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="the platform enforces no address-space limit")
def test_a_fit_respects_the_address_space_limit():
    process = subprocess.run(
        [sys.executable, "-c", FIT_UNDER_LIMIT], capture_output=True, text=True, timeout=120
    )
    assert "ValueError" in process.stderr and "ulimit -v" in process.stderr


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "50000000"}),
        ("0::/jobs/7", {"jobs/memory.max": "50000000", "jobs/7/memory.max": "max"}),
        ("5:cpu:/\n4:memory:/docker/3f", {"memory/memory.limit_in_bytes": "50000000"}),
        ("4:hugetlb,memory:/jobs", {"memory/jobs/memory.limit_in_bytes": "50000000"}),
    ],
)
def test_a_fit_respects_the_container_limit(monkeypatch, tmp_path, membership, files):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    with pytest.raises(ValueError, match=r"container's limit is 0\.05 GB"):
        ph.fit(ph.HDP(), TINY, draws=100_000, progress=fail_on_progress)


def test_without_cgroups_the_limit_is_at_most_the_machines_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP", tmp_path / "missing")
    assert 0 < memory.get_memory_limit().byte_count <= psutil.virtual_memory().total
