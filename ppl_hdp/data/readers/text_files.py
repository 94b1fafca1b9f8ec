"""Plain text: a document a line, or a document a file."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ppl_hdp.data.corpus import Corpus, TextCounter
from ppl_hdp.data.options import Options, format_names, format_option
from ppl_hdp.data.readers.files import EncodingError, get_plain_name, read_lines, read_text

_TEXT_SUFFIXES = (".txt", ".text", ".md", ".rst", "")


class DirectoryListing(NamedTuple):
    texts: list[Path]
    others: list[Path]


def read_text_lines(
    path: Path, options: Options, count: TextCounter, metadata_row_count: int | None
) -> Corpus:
    """Blank lines are skipped, unless the metadata has rows for them."""
    lines = read_lines(path, options.encoding)
    if "" not in lines or metadata_row_count == len(lines):
        return count(lines, None)
    texts = [line for line in lines if line]
    numbers = pd.DataFrame(index=[f"line {number}" for number, line in enumerate(lines, 1) if line])
    corpus = count(texts, numbers)
    note = f"Skipped blank lines ({len(lines) - len(texts):,}), so documents are labelled by their lines."
    return corpus.replace(notes=[note, *corpus.notes])


def read_mallet(path: Path, options: Options, count: TextCounter) -> Corpus:
    """MALLET's import format: on each line a name, a label and the text."""
    rows = [[*line.split(None, 2), "", ""][:3] for line in read_lines(path, options.encoding) if line]
    table = pd.DataFrame(rows, columns=["name", "label", "text"]).set_index("name")
    corpus = count(table["text"].tolist(), table[["label"]])
    option = format_option("format", "lines")
    note = f"Read each line as MALLET's name, label and text; {option} reads it all as text."
    return corpus.replace(notes=[note, *corpus.notes])


def list_files(directory: Path) -> DirectoryListing:
    """The files at any depth, in natural order (2 before 10), without hidden ones."""
    listing = DirectoryListing([], [])
    for path in sorted(directory.rglob("*"), key=_get_natural_sort_key):
        parts = path.relative_to(directory).parts
        if path.is_file() and not any(part.startswith((".", "~$", "__MACOSX")) for part in parts):
            name = get_plain_name(path)
            is_documentation = len(parts) == 1 and name.stem in ("readme", "license", "licence")
            is_text = (name.suffix in _TEXT_SUFFIXES or name.suffix[1:].isdigit()) and not is_documentation
            (listing.texts if is_text else listing.others).append(path)
    return listing


def read_text_directory(directory: Path, options: Options, count: TextCounter) -> Corpus:
    """Documents are labelled by their paths; their subdirectories, if any, become the metadata `folder`."""
    paths, others = list_files(directory)
    if not paths:
        raise ValueError(
            f"{directory} holds no text files"
            + (f", only {format_names(path.name for path in others)}" if others else "")
        )
    names = [path.relative_to(directory) for path in paths]
    metadata = pd.DataFrame(index=[name.as_posix() for name in names])
    if len({name.parent for name in names}) > 1:
        metadata["folder"] = [name.parent.as_posix() for name in names]

    corpus = count(_read_texts(paths, directory, options.encoding), metadata)
    if not others:
        return corpus
    return corpus.replace(
        notes=[f"Files not read as texts: {format_names(path.name for path in others)}.", *corpus.notes]
    )


def _read_texts(paths: list[Path], directory: Path, encoding: str) -> list[str]:
    texts = []
    undecodable = []
    for path in paths:
        try:
            texts.append(read_text(path, encoding))
        except EncodingError:
            undecodable.append(path.relative_to(directory).as_posix())
    if undecodable:
        advice = (
            f"name their encoding with {format_option('encoding')}, such as cp1252"
            if all(map(str.isascii, texts))
            else f"save them as {encoding}, which the other files are"  # another encoding would garble those
        )
        raise ValueError(f"files that are not {encoding} text: {format_names(undecodable)}; {advice}")
    return texts


def _get_natural_sort_key(path: Path) -> list[int | str]:
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.as_posix()))
    ]
