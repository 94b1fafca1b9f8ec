"""Dates in metadata, when one format fits a whole column."""

import calendar
import re
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

# The parser accepts nearly anything ("3", "May", "1st"), so these patterns decide what is a date.
_US_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE = rf"(?: ?(?:Z|UTC|GMT|{'|'.join(_US_ZONES)}))?(?: ?[-+][\d:]+)?"
_TIME = rf"(?:(?:T|,? |, at | at )\d\d?:\d\d[\d:.]*(?:\s?[AP]M)?{_ZONE})?"
_MONTH = rf"(?:{'|'.join([*calendar.month_name[1:], *calendar.month_abbr[1:], 'Sept'])})\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{_TIME}", re.IGNORECASE)
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d){_TIME}", re.IGNORECASE)
_MONTH_ONLY = re.compile(r"(?:19|20)\d\d[-/]\d\d|\d\d?/(?:19|20)\d\d")
_NAMED_MONTH = re.compile(
    rf"(?:[a-z]{{3,9}},? )??(?:(?:{_DAY}[ /-]?)?{_MONTH}|{_MONTH} +{_DAY}{_TIME}),?[ /-]?\d{{4}}{_TIME}"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d{_TIME}",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"(?:1[5-9]|20)\d{6}")
_DATE_NAME = re.compile(r"(?i)dat(?:e|um)|day|fecha|time|created|published|^dt$")
_TWITTER_FORMAT = "%a %b %d %H:%M:%S %z %Y"


class ParsedDates(NamedTuple):
    dates: pd.DatetimeIndex | None = None
    note: str | None = None


def parse_dates(texts: np.ndarray, name: str) -> ParsedDates:
    """The distinct `texts` of the column `name` as dates (in UTC if they have a zone), if all are dates."""
    if not len(texts):
        return ParsedDates()
    if all(map(_YEAR_LAST.fullmatch, texts)):
        return _parse_year_last(texts)
    if all(map(_MONTH_ONLY.fullmatch, texts)):
        is_season = all(text[-2:] == f"{int(text[2:4]) + 1:02}" for text in texts if text[:4].isdigit())
        return ParsedDates(None if is_season and texts[0][:4].isdigit() else _convert_dates(texts))
    if _DATE_NAME.search(name) and all(map(_COMPACT.fullmatch, texts)):
        return ParsedDates(_convert_dates(texts, ["%Y%m%d"]))
    if all(_YEAR_FIRST.fullmatch(text) or _NAMED_MONTH.fullmatch(text) for text in texts):
        return ParsedDates(_convert_dates(texts))
    return ParsedDates()


def _parse_year_last(texts: np.ndarray) -> ParsedDates:
    fields = pd.Series(texts).str.extract(_YEAR_LAST)
    first, second = (fields[index].astype(int) for index in (0, 2))
    has_dots = fields[1][0] == "."  # only ever written day first
    has_short_year = (fields[3].str.len() == 2).any()
    if has_dots and has_short_year and (fields[0] + fields[2]).str.len().min() < 4:
        return ParsedDates()  # version numbers
    day_first = has_dots or first.max() > 12
    if day_first and second.max() > 12:
        return ParsedDates()
    if not day_first and second.max() <= 12 and (first != second).any():
        note = f"is kept as text, since {texts[0]} may be day first or month first; write dates as 2024-01-31"
        return ParsedDates(None, note)
    dates = _convert_dates(texts, day_first=day_first)
    if dates is not None and has_short_year:
        return ParsedDates(dates, f"has two-digit years: {texts[0]} is read as {dates[0].date()}")
    return ParsedDates(dates)


def _convert_dates(
    texts: np.ndarray, formats: list[str] | None = None, day_first: bool = False
) -> pd.DatetimeIndex | None:
    values = pd.Index(texts, dtype=str).str.replace(r",? at |\s", " ", regex=True)
    # The parser gives "GMT+2" its POSIX meaning, UTC-2, and does not know the names of zones.
    values = values.str.replace(r"(?:GMT|UTC) ?([-+])", r"\1", regex=True)
    for zone, offset in _US_ZONES.items():
        values = values.str.replace(zone, f"{offset:03}00")
    with warnings.catch_warnings(action="ignore"):
        if formats is None:  # a fixed format is far faster than "mixed"
            guess = guess_datetime_format(values[0], dayfirst=day_first) or _TWITTER_FORMAT
            formats = ["ISO8601"] * values[0][:4].isdigit() + [guess] * ("%Y" in guess) + ["mixed"]
        for date_format in formats:
            with suppress(ValueError, OverflowError):
                dates = pd.to_datetime(values, format=date_format, dayfirst=day_first, utc=True)
                return dates.tz_localize(None)
    return None
