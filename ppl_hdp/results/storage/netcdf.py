"""The container of every saved result: one netCDF-4 file of flat groups under a versioned JSON header."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import ppl_hdp
from ppl_hdp.files import PathLike, write_atomically
from ppl_hdp.results.storage.groups import Group, read_group, write_group
from ppl_hdp.results.storage.integrity import build_trailer, verify_bytes

FORMAT_VERSION = 1
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


class SavedFile(NamedTuple):
    kind: str
    header: dict[str, Any]
    groups: dict[str, Group]

    def write(self, path: PathLike) -> Path:
        return write_file(path, self.kind, self.groups, self.header)


def write_file(path: PathLike, kind: str, groups: Mapping[str, Group], header: Mapping[str, Any]) -> Path:
    """Write atomically: `path` is at all times either the old file or the complete new one."""
    import h5py

    # The file is built in memory, because HDF5 cannot recover from a failed write.
    buffer = io.BytesIO()
    with write_atomically(path) as temporary:
        # From version 1.8 of its format on, HDF5 keeps a checksum of every object header.
        with h5py.File(buffer, "w", libver=("v108", "v108")) as file:
            file.attrs.update(
                ppl_hdp_format=[FORMAT_VERSION],
                ppl_hdp_kind=kind,
                ppl_hdp_version=ppl_hdp.__version__,
                ppl_hdp_header=json.dumps(header),
            )
            for name, group in groups.items():
                write_group(file.create_group(name), group)
        with buffer.getbuffer() as contents, temporary.open("wb") as output:
            output.writelines([contents, build_trailer(contents)])
    return Path(path)


def read_file(path: PathLike) -> SavedFile:
    """Verify a file, read all of it into memory and close it."""
    import h5py

    source = Path(path).expanduser()
    if not source.is_file():
        raise ValueError(f"cannot load {path}: there is no such file")
    if not os.access(source, os.R_OK):
        raise ValueError(f"cannot load {path}: permission denied")
    # One descriptor serves both passes, since a running fit may replace the path between them.
    with source.open("rb") as stream:
        is_hdf5 = stream.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
        with translate_read_errors(path):
            is_verified = stream.tell() > 0 and verify_bytes(stream)
        if not is_hdf5:
            raise ValueError(
                f"{path} is not a saved ppl_hdp result, or is damaged: it is not a netCDF-4 file"
            )
        with translate_read_errors(path), h5py.File(stream, "r") as file:
            attrs = file.attrs
            version = attrs["ppl_hdp_format"].item() if "ppl_hdp_format" in attrs else None
            if version == FORMAT_VERSION:
                groups = {name: read_group(file[name], verify_chunks=not is_verified) for name in file}
                return SavedFile(attrs["ppl_hdp_kind"], json.loads(attrs["ppl_hdp_header"]), groups)
    if version is None:
        raise ValueError(f"{path} is not a saved ppl_hdp result: another program wrote it")
    raise ValueError(
        f"{path} has format version {version}, and this ppl_hdp reads {FORMAT_VERSION}: upgrade ppl_hdp"
    )


@contextmanager
def translate_read_errors(path: PathLike) -> Iterator[None]:
    """Report a failure to parse one of our files as damage to it."""
    try:
        yield
    except (
        OSError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        RuntimeError,
        OverflowError,
    ) as error:
        detail = " ".join(str(error).split())[:120]
        raise ValueError(f"{path} is cut short or damaged ({detail})") from error
