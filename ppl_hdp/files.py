"""Safe file output: atomic replacement that preserves permissions, and exclusive locks on output paths."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

PathLike = str | os.PathLike[str]


@contextmanager
def write_atomically(path: PathLike, permissions_from: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once it is completely written.

    The file takes the permissions of `permissions_from`, by default of the file that it replaces.
    """
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: the directory {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    original = permissions_from or target
    temporary = target.with_name(f".{secrets.token_hex(6)}.partial{target.suffix}")
    try:
        temporary.touch(0o600 if original.exists() else 0o666, exist_ok=False)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        copy_permissions(original, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error  # not the temporary's name
    finally:
        temporary.unlink(missing_ok=True)


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the group, mode and access control list of `source`, if that exists."""
    with suppress(FileNotFoundError, PermissionError):  # FAT and some network file systems refuse chmod
        group = source.stat().st_gid
        if group != target.stat().st_gid:
            os.chown(target, -1, group)  # first: the mode must not apply to another group
        shutil.copystat(source, target)
        os.utime(target)


class OutputLock:
    """An exclusive, re-entrant lock on an output path. It is released if its process dies."""

    def __init__(self, path: PathLike) -> None:
        from filelock import FileLock

        self.path = Path(path).expanduser()
        target = self.path.resolve()
        if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
            raise ValueError(f"cannot write {path}: {target.parent} is not a writable directory")
        self._lock = FileLock(target.with_name(f".{target.name}.lock"), blocking=False, thread_local=False)

    def __enter__(self) -> Self:
        try:
            self._lock.acquire()
        except TimeoutError:
            raise ValueError(
                f"{self.path} is in use by another run: wait for it to end, or give another path"
            ) from None
        except OSError:  # a file system without locks must not prevent the run
            pass
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock.lock_counter == 1:
            with suppress(OSError):  # Windows cannot delete an open file
                Path(self._lock.lock_file).unlink()
        self._lock.release()
