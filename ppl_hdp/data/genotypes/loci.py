"""Labelled loci: packing counts or categories by locus, and matching alleles between data sets.

The term of an allele is named "locus:allele".
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.genotypes.packed import BLOCK_ENTRIES, MAX_COPIES, CountBlock, Genotypes
from ppl_hdp.data.labels import deduplicate_labels, find_members, format_labels
from ppl_hdp.data.options import format_names, quote_value

MAX_ALLELES = 1000  # at one locus

_COMPLEMENTS = str.maketrans("ACGTacgt", "TGCAtgca")


class LabelledGenotypes(NamedTuple):
    genotypes: Genotypes
    terms: pd.Index
    loci: pd.Index  # (term,)


def label_genotypes(
    genotypes: Genotypes, locus_names: Iterable[Any], alleles: Iterable[str]
) -> LabelledGenotypes:
    """`alleles` has one name a term. Repeated locus names get a suffix."""
    loci = deduplicate_labels(format_labels(locus_names))[genotypes.term_loci]
    return LabelledGenotypes(genotypes, loci + ":" + pd.Index(alleles, dtype="str"), loci)


def find_locus_bounds(loci: pd.Index) -> np.ndarray:
    """The first term of each locus, then the number of terms."""
    codes, names = pd.factorize(loci)
    if (reappears := np.diff(codes) < 0).any():
        name = names[codes[reappears.argmax() + 1]]
        raise ValueError(
            f"the terms of locus {quote_value(name)} are not adjacent: sort the columns by locus"
        )
    return np.searchsorted(codes, np.arange(len(names) + 1))


def pack_counts(counts: sp.csr_matrix | Genotypes, loci: pd.Index | None) -> Genotypes:
    """From a (sample, term) matrix and each term's locus."""
    if loci is None or len(loci) != counts.shape[1]:
        raise ValueError(f"loci must name the locus of each of the {counts.shape[1]:,} terms")
    bounds = find_locus_bounds(loci)
    if isinstance(counts, Genotypes):
        is_same = np.array_equal(bounds, counts.locus_bounds)
        return counts if is_same else counts.take_terms(np.arange(len(loci)), bounds)
    if counts.data.max(initial=0) > MAX_COPIES:
        raise ValueError(
            f"with loci=, a count is a number of allele copies and at most {MAX_COPIES}, not {counts.max():,}"
        )
    by_term = counts.astype(np.uint8).T.tocsr()
    step = max(BLOCK_ENTRIES // (2 * counts.shape[0] + 1), 1)
    parts = (bounds[start : start + step + 1] for start in range(0, len(bounds) - 1, step))
    blocks = (CountBlock(by_term[part[0] : part[-1]].toarray(), np.diff(part)) for part in parts)
    return Genotypes.from_blocks(blocks, counts.shape[0])


def pack_calls(calls: Iterable[tuple[np.ndarray, int]], sample_count: int) -> Genotypes:
    """From each locus's (sample, copy) allele indices, negative where missing, and its number of alleles."""

    def build_blocks() -> Iterator[CountBlock]:
        rows: list[np.ndarray] = []
        sizes = []
        for indices, allele_count in calls:
            if indices.shape[1] > MAX_COPIES:
                raise ValueError(f"a ploidy of {indices.shape[1]} is above the limit of {MAX_COPIES}")
            copies = np.ascontiguousarray(indices.T)
            rows.extend((copies == np.arange(allele_count)[:, None, None]).sum(axis=1, dtype=np.uint8))
            sizes.append(allele_count)
            if len(rows) * sample_count >= BLOCK_ENTRIES:
                yield CountBlock(np.array(rows), np.array(sizes))
                rows = []
                sizes = []
        if rows:
            yield CountBlock(np.array(rows), np.array(sizes))

    return Genotypes.from_blocks(build_blocks(), sample_count)


def pack_categories(values: np.ndarray, locus_names: Iterable[Any]) -> LabelledGenotypes:
    """From (locus, sample, copy) categories. None and NaN are missing."""
    names = list(locus_names)
    alleles: list[str] = []

    def encode_loci() -> Iterator[tuple[np.ndarray, int]]:
        for name, calls in zip(names, values, strict=True):
            indices, categories = pd.factorize(calls.ravel(), sort=True)
            if len(categories) > MAX_ALLELES:
                raise ValueError(
                    f"{quote_value(name)} has {len(categories):,} categories; the limit is {MAX_ALLELES:,}"
                )
            # A missing value turns a column of integers into floats, which must not rename its categories.
            labels = [
                str(int(each) if isinstance(each, float) and each.is_integer() else each)
                for each in categories
            ]
            alleles.extend(labels or ["."])
            yield indices.reshape(calls.shape), max(len(labels), 1)

    return label_genotypes(pack_calls(encode_loci(), values.shape[1]), names, alleles)


def parse_loci(terms: pd.Index) -> pd.Index | None:
    """The loci of terms that are all named "locus:allele", else None."""
    names = terms.astype(str)
    return (
        names.str.replace(r":[^:]*$", "", regex=True) if names.str.contains(":", regex=False).all() else None
    )


def match_alleles(new: LabelledGenotypes, terms: pd.Index, loci: pd.Index) -> tuple[Genotypes, list[str]]:
    """`new` on a reference's terms, matched by name, and notes on what was left out.

    The reference's other loci become missing calls. An observed allele that the reference lacks is an error
    at a biallelic locus, where it means another strand or genome build; elsewhere its copies are left out.
    """
    if new.terms.equals(terms):
        return new.genotypes, []
    bounds = find_locus_bounds(loci)
    reference_loci = loci[bounds[:-1]].get_indexer(new.loci)
    is_shared = reference_loci >= 0
    if not is_shared.any():
        raise ValueError(
            "the data share no locus with the reference: theirs are named "
            f"{format_names(new.loci.unique(), 3)}, "
            f"and the reference's {format_names(loci.unique(), 3)}"
        )
    is_novel = is_shared & ~find_members(new.terms, terms) & (new.genotypes.term_totals > 0)
    is_mismatch = is_novel & (np.diff(bounds)[reference_loci] <= 2)
    if is_mismatch.any():
        raise ValueError(_describe_mismatch(new.terms[is_mismatch], new.loci[is_mismatch], terms, loci))
    notes = []
    shared_count = new.loci[is_shared].nunique()
    if shared_count < max(new.genotypes.locus_count, len(bounds) - 1):
        notes.append(
            f"Used the {shared_count:,} loci that the data ({new.genotypes.locus_count:,}) share with the "
            f"reference ({len(bounds) - 1:,})."
        )
    if is_novel.any():
        notes.append(
            f"Left out {new.genotypes.term_totals[is_novel].sum():,} copies of alleles that the reference "
            f"lacks: {format_names(new.terms[is_novel])}."
        )
    return new.genotypes.take_terms(new.terms.get_indexer(terms), bounds), notes


def _describe_mismatch(novel: pd.Index, novel_loci: pd.Index, terms: pd.Index, loci: pd.Index) -> str:
    complements = [
        f"{locus}:{term.removeprefix(f'{locus}:').translate(_COMPLEMENTS)}"
        for term, locus in zip(novel, novel_loci, strict=True)
    ]
    cause = (
        "They fit the opposite strand: flip"
        if pd.Index(complements).isin(terms).all()
        else "Check the genome build, or remove"
    )
    return (
        f"the alleles differ from the reference's at {novel_loci.nunique():,} loci: the data have "
        f"{quote_value(novel[0])} where the reference has {format_names(terms[loci == novel_loci[0]])}. "
        f"{cause} those loci ({format_names(novel_loci.unique())})"
    )
