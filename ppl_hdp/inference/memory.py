"""Estimating a fit's memory, and refusing a fit that exceeds the limit before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import scipy.sparse as sp

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.inference.samplers import SamplerSpec, count_tokens, estimate_topic_count
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.models.informed import count_coefficient_rows

_MAX_DENSE_TOPICS = 320  # of the collapsed sweep, whose module would import Numba
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class MemoryLimit(NamedTuple):
    byte_count: int
    source: str  # the subject of "... is 2.00 GB"


class MemoryEstimate(NamedTuple):
    """In bytes. All but `shared` are for each chain."""

    shared: int
    draws: int
    state: int  # what export_state returns
    workspace: int  # the rest that grows with the tokens
    tables: int  # the dense matrices


def get_memory_limit() -> MemoryLimit:
    """The smallest of the physical memory, this process's cgroup limits and its unused address space."""
    limits = [MemoryLimit(psutil.virtual_memory().total, "the machine's memory")]
    limits += (MemoryLimit(limit, "the container's limit") for limit in _read_cgroup_limits())
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        soft_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if soft_limit != psutil.RLIM_INFINITY:
            unused = max(soft_limit - process.memory_info().vms, 0)
            limits.append(MemoryLimit(unused, "the address space left under `ulimit -v`"))
    return min(limits)


def check_memory(byte_count: float, advice: str, limit: MemoryLimit | None = None) -> None:
    """Raise a ValueError that ends in `advice` if `byte_count` exceeds `limit`, by default this process's."""
    limit = limit or get_memory_limit()
    if byte_count > limit.byte_count:
        raise ValueError(
            f"this fit needs about {byte_count / 1e9:,.2f} GB of memory, but {limit.source} is "
            f"{limit.byte_count / 1e9:,.2f} GB: {advice}"
        )


def estimate_memory(
    model: AdmixtureModel, counts: sp.csr_matrix, sampler: SamplerSpec, draw_count: int
) -> MemoryEstimate:
    document_count, term_count = counts.shape
    if isinstance(counts, Genotypes):
        size = 12 if model.stick_breaking else model.min_slot_count
        tables = (document_count + term_count) * size * (64 + size)
        return MemoryEstimate(
            counts.codes.nbytes, draw_count * 1000 + 16 * size * term_count, 12 * size * term_count, 0, tables
        )
    topic_count = estimate_topic_count(counts, model)
    token_count = count_tokens(counts)
    draws = draw_count * (600 + 16 * topic_count)
    if sampler.visits_tokens:
        phi_bytes = 4 * term_count * topic_count
        tables = phi_bytes + min(phi_bytes, 16 * token_count)
        if model.is_informed:  # float64 ratios and their copies, or the warm-up's classifier
            tables += 60 * document_count * count_coefficient_rows(model.topic_limit, model.stick_breaking)
        shared = 4 * token_count
        if (
            topic_count <= _MAX_DENSE_TOPICS and not sampler.shardable
        ):  # the schedule and the documents' table
            shared += 12 * token_count
            tables += 2 * token_count + min(2 * document_count * topic_count, 24 * token_count)
        return MemoryEstimate(shared, draws, 2 * token_count, 4 * token_count, tables)
    if sampler.dense:
        return MemoryEstimate(0, draws, 0, 0, 100 * document_count * term_count)
    entry_count = min(token_count, counts.nnz * min(topic_count, 16))
    tables = 200 * (document_count + term_count) * topic_count
    return MemoryEstimate(0, draws, 20 * entry_count, 10 * entry_count, tables)


def _read_cgroup_limits() -> Iterator[int]:
    """Of this process's cgroup and its ancestors, in version 1 or 2. A container may mount only the root."""
    try:
        lines = _CGROUP_MEMBERSHIP.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root = _CGROUP_ROOT / "memory" if controllers else _CGROUP_ROOT
        file_name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(name.lstrip("/"))
        for directory in (group, *group.parents):
            with suppress(OSError, ValueError):  # not mounted, or "max"
                yield int((root / directory / file_name).read_text())
