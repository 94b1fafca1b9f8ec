"""Drawing phi, and then the topics of a block's tokens: all rows at once, one column after another.

Given phi, P(z = k) is proportional to phi_kv (alpha psi_k + m_dk). A dense block computes that for every k.
A sparse block needs no m: the token copies the topic of another token j of its document with weight
phi[v, z_j], or draws from the prior part, whose total is tabulated for each term.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ppl_hdp.inference.jax_gibbs.layout import Array, TokenBlock
from ppl_hdp.inference.jax_gibbs.randomness import draw_categorical, draw_log_gamma, draw_seeds
from ppl_hdp.inference.jax_gibbs.state import Parameters

SLOT_MULTIPLE = 32


class TopicWeights(NamedTuple):
    """Slots are in groups. A draw picks a group and then a slot in it, which takes few random numbers."""

    phi: jax.Array  # (term, group, slot in group); zero in a slot that no token may enter
    prior: jax.Array  # (group, slot in group)
    group_masses: jax.Array  # (term, group): sums of prior * phi
    term_masses: jax.Array  # (term,)
    is_closed: Array  # (slot,): its tokens stay


class _DenseState(NamedTuple):
    topics: jax.Array
    doc_counts: jax.Array


@jax.jit
def draw_topic_weights(key: jax.Array, term_counts: jax.Array, parameters: Parameters) -> TopicWeights:
    """In log space, since all the gamma variates of an empty topic can underflow."""
    log_gammas = draw_log_gamma(key, term_counts + parameters.term_prior[:, None])
    is_open = (parameters.psi >= parameters.threshold) & (parameters.psi > 0)
    return _tabulate_weights(jax.nn.softmax(log_gammas, 0) * is_open, parameters.doc_prior, ~is_open)


@jax.jit
def compute_mean_weights(term_counts: jax.Array, doc_prior: Array, term_prior: Array) -> TopicWeights:
    """The weights of phi's posterior mean, which empty every slot whose `doc_prior` is 0."""
    phi = term_counts + term_prior[:, None]
    is_closed = jnp.zeros(len(doc_prior), bool)
    return _tabulate_weights(phi / phi.sum(0) * (doc_prior > 0), jnp.asarray(doc_prior), is_closed)


def _tabulate_weights(phi: jax.Array, prior: jax.Array, is_closed: Array) -> TopicWeights:
    group_size = min(1 << math.isqrt(len(prior) - 1).bit_length(), SLOT_MULTIPLE)
    phi = phi.reshape(len(phi), -1, group_size)
    prior = prior.reshape(-1, group_size)
    group_masses = (phi * prior).sum(2)
    return TopicWeights(phi, prior, group_masses, group_masses.sum(1), is_closed)


@jax.jit
def draw_assignments(key: jax.Array, block: TokenBlock, topics: Array, weights: TopicWeights) -> jax.Array:
    """The block's next topics. Those of its padding are arbitrary slots."""
    draw_topics = _draw_dense_topics if block.dense_count else _draw_sparse_topics
    return draw_topics(draw_seeds(key, topics.shape[::-1]), block, jnp.asarray(topics), weights)


def count_doc_topics(block: TokenBlock, topics: Array, slot_count: int) -> jax.Array:
    """The (row, document, slot) counts of a dense block."""
    counts = jnp.zeros((len(topics), block.dense_count, slot_count), jnp.int32)
    return counts.at[jnp.arange(len(topics))[:, None], block.documents, topics].add(1, mode="drop")


def gather_cells(table: jax.Array, terms: Array, slots: Array) -> jax.Array:
    """table[terms, slots] by one flat index, whatever the shape of a term's slots."""
    return table.ravel().at[terms * (table.size // len(table)) + slots].get(mode="promise_in_bounds")


def _draw_sparse_topics(
    seeds: jax.Array, block: TokenBlock, topics: jax.Array, weights: TopicWeights
) -> jax.Array:
    width = topics.shape[1]
    group_count, group_size = weights.prior.shape

    def draw_column(column: jax.Array, topics: jax.Array) -> jax.Array:
        terms = block.terms[:, column]
        is_same_document = block.documents == block.documents[:, column, None]
        copy_weights = jnp.where(is_same_document, gather_cells(weights.phi, terms[:, None], topics), 0)
        # The token's own column stands for the prior part.
        is_own = jnp.arange(width) == column
        source = draw_categorical(
            seeds[column], 0, jnp.where(is_own, weights.term_masses[terms, None], copy_weights)
        )
        is_from_prior = source == column
        # The other tokens read the weights of term 0, which stay in the cache.
        prior_terms = jnp.where(is_from_prior, terms, 0)
        group = draw_categorical(seeds[column], width, weights.group_masses[prior_terms])
        member_weights = weights.phi[prior_terms, group] * weights.prior[group]
        member = draw_categorical(seeds[column], width + group_count, member_weights)
        copied = topics[jnp.arange(len(topics)), source]
        drawn = jnp.where(is_from_prior, group * group_size + member, copied)
        return topics.at[:, column].set(_select_topics(weights, terms, topics[:, column], drawn))

    return jax.lax.fori_loop(0, width, draw_column, topics)


def _draw_dense_topics(
    seeds: jax.Array, block: TokenBlock, topics: jax.Array, weights: TopicWeights
) -> jax.Array:
    group_count, group_size = weights.prior.shape
    slots = jnp.arange(weights.prior.size, dtype=topics.dtype).reshape(weights.prior.shape)
    rows = jnp.arange(len(topics))

    def draw_column(column: jax.Array, state: _DenseState) -> _DenseState:
        terms = block.terms[:, column]
        documents = block.documents[:, column]
        previous = state.topics[:, column]
        counts = state.doc_counts.reshape(len(rows), -1, group_count, group_size)
        other_counts = counts[rows, documents] - (slots == previous[:, None, None])
        group_weights = (weights.phi[terms] * (other_counts + weights.prior)).sum(2)
        group = draw_categorical(seeds[column], 0, group_weights)
        other_counts = counts[rows, documents, group] - (slots[group] == previous[:, None])
        member_weights = weights.phi[terms, group] * (other_counts + weights.prior[group])
        member = draw_categorical(seeds[column], group_count, member_weights)
        drawn = _select_topics(weights, terms, previous, group * group_size + member)
        changed = state.doc_counts.at[rows[:, None], documents[:, None], jnp.stack([previous, drawn], 1)]
        doc_counts = changed.add(jnp.array([-1, 1], jnp.int32), mode="drop")
        return _DenseState(state.topics.at[:, column].set(drawn), doc_counts)

    initial = _DenseState(topics, count_doc_topics(block, topics, weights.prior.size))
    return jax.lax.fori_loop(0, topics.shape[1], draw_column, initial).topics


def _select_topics(weights: TopicWeights, terms: Array, previous: jax.Array, drawn: jax.Array) -> jax.Array:
    """A token keeps its topic if that is closed, or if all its weights underflowed."""
    is_valid = ~weights.is_closed[previous] & (gather_cells(weights.phi, terms, drawn) > 0)
    return jnp.where(is_valid, drawn.astype(previous.dtype), previous)
