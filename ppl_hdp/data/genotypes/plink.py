"""PLINK 1 binary file sets: a .bed of genotypes, a .bim of variants and a .fam of samples."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ppl_hdp.data.fields import CorpusFields
from ppl_hdp.data.genotypes.loci import label_genotypes
from ppl_hdp.data.genotypes.packed import BLOCK_ENTRIES, MISSING, Genotypes
from ppl_hdp.data.options import Options
from ppl_hdp.data.readers.files import read_lines, translate_library_errors

_MAGIC = b"\x6c\x1b\x01"  # the last byte marks the variant-major layout
_MIN_VARIANTS_FOR_PADDING = 100  # no real sample is homozygous for the first allele at this many


def read_plink(path: Path, options: Options) -> CorpusFields:
    """`path` is any file of the set. The terms of a variant are its two alleles in the .bim's order."""
    bed, bim, fam = (_find_member(path, suffix) for suffix in (".bed", ".bim", ".fam"))
    variants = _read_columns(bim, options.encoding)
    samples = _read_columns(fam, options.encoding)
    _check_layout(bed, len(variants), len(samples))
    genotypes = Genotypes.from_dosages(
        _read_dosages(bed, len(variants), len(samples)), len(variants), len(samples)
    )
    names = variants[1].where(variants[1] != ".", variants[0] + ":" + variants[3])
    _, terms, loci = label_genotypes(genotypes, names, variants[[4, 5]].to_numpy().ravel())
    documents = pd.Index(samples[1] if samples[1].is_unique else samples[0] + "_" + samples[1])
    metadata = pd.DataFrame(
        {"family": samples[0].to_numpy()} if 1 < samples[0].nunique() < len(samples) else {}, documents
    )
    return CorpusFields(genotypes, terms, documents, metadata, loci=loci)


def _find_member(path: Path, suffix: str) -> Path:
    member = path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)
    if not member.is_file():
        raise ValueError(
            f"there is no {member.name} beside {path.name}: "
            "PLINK data are an uncompressed .bed, .bim and .fam of one name"
        )
    return member


def _read_columns(path: Path, encoding: str) -> pd.DataFrame:
    rows = [line.split() for line in read_lines(path, encoding)]
    for line_number, row in enumerate(rows, 1):
        if len(row) not in (0, 6):
            raise ValueError(f"line {line_number} of {path.name} has {len(row)} fields, not 6")
    if not rows:
        raise ValueError(f"{path.name} is empty")
    return pd.DataFrame(filter(None, rows), dtype="str")


def _check_layout(bed: Path, variant_count: int, sample_count: int) -> None:
    with translate_library_errors(bed, "PLINK"), bed.open("rb") as file:
        magic = file.read(len(_MAGIC))
    if magic != _MAGIC:
        raise ValueError(
            f"{bed.name} is not a variant-major PLINK .bed file: write one with plink --make-bed"
        )
    row_size = -(-sample_count // 4)
    size = bed.stat().st_size - len(_MAGIC)
    mismatch = (
        f"{bed.name} does not match the {variant_count:,} variants of its .bim "
        f"and the {sample_count:,} samples of its .fam"
    )
    if size != row_size * variant_count:
        cause = (
            "it is truncated, or belongs to other files"
            if size < row_size * variant_count
            else "it belongs to other files"
        )
        raise ValueError(
            f"{mismatch}: they need {row_size * variant_count + 3:,} bytes and it has {size + 3:,}, "
            f"so {cause}"
        )
    # A byte holds four samples, so only the padding shows an error of one to three lines in the .fam.
    last_bytes = np.fromiter(_read_last_bytes(bed, row_size), np.uint8)
    last_shift = 2 * ((sample_count - 1) % 4)
    if len(np.unique(last_bytes >> last_shift >> 2)) > 1:
        raise ValueError(f"{mismatch}: it has genotypes for more samples")
    if last_shift and variant_count >= _MIN_VARIANTS_FOR_PADDING and not (last_bytes >> last_shift).any():
        raise ValueError(f"{mismatch}: it has no genotypes for the last sample")


def _read_last_bytes(bed: Path, row_size: int) -> Iterator[int]:
    """The last byte of each variant's row."""
    with bed.open("rb") as file:
        file.seek(len(_MAGIC))
        while block := file.read(row_size * (BLOCK_ENTRIES // row_size + 1)):
            yield from block[row_size - 1 :: row_size]


def _read_dosages(bed: Path, variant_count: int, sample_count: int) -> Iterator[np.ndarray]:
    from bed_reader import open_bed

    step = max(4 * BLOCK_ENTRIES // sample_count, 1)
    with (
        translate_library_errors(bed, "PLINK"),
        open_bed(bed, iid_count=sample_count, sid_count=variant_count) as reader,
    ):
        for start in range(0, variant_count, step):
            dosages = reader.read(np.s_[:, start : start + step], dtype="int8", num_threads=1)
            yield np.minimum(dosages.T.view(np.uint8), MISSING)  # the library's missing value is negative
