"""A corpus that every Python has: the docstrings of its standard library."""

import ast
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ppl_hdp.data.corpus import Corpus

AREAS = {
    "internet": "email http urllib ftplib imaplib poplib smtplib socket socketserver ssl ipaddress mailbox",
    "numbers": "_pydecimal fractions statistics random numbers calendar",
    "files": "os pathlib shutil tempfile tarfile zipfile gzip bz2 lzma _pyio",
    "concurrency": "asyncio concurrent threading queue subprocess selectors sched",
    "development": "unittest doctest pdb bdb inspect logging traceback typing importlib dis",
    "text": "difflib textwrap string re codecs json csv configparser html optparse",
    "graphics": "turtle tkinter",
}
_MIN_WORD_COUNT = 15  # words
_Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
_EXAMPLES = re.compile(r"^\s*(?:>>>|\.\.\.).*", re.MULTILINE)


def demo_texts() -> pd.DataFrame:
    """Collect the docstrings of the standard library.

    Returns
    -------
    DataFrame
        A row for each docstring, indexed by its qualified name, with `text`, `module`, `area` and `kind`.
    """
    library = Path(sysconfig.get_path("stdlib"))
    rows = {}
    for area, modules in AREAS.items():
        for module in modules.split():
            for path in [*library.glob(f"{module}.py"), *sorted((library / module).glob("**/*.py"))]:
                parts = path.relative_to(library).with_suffix("").parts
                if {"test", "tests", "tix"} & set(parts):
                    continue
                name = ".".join(part for part in parts if part != "__init__")
                for label, kind, text in _iterate_docstrings(ast.parse(path.read_bytes()), name):
                    if len(text.split()) >= _MIN_WORD_COUNT:
                        rows[label] = (text, module, area, kind)
    if not rows:
        raise ValueError(f"this Python has no sources of its standard library in {library}")
    return pd.DataFrame.from_dict(rows, orient="index", columns=["text", "module", "area", "kind"])


def demo_corpus() -> Corpus:
    """The docstrings as counts, with `module`, `area` and `kind` as metadata."""
    table = demo_texts()
    return Corpus.from_texts(table["text"], table, verbose=False)


def _iterate_docstrings(node: _Definition | ast.Module, name: str) -> Iterator[tuple[str, str, str]]:
    kind = {ast.Module: "module", ast.ClassDef: "class"}.get(type(node), "function")
    yield name, kind, _EXAMPLES.sub("", ast.get_docstring(node) or "")
    for child in node.body:
        if isinstance(child, _Definition):
            yield from _iterate_docstrings(child, f"{name}.{child.name}")
