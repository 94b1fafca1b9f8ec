from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import ppl_hdp as ph
from ppl_hdp.posterior.alignment import Alignment
from ppl_hdp.posterior.matching import UNMATCHED, Profiles
from tests.diagnostics import simulated
from tests.support import planted


@pytest.mark.parametrize("seed", range(5))
def test_matching_equals_the_slow_obvious_one(seed):
    rng = np.random.default_rng(seed)
    dense = rng.random((13, 20)) * (rng.random((13, 20)) < 0.4) + np.eye(13, 20)
    profiles = Profiles(
        [sp.csr_matrix(dense[:, :12])], [sp.csc_matrix(part.T) for part in np.split(dense[:, 12:], [5])]
    )
    first, second = np.arange(8), np.arange(8, 13)
    table = np.array([[2 * np.minimum(a, b).sum() / (a + b).sum() for b in dense[8:]] for a in dense[:8]])
    np.testing.assert_allclose(profiles.compute_overlaps(first[:5], second), table.diagonal(), atol=1e-6)

    means = sp.hstack(profiles.average(np.array([[0, 3, UNMATCHED], [12, UNMATCHED, 7]]))).toarray()
    np.testing.assert_allclose(means, np.array([dense[0] + dense[12], dense[3], dense[7]]) / 2, atol=1e-6)

    expected, overlaps = np.full(8, UNMATCHED), np.zeros(8)
    while table.max() >= 0.2:
        row, column = np.unravel_index(table.argmax(), table.shape)
        expected[row], overlaps[row] = column, table.max()
        table[row] = table[:, column] = 0
    partner, overlap = profiles.match(first, second, 0.2)
    assert partner.tolist() == expected.tolist()
    np.testing.assert_allclose(overlap, overlaps, atol=1e-6)


@pytest.mark.parametrize("which", [0, 1])
def test_permuting_one_chains_labels_changes_nothing(which):
    counts, _ = planted(4, 30, 60, 30, seed=0)
    result = ph.fit(ph.HDP(gamma=8.0), counts, chains=2, warmup=30, draws=60, seed=0, progress=False)
    chains = list(result.chains)
    chains[which] = simulated.relabelled(chains[which], seed=1)
    other = simulated.result(chains, result.corpus)

    assert str(other.diagnose()) == str(result.diagnose())
    for name in ("summary", "topics", "checks"):
        pd.testing.assert_frame_equal(getattr(other.diagnose(), name), getattr(result.diagnose(), name))
    pd.testing.assert_frame_equal(other.doc_topic, result.doc_topic)
    pd.testing.assert_frame_equal(other.predict(counts), result.predict(counts), rtol=1e-2)


def test_topics_are_followed_by_content_when_they_trade_ids():
    chain = simulated.chain(0)
    traded = np.array([1, 2, 0])
    switched = replace(
        chain,
        topic_ids=[traded if draw > 270 else ids for draw, ids in enumerate(chain.topic_ids)],
        snapshots=[replace(each, topic_ids=traded) if each.draw > 270 else each for each in chain.snapshots],
    )
    plain, followed = (Alignment([each], simulated.COUNTS) for each in (chain, switched))
    np.testing.assert_array_equal(followed.reference.topic_word(), plain.reference.topic_word())
    np.testing.assert_array_equal(followed.token_shares, plain.token_shares)


def test_a_chain_with_fewer_topics_counts_as_lacking_one():
    chain, merge = simulated.chain(1), sp.csr_matrix([[1, 0, 1], [0, 1, 0]])
    snapshots = [
        replace(
            each,
            topic_ids=np.arange(2),
            topic_word_counts=merge @ each.topic_word_counts,
            doc_topic_counts=(each.doc_topic_counts @ merge.T).tocsc(),
            psi=merge @ each.psi,
        )
        for each in chain.snapshots
    ]
    tokens = [merge @ each for each in chain.topic_tokens]
    fewer = replace(chain, snapshots=snapshots, topic_tokens=tokens, topic_ids=[np.arange(2)] * len(chain))
    topics = simulated.result([simulated.shifted(fewer, "log_predictive", -0.1), simulated.chain(0)]).topics()

    assert topics.loc[1, "agreement"] > 0.95 > topics.loc[0, "agreement"] > topics.loc[2, "agreement"] == 0
    assert topics.loc[2, "low"] == 0
    assert topics.loc[0, "high"] > topics.loc[[0, 2], "share"].sum() - 0.01
