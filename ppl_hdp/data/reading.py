"""`read_corpus`, the entry point for every file format."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.options import Names, Options, format_option
from ppl_hdp.data.readers.directories import find_corpus_file, join_companion_tables
from ppl_hdp.data.readers.formats import detect_format
from ppl_hdp.data.readers.matrices import MATRIX_READERS
from ppl_hdp.data.readers.metadata import read_metadata
from ppl_hdp.data.readers.saved import is_saved_corpus
from ppl_hdp.data.readers.text_files import read_mallet, read_text_directory, read_text_lines
from ppl_hdp.data.tables.layouts import convert_table
from ppl_hdp.data.tables.sources import read_table
from ppl_hdp.data.text.settings import Tokenizer
from ppl_hdp.data.text.vectorization import MAX_TERMS, vectorize_texts
from ppl_hdp.data.vocabulary import align_to_vocabulary

_TEXT_DEFAULTS = vectorize_texts.__kwdefaults__ or {}


def read_corpus(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    vocabulary: Any = None,
    metadata: Any = None,
    text_column: Names | None = None,
    columns: Names | None = None,
    metadata_columns: Names | None = None,
    id_column: str | None = None,
    documents_in: str | None = None,
    totals: str | None = None,
    fill_value: int | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    feature_type: str | None = None,
    header_row: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    ploidy: int | None = None,
    leading_columns: int | None = None,
    missing: str | int | None = None,
    stop_words: str | Sequence[str] | None = "auto",
    min_documents: int | None = None,
    max_share: float | None = None,
    max_terms: int | None = MAX_TERMS,
    ngrams: int = 1,
    collocations: bool = False,
    stem: bool | str = False,
    lowercase: bool = True,
    tokenizer: Tokenizer | None = None,
    like: Corpus | None = None,
    verbose: bool = True,
) -> Corpus:
    """Read texts or counts from a file or directory. Where it is ambiguous, a ValueError names the choice.

    Parameters
    ----------
    path : str or path
        LDA-C, UCI, Matrix Market, .npz, AnnData or BIOM; a table (CSV, TSV, Excel, Parquet, JSON Lines) of
        texts or counts; a document a line; a 10x directory, one of text files, or one that `Corpus.save`
        wrote; genotypes as PLINK .bed, VCF or STRUCTURE. Text may be compressed.
    format : str, optional
        ldac, uci, mtx, npz, h5ad, biom, texts, wide, long, lines, mallet, folder, plink, vcf or structure.
        Default: detected.
    vocabulary : path, list or mapping, optional
        A matrix's terms, as a file or a list. Default: the file beside it, else numbers.
    metadata : path or DataFrame, optional
        A table or its file, joined by the documents' labels, else row for row.
    text_column : str or list of str, optional
        The column of texts, or several to be joined. The others become metadata.
    columns : str or list of str, optional
        A wide table's counts ("a,b,c" or "first:last"), or a long table's document, term and count.
    metadata_columns : str or list of str, optional
        Numeric columns of a wide table that are not counts.
    id_column : str, optional
        The column that labels the rows.
    documents_in : {"rows", "columns"}, optional
        The axis of a table or matrix that holds the documents. Default: inferred from the labels.
    totals : {"drop", "keep"}, optional
        "drop" or "keep" a table's totals. Default: drop the certain ones, and ask about the rest.
    fill_value : int, optional
        The count of a table's missing and suppressed cells, such as NA or <5. Default: an error.
    sheet : str, optional
        The Excel sheet.
    layer : str, optional
        The AnnData layer (or "raw"), or the array in an .npz file.
    feature_type : str, optional
        The 10x features to keep, or "all". Default: "Gene Expression".
    header_row : int, optional
        The header's line, from 1; 0 if there is none.
    separator : str, optional
        The character between cells. Default: detected.
    decimal : {".", ","}, optional
        "." or ",", where numbers such as 1.234 leave it open.
    encoding : str
        The encoding of text files that have no byte-order mark.
    ploidy, leading_columns : int, optional
        A STRUCTURE file's allele copies a locus, and its columns before the first locus. Default: inferred.
    missing : str or int, optional
        A STRUCTURE file's value for a missing allele. Default: -9, -1, NA, ? and ".".
    stop_words : str, path, list of str or None
        "auto" (the languages of the texts), a language, "none", a file, or a list of words and those names.
    min_documents : int, optional
        Drop terms in fewer texts. Default: 1 to 5, as the corpus grows.
    max_share : float, optional
        Drop terms in a larger share of the texts. Default: a half, or more for long texts.
    max_terms : int or None
        Keep only the commonest terms.
    ngrams : int
        Also count runs of up to this many words.
    collocations : bool
        Join phrases whose words occur together far more often than by chance.
    stem : bool or str
        Merge inflected forms under their commonest spelling, in the stop words' language or the one named.
    lowercase : bool
        Ignore case.
    tokenizer : callable, optional
        Your own function from a text to its tokens.
    like : Corpus, optional
        Read new documents as this corpus was read, onto its terms. Unknown terms are left out.
    verbose : bool
        Print what was chosen, skipped or removed. It is also kept in `corpus.notes`.

    Returns
    -------
    Corpus
    """
    arguments: dict[str, Any] = dict(locals(), known_terms=None if like is None else like.terms)
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"read_corpus takes a path, not a {type(path).__name__}; `fit` takes data in memory")
    options = Options(**{name: arguments[name] for name in Options.__dataclass_fields__})
    text_options = {name: arguments[name] for name in _TEXT_DEFAULTS}
    count_new = partial(Corpus.from_texts, verbose=False, **text_options)
    count = count_new if like is None else partial(_count_like_corpus, like)
    source = Path(path).expanduser()
    if not os.path.exists(source):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise ValueError(f"there is no file or directory {os.fspath(path)[:300]!r}")
    if not (source.is_file() or source.is_dir()):
        raise ValueError(f"{source} can be read only once; save what it gives to a file first")
    metadata_table = None if metadata is None else read_metadata(metadata, encoding)

    saved = is_saved_corpus(source)
    directory = source if source.is_dir() and not saved else None
    if directory is not None and format != "folder":
        source = find_corpus_file(directory, options) or directory
    kind = "saved" if saved else "folder" if source.is_dir() else format or detect_format(source, options)
    if kind in MATRIX_READERS:
        corpus = Corpus(MATRIX_READERS[kind](source, options), allow_empty=True)
    elif kind == "folder":
        corpus = read_text_directory(source, options, count)
    elif kind == "mallet":
        corpus = read_mallet(source, options, count)
    elif kind == "lines":
        corpus = read_text_lines(
            source, options, count, None if metadata_table is None else len(metadata_table)
        )
    else:
        table = read_table(source, options)
        corpus = convert_table(table, options, count)
        corpus = corpus.replace(notes=[*table.notes, *corpus.notes])
    _check_unused_options(kind, corpus, source, options, text_options)

    if like is not None:
        known = align_to_vocabulary(corpus, like.terms, like.text_settings, like.loci)
        corpus = known.replace(notes=[*corpus.notes, *known.notes])
    elif corpus.is_empty:
        raise ValueError(f"nothing is counted in {source.name}: all its counts are zero")

    if metadata_table is not None:
        corpus = corpus.replace(notes=[*corpus.notes, *metadata_table.attrs.pop("notes", ())])
        corpus = corpus.with_metadata(metadata_table)
    elif directory is not None or kind == "mtx":
        corpus = join_companion_tables(corpus, directory or source.parent, source, encoding)
    if verbose:
        corpus.print_notes()
    return corpus


def _count_like_corpus(like: Corpus, texts: Iterable[str], metadata: Any) -> Corpus:
    counted = align_to_vocabulary(list(texts), like.terms, like.text_settings)
    return counted.replace(documents=None, metadata=metadata)


def _check_unused_options(
    kind: str, corpus: Corpus, source: Path, options: Options, text: dict[str, Any]
) -> None:
    """Refuse options that had no effect, which would otherwise be ignored silently."""
    unused = []
    if corpus.text_settings is None or kind == "saved" or options.known_terms is not None:
        unused += [
            name
            for name, default in _TEXT_DEFAULTS.items()
            if not isinstance(text[name], type(default)) or text[name] not in (default, "english")
        ]
    if kind in MATRIX_READERS or kind in ("folder", "lines", "mallet"):
        table_options = (
            "text_column",
            "columns",
            "metadata_columns",
            "id_column",
            "totals",
            "fill_value",
            "sheet",
            "header_row",
            "separator",
        )
        unused += [name for name in table_options if getattr(options, name) is not None]
    applies = {
        "vocabulary": ("ldac", "uci", "mtx", "npz"),
        "layer": ("npz", "h5ad"),
        **dict.fromkeys(("ploidy", "leading_columns", "missing"), ("structure",)),
        "feature_type": ("mtx", "npz", "h5ad"),
        "documents_in": ("uci", "mtx", "npz", "table", "wide"),
    }
    unused += [
        name for name, kinds in applies.items() if getattr(options, name) is not None and kind not in kinds
    ]
    if unused:
        content = "counts" if corpus.text_settings is None else "texts"
        raise ValueError(
            f"{format_option(unused[0])} does not apply to {source.name}, which was "
            f"read as {content} ({kind})"
        )
