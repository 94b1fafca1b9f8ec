import bz2
import gzip
import lzma

import pytest

import ppl_hdp as ph

COMPRESS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


@pytest.fixture
def write(tmp_path):
    """Save text or bytes exactly as given, compressed if the name says so."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        raw = content.encode() if isinstance(content, str) else content
        path.write_bytes(COMPRESS.get(path.suffix, bytes)(raw))
        return path

    return write


@pytest.fixture
def read(write):
    return lambda name, content, **options: ph.read_corpus(write(name, content), verbose=False, **options)
