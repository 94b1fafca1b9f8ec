"""Chains of independent draws around known topics, so that tests of the diagnostics need no sampler."""

from dataclasses import replace
from functools import cache

import numpy as np
import scipy.sparse as sp

import ppl_hdp as ph
from ppl_hdp.inference.draws import ChainDraws, Snapshot
from ppl_hdp.inference.settings import Settings
from ppl_hdp.results.runs import Run

ALPHA, BETA, DRAWS = 1.5, 0.05, 600
TOPIC_WORD = np.kron(np.eye(3), [0.4, 0.25, 0.15, 0.1, 0.06, 0.04]) * 0.91 + 0.005
PSI = np.array([0.55, 0.3, 0.15])
DOC_TOPIC = np.random.default_rng(1).dirichlet(ALPHA * PSI, 40)
COUNTS = sp.csr_matrix(np.random.default_rng(2).multinomial(80, DOC_TOPIC @ TOPIC_WORD))
TERMS = [f"{letter}{rank}" for letter in "abc" for rank in range(6)]


@cache
def chain(seed, draws=DRAWS, by_document=False):
    """With `by_document`, another mode: each document's tokens are all in one arbitrary topic."""
    rng, cells = np.random.default_rng(seed), COUNTS.tocoo()
    odds = np.eye(3)[cells.row % 3] + 1e-3 if by_document else DOC_TOPIC[cells.row] * TOPIC_WORD.T[cells.col]
    splits = rng.multinomial(cells.data, odds / odds.sum(1, keepdims=True), (draws, cells.nnz))
    by_term, by_row = np.eye(18, dtype=int)[cells.col], np.eye(40, dtype=int)[cells.row]
    snapshots = [
        Snapshot(
            draw,
            np.arange(3),
            sp.csr_matrix(splits[draw].T @ by_term),
            sp.csc_matrix(by_row.T @ splits[draw]),
            PSI,
            ALPHA,
            np.full(18, BETA),
        )
        for draw in range(0, draws, max(draws // 10, 1))
    ]
    centres = {"log_predictive": -2.0, "log_joint": -7000.0, "alpha": ALPHA, "beta": BETA, "gamma": 1.0}
    scalars = {name: list(value + 0.002 * rng.normal(size=draws)) for name, value in centres.items()}
    scalars["num_topics"] = [3] * draws
    ids = [np.arange(3)] * draws
    return ChainDraws(scalars, [PSI] * draws, ids, list(splits.sum(1)), [0] * draws, snapshots, warmup=100)


def chains(count=4, **options):
    return [chain(seed, **options) for seed in range(count)]


def result(draws=None, corpus=None, sampler="collapsed"):
    draws = chains() if draws is None else draws
    settings = Settings(sampler, len(draws), draws=max(map(len, draws)), seed=0)
    return ph.Result(Run(ph.HDP(), ph.Corpus(COUNTS, TERMS) if corpus is None else corpus, settings, draws))


def shifted(draws, name, change):
    return replace(draws, scalars={**draws.scalars, name: list(np.add(draws.scalars[name], change))})


def relabelled(draws, seed):
    """The same draws with their topics in other orders, and under other ids."""
    rng = np.random.default_rng(seed)
    names = rng.permutation(max(ids.max() for ids in draws.topic_ids) + 1)
    orders = [rng.permutation(len(ids)) for ids in draws.topic_ids]

    def reordered(snapshot):
        order = rng.permutation(len(snapshot.topic_ids))
        return replace(
            snapshot,
            topic_ids=names[snapshot.topic_ids[order]],
            topic_word_counts=snapshot.topic_word_counts[order],
            doc_topic_counts=snapshot.doc_topic_counts[:, order],
            psi=snapshot.psi[order],
        )

    return replace(
        draws,
        topic_ids=[names[ids[order]] for ids, order in zip(draws.topic_ids, orders, strict=True)],
        topic_tokens=[tokens[order] for tokens, order in zip(draws.topic_tokens, orders, strict=True)],
        snapshots=[reordered(each) for each in draws.snapshots],
    )
