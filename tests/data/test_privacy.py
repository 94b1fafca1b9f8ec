import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from ppl_hdp.data.privacy import is_private_column, redact_contacts, redact_labels, remove_personal_data


@pytest.mark.parametrize(
    ("contact", "placeholder"),
    [
        ("ann.o'neil+x@mail.example.org", "[e-mail]"),
        ("ann [at] example.org", "[e-mail]"),
        ("https://example.org/~ann", "[link]"),
        ("@ann_b", "[handle]"),
        ("221B Baker Street", "[address]"),
        *[
            (number, "[number]")
            for number in (
                "555-0100",
                "(212) 555-0100",
                "+44 (0)20 7946 0958",
                "06.12.34.56.78",
                "07700900123",
            )
        ],
    ],
)
def test_contact_details_are_replaced(contact, placeholder):
    assert redact_contacts(f"Reach me: {contact} today.") == f"Reach me: {placeholder} today."


def test_a_phone_number_truncated_by_the_excerpt_is_replaced():
    assert redact_contacts("call 212 555 …") == "call [number] …"


@pytest.mark.parametrize(
    "text",
    [
        "1914-1918",
        "2020-01-31 12:30",
        "31.01.2020",
        "$12,345,678.90",
        "3.14159265",
        "2 500 000",
        "5 @ 3",
        "1790 …",
    ],
)
def test_dates_and_amounts_are_kept(text):
    assert redact_contacts(f"in {text} so") == f"in {text} so"


def test_only_labels_with_contact_details_are_replaced():
    codes = pd.Index(["TCGA-02-0001-01", "10317.000001234", "SRR123456789", "123456789012", "2020-01-31"])
    assert redact_labels(codes).equals(codes)
    assert redact_labels(pd.Index(["a", "b@example.org", "c"])).tolist() == ["a", "document 1", "c"]
    assert redact_labels(pd.Index(["555-0100", "555-0101", "5550102"])).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("party", ["left", "right"] * 10, False),
        ("site_name", ["gut", "skin"] * 10, False),
        ("year", range(1990, 2010), False),
        ("age", range(20, 40), False),
        ("ph", np.linspace(5, 8, 20), False),
        ("date", pd.date_range("2020-01-01", periods=20), False),
        ("Q1", [f"Person {letter}" for letter in "abcdefghijklmnopqrst"], True),
        ("Q2", ["none"] * 17 + ["my boss Ann", "too cold", "ask Bob"], True),
        ("Q3", ["a@example.org", "b@example.org"] * 10, True),
        ("Q4", [2125550100, 2125550101] * 10, True),
        ("Q5", range(41_000, 41_020), True),
        ("RecipientLastName", ["Lee", "Roy"] * 10, True),
        ("date_of_birth", pd.date_range("1980-01-01", periods=20), True),
    ],
)
def test_private_columns_are_told_from_covariates(name, values, expected):
    assert is_private_column(name, pd.Series(values)) == expected


def test_personal_data_is_removed_and_listed():
    metadata = pd.DataFrame(
        {"phone": ["555-0100", "555-0101"], "salary": [41_000, 52_000], "year": [2001, 2002]},
        ["a@example.org", "b@example.org"],
    )
    corpus = ph.Corpus(
        [[1], [2]], metadata=metadata, excerpts=["call 555-0100", "no"], notes=["b@example.org"]
    )
    redacted, removed = remove_personal_data(corpus, keep=["salary"])
    assert redacted.metadata.to_dict() == {"salary": {0: 41_000, 1: 52_000}, "year": {0: 2001, 1: 2002}}
    assert (list(redacted.excerpts), redacted.notes) == (["call [number]", "no"], ("[e-mail]",))
    assert len(removed) == 3 and "'phone'" in removed[0]
    assert remove_personal_data(redacted, keep=["salary"])[1] == []
