"""Groups of named arrays, to and from HDF5 in netCDF-4's conventions.

This bypasses h5netcdf, which takes about ten times as long for a fit's hundred or more variables.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import h5py

Shape = tuple[int, ...]

_MAX_CHUNK_SIZE = 2**17  # values
_MAX_COMPACT_BYTES = 2048  # a compact array is stored in its object header, under that header's checksum
_DIMENSION_WITHOUT_VARIABLE = b"This is a netCDF dimension but not a netCDF variable."


@dataclass(frozen=True)
class Group:
    """An array that `dims` omits is the coordinate of the dimension with its name, or gets anonymous ones."""

    arrays: dict[str, np.ndarray]
    dims: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    attrs: Mapping[str, Any] = field(default_factory=dict)

    def get_dims(self, name: str) -> tuple[str, ...]:
        if name in self.dims:
            return self.dims[name]
        if any(name in dims for dims in self.dims.values()):
            return (name,)
        return tuple(f"size_{size}_{axis}" for axis, size in enumerate(self.arrays[name].shape))


def write_group(target: h5py.Group, group: Group) -> None:
    """Fill an empty h5py group."""
    from h5py import h5d, h5ds, h5s, h5t

    target.attrs.update(group.attrs)
    datasets = {name: _write_array(target.id, name, values) for name, values in group.arrays.items()}
    scales: dict[str, h5d.DatasetID] = {}
    for name, values in group.arrays.items():
        for axis, (dim, size) in enumerate(zip(group.get_dims(name), values.shape, strict=True)):
            if dim not in scales and dim in datasets:
                h5ds.set_scale(scales.setdefault(dim, datasets[dim]), dim.encode())
            elif dim not in scales:
                scales[dim] = h5d.create(target.id, dim.encode(), h5t.IEEE_F32BE, h5s.create_simple((size,)))
                h5ds.set_scale(scales[dim], b"%s%10d" % (_DIMENSION_WITHOUT_VARIABLE, size))
            if dim != name:
                h5ds.attach_scale(datasets[name], scales[dim], axis)


def read_group(source: h5py.Group, verify_chunks: bool) -> Group:
    """The data of an h5py group, without its dimensions."""
    from h5py import h5d, h5ds, h5s

    arrays = {}
    for name in source:
        dataset = h5d.open(source.id, name.encode())
        if not h5ds.is_scale(dataset):
            if verify_chunks:
                _verify_chunk_index(dataset)
            arrays[name] = np.empty(dataset.shape, dataset.dtype)
            dataset.read(h5s.ALL, h5s.ALL, arrays[name])
    return Group(arrays, attrs=dict(source.attrs))


def _verify_chunk_index(dataset: h5py.h5d.DatasetID) -> None:
    """The index has no checksum, and HDF5 reads a chunk that it does not find there as zeros."""
    from h5py import h5d

    layout = dataset.get_create_plist()
    if layout.get_layout() == h5d.CHUNKED:
        for offsets in _list_chunk_offsets(dataset.shape, layout.get_chunk()):
            skipped_filters, _ = dataset.read_direct_chunk(offsets)
            if skipped_filters:
                raise ValueError("its chunk index is inconsistent")


def _list_chunk_offsets(shape: Shape, chunk_shape: Shape) -> list[Shape]:
    return list(product(*(range(0, size, step) for size, step in zip(shape, chunk_shape, strict=True))))


def _write_array(parent: h5py.h5g.GroupID, name: str, values: np.ndarray) -> h5py.h5d.DatasetID:
    from h5py import Dataset, h5d, h5p, h5s, h5t

    is_boolean = values.dtype == bool
    values = np.asarray(values, np.int8 if is_boolean else None, order="C")
    layout = h5p.create(h5p.DATASET_CREATE)
    if is_compact := values.nbytes <= _MAX_COMPACT_BYTES:
        layout.set_layout(h5d.COMPACT)
    else:
        layout.set_chunk(_choose_chunk_shape(values.shape))
        layout.set_shuffle()
        layout.set_deflate(1)
    dataset = h5d.create(
        parent, name.encode(), h5t.py_create(values.dtype), h5s.create_simple(values.shape), layout
    )
    if is_compact:
        dataset.write(h5s.ALL, h5s.ALL, values)
    else:
        _write_chunks(dataset, values, layout.get_chunk())
    if is_boolean:  # netCDF has no such type; this is xarray's marker for one
        Dataset(dataset).attrs["dtype"] = "bool"
    return dataset


def _write_chunks(dataset: h5py.h5d.DatasetID, values: np.ndarray, chunk_shape: Shape) -> None:
    """Apply HDF5's shuffle and deflate filters, with a faster implementation of zlib."""
    from isal import isal_zlib

    for offsets in _list_chunk_offsets(values.shape, chunk_shape):
        part = values[tuple(map(slice, offsets, np.add(offsets, chunk_shape), strict=True))]
        chunk = np.zeros(chunk_shape, values.dtype)
        chunk[tuple(map(slice, part.shape))] = part
        shuffled = chunk.view(np.uint8).reshape(-1, values.itemsize).T.copy()
        dataset.write_direct_chunk(offsets, isal_zlib.compress(shuffled, 1))


def _choose_chunk_shape(shape: Shape) -> Shape:
    """Chunks of about equal size that are contiguous in memory, which compresses well."""
    lengths = []
    capacity = _MAX_CHUNK_SIZE
    for size in reversed(shape):
        chunk_count = -(-size // capacity)
        lengths.append(-(-size // chunk_count))
        capacity //= lengths[-1]
    return tuple(reversed(lengths))
