"""Counts, table counts and the two measures of fit, accumulated block by block.

The token that has r earlier ones in its cell of a count matrix opens a table with probability c / (c + r),
and contributes log(c + r) to the log joint, where c is the cell's concentration.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ppl_hdp.inference.jax_gibbs.assignments import count_doc_topics, gather_cells
from ppl_hdp.inference.jax_gibbs.concentrations import compute_log_prior, compute_log_rising_factorial
from ppl_hdp.inference.jax_gibbs.layout import PADDING, Array, TokenBlock
from ppl_hdp.inference.jax_gibbs.randomness import draw_seeds, draw_uniform, hash_counter, split_key
from ppl_hdp.inference.jax_gibbs.state import Constants, Parameters, Statistics
from ppl_hdp.inference.jax_gibbs.sticks import compute_log_density

_CHUNK_TOKENS = 2**24


class Totals(NamedTuple):
    """Over the blocks so far."""

    term_counts: jax.Array
    doc_tables: jax.Array
    log_numerator: jax.Array


class _RankedTokens(NamedTuple):
    cells: jax.Array  # flat indices of a count matrix
    ranks: jax.Array
    is_token: jax.Array


class _TableDraw(NamedTuple):
    tables: jax.Array
    log_numerator: jax.Array


def create_totals(term_count: int, slot_count: int) -> Totals:
    term_counts = jnp.zeros((term_count, slot_count), jnp.int32)
    return Totals(term_counts, jnp.zeros(slot_count, jnp.int32), jnp.zeros((), jnp.float32))


@jax.jit
def add_block(
    key: jax.Array, block: TokenBlock, topics: Array, parameters: Parameters, totals: Totals
) -> Totals:
    slot_count = len(parameters.psi)
    is_token = jnp.asarray(block.documents != PADDING)
    term_counts = totals.term_counts.at[block.terms, topics].add(is_token.astype(jnp.int32))
    if block.dense_count:
        ends = count_doc_topics(block, topics, slot_count).cumsum(dtype=jnp.int32)
        tokens = _rank_tokens(ends, jnp.arange(topics.size, dtype=jnp.int32))
    else:
        cells = block.documents.astype(jnp.int32) << 16 | topics
        is_earlier = jnp.tri(topics.shape[1], k=-1, dtype=bool)
        ranks = ((cells[:, :, None] == cells[:, None, :]) & is_earlier).sum(2, dtype=jnp.int32)
        tokens = _RankedTokens(jnp.asarray(topics, jnp.int32), ranks, is_token)
    slots = tokens.cells % slot_count
    is_table, log_numerator = _draw_tables(key, tokens, parameters.doc_prior[slots])
    doc_tables = totals.doc_tables.at[jnp.where(is_table, slots, slot_count)].add(1, mode="drop")
    return Totals(term_counts, doc_tables, totals.log_numerator + log_numerator)


@jax.jit
def summarize_totals(
    key: jax.Array, constants: Constants, parameters: Parameters, totals: Totals
) -> Statistics:
    """`log_joint` is that of `GlobalState.compute_log_joint`."""
    slot_count = len(parameters.psi)
    ends = totals.term_counts.cumsum(dtype=jnp.int32)
    chunk_count = -(-constants.token_count // _CHUNK_TOKENS)
    chunk_size = -(-constants.token_count // chunk_count)

    def draw_chunk(chunk: jax.Array) -> _TableDraw:
        tokens = _rank_tokens(ends, chunk * chunk_size + jnp.arange(chunk_size, dtype=jnp.int32))
        concentrations = parameters.term_prior[tokens.cells // slot_count]
        is_table, log_numerator = _draw_tables(split_key(key, chunk_count)[chunk], tokens, concentrations)
        return _TableDraw(is_table.sum(dtype=jnp.int32), log_numerator)

    chunks = jax.lax.map(draw_chunk, jnp.arange(chunk_count, dtype=jnp.int32))
    topic_tokens = totals.term_counts.sum(0, dtype=jnp.int32)
    log_joint = (
        totals.log_numerator
        + chunks.log_numerator.sum()
        - compute_log_rising_factorial(parameters.concentrations[0], constants.doc_lengths).sum()
        - compute_log_rising_factorial(parameters.term_prior.sum(), topic_tokens.astype(jnp.float32)).sum()
        + compute_log_prior(constants.priors, parameters.concentrations)
        + compute_log_density(constants, parameters, topic_tokens > 0)
    )
    return Statistics(topic_tokens, totals.doc_tables, chunks.tables.sum(dtype=jnp.int32), log_joint)


@jax.jit
def sum_log_normalizers(
    constants: Constants,
    block: TokenBlock,
    topics: Array,
    parameters: Parameters,
    term_counts: jax.Array,
    topic_tokens: Array,
) -> jax.Array:
    """The sum and the size of a systematic sample of the block, as in `token_gibbs.predictive`."""
    row_count, width = topics.shape
    stride = constants.sample_stride
    rows = jnp.arange(row_count)[:, None]
    columns = (hash_counter(0, rows) % stride).astype(jnp.int32) + jnp.arange(0, width, stride)
    documents = jnp.asarray(block.documents).at[rows, columns].get(mode="fill", fill_value=PADDING)
    terms = block.terms[rows, columns, None]
    own_topics = topics[rows, columns, None]
    term_prior = parameters.term_prior

    def compute_mean_phi(slots: Array) -> jax.Array:
        is_own = slots == own_topics
        numerators = gather_cells(term_counts, terms, slots) - is_own + term_prior[terms]
        return numerators / (topic_tokens[slots] - is_own + term_prior.sum())

    slots = jnp.arange(len(topic_tokens), dtype=jnp.uint32)
    if block.dense_count:
        other_counts = count_doc_topics(block, topics, len(slots))[rows, documents] - (slots == own_topics)
        normalizers = (compute_mean_phi(slots) * (other_counts + parameters.doc_prior)).sum(2)
    else:
        is_other = (block.documents[:, None] == documents[..., None]) & (
            jnp.arange(width) != columns[..., None]
        )
        normalizers = jnp.where(is_other, compute_mean_phi(topics[:, None]), 0).sum(2)
        normalizers += (compute_mean_phi(slots) * parameters.doc_prior).sum(2)
    is_sampled = documents != PADDING
    log_ratios = jnp.log(normalizers) - constants.log_term_totals[terms[..., 0]]
    return jnp.stack([jnp.where(is_sampled, log_ratios, 0).sum(), is_sampled.sum(dtype=jnp.float32)])


@jax.jit
def compute_log_predictive(
    constants: Constants, parameters: Parameters, block_sums: list[jax.Array]
) -> jax.Array:
    log_sum, sample_size = jnp.stack(block_sums).sum(0)
    lengths = constants.doc_lengths
    log_denominator = (lengths * jnp.log(lengths - 1 + parameters.concentrations[0])).sum()
    return log_sum / sample_size - log_denominator / constants.token_count


def _rank_tokens(ends: jax.Array, indices: jax.Array) -> _RankedTokens:
    """Tokens `indices` of a count matrix whose flattened running sum is `ends`."""
    cells = jnp.searchsorted(ends, indices, side="right")
    return _RankedTokens(cells, indices - jnp.where(cells > 0, ends[cells - 1], 0), indices < ends[-1])


def _draw_tables(key: jax.Array, tokens: _RankedTokens, concentrations: Array) -> _TableDraw:
    totals = concentrations + tokens.ranks
    is_table = (tokens.ranks == 0) | (
        draw_uniform(draw_seeds(key, totals.shape), 0) * totals < concentrations
    )
    return _TableDraw(is_table & tokens.is_token, jnp.where(tokens.is_token, jnp.log(totals), 0).sum())
