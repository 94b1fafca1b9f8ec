"""The pytrees of a sweep: what is fixed, the global parameters, and the assignments' statistics."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ppl_hdp.inference.conditionals.global_state import GlobalState
from ppl_hdp.inference.jax_gibbs.layout import Array
from ppl_hdp.inference.token_gibbs.predictive import MIN_SAMPLE_SIZE
from ppl_hdp.inference.token_gibbs.tokens import Tokens
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.models.priors import GammaPrior, is_fixed, tabulate

CONCENTRATION_NAMES = ("alpha", "beta", "gamma")
MIN_LOG_DENSITY = -1e30  # marks the points outside a prior's support
_MAX_SAMPLE_STRIDE = 128


class Priors(NamedTuple):
    """A TabulatedPrior for each concentration, less its maximum so that float32 holds a tight one."""

    is_learnt: Array
    lower: Array
    upper: Array
    log_density: Array
    maximum: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Constants:
    """What a sweep reads of the model and of the corpus, besides the blocks of tokens."""

    priors: Priors
    doc_lengths: Array
    log_term_totals: Array  # less their mean over the tokens: the control variate of `log_predictive`
    token_count: int = field(metadata={"static": True})
    sample_stride: int = field(metadata={"static": True})
    topic_limit: int | None = field(metadata={"static": True})
    stick_breaking: bool = field(metadata={"static": True})
    symmetric: bool = field(metadata={"static": True})


class Parameters(NamedTuple):
    """The fields of a GlobalState, with a fixed number of slots."""

    concentrations: Array  # in the order of CONCENTRATION_NAMES
    term_weights: Array  # the term prior divided by beta
    psi: Array
    threshold: Array
    stick_psi: Array
    stick_of_slot: Array
    log_remainder: Array  # of the last stick or, without a truncation, of the topics that have no slot

    @property
    def doc_prior(self) -> jax.Array:
        return jnp.asarray(self.concentrations[0] * self.psi)

    @property
    def term_prior(self) -> jax.Array:
        return jnp.asarray(self.concentrations[1] * self.term_weights)


class Statistics(NamedTuple):
    """Of the assignments. The table counts are drawn, and `log_joint` computed, at the current parameters."""

    topic_tokens: Array
    doc_tables: Array  # by slot
    term_tables: Array  # in all
    log_joint: Array


class SweepState(NamedTuple):
    parameters: Parameters
    topics: list[Array]  # by block
    term_counts: jax.Array  # (term, slot)
    statistics: Statistics


def build_constants(model: AdmixtureModel, tokens: Tokens) -> Constants:
    values = [model.concentrations.get(name, 1.0) for name in CONCENTRATION_NAMES]
    tables = [tabulate(GammaPrior(1.0, 1.0) if is_fixed(value) else value) for value in values]
    log_density = np.array([table.log_density for table in tables])
    maximum = log_density.max(1)
    priors = Priors(
        np.array([not is_fixed(value) for value in values]),
        np.array([table.lower for table in tables], np.float32),
        np.array([table.upper for table in tables], np.float32),
        np.maximum(log_density - maximum[:, None], MIN_LOG_DENSITY).astype(np.float32),
        maximum.astype(np.float32),
    )
    lengths = np.diff(tokens.doc_starts)
    log_totals = np.log(np.maximum(tokens.term_totals, 1))
    return Constants(
        priors,
        lengths[lengths > 0].astype(np.float32),
        (log_totals - np.average(log_totals, weights=tokens.term_totals)).astype(np.float32),
        len(tokens),
        min(max(len(tokens) // MIN_SAMPLE_SIZE, 1), _MAX_SAMPLE_STRIDE),
        model.topic_limit,
        model.stick_breaking,
        model.symmetric,
    )


def read_parameters(state: GlobalState, slot_count: int) -> Parameters:
    """`state` in 32 bits. Its slots from `slot_count` on must be empty."""

    def resize(values: np.ndarray, fill_value: int) -> np.ndarray:
        return np.pad(values[:slot_count], (0, max(slot_count - len(values), 0)), constant_values=fill_value)

    return Parameters(
        np.array([getattr(state, name).value for name in CONCENTRATION_NAMES], np.float32),
        np.ones(state.num_terms, np.float32),
        resize(state.psi, 0).astype(np.float32),
        np.array(state.threshold, np.float32),
        state.stick_psi.astype(np.float32),
        resize(state.stick_of_slot, -1).astype(np.int32),
        np.array(0, np.float32),
    )


def write_parameters(parameters: Parameters, state: GlobalState) -> None:
    """The inverse of `read_parameters`. A fixed concentration keeps all its digits."""
    for name, value in zip(CONCENTRATION_NAMES, parameters.concentrations, strict=True):
        if getattr(state, name).prior is not None:
            getattr(state, name).value = float(value)
    state.psi = np.array(parameters.psi, float)
    state.threshold = float(parameters.threshold)
    state.stick_psi = np.array(parameters.stick_psi, float)
    state.stick_of_slot = np.array(parameters.stick_of_slot, np.int64)
