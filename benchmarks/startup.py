"""What it costs to start, beside importing NumPyro: python -m benchmarks.startup"""

import subprocess
import sys
import time

COMMANDS = {
    "import numpyro": ["-c", "import numpyro"],
    "import ppl_hdp": ["-c", "import ppl_hdp"],
    "ppl-hdp --help": ["-m", "ppl_hdp", "--help"],
    "ppl-hdp fit --help": ["-m", "ppl_hdp", "fit", "--help"],
}
# Prints the seconds of a first fit in its process, once the modules that it needs are imported.
SMALL_FIT = """
import sys, time
import ppl_hdp as ph, ppl_hdp.inference.token_gibbs.chain, ppl_hdp.results.fitting
from tests.support import planted
counts, draws = planted(3, int(sys.argv[1]), 100, 50, seed=0)[0], int(sys.argv[2]) or None
began = time.perf_counter()
ph.fit(ph.HDP(), counts, draws=draws, seed=0, progress=False)
print(time.perf_counter() - began)
"""


def measure_seconds(arguments: list[str]) -> float:
    start_time = time.perf_counter()
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start_time


if __name__ == "__main__":
    best = {name: min(measure_seconds(arguments) for _ in range(3)) for name, arguments in COMMANDS.items()}
    for name, seconds in best.items():
        print(f"{name:<20} {seconds:5.2f} s {seconds / best['import numpyro']:5.2f} of NumPyro")
    for documents, draws in ((20, 0), (60, 0), (60, 500), (100, 0), (100, 500)):
        command = [sys.executable, "-c", SMALL_FIT, str(documents), str(draws)]
        seconds = min(float(subprocess.check_output(command)) for _ in range(3))
        print(f"a fit of {50 * documents:,} tokens, draws={draws or None}: {seconds:.2f} s after its imports")
