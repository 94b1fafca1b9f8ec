"""One call beside its peers, and how it is timed."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

Call = Callable[[], object]

_MAX_RUNS = 7
_MIN_TOTAL_SECONDS = 1.5


class Job(NamedTuple):
    name: str
    ours: Call
    peers: Mapping[str, Call] = {}


class Measurement(NamedTuple):
    seconds: float
    peer: str | None
    ratio: float

    def __str__(self) -> str:
        elapsed = f"{self.seconds:.1f} s" if self.seconds >= 1 else f"{1e3 * self.seconds:.3g} ms"
        return (
            f"{elapsed}, {self.ratio:,.{int(self.ratio < 10) + int(self.ratio < 1)}f}x"
            if self.peer
            else elapsed
        )


def measure_job(job: Job) -> Measurement:
    ours, *peer_seconds = measure_best_seconds([job.ours, *job.peers.values()])
    best, peer = min(zip(peer_seconds, job.peers, strict=True), default=(float("nan"), None))
    return Measurement(ours, peer, best / ours)


def measure_best_seconds(calls: list[Call]) -> list[float]:
    """The best of at least two runs each, which leaves out imports and compiling; `commands` counts those.

    The calls are interleaved, so that variation in machine load affects all of them.
    """
    times: list[list[float]] = [[] for _ in calls]
    for run in range(_MAX_RUNS):
        for call, durations in zip(calls, times, strict=True):
            if run < 2 or sum(durations) < _MIN_TOTAL_SECONDS:
                start_time = time.perf_counter()
                call()
                durations.append(time.perf_counter() - start_time)
    return [min(durations) for durations in times]
