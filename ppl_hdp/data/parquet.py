"""Tables as the bytes of a Parquet file, which keeps missing text, categories and time zones."""

import io
from collections.abc import Buffer

import pandas as pd


def encode_table(table: pd.DataFrame) -> bytes:
    """The columns, without the index. One that Parquet cannot restore, such as mixed types, becomes text."""
    columns = {name: _coerce_column(column) for name, column in table.reset_index(drop=True).items()}
    return pd.DataFrame(columns).to_parquet(index=False)


def decode_table(contents: Buffer) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(contents))


def _coerce_column(column: pd.Series) -> pd.Series:
    import pyarrow as pa

    try:
        decode_table(column.to_frame("column").to_parquet(index=False))
    except pa.ArrowException, TypeError, ValueError, OverflowError:
        texts = column.astype(object).map(_format_value, na_action="ignore")
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories = column.cat.categories.map(_format_value).unique()
            return texts.astype(pd.CategoricalDtype(categories, column.cat.ordered))
        return texts
    return column


def _format_value(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()
