"""One sweep as pure functions. Under `jit` they are one program; outside it, blocks can stream."""

from typing import NamedTuple

import jax
import numpy as np

from ppl_hdp.inference.jax_gibbs.assignments import draw_assignments, draw_topic_weights
from ppl_hdp.inference.jax_gibbs.layout import Array, TokenBlock
from ppl_hdp.inference.jax_gibbs.randomness import split_key
from ppl_hdp.inference.jax_gibbs.state import Constants, Parameters, SweepState
from ppl_hdp.inference.jax_gibbs.statistics import (
    add_block,
    compute_log_predictive,
    create_totals,
    sum_log_normalizers,
    summarize_totals,
)


class SweepKeys(NamedTuple):
    parameters: jax.Array
    phi: jax.Array
    term_tables: jax.Array
    assignments: list[jax.Array]  # by block
    doc_tables: list[jax.Array]


class SweepOutput(NamedTuple):
    state: SweepState
    log_predictive: jax.Array  # of the assignments before the sweep


@jax.jit(static_argnames="block_count")
def split_sweep_key(key: jax.Array, block_count: int) -> SweepKeys:
    parameters, phi, term_tables, *block_keys = split_key(key, 3 + 2 * block_count)
    return SweepKeys(parameters, phi, term_tables, block_keys[:block_count], block_keys[block_count:])


def build_state(
    keys: SweepKeys,
    constants: Constants,
    blocks: list[TokenBlock],
    topics: list[Array],
    parameters: Parameters,
) -> SweepState:
    """The state that `run_sweep` returns if, with these keys, it draws these topics."""
    totals = create_totals(len(parameters.term_weights), len(parameters.psi))
    for key, block, block_topics in zip(keys.doc_tables, blocks, topics, strict=True):
        totals = add_block(key, block, block_topics, parameters, totals)
    statistics = summarize_totals(keys.term_tables, constants, parameters, totals)
    return SweepState(parameters, topics, totals.term_counts, statistics)


def run_sweep(
    keys: SweepKeys, constants: Constants, blocks: list[TokenBlock], state: SweepState
) -> SweepOutput:
    """Draw phi, the assignments and the table counts. `state.parameters` must be drawn just before."""
    parameters = state.parameters
    weights = draw_topic_weights(keys.phi, state.term_counts, parameters)
    totals = create_totals(*state.term_counts.shape)
    topics = []
    sums = []
    for index, stored_topics in enumerate(state.topics):
        block = blocks[index]
        previous = stored_topics
        if isinstance(stored_topics, np.ndarray):
            block, previous = jax.device_put((block, previous))
        sums.append(
            sum_log_normalizers(
                constants, block, previous, parameters, state.term_counts, state.statistics.topic_tokens
            )
        )
        drawn = draw_assignments(keys.assignments[index], block, previous, weights)
        totals = add_block(keys.doc_tables[index], block, drawn, parameters, totals)
        topics.append(store_like(drawn, stored_topics))
    del weights
    statistics = summarize_totals(keys.term_tables, constants, parameters, totals)
    log_predictive = compute_log_predictive(constants, parameters, sums)
    return SweepOutput(SweepState(parameters, topics, totals.term_counts, statistics), log_predictive)


def store_like(topics: jax.Array, stored_topics: Array) -> Array:
    """A streamed block's topics return to the host."""
    return np.asarray(topics) if isinstance(stored_topics, np.ndarray) else topics
