"""Fits of growing size, scored on held-out calls."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.inference.genotypes.initialization import SpectralInitializer
from ppl_hdp.inference.genotypes.likelihood import Ancestry, Likelihood
from ppl_hdp.inference.genotypes.optimizer import maximize_likelihood
from ppl_hdp.numerics.threads import Parallel

HELD_OUT_SHARE = 0.1
MAX_SIZES_WITHOUT_GAIN = 3

_ITERATIONS = 12  # later ones move along directions that change no prediction
_PSEUDO_COUNTS = (0.5, 2.0, 8.0, 32.0)


class SizeScore(NamedTuple):
    ancestry: Ancestry
    log_likelihoods: np.ndarray  # (sample,) of the held-out calls


class SizeSearch:
    def __init__(
        self, genotypes: Genotypes, max_size: int, rng: np.random.Generator, parallel: Parallel
    ) -> None:
        held_out = genotypes.draw_calls(rng, HELD_OUT_SHARE)
        self.held_out = Likelihood(held_out, parallel)
        self.train = Likelihood(genotypes.subtract(held_out), parallel)
        self.max_size = max_size
        self.initializer = SpectralInitializer(self.train, max_size, rng)

    def iterate_sizes(
        self, on_progress: Callable[[float], None], finished_totals: Sequence[float] = ()
    ) -> Iterator[SizeScore]:
        """From the first unfinished size to `max_size`, or until several in a row do not beat the best."""
        totals = list(finished_totals)
        for size in range(len(totals) + 1, self.max_size + 1):
            if totals and len(totals) - 1 - np.argmax(totals) >= MAX_SIZES_WITHOUT_GAIN:
                return
            ancestry = maximize_likelihood(
                self.train, self.initializer.build_start(size), _ITERATIONS
            ).ancestry
            scores = max((self._score(ancestry, count) for count in _PSEUDO_COUNTS), key=np.sum)
            yield SizeScore(ancestry, scores)
            totals.append(scores.sum())
            on_progress((size / self.max_size) ** 2)

    def _score(self, ancestry: Ancestry, pseudo_count: float) -> np.ndarray:
        """Shrunk towards the pooled frequencies, or each allele that a component never saw would dominate."""
        genotypes = self.train.genotypes
        copies = (genotypes.sample_totals @ ancestry.proportions)[:, None] / genotypes.locus_count
        frequencies = (copies * ancestry.frequencies + pseudo_count * self.initializer.pooled) / (
            copies + pseudo_count
        )
        return self.held_out.evaluate(Ancestry(ancestry.proportions, frequencies))
