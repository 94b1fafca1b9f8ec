"""A corpus as a directory of arrays, which opens memory-mapped however large it is."""

import json
import re
import secrets
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.fields import CorpusFields
from ppl_hdp.data.genotypes.packed import SAVED_KEYS, Genotypes
from ppl_hdp.data.parquet import encode_table
from ppl_hdp.data.readers.files import translate_library_errors
from ppl_hdp.data.text.settings import TextSettings
from ppl_hdp.files import OutputLock, write_atomically

_HEADER = "ppl_hdp_corpus.json"
_ARRAYS = ("data", "indices", "indptr")
_DATA_FILE = re.compile(
    rf"({'|'.join(_ARRAYS + SAVED_KEYS)}|documents|metadata)(?P<tag>\.[0-9a-f]{{12}}|)\.(npy|parquet)"
)


def is_saved_corpus(directory: Path) -> bool:
    return (directory / _HEADER).is_file()


def save_corpus(corpus: CorpusFields, directory: Path) -> Path:
    """Write new data files, then switch the header to them: an earlier save stays readable throughout.

    Existing files are never overwritten, since they may be memory-mapped, even by `corpus` itself.
    """
    is_resave = is_saved_corpus(directory)
    if not is_resave and directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise ValueError(
            f"{directory} holds something other than a saved corpus: choose a new or empty directory"
        )
    directory.mkdir(parents=True, exist_ok=True)
    header_path = directory / _HEADER
    tag = f".{secrets.token_hex(6)}" if is_resave else ""
    header = {
        "version": 2 if tag else 1,
        "tag": tag,
        "terms": pd.Index(corpus.terms).tolist(),
        "text_settings": corpus.text_settings and corpus.text_settings.to_json(),
        "notes": corpus.notes,
    }
    if corpus.loci is not None:
        header |= {"version": 3, "loci": pd.Index(corpus.loci).tolist()}
    with OutputLock(header_path):
        if not is_resave:
            header_path.write_text("{}")  # so that an interrupted first save can be repeated
        try:
            _write_data_files(corpus, directory, tag)
            with write_atomically(header_path) as temporary:
                temporary.write_text(json.dumps(header))
        finally:
            _remove_unused_files(directory)
    return directory


def read_saved(directory: Path) -> CorpusFields:
    with translate_library_errors(directory, "a saved corpus"):
        header = json.loads((directory / _HEADER).read_text())
        if "version" not in header:
            raise ValueError("saving it was interrupted")
        if header["version"] not in (1, 2, 3):
            raise ValueError(f"its format is version {header['version']}; upgrade ppl_hdp")
        tag = header.get("tag", "")
        documents = pd.read_parquet(directory / f"documents{tag}.parquet")
        metadata = pd.read_parquet(directory / f"metadata{tag}.parquet")
        if (
            "loci" in header
        ):  # copy on write, so that the kernels see the type of array they were compiled for
            packed = {name: np.load(directory / f"{name}{tag}.npy", mmap_mode="c") for name in SAVED_KEYS}
            counts = Genotypes.from_arrays(packed, len(documents))
        else:
            arrays = tuple(np.load(directory / f"{name}{tag}.npy", mmap_mode="r") for name in _ARRAYS)
            matrix = counts = sp.csr_matrix(arrays, shape=(len(documents), len(header["terms"])))
            matrix.check_format(full_check=True)  # compiled code trusts the indices
        return CorpusFields(
            counts,
            header["terms"],
            documents["document"],
            metadata.set_axis(documents["document"]) if len(metadata.columns) else None,
            text_settings=header["text_settings"] and TextSettings.from_json(header["text_settings"]),
            excerpts=documents.get("excerpt"),
            notes=header.get("notes", ()),
            loci=header.get("loci"),
        )


def _write_data_files(corpus: CorpusFields, directory: Path, tag: str) -> None:
    def open_output(name: str, suffix: str) -> AbstractContextManager[Path]:
        earlier = next(directory.glob(f"{name}.*{suffix}"), directory / _HEADER)
        return write_atomically(directory / f"{name}{tag}.{suffix}", permissions_from=earlier)

    counts = corpus.counts
    arrays = (
        counts.to_arrays()
        if isinstance(counts, Genotypes)
        else {name: getattr(counts, name) for name in _ARRAYS}
    )
    for name, array in arrays.items():
        with open_output(name, "npy") as temporary:
            np.save(temporary, array)
    excerpts = {} if corpus.excerpts is None else {"excerpt": corpus.excerpts}
    documents = pd.DataFrame({"document": corpus.documents, **excerpts})
    for name, table in {"documents": documents, "metadata": corpus.metadata}.items():
        with open_output(name, "parquet") as temporary:
            temporary.write_bytes(encode_table(table))


def _remove_unused_files(directory: Path) -> None:
    """Windows refuses to delete a mapped file, which is then left for the next save."""
    with suppress(ValueError):  # a damaged header
        tag = json.loads((directory / _HEADER).read_text()).get("tag", "")
        for path in directory.iterdir():
            if (match := _DATA_FILE.fullmatch(path.name)) and match["tag"] != tag:
                with suppress(OSError):
                    path.unlink()
