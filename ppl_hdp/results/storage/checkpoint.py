"""A checkpoint file for any kind of fit: locked, written periodically, and never fatal to sampling."""

import os
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from ppl_hdp.files import OutputLock, PathLike
from ppl_hdp.results.storage.netcdf import SavedFile, read_file

_MAX_WRITE_TIME_FRACTION = 0.1  # of the running time


class Checkpoint(OutputLock):
    """A context manager that holds the lock on `path`. Pass the object on to re-enter that lock."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self.error: Exception | None = None  # of the last write
        self._next_write_time = 0.0

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def is_empty(self) -> bool:
        return not self.path.exists() or (self.path.is_file() and not self.path.stat().st_size)

    def read(self) -> SavedFile | None:
        return None if self.is_empty else read_file(self.path)

    def build_mismatch_error(self) -> ValueError:
        return ValueError(
            f"the checkpoint {self.path} holds another fit: name another file, or delete this one"
        )

    def write(self, save: Callable[[Path], object], *, force: bool = False) -> None:
        """Call `save(path)` if a write is due. A failure only warns: the draws are still in memory."""
        start_time = time.monotonic()
        if start_time < self._next_write_time and not force:
            return
        try:
            save(self.path)
        except (OSError, ValueError, MemoryError) as error:
            if self.error is None:
                warnings.warn(f"The checkpoint could not be written: {error}", stacklevel=2)
            self.error = error.with_traceback(None)  # its frames hold the file's bytes
        else:
            self.error = None
        self._next_write_time = start_time + (time.monotonic() - start_time) / _MAX_WRITE_TIME_FRACTION


def open_checkpoint(checkpoint: PathLike | None) -> AbstractContextManager[Checkpoint | None]:
    """A context that locks the `checkpoint=` argument of a fit, if it is given."""
    if checkpoint is None:
        return nullcontext()
    if not isinstance(checkpoint, str | os.PathLike):
        raise ValueError(f"checkpoint must be the path of a file, not {checkpoint!r}")
    return checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
