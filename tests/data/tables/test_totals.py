import numpy as np
import pandas as pd
import pytest

TERMS = [f"otu{number}" for number in range(9)]
COUNTS = pd.DataFrame(
    np.random.default_rng(0).integers(1, 90, (6, 9)), [f"s{number}" for number in range(6)], TERMS
)


def insert_sums(frame, label, group_size, before=False):
    parts = []
    for start in range(0, len(frame), group_size):
        group = frame[start : start + group_size]
        total = group.sum().to_frame(label.format(start)).T
        parts += [total, group] if before else [group, total]
    return pd.concat(parts)


def format_table(frame, layout):
    frame = frame.rename_axis(index="sample", columns="taxon")
    if layout == "long":
        return frame.stack().rename("count").to_csv()
    return (frame if layout == "rows" else frame.T).to_csv()


GRAND_TOTAL = COUNTS.sum().to_frame("Ukupno").T
WITH_TOTALS = {
    "last": pd.concat([COUNTS, GRAND_TOTAL]),
    "first": pd.concat([GRAND_TOTAL, COUNTS]),
    "middle": pd.concat([COUNTS[:2], GRAND_TOTAL, COUNTS[2:]]),
    "both margins": pd.concat([COUNTS, GRAND_TOTAL]).assign(Svi=lambda frame: frame.sum(axis=1)),
    "subtotals": insert_sums(COUNTS, "s9{}", 3),
    "nested": pd.concat([insert_sums(COUNTS, "s9{}", 2, before=True), GRAND_TOTAL]),
    "subtotals at the end": pd.concat([COUNTS, insert_sums(COUNTS, "s9{}", 3).drop(COUNTS.index)]),
    "subtotal of one": pd.concat([insert_sums(COUNTS, "Subtotal {}", 5), GRAND_TOTAL]),
    "term subtotals": insert_sums(COUNTS.T, "otu9{}", 3).T,
    "htseq": COUNTS.assign(__no_feature=900, __ambiguous=7, N_unmapped=3),
}


@pytest.mark.parametrize("layout", ["rows", "columns", "long"])
@pytest.mark.parametrize("case", WITH_TOTALS)
def test_totals_are_found_by_arithmetic(read, case, layout):
    corpus = read("t.csv", format_table(WITH_TOTALS[case], layout))
    assert corpus.to_frame().to_dict() == COUNTS.to_dict()
    assert "--totals keep" in " ".join(corpus.notes)


def test_totals_can_be_kept(read):
    assert read("t.csv", format_table(WITH_TOTALS["last"], "rows"), totals="keep").shape == (7, 9)


def test_subtotals_of_a_large_table(read):
    counts = pd.DataFrame(np.random.default_rng(1).poisson(9, (800, 12))).add_prefix("w").add_prefix("d", 0)
    corpus = read("t.csv", format_table(insert_sums(counts, "region {}", 40), "rows"))
    np.testing.assert_array_equal(corpus.counts.toarray(), counts)


def test_subtotal_rows_of_a_pivot_table(read):
    text = "sample,taxon,count\ns1,a,1\ns1,b,2\ns1 Total,,3\ns2,a,4\ns2 Total,,4\nGrand Total,,7\n"
    assert read("t.csv", text).counts.toarray().tolist() == [[1, 2], [4, 0]]


@pytest.mark.parametrize("seed", range(40))
def test_tiny_and_sparse_tables_have_no_totals(read, seed):
    generator = np.random.default_rng(seed)
    counts = generator.poisson(generator.choice([0.1, 0.5, 2, 8]), generator.integers(2, [40, 7]))
    counts[0, 0] += 1
    frame = pd.DataFrame(counts.T if seed % 2 else counts).add_prefix("w").add_prefix("d", 0)
    assert read("t.csv", format_table(frame, "rows")).to_frame().to_dict() == frame.to_dict()


def test_terms_that_resemble_totals_are_kept(read):
    counts = pd.DataFrame(np.random.default_rng(2).poisson(1, (60, 8)), columns=list("abcdefgh"))
    counts = counts.assign(york=0, york_city=0, york_times=0, rare=0, total=0).add_prefix("d", 0)
    counts.loc[:"d9", "york_city"] = range(10)
    counts.loc[:"d9", "york_times"] = range(10, 20)
    counts["york"] = counts["york_city"] + counts["york_times"]
    counts.loc["d3", ["rare", "total"]] = 1
    assert read("t.csv", format_table(counts, "rows")).shape == counts.shape


@pytest.mark.parametrize("separator", ["|", "; "])
def test_nested_ranks_count_each_read_once(read, separator):
    leaves = COUNTS.T.set_axis([f"k__A|p__{number % 2}|s__{number}" for number in range(9)])
    parents = {"k__A": leaves.sum() + 5, "k__A|p__0": leaves[::2].sum(), "k__A|p__1": leaves[1::2].sum()}
    frame = pd.concat([pd.DataFrame(parents).T, leaves]).rename(lambda name: name.replace("|", separator))
    corpus = read("t.tsv", frame.to_csv(sep="\t"))
    np.testing.assert_array_equal(corpus.counts.toarray(), np.c_[np.full(6, 5), COUNTS])

    frame.iloc[:3] = 2  # each read is at its lowest known rank only
    assert read("t.tsv", frame.to_csv(sep="\t")).num_tokens == frame.sum().sum()
