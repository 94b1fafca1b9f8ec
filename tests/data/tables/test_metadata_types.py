import openpyxl
import pandas as pd
import pytest

import ppl_hdp as ph

AGES = [31, 45, 22, 60, 38, 27]
BODY = "".join(f"{age},{age % 5},the number {age} bus is always late at night\n" for age in AGES)


@pytest.mark.parametrize(
    "header",
    [
        'age,Q2,Q3\nYour age,Rate us,Tell us more about what you would change\n"{""ImportId"":""QID1""}",,\n',
        "age,Q2,Q3\nYour age,Rate us,What would you change?\n",
        "age,Q2,Q3\nResponse,Response,Open-Ended Response\n",
        "age,,Q3\n,Other,Open-Ended Response\n",
        "age,Q2,Q3\nint,int,string\n",
        "age,Q2,Q3\n(years),-,-\n",
        "age,Q2,Q3\n,-,\n",
        "age,Q2,Q3\nyears,stars,\n",
    ],
)
def test_extra_header_rows_are_not_documents(read, header):
    corpus = read("t.csv", header + BODY)
    assert corpus.metadata["age"].tolist() == AGES and "extra header" in corpus.notes[0]


@pytest.mark.parametrize("row", ["twenty,3,why?", "unknown,unknown,why?", "twenty,,too loud", ",,why?"])
def test_an_unusual_first_response_is_a_document(read, row):
    assert len(read("t.csv", f"age,Q2,Q3\n{row}\n{BODY}")) == 7


@pytest.mark.parametrize("name", ["sample-id", "#SampleID"])
def test_qiime_type_row(read, write, name):
    metadata = write("m.tsv", f"{name}\tdays\n#q2:types\tnumeric\ns2\t7\ns1\t0\n")
    corpus = read("c.csv", "sample,a,b\ns1,1,2\ns2,3,4\n", metadata=metadata)
    assert corpus.metadata.to_dict("list") == {"days": [0, 7]}


def read_column(read, values, name="when"):
    return read("t.csv", pd.DataFrame({name: values, "text": "red fish"}).to_csv(index=False)).metadata[name]


@pytest.mark.parametrize(
    ("date_format", "expected"),
    [
        ("%a %b %d %H:%M:%S +0000 %Y", "15:04:05"),
        ("%a, %d %b %Y %H:%M:%S GMT", "15:04:05"),
        ("%Y/%m/%d %I:%M:%S %p GMT+2", "13:04:05"),
        ("%m/%d/%Y %I:%M %p EST", "20:04:00"),
        ("%B %d, %Y at %I:%M %p", "15:04:00"),
        *((each, "") for each in ("%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y", "%d%b%Y", "%Y.%m.%d")),
        *((each, "") for each in ("%A, %B %dth, %Y", "%Y%m%d")),
        *((each, None) for each in ("%b %Y", "%Y-%m", "%m/%Y")),
    ],
)
def test_date_formats(read, date_format, expected):
    days = ["2023-11-05", "2024-02-20", "2024-03-04"]
    values = read_column(
        read, [pd.Timestamp(f"{day} 15:04:05").strftime(date_format) for day in days], "date"
    )
    assert values.tolist() == [
        pd.Timestamp(day[:7] if expected is None else f"{day} {expected}") for day in days
    ]


@pytest.mark.parametrize(
    "values",
    [
        ["01/02/23", "03/04/23"],
        ["13/02/2023", "02/13/2023"],
        ["1.2.10", "1.3.11"],
        ["2009-10", "2010-11"],
        ["May", "June"],
        ["MARCH1", "SEPT2"],
        [20231105, 20240220],
    ],
)
def test_values_that_may_not_be_dates_are_unchanged(read, values):
    assert read_column(read, values).tolist() == values


def test_merged_cells(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in [
        ["Fruit survey"],
        ["sample", "a", "b", "site"],
        ["s1", 1, 2, "north"],
        ["s2", 3, 0],
        ["s3", 0, 4, "south"],
    ]:
        sheet.append(row)
    sheet.merge_cells("A1:D1")
    sheet.merge_cells("D3:D4")
    workbook.save(tmp_path / "t.xlsx")
    corpus = ph.read_corpus(tmp_path / "t.xlsx")
    assert corpus.metadata["site"].tolist() == ["north", "north", "south"] and corpus.num_tokens == 10
