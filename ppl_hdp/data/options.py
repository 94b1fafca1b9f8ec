"""The choices that `read_corpus` takes, and how messages name them."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ppl_hdp import checks

FORMATS = (
    "ldac",
    "uci",
    "mtx",
    "npz",
    "h5ad",
    "biom",
    "texts",
    "wide",
    "long",
    "lines",
    "mallet",
    "folder",
    "plink",
    "vcf",
    "structure",
)

Names = str | Sequence[str]


@dataclass(frozen=True)
class Options:
    """How to read a file. `read_corpus` describes each field."""

    format: str | None = None
    vocabulary: Any = None
    text_column: Names | None = None
    columns: Names | None = None
    metadata_columns: Names | None = None
    id_column: str | None = None
    documents_in: str | None = None
    totals: str | None = None
    fill_value: int | None = None
    sheet: str | int | None = None
    layer: str | None = None
    feature_type: str | None = None
    header_row: int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    ploidy: int | None = None
    leading_columns: int | None = None
    missing: str | int | None = None
    known_terms: Any = None  # of the fit that the file is new data for

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise ValueError(
                f"{format_option('format')} must be one of {', '.join(FORMATS)}, not {self.format!r}"
            )
        if self.documents_in not in (None, "rows", "columns"):
            raise ValueError(
                f"{format_option('documents_in')} must be rows or columns, not {self.documents_in!r}"
            )
        if self.totals not in (None, "drop", "keep"):
            raise ValueError(f"{format_option('totals')} must be drop or keep, not {self.totals!r}")
        if self.fill_value is not None:
            validate_integer("fill_value", self.fill_value, 0, 2**31)
        if self.header_row is not None:
            validate_integer("header_row", self.header_row, minimum=0)
        if self.ploidy is not None:
            validate_integer("ploidy", self.ploidy)
        if self.leading_columns is not None:
            validate_integer("leading_columns", self.leading_columns, minimum=0)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"{format_option('decimal')} must be '.' or ',', not {self.decimal!r}")
        try:
            "".encode(self.encoding)
        except LookupError as error:
            raise ValueError(
                f"{format_option('encoding')}: {self.encoding!r} is not a known encoding"
            ) from error


def format_option(name: str, value: str | int | None = None) -> str:
    """An option as Python and the shell spell it."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"{name}= ({flag})"
    return f"{name}={value!r} ({flag} {shlex.quote(str(value))})"


def validate_integer(name: str, value: Any, minimum: int = 1, maximum: int | None = None) -> int:
    """`value` as an int, or a ValueError that names the option."""
    return checks.validate_integer(format_option(name), value, minimum, maximum)


def format_names(names: Iterable[Any], limit: int = 6) -> str:
    """The first few names, quoted, for a one-line message."""
    first = list(islice(names, limit + 1))
    return ", ".join(
        [*(quote_value(name) for name in first[:limit]), *(["..."] if len(first) > limit else [])]
    )


def quote_value(value: Any) -> str:
    """A piece of the user's data, cut to fit a one-line message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:37] + "...")
