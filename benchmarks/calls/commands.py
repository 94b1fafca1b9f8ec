"""Each command in a fresh process, imports included, with warm caches."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import ppl_hdp as ph
from benchmarks.calls import fitted
from benchmarks.calls.jobs import Call, Job
from tests.support import planted

SHAPES = {name: fitted.SHAPES[name] for name in ("tiny", "10 topics", "100,000 terms")}

# What a user of tomotopy would write for `ppl-hdp fit`.
_PEER_FIT = """
import sys, tomotopy
model = tomotopy.LDAModel(k=int(sys.argv[1]), seed=0)
for line in open("corpus.dat"):
    cells = (cell.split(":") for cell in line.split()[1:])
    model.add_doc([token for term, count in cells for token in [term] * int(count)])
model.train(int(sys.argv[2]), workers=1)
model.save("peer.bin")
model.summary()
"""


def build_jobs(shape: tuple, directory: Path) -> Iterator[Job]:
    topics = shape[0]
    (counts, truth) = planted(*shape[1], seed=0)
    lines = (
        " ".join([str(row.nnz), *map("{}:{}".format, row.indices, row.data, strict=False)]) for row in counts
    )
    (directory / "corpus.dat").write_text("\n".join(lines))
    (directory / "vocab.txt").write_text("\n".join(f"w{term}" for term in range(counts.shape[1])))
    pd.DataFrame(truth, columns=ph.read_corpus(directory / "corpus.dat").terms).to_csv(
        directory / "vertices.csv"
    )

    def build_python_call(*arguments: object) -> Call:
        command = [sys.executable, *map(str, arguments)]
        return lambda: subprocess.run(command, cwd=directory, capture_output=True, check=True)

    def build_cli_call(line: str) -> Call:
        return build_python_call("-m", "ppl_hdp", *line.split())

    sampling = "--chains 1 --warmup 500 --draws 500 --seed 0 --threads 1"
    fit = build_cli_call(f"fit corpus.dat --topics {topics} {sampling} --save fit.nc --overwrite")
    fit()
    yield Job("`fit`, 1,000 sweeps", fit, {"tomotopy": build_python_call("-c", _PEER_FIT, topics, 1000)})
    for name, line in {
        "diagnose": "fit.nc",
        "report": "fit.nc -o report.html --overwrite",
        "export": "fit.nc topics --csv",
        "transform": "fit.nc corpus.dat --csv",
        "resume": "fit.nc --draws 10 --save longer.nc --overwrite",
        "compare": f"corpus.dat --models {topics} --chains 1 --warmup 90 --draws 10",
        "rcm": "corpus.dat --max-components 10 --seed 0",
        "choquet": "corpus.dat --vertices vertices.csv --chains 1 --draws 100",
    }.items():
        yield Job(f"`{name}`", build_cli_call(f"{name} {line}"))
