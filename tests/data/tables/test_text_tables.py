import pandas as pd
import pytest

import ppl_hdp as ph

TEXTS = ['"Red" fish, blue fish; café', "", "Old cats\nchase new mice today"]
FRAME = pd.DataFrame(
    {
        "id": [7, 8, 9],
        "author": ["Zoë", "NA", "Zoë"],
        "day": pd.to_datetime(["2024-01-15", "2024-02-20", "2024-03-01"]),
        "score": [1.5, None, 2.0],
        "remark": TEXTS,
    }
)
WRITERS = {
    "t.csv": lambda path: FRAME.to_csv(path, index=False),
    "t.CSV": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "t.tsv.gz": lambda path: FRAME.to_csv(path, index=False, sep="\t", date_format="%m/%d/%Y"),
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "t.parquet": lambda path: FRAME.set_index("id").to_parquet(path),
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.json": lambda path: FRAME.to_json(path, orient="records", indent=1, date_format="iso"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_table_gives_the_same_texts_and_metadata(tmp_path, name):
    WRITERS[name](tmp_path / name)
    corpus = ph.read_corpus(tmp_path / name)
    assert list(corpus.excerpts) == TEXTS and list(corpus.lengths) == [5, 0, 6]
    assert list(corpus.documents) == [7, 8, 9]
    expected = FRAME.drop(columns="remark")
    assert corpus.metadata.fillna({"score": 0}).to_dict("list") == expected.fillna({"score": 0}).to_dict(
        "list"
    )


@pytest.mark.parametrize(
    ("name", "text", "texts"),
    [
        ("t.csv", 'text\nred, green\n""\n \n"blue, pink"\n', ["red, green", "", "blue, pink"]),
        ("t.csv", "Survey\n\nComment\nred fish\nblue fish\n", ["red fish", "blue fish"]),
        (
            "t.csv",
            "id;Text\n1;red, green, blue\n2;one, two, three\n",
            ["red, green, blue", "one, two, three"],
        ),
        ("t.csv", 'id,text\n1,a 5" nail\n2,"red" fish\n', ['a 5" nail', "red fish"]),
        ("t.tsv", 'id\ttext\n1\t"red fish\n2\tblue fish\n', ['"red fish', "blue fish"]),
        ("t.csv", "Report, draft\nid,text\n1,red\n2,blue\n", ["red", "blue"]),
        ("t.csv", "text,likes,shares,replies\nred,1,2,3\nblue,4,5,6\n", ["red", "blue"]),
        ("t.csv", "id,text\n1,red\n2,NA\nTotal,\n", ["red", ""]),
        ("t.txt", "ham\tsee you at six in town\nham\tcall me\n", ["see you at six in town", "call me"]),
        ("t.jsonl", '{"tokens": ["red", "fish"]}\n\n{"tokens": null}\n', ["red fish", ""]),
    ],
)
def test_texts_as_people_type_them(read, name, text, texts):
    assert list(read(name, text).excerpts) == texts


def test_a_text_longer_than_the_csv_modules_limit(read):
    assert read("t.csv", "id,text\n1," + "fish " * 300_000 + "\n2,cat\n").lengths.tolist() == [300_000, 1]


def test_rival_columns_of_text_are_asked_about(read):
    text = "ask,reply\nwhere are the red fish,fish swim in the sea\n"
    with pytest.raises(ValueError, match=r"'ask', 'reply'.*--text-column"):
        read("t.csv", text)
    assert list(read("t.csv", text, text_column="Reply").metadata) == ["ask"]
    assert read("t.csv", text, text_column="ask,reply").to_frame().loc[0, "fish"] == 2


def test_metadata_that_is_not_what_it_seems_stays_text(read):
    corpus = read("t.csv", "zip,day,text\n01234,01/02/2024,red\n90210,03/04/2024,blue\n")
    assert corpus.metadata.loc[0].tolist() == ["01234", "01/02/2024"] and "day first" in corpus.notes[0]


def test_an_unquoted_separator_never_shifts_a_row(read):
    with pytest.raises(ValueError, match="line 4 has 3 cells"):
        read("t.csv", 'text,year\n"red\nfish",1990\nblue, green,1991\nold,1992\n')


def test_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["made in spring"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="First")
    assert len(ph.read_corpus(path)) == 3
    with pd.ExcelWriter(path, mode="a") as book:
        FRAME[:1].to_excel(book, sheet_name="Second")
    with pytest.raises(ValueError, match=r"'First', 'Second'.*--sheet"):
        ph.read_corpus(path)
    assert len(ph.read_corpus(path, sheet="second")) == 1


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("t.jsonl", '{"text": "red"}\n\n{"text": \n', "line 3: not JSON"),
        ("t.xlsx", "text", "cannot read t.xlsx"),
        ("t.parquet", "text", "cannot read t.parquet"),
        ("t.xls", "text", "save the sheet as"),
        ("t.csv", "id,text\n", "no rows"),
        ("t.csv", "\n", "empty"),
    ],
)
def test_broken_files(read, name, text, words):
    with pytest.raises(ValueError, match=words):
        read(name, text)
