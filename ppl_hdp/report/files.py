"""Text and table files, written atomically and with spreadsheet formulas escaped."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_hdp.files import PathLike, write_atomically

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def write_text(text: str, path: PathLike) -> Path:
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace", newline="")
    return Path(path)


def format_table(table: pd.DataFrame, file_format: str, float_format: str | None = None) -> str:
    """A table as "csv", "tsv" or "json" (a list of records)."""
    table = flatten_index(table)
    if file_format == "json":
        records = table.to_json(orient="records", double_precision=15, date_format="iso")  # NaN becomes null
        return json.dumps(json.loads(records), ensure_ascii=False, indent=1) + "\n"
    for index, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(index, table.iloc[:, index].astype(object).map(_escape_formula))
    return table.rename(columns=_escape_formula).to_csv(
        index=False, sep="\t" if file_format == "tsv" else ",", lineterminator="\n", float_format=float_format
    )


def flatten_index(table: pd.DataFrame) -> pd.DataFrame:
    """A copy whose index, unless it only numbers the rows, has become columns."""
    is_default_index = table.index.names == [None] and table.index.dtype.kind in "iu"
    return table.reset_index(drop=is_default_index, allow_duplicates=True)


def _escape_formula(value: Any) -> Any:
    """Spreadsheets run a cell such as =1+1 as a formula, but show '=1+1 as text."""
    if not isinstance(value, str):
        return value
    text = re.sub(r"\r\n?", "\n", value)  # the writer would leave a lone carriage return unquoted
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
