"""The file of `--keywords`."""

import json
import re
from pathlib import Path

from ppl_hdp.data.readers.files import read_text

_SEPARATORS = re.compile("[,;\t\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}]")


def read_keywords(path: Path, encoding: str) -> object:
    """A JSON object, or lines of "name: term, term". Lines with the same name add up."""
    text = read_text(path, encoding)
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"cannot read {path.name} as JSON: {error}") from error
    keywords: dict[str, list[str]] = {}
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        name, colon, terms = line.partition(":")
        if not colon:
            raise ValueError(f"line {line_number} of {path.name} must be like 'sport: match, coach'")
        keywords.setdefault(name.strip(), []).extend(filter(None, map(str.strip, _SEPARATORS.split(terms))))
    return keywords
