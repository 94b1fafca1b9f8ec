"""Opening text files, compressed or not."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from ppl_hdp.data.options import format_option

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_COMPRESSED = (*_OPENERS, ".zip")
_HEAD_SIZE = 1 << 19  # characters
# A byte-order mark declares the file's encoding, as in Excel's "Unicode Text".
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


class EncodingError(ValueError):
    """A file is not valid text in the given encoding."""


def get_plain_name(path: Path) -> Path:
    """The file's name in lower case, without the suffix of its compression."""
    name = Path(path.name.lower())
    return Path(name.stem) if name.suffix in _COMPRESSED else name


def list_visible_files(directory: Path) -> list[Path]:
    return sorted(
        path for path in directory.iterdir() if path.is_file() and not path.name.startswith((".", "~$"))
    )


@contextmanager
def open_text(path: Path, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """The file as text, with any line ends read as newlines. Failures to read it become ValueErrors."""
    try:
        with ExitStack() as stack:
            binary = stack.enter_context(_open_binary(path, stack))
            prefix = binary.peek(4)
            declared = (name for mark, name in _BYTE_ORDER_MARKS if prefix.startswith(mark))
            codec = next(declared, encoding)
            yield stack.enter_context(io.TextIOWrapper(binary, codec))
    except UnicodeError as error:
        raise EncodingError(
            f"{path.name} is not {encoding} text: name its encoding with {format_option('encoding')}, "
            "such as cp1252 (Excel's CSV on Windows)"
        ) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def translate_library_errors(path: Path, kind: str) -> Iterator[None]:
    """Translate the many exception types that libraries raise for a damaged file into a ValueError."""
    try:
        yield
    except Exception as error:
        reason = next(iter(str(error).splitlines()), type(error).__name__)
        raise ValueError(f"cannot read {path.name} as {kind}: {reason[:200]}") from error


def read_head_lines(path: Path, encoding: str) -> list[str]:
    """The first lines, enough to detect a file's format."""
    lines: list[str] = []
    size = 0
    with open_text(path, encoding) as file:
        while (
            (size < _HEAD_SIZE or len(lines) < 4)
            and len(lines) < 1_000
            and (line := file.readline(16 * _HEAD_SIZE))
        ):
            lines.append(line)
            size += len(line)
    if any("\0" in line for line in lines[:4]):
        raise ValueError(
            f"{path.name} is not {encoding} text; if it is text at all, name its {format_option('encoding')}"
        )
    return lines


def read_text(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        return file.read()


def read_lines(path: Path, encoding: str) -> list[str]:
    """The lines of a file, stripped, without trailing blank lines."""
    lines = list(map(str.strip, read_text(path, encoding).split("\n")))
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _open_binary(path: Path, stack: ExitStack) -> Any:
    suffix = path.suffix.lower()
    if suffix != ".zip":
        return _OPENERS.get(suffix, open)(path, "rb")
    archive = stack.enter_context(zipfile.ZipFile(path))
    members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(members) != 1:
        raise ValueError(f"{path.name} holds {len(members)} files: unpack it first")
    return archive.open(members[0])
