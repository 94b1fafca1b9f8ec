"""Estimates for genotypes, where a component has one simplex a locus."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.numerics.sparse import compute_row_sums
from ppl_hdp.numerics.threads import open_parallel_map
from ppl_hdp.posterior.modes import Mode

_RIDGE = 1e-3  # for each allele copy; it decides only what a sample's calls leave undetermined


@dataclass(frozen=True)
class LocusMode(Mode):
    """`topic_word_counts` holds the allele frequencies times `tokens`, which the rankings expect."""

    genotypes: Genotypes

    @classmethod
    def from_mode(cls, mode: Mode, genotypes: Genotypes) -> LocusMode:
        values = {field.name: getattr(mode, field.name) for field in fields(Mode)}
        values["topic_word_counts"] = sp.csr_matrix(
            compute_frequencies(mode, genotypes) * _count_copies(mode)[:, None]
        )
        values["term_prior"] = np.zeros(genotypes.shape[1])
        return cls(**values, genotypes=genotypes)

    @cached_property
    def word_totals(self) -> np.ndarray:
        return _count_copies(self)

    def topic_word(self, topics: np.ndarray | None = None) -> np.ndarray:
        return self.genotypes.normalize(super().topic_word(topics) + 1e-300)


def compute_frequencies(mode: Mode, genotypes: Genotypes) -> np.ndarray:
    """(component, term): the allele frequencies of a mode whose rows are not yet normalized by locus."""
    return genotypes.normalize(mode.topic_word() + 1e-300)


def infer_ancestry(mode: Mode, genotypes: Genotypes, threads: int | None) -> np.ndarray:
    """(sample, component) for new genotypes on the mode's terms. A sample without calls gets the shares."""
    from ppl_hdp.inference.genotypes.likelihood import Likelihood
    from ppl_hdp.inference.genotypes.optimizer import fit_proportions

    frequencies = compute_frequencies(mode, genotypes)
    with open_parallel_map(threads) as parallel:
        proportions = fit_proportions(Likelihood(genotypes, parallel), frequencies, mode.topic_prior)
    proportions[genotypes.sample_totals == 0] = mode.shares
    return proportions


def remove_locus_shrinkage(mode: Mode, genotypes: Genotypes) -> np.ndarray:
    """(sample, component) unbiased estimates, by weighted least squares on each sample's own calls."""
    frequencies = compute_frequencies(mode, genotypes)
    scaled = frequencies / np.maximum(mode.shares @ frequencies, 1e-12)
    ridge = _RIDGE * (genotypes.sample_totals[:, None] + 1)
    projections = ridge * mode.doc_topic()
    grams = ridge[:, :, None] * np.eye(len(scaled))
    start = 0
    for counts, sizes in genotypes.iterate_blocks():
        terms = slice(start, start + len(counts))
        copies = np.add.reduceat(counts, sizes.cumsum() - sizes, dtype=float).repeat(sizes, axis=0)
        projections += counts.T @ scaled[:, terms].T
        grams += np.tensordot(copies, frequencies[:, None, terms] * scaled[:, terms], (0, 2))
        start = terms.stop
    return np.linalg.solve(grams, projections[:, :, None])[:, :, 0]


def compute_fst(frequencies: np.ndarray, locus_count: int) -> np.ndarray:
    """(component, component): Hudson's Fst, 1 - the heterozygosity within over that between."""
    heterozygosity = locus_count - frequencies @ frequencies.T
    within = (heterozygosity.diagonal() + heterozygosity.diagonal()[:, None]) / 2
    return np.clip((heterozygosity - within) / np.maximum(heterozygosity, 1e-300), 0, 1)


def _count_copies(mode: Mode) -> np.ndarray:
    return np.maximum(compute_row_sums(mode.topic_doc_counts, float), 1e-30)
