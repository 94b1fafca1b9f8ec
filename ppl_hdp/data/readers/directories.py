"""Detecting whether a directory holds one corpus with its companion files, or many texts."""

from contextlib import suppress
from pathlib import Path

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.joins import match_rows
from ppl_hdp.data.options import Options, format_names
from ppl_hdp.data.readers.files import get_plain_name, list_visible_files
from ppl_hdp.data.readers.formats import detect_format
from ppl_hdp.data.readers.matrices import MATRIX_READERS
from ppl_hdp.data.readers.metadata import read_metadata
from ppl_hdp.data.readers.sidecars import is_label_file
from ppl_hdp.data.readers.text_files import list_files
from ppl_hdp.data.tables.sources import TABLE_SUFFIXES

_MAX_INSPECTED_FILES = 12  # with more text files than this, none is opened to detect its format
_MAX_COMPANION_SIZE = 1 << 26  # bytes


def find_corpus_file(directory: Path, options: Options) -> Path | None:
    """The file that holds the directory's corpus, or None if the directory is one of texts."""
    texts, others = list_files(directory)
    formats = {}
    for path in others + texts * (len(texts) <= _MAX_INSPECTED_FILES):
        if (path in texts or path.parent == directory or "matrix" in path.name) and not is_label_file(path):
            with suppress(ValueError):  # a file that is not text is not the corpus
                formats[path] = detect_format(path, options)
    candidates = [path for path, kind in formats.items() if kind in MATRIX_READERS]
    if not candidates and len(texts) < 2:
        candidates = [path for path, kind in formats.items() if kind == "table"] or texts
    if len(candidates) > 1:
        raise ValueError(
            f"{directory} holds several data files: "
            f"choose one of {format_names(path.relative_to(directory) for path in candidates)}"
        )
    return candidates[0] if candidates else None


def join_companion_tables(corpus: Corpus, directory: Path, source: Path, encoding: str) -> Corpus:
    """Add the metadata of the directory's tables that have a row for every document's label."""
    if corpus.documents.dtype.kind == "i":
        return corpus
    for path in list_visible_files(directory):
        if (
            path == source
            or get_plain_name(path).suffix not in TABLE_SUFFIXES
            or is_label_file(path)
            or path.stat().st_size > _MAX_COMPANION_SIZE
        ):
            continue
        with suppress(ValueError):  # the table was not requested, so it may be unrelated
            frame = read_metadata(path, encoding)
            match = match_rows(corpus.metadata[[]], frame)
            if match is not None and (match.rows >= 0).all():
                corpus = corpus.with_metadata(frame)
                corpus = corpus.replace(notes=[*corpus.notes, f"Took metadata from {path.name}."])
    return corpus
