"""Classifying and parsing the distinct cells of a table."""

import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime, time
from typing import NamedTuple

import numpy as np

from ppl_hdp.data.text.words import normalize_unicode

EMPTY, MISSING, NUMBER, WORD, PROSE = range(5)
MAX_CELL_LENGTH = 1 << 28  # characters

_MISSING = {"na", "n/a", "nan", "null", "none", "<na>", "nat", "-", "–", "—", "."}
_MISSING |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}  # a spreadsheet's errors
_NUMERIC = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\u2019 ]*(?:[eE][-+]?\d+)?", re.ASCII)
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{group}'\u2019 ]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, group in (".,", ",.")
}
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SUPPRESSED = re.compile(r"(?i)[<≤]=? ?\d+|[*#†]+|\.\.+|[(\[][a-z][)\]]|suppressed|redacted|withheld")
_UNSPACED_PROSE = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{6}")


class DistinctCells(NamedTuple):
    """Parallel arrays over the distinct cells, so that a value is examined once however often it occurs."""

    text: np.ndarray
    kind: np.ndarray
    number: np.ndarray  # NaN unless the kind is NUMBER
    ambiguous: np.ndarray  # such as 1.234, where nothing in the table tells decimals from thousands


def classify_cells(raw: list[str], decimal: str | None, separator: str | None = None) -> DistinctCells:
    texts = list(map(normalize_cell, raw))
    kinds = np.fromiter(map(classify_cell, texts), np.uint8, len(texts))
    numbers = np.full(len(texts), np.nan)
    ambiguous = np.zeros(len(texts), bool)
    indices = np.flatnonzero(kinds == NUMBER).tolist()
    punctuated = {
        index: texts[index].replace("\u2212", "-") for index in indices if not texts[index].isdigit()
    }
    numbers[indices] = [np.nan if index in punctuated else float(texts[index]) for index in indices]
    decimal = decimal or _infer_decimal_mark(punctuated.values())
    for index, text in punctuated.items():
        numbers[index] = _parse_number(text, decimal or ".")
        if decimal is None and _AMBIGUOUS_NUMBER.fullmatch(text):
            ambiguous[index] = "." in text or separator == ";"
    kinds[(kinds == NUMBER) & np.isnan(numbers)] = WORD
    return DistinctCells(np.array(texts, dtype=object), kinds, numbers, ambiguous)


def format_cell(value: object) -> str:
    """A typed value as it would be written in a CSV file."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | np.ndarray):
        return " ".join(map(str, value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def normalize_cell(text: str) -> str:
    """Without padding, and with one spelling of each accent and digit."""
    if text.isascii():
        return text.strip()
    text = normalize_unicode("NFC", text.encode(errors="replace").decode()).strip().lstrip("\ufeff")
    if len(text) < 40 and _NUMERIC.fullmatch(plain := unicodedata.normalize("NFKC", text)):
        return text if any(unicodedata.category(char) == "No" for char in text) else plain  # 2² is not 22
    return text


def classify_cell(text: str) -> int:
    """The kind of a stripped cell. NUMBER means only that it is formatted like one."""
    if not text:
        return EMPTY
    if len(text) < 40:
        is_ascii = text.isascii()
        if (is_ascii and text.isdigit()) or (not text[0].isalpha() and _NUMERIC.fullmatch(text)):
            return NUMBER
        if text.lower() in _MISSING:
            return MISSING
        if is_ascii and text.isalnum():
            return WORD
    start = text[:200]
    is_prose = len(start.split(None, 2)) == 3 or (not start.isascii() and _UNSPACED_PROSE.search(start))
    return PROSE if is_prose else WORD


def is_suppressed(text: str) -> bool:
    """Whether a cell stands for a count that was withheld, such as "<5", "*" or "(D)"."""
    return _SUPPRESSED.fullmatch(text) is not None


def _infer_decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark, if some numbers can be read with only one of the two, and all agree."""
    marks: set[str] = set()
    for text in texts:
        valid = [mark for mark in ".," if not math.isnan(_parse_number(text, mark))]
        marks.update(valid if len(valid) == 1 else ())
    return marks.pop() if len(marks) == 1 else None


def _parse_number(text: str, decimal: str) -> float:
    group = "," if decimal == "." else "."
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(f"[{group}'\u2019 ]", "", text)
    try:
        return np.nan if group in text else float(text.replace(",", "."))
    except ValueError:
        return np.nan
