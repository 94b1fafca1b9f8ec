import re

import pytest

COUNTS = [[3, 0, 1200], [0, 5, 7], [2, 2, 0]]
ROWS = "s1,3,0,1200\ns2,0,5,7\ns3,2,2,0\n"
WIDE = "sample,apple,pêche,plum\n" + ROWS
LONG = "s1,apple,3\ns2,pêche,5\ns1,plum,1000\ns2,plum,7\ns3,apple,2\ns3,pêche,2\ns1,plum,200\n"

SAVED = {
    "plain": WIDE,
    "excel": "\ufeffsep=;\r\n" + WIDE.replace(",", ";").replace("\n", ";\r\n") + ";;;;\r\n",
    "bars": WIDE.replace(",", "|"),
    "aligned": WIDE.replace(",", "   "),
    "padded": WIDE.replace(",", " , "),
    "titles": "Fruit survey, spring\nExported:,2024-01-01\n\n" + WIDE,
    "padded titles": "Fruit survey,,,\n,,,\n,Hard,Soft,\n" + WIDE,
    "offset": ",,,,\n" + "".join(f",{line}\n" for line in WIDE.splitlines()),
    "blank lines": WIDE.replace("\n", "\n\n"),
    "footnote": WIDE + "\nSource: the orchard\n",
    "repeated header": WIDE.replace("s3", "sample,apple,pêche,plum\ns3"),
    "empty cells": WIDE.replace(",0", ","),
    "reals": WIDE.replace("1200", "1200.0").replace(",5", ",5.000"),
    "decimal commas": WIDE.replace(",", ";").replace("1200", "1.200,0"),
    "thousands": WIDE.replace("1200", '"1,200"'),
    "thin spaces": WIDE.replace("1200", "1\u202f200"),
    "decomposed": WIDE.replace("ê", "e\u0302").replace(",5", ",５"),
    "totals": "sample,apple,pêche,plum,Total\ns1,3,0,1200,1203\n"
    "s2,0,5,7,12\ns3,2,2,0,4\nTotal,5,7,1207,1219\n",
    "dates in words": "sample,day,apple,pêche,plum\n" + re.sub(r"(s\d)", r"\1,3 May 2024", ROWS),
    "pandas": ",apple,pêche,plum\n" + ROWS,
    "r": '"apple" "pêche" "plum"\n' + ROWS.replace(",", " "),
    "turned": ",s1,s2,s3\napple,3,0,2\npêche,0,5,2\nplum,1200,7,0\n",
    "numbered rows": ",taxon,s1,s2,s3\n0,apple,3,0,2\n1,pêche,0,5,2\n2,plum,1200,7,0\n",
    "biom": "# Constructed from biom file\n#OTU ID\ts1\ts2\ts3\ttaxonomy\n"
    "apple\t3.0\t0.0\t2.0\tk__A; p__B; c__C\n"
    "pêche\t0.0\t5.0\t2.0\tk__A; p__B; c__D\nplum\t1200.0\t7.0\t0.0\tk__A\n",
    "long": "doc_id,word,n\n" + LONG,
    "long without header": LONG,
    "long with a total": "Sample,Fruit,Count\n" + LONG + "Total,,1219\n",
    "long reordered": "n,term,document\n"
    + "".join(",".join(row.split(",")[::-1]) + "\n" for row in LONG.split()),
}


@pytest.mark.parametrize("name", ["table.csv", "table.txt"])
@pytest.mark.parametrize("spelling", SAVED)
def test_one_table_as_people_save_it(read, name, spelling):
    corpus = read(name, SAVED[spelling])
    assert corpus.counts.toarray().tolist() == COUNTS
    assert list(corpus.documents) == ["s1", "s2", "s3"] and list(corpus.terms) == ["apple", "pêche", "plum"]


@pytest.mark.parametrize(
    "text",
    [
        "3,0,1200\n0,5,7\n2,2,0\n",
        "0,1,2\n3,0,1200\n0,5,7\n2,2,0\n",
        ",0,1,2\n0,3,0,1200\n1,0,5,7\n2,2,2,0\n",
        "# a b c\n3.0e+00 0.0e+00 1.2e+03\n0.0e+00 5.0e+00 7.0e+00\n2.0e+00 2.0e+00 0.0e+00\n",
        "document,word,text\n3,0,1200\n0,5,7\n2,2,0\n",
        "town,1990,2000,2010\nA1,3,0,1200\nB2,0,5,7\nC3,2,2,0\n".replace("town", "city"),
        "id,a,b,c\n17,3,0,1200\n4,0,5,7\n99,2,2,0\n",
        "doc,term,count\n1,1,3\n2,2,5\n1,3,1200\n2,3,7\n3,1,2\n3,2,2\n",
        "title,a,b,c\nOf Mice and Men,3,0,1200\nWar and Peace,0,5,7\nOn the Road,2,2,0\n",
        "document,a,a,b\nd,3,0,1200\nd,0,5,7\nd,2,2,0\n",
        ROWS,
    ],
)
def test_tables_with_few_or_odd_labels(read, text):
    assert read("table.csv", text).counts.toarray().tolist() == COUNTS


def with_column(name, values):
    rows = [f"s{n},{value},{n % 3},{7 * n % 5}\n" for n, value in enumerate(values)]
    return f"sample,{name},a,b\n" + "".join(rows)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("when", [1990, 1994, 1990, 2001, 2010]),
        ("Age", [31, 45, 22, 60, 38]),
        ("precinct", [12, 3, 3, 7, 9]),
        ("nr", [1, 2, 3, 4, 5]),
        ("ph", [6.5, 7.1, 7, 6.9, 5.5]),
        ("tract", [48201, 48377, 48113, 48029, 48453]),
    ],
)
def test_a_column_that_may_not_be_counts_is_asked_about(read, name, values):
    with pytest.raises(ValueError, match=f"'{name}'.*--columns"):
        read("table.csv", with_column(name, values))
    for options in ({"columns": "A:b"}, {"columns": ["a", "b"]}, {"metadata_columns": name}):
        corpus = read("table.csv", with_column(name, values), **options)
        assert list(corpus.terms) == ["a", "b"] and list(corpus.metadata[name]) == values


@pytest.mark.parametrize(
    ("text", "flag", "options", "counts"),
    [
        (",ann,bob\nred,1,2\nblue,3,4\n", "--documents-in", {"documents_in": "columns"}, [[1, 3], [2, 4]]),
        ("doc;a;b\nd1;1.200;5\n", "--decimal", {"decimal": ","}, [[1200, 5]]),
        ("shop,5,9\nd1,1,2\n", "--header-row", {"header_row": 1, "documents_in": "rows"}, [[1, 2]]),
        ("x,y,z\np,u,1\np,v,2\nq,u,3\n", "--columns", {"columns": "y,x,z"}, [[1, 3], [2, 0]]),
    ],
)
def test_an_ambiguous_table_names_the_option_that_settles_it(read, text, flag, options, counts):
    with pytest.raises(ValueError, match=flag):
        read("table.csv", text)
    assert read("table.csv", text, **options).counts.toarray().tolist() == counts


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("s2,0,NA,7", "line 3, column 'pêche': 'NA' is not a count"),
        ("s2,0,five,7", "line 3, column 'pêche': 'five'"),
        ("s2,0,-5,7", "line 3, column 'pêche': .*negative"),
        ("s2,0,0.5,7", "line 3, column 'pêche': .*TF-IDF"),
        ("s2,0,7", "line 3, column 'plum': the row ends"),
        ("s2,0,5,7,1", "line 3 has 5 cells, but the header has 4"),
        ('"s2,0,5,7', "line 3: a quoted cell is never closed"),
    ],
)
def test_a_bad_row_is_named(read, row, words):
    with pytest.raises(ValueError, match=words):
        read("table.csv", WIDE.replace("s2,0,5,7", row))


def test_numeric_ids_are_labels_but_a_dominant_term_is_counted(read):
    corpus = read(
        "t.csv", "GEOID,a,b\n" + "".join(f"4820{7 * n % 10},{n % 3},{1500 + 9 * n}\n" for n in range(6))
    )
    assert list(corpus.terms) == ["a", "b"] and list(corpus.documents[:2]) == [48200, 48207]


def test_labels_and_metadata_of_rows(read):
    corpus = read("t.csv", "county,ward,dem,rep\nA,x,1,2\nA,y,3,4\nB,x,5,6\n")
    assert list(corpus.documents) == ["A x", "A y", "B x"] and list(corpus.metadata) == ["county", "ward"]
    assert list(read("t.csv", "sample,a,b\n007,1,2\n1.10,3,4\n1.1,0,1\n").documents) == ["007", "1.10", "1.1"]


def test_a_long_table_of_tokens_and_one_with_metadata(read):
    assert read("t.csv", "doc,word\nd1,a\nd1,a\nd2,b\n").counts.toarray().tolist() == [[2, 0], [0, 1]]
    corpus = read("t.csv", "doc,year,word,n,tfidf\nd1,1990,a,1,.5\nd1,1990,b,2,.1\nd2,1991,,,\n")
    assert list(corpus.lengths) == [3, 0] and corpus.metadata.to_dict("list") == {"year": [1990, 1991]}


def test_short_rows_cannot_claim_a_huge_table(read):
    with pytest.raises(ValueError, match="long"):
        read("t.csv", ",".join(f"w{n}" for n in range(5_000)) + "\n" + "1,1\n" * 50_000, header_row=1)
