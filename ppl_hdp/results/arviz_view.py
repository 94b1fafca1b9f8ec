"""Draws in ArviZ's schema."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import ppl_hdp
from ppl_hdp.results.storage.groups import Group

if TYPE_CHECKING:
    import xarray as xr

    from ppl_hdp.inference.draws import ChainDraws

PARAMETERS = ("num_topics", "alpha", "beta", "gamma", "dispersion", "dispersion_spread")


def build_trace_groups(chains: Sequence[ChainDraws], draw_count: int) -> dict[str, Group]:
    """The `posterior` and `sample_stats` groups. Draws that a chain has not reached are NaN."""
    posterior: dict[str, np.ndarray] = {}
    stats: dict[str, np.ndarray] = {}
    series: list[dict[str, Any]] = [{**chain.scalars, "tail_tokens": chain.tail_tokens} for chain in chains]
    for name in dict.fromkeys(name for each in series for name in each):
        values = np.full((len(chains), draw_count), np.nan)
        for row, each in zip(values, series, strict=True):
            row[: len(each.get(name, []))] = each.get(name, [])
        if name in ("num_topics", "tail_tokens") and not np.isnan(values).any():
            values = values.astype(np.int64)
        (posterior if name in PARAMETERS else stats)[name] = values

    stick_count = max((len(psi) for chain in chains for psi in chain.psi), default=0)
    dtype = np.result_type(np.float32, *{psi.dtype for chain in chains for psi in chain.psi})
    posterior["psi"] = np.zeros((len(chains), draw_count, stick_count), dtype)
    for block, chain in zip(posterior["psi"], chains, strict=True):
        block[len(chain) :] = np.nan
        for row, psi in zip(block, chain.psi, strict=False):
            row[: len(psi)] = psi
    return {"posterior": build_draw_group(posterior, "stick"), "sample_stats": build_draw_group(stats)}


def build_draw_group(arrays: dict[str, np.ndarray], *extra_dims: str) -> Group:
    """Arrays by chain, draw and a prefix of `extra_dims`, with coordinates from 0."""
    names = ("chain", "draw", *extra_dims)
    dims = {name: names[: values.ndim] for name, values in arrays.items()}
    shape = max((values.shape for values in arrays.values()), key=len)
    coordinates = {name: np.arange(size) for name, size in zip(names, shape, strict=True)}
    attrs = {"inference_library": "ppl_hdp", "inference_library_version": ppl_hdp.__version__}
    return Group(arrays | coordinates, dims, attrs)


def build_data_tree(groups: Mapping[str, Group]) -> xr.DataTree:
    import xarray as xr

    datasets = {}
    for path, group in groups.items():
        variables = {name: (group.get_dims(name), values) for name, values in group.arrays.items()}
        datasets[path] = xr.Dataset(variables, attrs=dict(group.attrs))
    return xr.DataTree.from_dict(datasets)
