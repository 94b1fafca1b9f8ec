"""Checks of a saved file's bytes, made before HDF5 parses them: it can loop forever on a damaged heap."""

import mmap
import re
import struct
import zlib
from collections.abc import Buffer
from typing import BinaryIO

_TRAILER_MAGIC = b"ppl_hdp crc32 "
_TRAILER_SIZE = len(_TRAILER_MAGIC) + 4
_HEAP_SIGNATURE = re.compile(b"GCOL\x01\0\0\0")
_HEAP_HEADER = struct.Struct("<H6xQ")  # an object's index and size; a collection's header is as long


def build_trailer(contents: Buffer) -> bytes:
    """The checksum to append to a file. HDF5 ignores bytes past the end that its superblock records."""
    return _TRAILER_MAGIC + zlib.crc32(contents).to_bytes(4, "little")


def verify_bytes(file: BinaryIO) -> bool:
    """Raise ValueError if the file is damaged. Return whether a checksum covers all of it."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        trailer = contents[-_TRAILER_SIZE:]
        if trailer.startswith(_TRAILER_MAGIC):
            with memoryview(contents) as view:
                if trailer != build_trailer(view[:-_TRAILER_SIZE]):
                    raise ValueError("its checksum does not match")
            return True
        for offset in [match.start() for match in _HEAP_SIGNATURE.finditer(contents)]:
            _verify_global_heap(contents, offset)
        return False


def _verify_global_heap(contents: mmap.mmap, offset: int) -> None:
    """The objects of a heap collection, which has no checksum, must tile it exactly."""
    end = offset + int.from_bytes(contents[offset + 8 : offset + 16], "little")
    offset += _HEAP_HEADER.size
    while offset + _HEAP_HEADER.size <= end <= len(contents):
        index, size = _HEAP_HEADER.unpack_from(contents, offset)
        if index == 0:  # the free space comes last, and its size includes its header
            if offset + size == end:
                return
            break
        offset += _HEAP_HEADER.size + -(-size // 8) * 8
    if not 0 <= end - offset < _HEAP_HEADER.size:
        raise ValueError("its global heap is inconsistent")
