"""Reading a table from any of the files that hold one."""

import io
import json
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.data.labels import is_default
from ppl_hdp.data.limits import check_cells
from ppl_hdp.data.options import Options
from ppl_hdp.data.readers.files import get_plain_name, open_text, translate_library_errors
from ppl_hdp.data.tables.cells import classify_cells, format_cell
from ppl_hdp.data.tables.delimited import read_delimited, read_text_blocks
from ppl_hdp.data.tables.excel import read_excel
from ppl_hdp.data.tables.table import Table, create_cell_encoder

EXCEL = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
ARROW = (".parquet", ".pq", ".feather")
JSON = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", *EXCEL, *OTHER_SPREADSHEETS, *ARROW, *JSON)


def read_table(path: Path, options: Options) -> Table:
    suffix = get_plain_name(path).suffix
    if suffix in OTHER_SPREADSHEETS:
        raise ValueError(f"{path.name}: {suffix} files are not read; save the sheet as .xlsx or .csv")
    if suffix in EXCEL:
        return read_excel(path, options)
    if suffix in JSON:
        return _read_json(path, options)
    if suffix in ARROW:
        with translate_library_errors(path, suffix[1:].title()):
            frame = pd.read_feather(path) if suffix == ".feather" else pd.read_parquet(path)
        if frame.index.name or not is_default(frame.index):
            frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
        return _convert_frame(frame, path.name, np.arange(1, len(frame) + 1), "row")
    return read_delimited(path, options)


def _read_json(path: Path, options: Options) -> Table:
    records = []
    lines = []
    line = 1
    unit = "line"
    with open_text(path, options.encoding) as file:
        first = next((text.strip() for text in iter(lambda: file.readline(4096), "") if text.strip()), "")
        file.seek(0)
        try:
            if first.startswith("[") or first == "{":
                document = json.load(file, strict=False)
                unit = "record"
                records = document if isinstance(document, list) else [document]
                lines = list(range(1, len(records) + 1))
            else:
                blocks = map(io.StringIO, read_text_blocks(file, path.name))
                for line, text in enumerate(chain.from_iterable(blocks), 1):
                    if text.strip() and not text.startswith(("#", "//", "```")):
                        records.append(json.loads(text.strip().rstrip(","), strict=False))
                        lines.append(line)
        except (json.JSONDecodeError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            reason = getattr(error, "msg", "nested too deeply")
            raise ValueError(f"{path.name}, line {line:,}: not JSON ({reason})") from None
    for index, (line, record) in enumerate(zip(lines, records, strict=True)):
        if not isinstance(record, str | dict):
            raise ValueError(f"{path.name}, {unit} {line:,}: expected an object with named fields")
        records[index] = {"text": record} if isinstance(record, str) else _flatten_record(record)
    cell_count = sum(map(len, records))
    check_cells(
        len(records) * len({name for record in records for name in record}) - cell_count,
        cell_count,
        path.name,
    )
    return _convert_frame(pd.DataFrame(records, dtype=object), path.name, np.array(lines), unit)


def _flatten_record(record: dict[str, Any]) -> dict[str, Any]:
    """One level of nesting, as in {"meta": {"year": 1990}}, becomes a column "meta.year"."""
    flat = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat.update({f"{name}.{inner}": item for inner, item in value.items()})
        else:
            flat[name] = value
    return flat


def _convert_frame(frame: pd.DataFrame, source: str, lines: np.ndarray, unit: str) -> Table:
    if frame.empty:
        raise ValueError(f"{source} is empty")
    encoder = create_cell_encoder()
    codes = np.empty(frame.shape, np.int32)
    for index, (_, column) in enumerate(frame.items()):
        is_mixed = column.dtype == object
        rows, values = pd.factorize(column.map(format_cell, na_action="ignore") if is_mixed else column)
        # In a typed column, a missing number is not a cell that someone left blank for zero.
        missing = encoder["NaN" if column.dtype.kind in "iuf" else ""]
        codes[:, index] = np.array([*(encoder[format_cell(value)] for value in values), missing])[rows]
    names = [str(name).strip() for name in frame.columns]
    return Table(source, names, codes, classify_cells(list(encoder), "."), lines, unit)
