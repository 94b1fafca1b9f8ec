"""PLINK, VCF and STRUCTURE files, and loci in a corpus."""

import gzip

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from tests.genotypes.simulated import simulate_snps, write_plink

VCF = """##fileformat=VCFv4.2
##contig=<ID=1>
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT ann bob cy
1 10 rs1 A G . PASS . GT 0/1 1|1 ./.
1 20 . C T,GA . . . GT 0/2 1 2/.
1 30 rs3 T C . . . GT 0/0/0/0 0/1/1/1 .
""".replace(" ", "\t")

STRUCTURE_COUNTS = pd.DataFrame(
    [[1, 1, 0, 2, 0], [0, 2, 0, 0, 0], [1, 0, 1, 1, 1]],
    ["ann", "bob", "cy"],
    ["a:101", "a:103", "a:107", "b:1", "b:2"],
)
TWO_ROWS = "ann 1 101 1\nann 1 103 1\nbob 1 103 -9\nbob 1 103 -9\ncy 2 107 2\ncy 2 101 1\n"
ONE_ROW = "ann 1 101 103 1 1\nbob 1 103 103 -9 -9\ncy 2 107 101 2 1\n"


@pytest.fixture
def dosages():
    return simulate_snps(0, sample_count=10, locus_count=120).dosages


@pytest.fixture
def bed(dosages, tmp_path):
    return write_plink(tmp_path / "data.bed", dosages)


def read_text(tmp_path, name, text, **options):
    (tmp_path / name).write_bytes(text.encode())
    return ph.read_corpus(tmp_path / name, verbose=False, **options)


def test_plink_counts_both_alleles(bed, dosages, tmp_path):
    expected = np.nan_to_num(np.stack([dosages, 2 - dosages], axis=2)).reshape(10, -1)
    corpus = ph.read_corpus(bed)
    for read in (corpus, ph.read_corpus(tmp_path), ph.read_corpus(corpus.save(tmp_path / "saved"))):
        assert np.array_equal(read.counts.toarray(), expected)
        assert list(read.terms[:3]) == ["rs0:A", "rs0:G", "rs1:A"]
        assert list(read.loci[:3]) == ["rs0", "rs0", "rs1"]
        assert read.documents[9] == "S9"
    assert np.array_equal(corpus[[7, 2]].counts.toarray(), expected[[7, 2]])
    assert ph.Corpus(expected, loci=corpus.loci).has_same_counts(corpus)


@pytest.mark.parametrize(
    ("suffix", "edit", "message"),
    [
        (".bed", lambda data: data[:-1], "truncated"),
        (".bed", lambda data: b"chr1\t1\t2\n", "not a variant-major PLINK"),
        (".bim", lambda data: data.split(b"\n", 1)[1], "119 variants"),
        (".bim", lambda data: data[:-4], "line 120 of data.bim has 4 fields"),
        (".fam", lambda data: data.split(b"\n", 1)[1], "genotypes for more samples"),
        (".fam", lambda data: b"FID IID PAT MAT SEX PHENOTYPE\n" + data, "no genotypes for the last sample"),
        (".fam", lambda data: data * 2, "20 samples"),
    ],
)
def test_plink_files_that_disagree_are_refused(bed, suffix, edit, message):
    path = bed.with_suffix(suffix)
    path.write_bytes(edit(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        ph.read_corpus(bed)


def test_vcf_has_any_alleles_and_ploidy(tmp_path):
    (tmp_path / "calls.vcf.gz").write_bytes(gzip.compress(VCF.encode()))
    for corpus in (
        ph.read_corpus(tmp_path / "calls.vcf.gz"),
        read_text(tmp_path, "calls.txt", (VCF + "\n").replace("\n", "\r\n")),
    ):
        assert list(corpus.terms) == ["rs1:A", "rs1:G", "1:20:C", "1:20:T", "1:20:GA", "rs3:T", "rs3:C"]
        assert list(corpus.documents) == ["ann", "bob", "cy"]
        assert corpus.counts.toarray().tolist() == [
            [1, 1, 1, 0, 1, 4, 0],
            [0, 2, 0, 1, 0, 1, 3],
            [0, 0, 0, 0, 1, 0, 0],
        ]


@pytest.mark.parametrize(
    "text", [*(VCF[:-cut] for cut in range(4, 39, 5)), VCF.replace("0/2", "0/3"), VCF[: VCF.index("1\t10")]]
)
def test_a_damaged_vcf_is_refused(tmp_path, text):
    with pytest.raises(ValueError, match=r"calls\.vcf"):
        read_text(tmp_path, "calls.vcf", text)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a b\n" + TWO_ROWS, {}),
        ("# written by a tool\n\t\ta\tb\r\n-1 12\r\n" + TWO_ROWS.replace("\n", "\r\n"), {}),
        ("id pop a b\n" + TWO_ROWS.replace("-9", "0"), {"missing": 0}),
        ("a b\n" + ONE_ROW, {"ploidy": 2}),
        ("a a b b\n" + ONE_ROW, {"ploidy": 2, "leading_columns": 2}),
    ],
)
def test_structure_layouts_give_the_same_counts(tmp_path, text, options):
    corpus = read_text(tmp_path, "data.str", text, **options)
    assert corpus.to_frame().to_dict() == STRUCTURE_COUNTS.to_dict()
    assert corpus.metadata["population"].tolist() == ["1", "1", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("first locus b\n" + TWO_ROWS, "ambiguous.*--leading-columns"),
        (ONE_ROW, "ambiguous.*--ploidy"),
        (TWO_ROWS.replace("-9", "0"), "--missing 0"),
        (TWO_ROWS.replace("bob 1 103 -9\n", "", 1), "'bob' has 1 rows"),
        (TWO_ROWS[:-3], "line 6 .* 3 fields"),
    ],
)
def test_an_unclear_structure_file_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, "data.str", text)


def test_categorical_items_become_loci():
    corpus = ph.Corpus.from_categories(pd.DataFrame({"vote": ["yes", None, "no"], "rank": [2, 10, np.nan]}))
    assert list(corpus.terms) == ["vote:no", "vote:yes", "rank:2", "rank:10"]
    assert corpus.counts.toarray().tolist() == [[0, 1, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0]]


@pytest.mark.parametrize(
    ("counts", "loci", "message"),
    [
        ([[1, 1, 0]], "aba", "not adjacent"),
        ([[1, 1, 0]], "ab", "each of the 3"),
        ([[64, 0]], "aa", "at most 63"),
    ],
)
def test_invalid_loci_are_refused(counts, loci, message):
    with pytest.raises(ValueError, match=message):
        ph.Corpus(counts, loci=list(loci))
