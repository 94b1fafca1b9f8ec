"""The JAX sweep against enumeration, and Geweke's test. Thousands of short chains run under one `vmap`.

All cases have the same shapes, so each program is compiled once.
"""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
import scipy.sparse as sp

from ppl_hdp import HDP, Admixture
from ppl_hdp.inference.conditionals.global_state import GlobalState
from ppl_hdp.inference.jax_gibbs.layout import PADDING, Layout
from ppl_hdp.inference.jax_gibbs.state import build_constants, read_parameters
from ppl_hdp.inference.jax_gibbs.sticks import draw_parameters
from ppl_hdp.inference.jax_gibbs.sweep import build_state, run_sweep, split_sweep_key
from ppl_hdp.inference.token_gibbs.tokens import Tokens
from ppl_hdp.models.priors import GammaPrior
from tests.inference.test_geweke import ALPHA, BETA, TERMS, compute_statistics, sample_from_prior
from tests.support import enumerate_posterior

CHAIN_COUNT = 400
SLOT_COUNT = 16
COUNTS = sp.csr_matrix([[3, 1, 0], [0, 0, 1], [0, 1, 1]])  # two rows: one with two documents and padding
GAMMA = GammaPrior(6, 8)  # small enough for SLOT_COUNT
DENSE = 0
SPARSE = 4

split_keys = jax.jit(jax.vmap(partial(split_sweep_key, block_count=1)))
build_states = jax.vmap(build_state, (0, None, 0, 0, 0))
draw_all_parameters = jax.jit(
    jax.vmap(draw_parameters, (0, None, 0, 0)), compiler_options={"xla_backend_optimization_level": 0}
)
run_sweeps = jax.vmap(run_sweep, (0, None, 0, 0))


def replicate(tree):
    return jax.tree.map(lambda value: np.repeat(value[None], CHAIN_COUNT, 0), tree)


def run_chains(model, max_sparse_width, sweep_count, redraw_terms=None):
    """Yield the block and the state after each sweep, from a start with all tokens in one topic."""
    tokens = Tokens.from_counts(COUNTS)
    layout = Layout(tokens, max_sparse_width)
    model_constants = build_constants(model, tokens)
    # Elsewhere only log_joint reads the kind of model, and no test here reads that.
    constants = replace(model_constants, topic_limit=None, stick_breaking=False)
    start = GlobalState(model, np.diff(tokens.doc_starts), TERMS, np.zeros(1, np.uint64))
    start.psi = np.ones(1)
    start.stick_psi = np.zeros(3)
    start.stick_of_slot = np.zeros(1, int)
    blocks = replicate(layout.blocks)
    topics = replicate(layout.pack_topics(np.zeros(len(tokens), np.uint16)))
    keys = iter(
        np.random.default_rng(0).integers(2**32, size=(2 * sweep_count + 1, CHAIN_COUNT, 2), dtype="u4")
    )
    state = build_states(
        split_keys(next(keys)), constants, blocks, topics, replicate(read_parameters(start, SLOT_COUNT))
    )
    for _ in range(sweep_count):
        if redraw_terms:
            blocks = [replace(blocks[0], terms=redraw_terms(state))]
            state = build_states(split_keys(next(keys)), constants, blocks, state.topics, state.parameters)
        sweep_keys = split_keys(next(keys))
        drawn = draw_all_parameters(
            sweep_keys.parameters, model_constants, state.parameters, state.statistics
        )
        assert np.mean(drawn.lacks_slots) < 0.01  # such a draw omits only topics that are seldom entered
        state = run_sweeps(sweep_keys, constants, blocks, state._replace(parameters=drawn.parameters)).state
        yield blocks[0], jax.device_get(state)


def assert_chain_means_close(draws, expected, expected_error=0.0):
    """`draws` is (sweep, chain, ...). Chains are independent, so their spread gives the error."""
    means = np.mean(draws, 0)
    error = np.sqrt(means.var(0) / len(means) + np.square(expected_error))
    assert np.all(np.abs(means.mean(0) - expected) <= 4.5 * error + 1e-4), (
        f"{means.mean(0)} ± {error}, not {expected}"
    )


@pytest.mark.parametrize(
    ("model", "max_sparse_width"),
    [
        (HDP(3, 3.0, 0.3, 2.0), SPARSE),
        (HDP(None, 2.0, 0.4, 0.7), SPARSE),
        (Admixture(3, 1.5, 0.3), DENSE),
    ],
)
def test_matches_the_enumerated_posterior(model, max_sparse_width):
    occupied, psi = enumerate_posterior(COUNTS, model)
    states = [state for _, state in run_chains(model, max_sparse_width, 50)][25:]
    topic_counts = np.count_nonzero([state.statistics.topic_tokens for state in states], axis=2)
    assert_chain_means_close(np.eye(len(occupied))[topic_counts], occupied)
    if model.topic_limit:
        assert_chain_means_close([state.parameters.stick_psi for state in states], psi)
    else:
        assert_chain_means_close([np.square(state.parameters.psi).sum(1) for state in states], psi, 1e-4)


@pytest.mark.parametrize(
    ("model", "max_sparse_width"),
    [(HDP(None, ALPHA, BETA, GAMMA), DENSE), (HDP(3, ALPHA, BETA, GAMMA), SPARSE)],
)
def test_the_joint_distribution_is_invariant(model, max_sparse_width):
    rng = np.random.default_rng(0)
    chains = np.arange(CHAIN_COUNT)[:, None, None]

    def redraw_terms(state):
        betas = np.asarray(state.parameters.concentrations)[:, 1, None, None]
        cumulative = rng.gamma(betas + np.zeros((SLOT_COUNT, TERMS))).cumsum(2)[chains, state.topics[0]]
        points = rng.random(cumulative.shape[:-1]) * cumulative[..., -1]
        return (cumulative < points[..., None]).sum(-1).astype(np.uint32)

    docs = np.repeat(np.arange(COUNTS.shape[0]), COUNTS.sum(1).A1)
    forward = np.array([sample_from_prior(model, docs, rng) for _ in range(2000)])
    chained = []
    for block, state in list(run_chains(model, max_sparse_width, 45, redraw_terms))[29::5]:
        is_token = block.documents[0] != PADDING
        block_docs = (block.documents[0] + 10 * np.arange(2)[:, None])[is_token]
        values = zip(state.topics[0].astype(int), block.terms, state.parameters.concentrations, strict=True)
        chained.append(
            [
                compute_statistics(block_docs, topics[is_token], terms[is_token], *concentrations)
                for topics, terms, concentrations in values
            ]
        )
    assert_chain_means_close(chained, forward.mean(0), forward.std(0) / np.sqrt(len(forward)))
