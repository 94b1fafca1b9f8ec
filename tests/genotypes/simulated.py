"""Small genotype data sets, and dense reference computations."""

from typing import NamedTuple

import numpy as np

from ppl_hdp.data.genotypes.packed import CountBlock, Genotypes


def pack_dense(counts, allele_counts):
    counts = np.asarray(counts, np.uint8)
    return Genotypes.from_blocks([CountBlock(counts.T, np.asarray(allele_counts))], len(counts))


def draw_frequencies(rng, component_count, allele_counts, shape=1.0):
    return np.hstack([rng.dirichlet(np.full(size, shape), component_count) for size in allele_counts])


def simulate_counts(rng, proportions, frequencies, allele_counts, ploidies, missing_rate=0.1):
    """(sample, term) counts, with one ploidy a locus."""
    blocks = np.split(proportions @ frequencies, np.cumsum(allele_counts)[:-1], axis=1)
    return np.hstack(
        [
            rng.multinomial(
                ploidy * (rng.random(len(block)) >= missing_rate), block / block.sum(1, keepdims=True)
            )
            for block, ploidy in zip(blocks, ploidies, strict=True)
        ]
    )


def simulate_mixed_loci(seed, sample_count=37, repeats=3, component_count=3):
    """Counts, alleles a locus and the true parameters, for loci of many sizes and ploidies."""
    rng = np.random.default_rng(seed)
    allele_counts = np.tile([2, 2, 3, 2, 2, 5, 2, 1, 2], repeats)
    ploidies = np.tile([2, 2, 2, 1, 2, 4, 6, 2, 20], repeats)
    proportions = rng.dirichlet(np.full(component_count, 0.4), sample_count)
    frequencies = draw_frequencies(rng, component_count, allele_counts)
    counts = simulate_counts(rng, proportions, frequencies, allele_counts, ploidies)
    return counts, allele_counts, proportions, frequencies


class SnpSimulation(NamedTuple):
    dosages: np.ndarray  # (sample, locus), NaN where missing
    proportions: np.ndarray
    frequencies: np.ndarray  # (component, locus) of the counted allele


def simulate_snps(seed, sample_count=90, locus_count=400, component_count=3):
    """From the Balding-Nichols model, with an Fst of 0.2."""
    rng = np.random.default_rng(seed)
    ancestral = rng.beta(2, 2, locus_count)
    frequencies = rng.beta(4 * ancestral, 4 * (1 - ancestral), (component_count, locus_count))
    proportions = rng.dirichlet(np.full(component_count, 0.3), sample_count)
    dosages = rng.binomial(2, np.minimum(proportions @ frequencies, 1)).astype(float)
    dosages[rng.random(dosages.shape) < 0.03] = np.nan
    return SnpSimulation(dosages, proportions, frequencies)


def write_plink(path, dosages, locus_numbers=None, alleles="A G"):
    """Written from PLINK's specification, not through the library that reads it."""
    codes = np.select([dosages == 2, dosages == 1, dosages == 0], [0, 2, 3], 1).T
    padded = np.pad(codes, ((0, 0), (0, -len(dosages) % 4))).reshape(len(codes), -1, 4)
    path.write_bytes(b"\x6c\x1b\x01" + (padded @ [1, 4, 16, 64]).astype(np.uint8).tobytes())
    numbers = range(len(codes)) if locus_numbers is None else locus_numbers
    path.with_suffix(".bim").write_text(
        "".join(f"1\trs{number}\t0\t{number + 1}\t{alleles}\n" for number in numbers)
    )
    path.with_suffix(".fam").write_text("".join(f"F S{index} 0 0 1 -9\n" for index in range(len(dosages))))
    return path
