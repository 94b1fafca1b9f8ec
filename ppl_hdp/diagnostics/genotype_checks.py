"""Predictive checks for genotypes: heterozygosity, variation between samples, and linkage."""

import numpy as np
import pandas as pd

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.diagnostics.predictive_checks import REPLICATES, VARIATION, compare_replicates
from ppl_hdp.posterior.loci import compute_frequencies
from ppl_hdp.posterior.modes import Mode

_MAX_SAMPLES = 200
_MAX_LOCI = 500


def run_genotype_checks(mode: Mode, genotypes: Genotypes) -> pd.DataFrame:
    """The replicates redraw the calls of some samples at consecutive loci, from the estimated parameters."""
    rng = np.random.default_rng(0)
    samples = np.sort(rng.permutation(np.flatnonzero(genotypes.sample_totals))[:_MAX_SAMPLES])
    first_locus = max(genotypes.locus_count - _MAX_LOCI, 0) // 2
    is_selected = np.isin(np.arange(genotypes.locus_count), first_locus + np.arange(_MAX_LOCI))
    subset = genotypes.take_loci(is_selected).take_samples(samples)
    counts = subset.unpack_terms(np.arange(subset.shape[1])).T.astype(int)
    copies = subset.sum_within_loci(counts)
    predicted = (
        mode.doc_topic(samples) @ compute_frequencies(mode, genotypes)[:, is_selected[genotypes.term_loci]]
    )
    upper = predicted.cumsum(axis=1) - subset.term_loci

    def compute_statistics(counts: np.ndarray) -> dict[str, float]:
        is_called = copies > 0
        fractions = counts / np.maximum(copies, 1)
        means = counts.sum(axis=0) / np.maximum(copies.sum(axis=0), 1)
        starts = subset.locus_bounds[:-1]
        residuals = (counts - copies * predicted)[:, starts]
        residuals /= np.linalg.norm(residuals, axis=0) + 1e-3
        call_count = max(int(is_called[:, starts].sum()), 1)
        return {
            "share of calls that are heterozygous": 1
            - np.count_nonzero(is_called & (counts == copies)) / call_count,
            "linkage between adjacent loci": ((residuals[:, 1:] * residuals[:, :-1]).sum(axis=0) ** 2).sum()
            / len(starts),
            VARIATION: (is_called * (fractions - means) ** 2).sum() / call_count,
        }

    def simulate_counts() -> np.ndarray:
        simulated = np.zeros_like(counts)
        for copy in range(copies.max()):
            uniforms = rng.random((len(samples), subset.locus_count))[:, subset.term_loci]
            simulated += (upper - predicted <= uniforms) & (uniforms < upper) & (copy < copies)
        return simulated

    replicates = pd.DataFrame([compute_statistics(simulate_counts()) for _ in range(REPLICATES)])
    return compare_replicates(pd.Series(compute_statistics(counts)), replicates)
