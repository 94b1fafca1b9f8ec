"""Damaged files are refused, never parsed into other values or an endless loop."""

import faulthandler
from pathlib import Path

import numpy as np
import pytest

import ppl_hdp as ph
from ppl_hdp.results.storage.netcdf import read_file

RELEASED = Path(__file__).with_name("released_fits") / "collapsed_unfinished.nc"


@pytest.fixture(autouse=True)
def exit_on_hang():
    """A loop inside HDF5 cannot be interrupted."""
    faulthandler.dump_traceback_later(300, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


def zero_block(contents, offset):
    return (contents[:offset] + bytes(512) + contents[offset + 512 :])[: len(contents)]


def flip_bit(contents, offset, bit=0):
    return contents[:offset] + bytes([contents[offset] ^ 1 << bit]) + contents[offset + 1 :]


def test_any_change_to_a_new_file_is_reported(tmp_path):
    path = ph.load(RELEASED).save(tmp_path / "fit.nc")
    contents = path.read_bytes()
    rng = np.random.default_rng(0)
    offsets = [contents.index(b'"seed": ') + 8, *rng.integers(len(contents) - 18, size=100)]
    damaged = [flip_bit(contents, offset, offset % 8) for offset in offsets]
    damaged += [zero_block(contents, offset) for offset in range(0, len(contents) - 530, 512)]
    for changed in set(damaged) - {contents}:
        path.write_bytes(changed)
        with pytest.raises(ValueError, match="damaged"):
            ph.load(path)


def test_a_zeroed_block_in_a_released_file_is_reported_or_harmless(tmp_path):
    contents = RELEASED.read_bytes()
    expected = read_file(RELEASED)
    path = tmp_path / "fit.nc"
    heap_offset = contents.index(b"GCOL") // 512 * 512
    for offset in range(heap_offset, heap_offset + 5120, 512):
        path.write_bytes(zero_block(contents, offset))
        try:
            assert read_file(path).header == expected.header
        except ValueError as error:
            assert "damaged" in str(error)


@pytest.mark.parametrize(("marker", "distance"), [(b'"thin"', 2), (b'"beta"', 2), (b'"chains": ', 10)])
def test_a_flipped_bit_in_a_released_header_is_reported(tmp_path, marker, distance):
    contents = RELEASED.read_bytes()
    (tmp_path / "fit.nc").write_bytes(flip_bit(contents, contents.index(marker) + distance))
    with pytest.raises(ValueError, match="damaged"):
        ph.load(tmp_path / "fit.nc")


@pytest.mark.parametrize("distance", [6, 28, 33], ids=["entry count", "filter mask", "chunk offset"])
def test_a_flipped_bit_in_a_released_chunk_index_is_reported(tmp_path, distance):
    contents = RELEASED.with_name("collapsed_finished.nc").read_bytes()
    (tmp_path / "fit.nc").write_bytes(flip_bit(contents, contents.index(b"TREE\x01") + distance))
    with pytest.raises(ValueError, match="damaged"):
        ph.load(tmp_path / "fit.nc")
