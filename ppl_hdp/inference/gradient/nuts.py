"""NUTS on a NumPyro program, one transition at a time, so that a chain can report, stop and resume.

Only the step size adapts. A mass matrix fitted to marginal variances would be wrong here: an entry of theta
that is sometimes empty and sometimes not has a large variance, but its curvature stays near 1.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer.hmc_util import build_tree, euclidean_kinetic_energy, velocity_verlet

from ppl_hdp.inference.cell_gibbs.chain import CellChain
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.gradient.potential import Position, Program, compute_potential
from ppl_hdp.inference.gradient.program_chain import ProgramChain
from ppl_hdp.inference.protocols import ProgressCallback, ignore_progress
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.models.cells import PaddedCells, build_padded_cells
from ppl_hdp.models.priors import is_fixed

DEFAULT_WARMUP = 200
_TARGET_ACCEPTANCE = 0.9


class NoUTurn:
    """`scales` has the shapes of `position`: each coordinate's standard deviation given all the others."""

    def __init__(
        self,
        program: Program,
        cells: PaddedCells,
        position: Position,
        scales: Position,
        step_size: float = 0.1,
    ) -> None:
        self.program = program
        self.position = position
        self.scales = scales
        self.step_size = step_size
        with jax.enable_x64():
            self.cells = jax.device_put(cells)
        self.diverging = False

    def step(self, rng: np.random.Generator) -> float:
        """Returns the mean acceptance probability along the trajectory."""
        with jax.enable_x64():
            arguments = self.cells, self.position, self.scales, self.step_size, rng.integers(2**63)
            self.position, acceptance, diverging = jax.device_get(_run_transition(self.program, *arguments))
        self.diverging = bool(diverging)
        return float(acceptance)

    def adapt(self, rng: np.random.Generator, num_steps: int, on_progress: ProgressCallback) -> None:
        """Robbins-Monro on the log step size. NumPyro's `dual_averaging` would change seeded draws."""
        log_step_sizes = [math.log(self.step_size)]
        for iteration in range(num_steps):
            # Towards a target near 1 the error is small from above, so the gain must start large.
            update = 3 * (self.step(rng) - _TARGET_ACCEPTANCE) / math.sqrt(1 + iteration / 2)
            log_step_sizes.append(log_step_sizes[-1] + update)
            self.step_size = math.exp(log_step_sizes[-1])
            on_progress((iteration + 1) / num_steps)
        self.step_size = math.exp(np.mean(log_step_sizes[len(log_step_sizes) // 2 :]))


@partial(jax.jit, static_argnums=0)
def _run_transition(
    program: Program, cells: PaddedCells, position: Position, scales: Position, step_size: float, seed: int
) -> tuple[Position, jax.Array, jax.Array]:
    flat, unflatten = ravel_pytree(position)
    flat_scales = ravel_pytree(scales)[0]
    momentum_key, tree_key = jax.random.split(jax.random.key(seed))
    init_integrator, leapfrog_step = velocity_verlet(
        lambda coordinates: compute_potential(program, cells, unflatten(coordinates)),
        euclidean_kinetic_energy,
    )
    state = init_integrator(flat, jax.random.normal(momentum_key, flat.shape) / flat_scales)
    tree = build_tree(
        leapfrog_step, euclidean_kinetic_energy, state, flat_scales**2, jnp.asarray(step_size), tree_key
    )
    return unflatten(tree.z_proposal), tree.sum_accept_probs / tree.num_proposals, tree.diverging


class NutsChain(ProgramChain):
    diverged = False  # since the last kept draw

    def warm_up(self, on_progress: ProgressCallback = ignore_progress) -> int:
        position, scales = self.find_start(lambda fraction: on_progress(fraction / 10))
        self.nuts = NoUTurn(self.program, build_padded_cells(self.counts), position, scales)
        num_steps = DEFAULT_WARMUP if self.settings.warmup is None else self.settings.warmup
        self.nuts.adapt(self.spawn_rng(), num_steps, lambda fraction: on_progress(0.1 + 0.9 * fraction))
        return num_steps

    def choose_truncation(self, model: AdmixtureModel, gibbs: CellChain) -> int:
        """Long enough that, at 1.5 times the estimated gamma, the last stick is almost never occupied."""
        occupied = np.count_nonzero(gibbs.statistics.topic_tokens)
        estimated_gamma = (occupied + 2) / math.log1p(np.count_nonzero(gibbs.doc_topic) / occupied)
        gamma = gibbs.state.gamma.value if is_fixed(model.concentrations["gamma"]) else estimated_gamma
        return model.topic_limit or 8 * math.ceil(
            (occupied + 1 + 1.5 * gamma * math.log(1000 * (1 + gamma))) / 8
        )

    def step(self) -> None:
        self.nuts.step(self.spawn_rng())
        self.diverged |= self.nuts.diverging
        self.apply_position(self.nuts.position)

    def record_draw(self, draws: ChainDraws) -> None:
        super().record_draw(draws)
        draws.scalars.setdefault("diverging", []).append(float(self.diverged))
        self.diverged = False

    def export_state(self) -> dict[str, np.ndarray]:
        tuning = {"step_size": self.nuts.step_size}
        return self.export_groups(position=self.nuts.position, widths=self.nuts.scales, tuning=tuning)

    def restore_state(self, state: dict[str, np.ndarray]) -> None:
        position, scales, tuning = self.restore_groups(state, "position", "widths", "tuning")
        self.nuts = NoUTurn(
            self.program, build_padded_cells(self.counts), position, scales, float(tuning["step_size"])
        )
