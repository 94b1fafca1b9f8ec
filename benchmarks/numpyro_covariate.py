"""The coverage of the covariate example's intervals: python -m benchmarks.numpyro_covariate [CORPORA]"""

import sys

import numpy as np

from examples.custom_covariate import EFFECT, fit_planted_effects


def main(corpora: int) -> None:
    draws = np.array([fit_planted_effects(seed) for seed in range(100, 100 + corpora)])
    print(f"planted {EFFECT}, mean estimate {draws.mean((0, 1)).round(3)}")
    for level in (0.5, 0.9):
        low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=1)
        print(f"{level:.0%} intervals cover {np.mean((low < EFFECT) & (high > EFFECT)):.1%} of {low.size}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
