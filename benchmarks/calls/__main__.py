"""Prints a table for each part, and the worst ratios. A ratio is the best peer's time over ours."""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.calls import commands, corpora, fitted, geometry
from benchmarks.calls.jobs import Measurement, measure_job

PARTS = {"fitted": fitted, "corpora": corpora, "geometry": geometry, "commands": commands}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", default=list(PARTS), choices=PARTS)
    parser.add_argument("--shapes", default="", help="only those with this in their name")
    parser.add_argument("--calls", default="", help="only those with this in their name")
    arguments = parser.parse_args()
    ratios = {}
    for part in (PARTS[name] for name in arguments.parts):
        table: dict[str, dict[str, Measurement]] = {}
        for shape in (name for name in part.SHAPES if arguments.shapes in name):
            with TemporaryDirectory() as temporary_directory:
                jobs = part.build_jobs(part.SHAPES[shape], Path(temporary_directory))
                table[shape] = {job.name: measure_job(job) for job in jobs if arguments.calls in job.name}
            ratios |= {
                f"{name}, {shape}": measurement
                for name, measurement in table[shape].items()
                if measurement.peer
            }
        if not table:
            continue
        cells = pd.DataFrame(
            {
                shape: {name: str(measurement) for name, measurement in row.items()}
                for shape, row in table.items()
            }
        )
        print("", *cells.columns, sep=" | ", end=" |\n")
        for name, row in cells.fillna("").iterrows():
            print(f"| {name}", *row, sep=" | ", end=" |\n", flush=True)
    print("\nThe worst ratios:")
    for name, measurement in sorted(ratios.items(), key=lambda pair: pair[1].ratio)[:10]:
        print(f"  {name}: {measurement} against {measurement.peer}")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        main()
