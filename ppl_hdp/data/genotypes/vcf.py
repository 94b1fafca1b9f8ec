"""VCF and BCF files, through htslib."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from ppl_hdp.data.fields import CorpusFields
from ppl_hdp.data.genotypes.loci import label_genotypes, pack_calls
from ppl_hdp.data.options import Options
from ppl_hdp.data.readers.files import translate_library_errors


def read_vcf(path: Path, options: Options) -> CorpusFields:
    """Each record is a locus, whose terms are its reference allele and then its alternatives."""
    try:
        from cyvcf2 import VCF
    except ImportError as error:
        raise ValueError(f"reading {path.name} needs cyvcf2: pip install 'ppl-hdp[vcf]'") from error

    names: list[str] = []
    alleles: list[str] = []
    filtered: list[str] = []

    def read_record(reader: VCF) -> Any:
        try:
            return next(reader, None)
        except Exception as error:  # cyvcf2 raises the base class, without the line
            position = f"after variant {names[-1]}" if names else "of the first variant"
            raise ValueError(f"the line {position} is malformed, incomplete or blank") from error

    def read_calls(reader: VCF) -> Iterator[tuple[np.ndarray, int]]:
        while (record := read_record(reader)) is not None:
            if not record.CHROM:  # a blank line
                continue
            # This comes first, since cyvcf2 crashes on the ID of a line that ends before it.
            if "GT" not in record.FORMAT:
                raise ValueError(f"the variant at {record.CHROM}:{record.POS} has no genotypes (GT)")
            names.append(record.ID or f"{record.CHROM}:{record.POS}")
            indices = record.genotype.array()[:, :-1]  # the last column is the phase
            record_alleles = [allele.upper() for allele in (record.REF, *record.ALT)]
            if indices.max() >= len(record_alleles):
                raise ValueError(
                    f"variant {names[-1]} has {len(record_alleles)} alleles, "
                    f"but a call of allele {indices.max()}"
                )
            alleles.extend(record_alleles)
            if record.FILTER:
                filtered.append(names[-1])
            yield indices, len(record_alleles)

    with translate_library_errors(path, "VCF"), closing(VCF(str(path.absolute()))) as reader:
        samples = reader.samples
        if not samples:
            raise ValueError("it has no samples")
        genotypes = pack_calls(read_calls(reader), len(samples))
    if not names:
        raise ValueError(f"{path.name} has no variants")
    _, terms, loci = label_genotypes(genotypes, names, alleles)
    notes = [f"Kept {len(filtered):,} variants that fail a FILTER; bcftools view -f PASS,. removes them."]
    return CorpusFields(genotypes, terms, samples, notes=notes if filtered else (), loci=loci)
