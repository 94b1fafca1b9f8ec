"""Themes as further groups in the file of their fit. They are stored, so that no release finds them anew."""

from typing import Any

import numpy as np

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.results.storage.chains import pack_snapshots, unpack_snapshots
from ppl_hdp.results.storage.groups import Group
from ppl_hdp.results.storage.netcdf import SavedFile
from ppl_hdp.themes.search import ThemeSet


def pack_themes(themes: ThemeSet, recurrence: np.ndarray) -> tuple[dict[str, Any], dict[str, Group]]:
    arrays = {
        "member": themes.members,
        "color": themes.colors,
        "filler": themes.filler,
        "recurrence": recurrence,
    }
    groups = {"themes": Group(arrays | pack_snapshots([themes.mode.to_snapshot(0)]))}
    for index, chain in enumerate(themes.chains):
        groups[f"themes_{index}"] = Group(pack_snapshots(chain))
    return {"chains": len(themes.chains), "refined": themes.refined, "reason": themes.reason}, groups


def unpack_themes(saved: SavedFile, corpus: Corpus) -> tuple[ThemeSet, np.ndarray]:
    header = saved.header["themes"]
    arrays = saved.groups["themes"].arrays
    mode = Mode.from_snapshots(unpack_snapshots(arrays, *corpus.shape), corpus.lengths.astype(float))
    groups = (saved.groups[f"themes_{index}"] for index in range(header["chains"]))
    chains = [unpack_snapshots(group.arrays, *corpus.shape) for group in groups]
    columns = arrays["member"], arrays["color"], arrays["filler"] != 0
    return ThemeSet(mode, chains, *columns, header["refined"], header["reason"]), arrays["recurrence"]
