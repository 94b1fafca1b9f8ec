"""Chains as groups of a saved file. docs/saved-format.md is the specification."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.draws import ChainDraws, Snapshot
from ppl_hdp.results.arviz_view import build_trace_groups
from ppl_hdp.results.storage.groups import Group
from ppl_hdp.results.storage.sparse import narrow_integers, pack_sparse, unpack_sparse, widen_integers

_OPTIONAL_KEYS = {"keyword_tokens": "snapshot_keyword_tokens", "coefficients": "snapshot_coefficients"}


def pack_chains(chains: Sequence[ChainDraws]) -> dict[str, Group]:
    groups = build_trace_groups(chains, max(map(len, chains)))
    for index, chain in enumerate(chains):
        arrays = {"warmup": np.array(chain.warmup)}
        if len(chain):
            arrays |= _pack_draws(chain)
        if chain.snapshots:
            arrays |= pack_snapshots(chain.snapshots)
        groups[f"chain_{index}"] = Group(arrays)
        groups[f"state_{index}"] = Group({name: np.asarray(each) for name, each in chain.state.items()})
    return groups


def unpack_chains(groups: Mapping[str, Group], chain_count: int, shape: tuple[int, int]) -> list[ChainDraws]:
    series = groups["posterior"].arrays | groups["sample_stats"].arrays
    psi = series.pop("psi")
    tail_tokens = series.pop("tail_tokens")
    if len(psi) != chain_count:
        raise ValueError(f"its header gives {chain_count} chains, but it holds {len(psi)}")
    chains = []
    for index in range(chain_count):
        arrays = groups[f"chain_{index}"].arrays
        chain = ChainDraws(warmup=int(arrays["warmup"]), state=groups[f"state_{index}"].arrays)
        if "draw_sticks" in arrays:
            draw_count = len(arrays["draw_sticks"])
            chain.scalars = {name: values[index, :draw_count].tolist() for name, values in series.items()}
            chain.psi = [
                row[:size] for row, size in zip(psi[index, :draw_count], arrays["draw_sticks"], strict=True)
            ]
            chain.tail_tokens = tail_tokens[index, :draw_count].astype(np.int64).tolist()
            chain.topic_ids = _split_by_sizes(arrays["draw_topic_id"], arrays["draw_topics"])
            chain.topic_tokens = _split_by_sizes(
                widen_integers(arrays["draw_topic_tokens"]), arrays["draw_topics"]
            )
        if "snapshot_draw" in arrays:
            chain.snapshots = unpack_snapshots(arrays, *shape)
        chains.append(chain)
    return chains


def _pack_draws(chain: ChainDraws) -> dict[str, np.ndarray]:
    return {
        "draw_sticks": np.array([len(each) for each in chain.psi]),
        "draw_topics": np.array([len(each) for each in chain.topic_ids]),
        "draw_topic_id": np.concatenate(chain.topic_ids),
        "draw_topic_tokens": narrow_integers(np.concatenate(chain.topic_tokens)),
    }


def pack_snapshots(snapshots: Sequence[Snapshot]) -> dict[str, np.ndarray]:
    is_symmetric = not any(np.ptp(each.term_prior) for each in snapshots)
    return {
        "snapshot_draw": np.array([each.draw for each in snapshots]),
        "snapshot_alpha": np.array([each.alpha for each in snapshots], dtype=float),
        "snapshot_topics": np.array([len(each.topic_ids) for each in snapshots]),
        "snapshot_topic_id": np.concatenate([each.topic_ids for each in snapshots]),
        "snapshot_psi": np.concatenate([each.psi for each in snapshots]),
        "snapshot_term_prior": np.array(
            [each.term_prior[: 1 if is_symmetric else None] for each in snapshots]
        ),
        "snapshot_dispersion": np.array([each.dispersion for each in snapshots]),
        **pack_sparse("topic_word", [each.topic_word_counts for each in snapshots]),
        **pack_sparse("topic_document", [each.doc_topic_counts for each in snapshots]),
        **{
            key: np.concatenate([getattr(each, name) for each in snapshots])
            for name, key in _OPTIONAL_KEYS.items()
            if getattr(snapshots[0], name) is not None
        },
    }


def unpack_snapshots(
    arrays: Mapping[str, np.ndarray], document_count: int, term_count: int
) -> list[Snapshot]:
    sizes = arrays["snapshot_topics"]
    if not sizes.sum() == len(arrays["snapshot_topic_id"]) == len(arrays["snapshot_psi"]):
        raise ValueError("the arrays of its snapshots differ in size")
    by_term = unpack_sparse("topic_word", arrays, sizes, term_count)
    by_document = unpack_sparse("topic_document", arrays, sizes, document_count)
    topic_ids = _split_by_sizes(arrays["snapshot_topic_id"], sizes)
    psi = _split_by_sizes(arrays["snapshot_psi"], sizes)
    dispersions = arrays.get("snapshot_dispersion", np.zeros(len(sizes)))
    optional = {
        name: _split_by_sizes(arrays[key], sizes + (name == "coefficients"))
        for name, key in _OPTIONAL_KEYS.items()
        if key in arrays
    }
    return [
        Snapshot(
            draw=int(arrays["snapshot_draw"][index]),
            topic_ids=topic_ids[index],
            topic_word_counts=sp.csr_matrix(by_term[index], (topic_count, term_count)),
            doc_topic_counts=sp.csc_matrix(by_document[index], (document_count, topic_count)),
            psi=psi[index],
            alpha=float(arrays["snapshot_alpha"][index]),
            term_prior=np.broadcast_to(arrays["snapshot_term_prior"][index], term_count),
            dispersion=dispersions[index],
            **{name: parts[index] for name, parts in optional.items()},
        )
        for index, topic_count in enumerate(sizes)
    ]


def _split_by_sizes(values: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    return np.split(values, np.cumsum(sizes)[:-1])
