"""What NUTS and SVI share: initialization by the Gibbs warm-up, and draws in the form of a Gibbs chain's."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro.distributions.transforms import biject_to
from numpyro.infer.util import constrain_fn
from scipy.special import log_softmax

from ppl_hdp.inference.cell_gibbs.allocated import AllocatedChain
from ppl_hdp.inference.cell_gibbs.allocation import split_cells
from ppl_hdp.inference.cell_gibbs.chain import CellChain
from ppl_hdp.inference.gradient.potential import HANDLER_LOCK, Position
from ppl_hdp.inference.mcmc_kernels.callbacks import tabulate_priors
from ppl_hdp.inference.protocols import ProgressCallback
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.models.cells import PaddedCells
from ppl_hdp.models.distributions import build_prior_distribution
from ppl_hdp.models.priors import is_fixed
from ppl_hdp.models.simplex import convert_to_raw
from ppl_hdp.models.sticks import compute_stick_logits
from ppl_hdp.numerics.generators import draw_log_gamma

_CONCENTRATIONS = ("alpha", "beta", "gamma")


class ProgramChain(AllocatedChain):
    """Slot k is stick k of `program`, the model with a truncation."""

    program: AdmixtureModel

    def __init__(self, model: AdmixtureModel, *arguments: Any, **options: Any) -> None:
        # A prior's coordinates depend on its form, which must be the same after saving and loading.
        super().__init__(tabulate_priors(model), *arguments, **options)

    def find_start(self, on_progress: ProgressCallback) -> tuple[Position, Position]:
        """A position near a good mode, and each coordinate's standard deviation given the others."""
        settings = replace(self.settings, warmup=0 if self.settings.warmup == 0 else None)
        gibbs = CellChain(self.model, self.counts, settings, self.seed.spawn(1)[0], self.parallel)
        gibbs.warm_up(on_progress)
        if (
            self.model.stick_breaking
            and (size := self.choose_truncation(self.model, gibbs)) != self.model.topic_limit
        ):
            gibbs.model = self.model.truncate(size)
            gibbs.initialize_from_chain(gibbs, self.counts)
        self.set_truncation(len(gibbs.state.stick_psi))
        with jax.enable_x64():
            return _initialize_position(gibbs, self.spawn_rng())

    def choose_truncation(self, model: AdmixtureModel, gibbs: CellChain) -> int:
        """The length of psi in the program, given a warmed-up chain."""
        raise NotImplementedError

    def set_truncation(self, num_topics: int) -> None:
        self.program = self.model.truncate(num_topics)
        self.reset_state(self.program, self.counts, self.state.rng_state)

    def apply_position(self, position: Position) -> None:
        """Take the global state from `position`, and draw the assignments given it."""
        with jax.enable_x64():
            sites = jax.device_get(_constrain_sites(self.program, self.cells.shape, position))
        state = self.state
        for name in sites.keys() & _CONCENTRATIONS:
            getattr(state, name).value = float(sites[name])
        state.psi = state.stick_psi = np.maximum(sites["psi"], np.finfo(float).tiny)
        state.stick_of_slot = np.arange(len(state.psi))
        self.set_allocation(
            split_cells(self.spawn_rng(), self.cells, sites["theta"], sites["phi"].T), len(state.psi)
        )
        self.recorder.update_ids(self.statistics)

    def export_groups(self, **groups: Position) -> dict[str, np.ndarray]:
        arrays = {
            f"{group}.{name}": np.array(value)
            for group, sites in groups.items()
            for name, value in sites.items()
        }
        return arrays | {"stream": self.state.rng_state.copy()} | self.recorder.export_state()

    def restore_groups(self, state: dict[str, np.ndarray], *groups: str) -> list[Position]:
        positions = [
            {
                name.partition(".")[2]: np.array(value)
                for name, value in state.items()
                if name.startswith(f"{group}.")
            }
            for group in groups
        ]
        self.set_truncation(positions[0]["theta_raw"].shape[1])
        self.state.rng_state[:] = state["stream"]
        self.recorder.restore_state(state)
        return positions


def _initialize_position(gibbs: CellChain, rng: np.random.Generator) -> tuple[Position, Position]:
    state = gibbs.state
    (num_documents, num_terms) = gibbs.cells.shape
    alpha = state.alpha.value
    beta = state.beta.value
    psi = np.maximum(state.stick_psi, 1e-300)
    slots = np.flatnonzero(gibbs.statistics.topic_tokens)
    doc_topic = np.zeros((num_documents, len(psi)))
    topic_word = np.zeros((len(psi), num_terms))
    doc_topic[:, state.stick_of_slot[slots]] = gibbs.doc_topic[:, slots]
    topic_word[state.stick_of_slot[slots]] = gibbs.term_topic.T[slots]

    scale = doc_topic.sum() / len(psi) + beta * num_terms + 1
    position: dict[str, Any] = {
        "theta_raw": convert_to_raw(draw_log_gamma(rng, doc_topic + alpha * psi)),
        "phi_raw": convert_to_raw(log_softmax(draw_log_gamma(rng, topic_word + beta), 1) + math.log(scale)),
    }
    # Every entry of theta or phi adds about 1 + its concentration to the curvature by that one's logarithm.
    topic_curvature = num_documents * (1 + alpha * psi)
    curvatures: Position = {
        "alpha": topic_curvature.sum(),
        "beta": topic_word.size * (1 + beta),
        "gamma": len(psi),
    }
    curvatures["theta_raw"] = np.ones(doc_topic.shape)
    curvatures["phi_raw"] = np.ones(num_terms) * np.maximum(topic_word.sum(1, keepdims=True) / scale, 1)
    if len(psi) > 1 and not gibbs.model.symmetric:
        position["psi_raw"] = compute_stick_logits(psi)
        tail_curvature = np.cumsum(topic_curvature[::-1])[::-1][1:]
        curvatures["psi_raw"] = (
            topic_curvature[:-1] + tail_curvature * np.minimum(2 / (1 + state.gamma.value), 1) ** 2 / 2
        )
    for name in _CONCENTRATIONS:
        if not is_fixed(prior := gibbs.model.concentrations.get(name, 1.0)):
            position[name] = biject_to(build_prior_distribution(prior).support).inv(
                getattr(state, name).value
            )
    return jax.device_get(position), {name: np.asarray(curvatures[name], float) ** -0.5 for name in position}


@partial(jax.jit, static_argnums=(0, 1))
def _constrain_sites(
    program: AdmixtureModel, shape: tuple[int, int], position: Position
) -> dict[str, jax.Array]:
    index = np.zeros(1, np.int32)
    empty = PaddedCells(index, index, np.zeros(1), np.zeros(shape[0]), 0.0, shape)  # only its shape matters
    with HANDLER_LOCK:
        return constrain_fn(program, (empty,), {}, position, return_deterministic=True)
