"""Text for the terminal. Answers go to standard output, and everything else to standard error."""

import io
import shutil
import sys
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TextIO

from ppl_hdp.report.cells import HEADINGS, format_cell, format_line
from ppl_hdp.report.files import flatten_index

if TYPE_CHECKING:
    import pandas as pd

_UNWRAPPED_WIDTH = 10_000
_MIN_WRAP_WIDTH = 24


def use_utf8() -> None:
    """Piped output would otherwise take the locale's encoding, which may not hold the user's terms."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)


def print_note(message: str) -> None:
    print(format_line(message), file=sys.stderr)


def print_paragraphs(text: str, stream: TextIO) -> None:
    for line in text.split("\n"):
        print(textwrap.fill(format_line(line), _get_width(stream), break_on_hyphens=False), file=stream)


def print_table(frame: pd.DataFrame, formats: Mapping[str, Any]) -> None:
    """Aligned columns. Nothing is truncated: in a narrow terminal only a last column of text wraps."""
    from rich.cells import cell_len

    columns = []
    for name, values in flatten_index(frame).items():
        cells = [
            format_line(HEADINGS.get(name, name)),
            *(format_cell(each, formats.get(name)) for each in values),
        ]
        width = max(map(cell_len, cells))
        justify = str.rjust if values.dtype.kind in "iuf" else str.ljust
        columns.append([justify(cell, width + len(cell) - cell_len(cell)) for cell in cells])
    for *first, last in zip(*columns, strict=True):
        start = "".join(cell + "  " for cell in first)
        width = _get_width(sys.stdout) - cell_len(start)
        lines = textwrap.wrap(last, width, break_long_words=False) if width >= _MIN_WRAP_WIDTH else [last]
        print((start + ("\n" + " " * cell_len(start)).join(lines)).rstrip())


def _get_width(stream: TextIO) -> int:
    return shutil.get_terminal_size().columns if stream.isatty() else _UNWRAPPED_WIDTH
