"""Minibatch SVI with a mean-field normal guide. The warm-up fits the guide, and the draws come from it.

A step costs as much as its minibatch and the global sites: each batch stores its documents' parameters.
Steps follow the natural gradient. Adam would be biased here, since the gradient of each near-empty entry is
skewed, and thousands of them together bias the concentrations.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.flatten_util import ravel_pytree

from ppl_hdp.inference.cell_gibbs.chain import CellChain
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.gradient.potential import Position, Program, compute_potential
from ppl_hdp.inference.gradient.program_chain import ProgramChain
from ppl_hdp.inference.protocols import ProgressCallback, ignore_progress
from ppl_hdp.models.admixtures import MAX_TOPICS, AdmixtureModel
from ppl_hdp.models.cells import PaddedCells, build_padded_cells

BATCH_DOCUMENTS = 256
_MIN_STEPS = 600
_MIN_EPOCHS = 100
_FIRST_RATE = 0.4
_LAST_RATE = 0.01
_MAX_LOG_SCALE = 1.0  # an upper bound on the guide's log scales


class Guide(NamedTuple):
    means: Position
    scales: Position

    def draw(self, rng: np.random.Generator) -> Position:
        return {name: rng.normal(self.means[name], self.scales[name]) for name in sorted(self.means)}


def get_default_step_count(num_documents: int) -> int:
    return max(_MIN_STEPS, _MIN_EPOCHS * -(-num_documents // BATCH_DOCUMENTS))


def fit_guide(
    program: Program,
    counts: sp.csr_matrix,
    start: Guide,
    local: Collection[str],
    num_steps: int,
    rng: np.random.Generator,
    on_progress: ProgressCallback,
) -> Guide:
    """Maximise the evidence lower bound. The `local` sites have a row for each document."""
    values = {name: np.stack([mean, np.log(start.scales[name])]) for name, mean in start.means.items()}
    counts, rows = _partition_batches(counts)
    size = int(np.diff(counts.indptr)[rows].sum(1).max())
    total = np.float64(counts.sum())
    with jax.enable_x64():
        batches = [
            jax.device_put(replace(build_padded_cells(counts[row], size), corpus_tokens=total))
            for row in rows
        ]
        shared = jax.device_put({name: value for name, value in values.items() if name not in local})
        local_state = [
            jax.device_put({name: values[name].take(row, 1, mode="clip") for name in local}) for row in rows
        ]
        for iteration, rate in enumerate(np.geomspace(_FIRST_RATE, _LAST_RATE, num_steps)):
            if iteration % len(rows) == 0:
                order = rng.permutation(len(rows))
            batch = order[iteration % len(rows)]
            seed = rng.integers(2**63)
            stepped = _run_step(
                program, batches[batch], float(len(rows)), shared, local_state[batch], rate, seed
            )
            shared, local_state[batch] = jax.block_until_ready(stepped)
            on_progress((iteration + 1) / num_steps)
    values.update(jax.device_get(shared))
    for name in local:
        batched = np.concatenate([np.asarray(state[name]) for state in local_state], 1)
        values[name] = batched[:, np.argsort(rows, None)[: values[name].shape[1]]]
    means = {name: value[0] for name, value in values.items()}
    return Guide(means, {name: np.exp(value[1]) for name, value in values.items()})


def _partition_batches(counts: sp.csr_matrix) -> tuple[sp.csr_matrix, np.ndarray]:
    """Batches of rows with about equally many cells, and the counts with empty documents as padding."""
    num_batches = -(-counts.shape[0] // BATCH_DOCUMENTS)
    ends = np.pad(counts.indptr, (0, -counts.shape[0] % num_batches), "edge")
    padded = sp.csr_matrix((counts.data, counts.indices, ends), (len(ends) - 1, counts.shape[1]))
    return padded, np.argsort(np.diff(ends), kind="stable").reshape(-1, num_batches).T


@partial(jax.jit, static_argnums=0)
def _run_step(
    program: Program,
    cells: PaddedCells,
    weight: float,
    shared: Position,
    local_state: Position,
    rate: float,
    seed: int,
) -> tuple[Position, Position]:
    """Each site's array stacks its means and its log scales."""
    values = shared | local_state
    flat, unflatten = ravel_pytree({name: value[0] for name, value in values.items()})
    noise = unflatten(jax.random.normal(jax.random.key(seed), flat.shape, "float32").astype(flat.dtype))

    def compute_gradients(sign: jax.Array) -> Position:
        position = {name: value[0] + sign * jnp.exp(value[1]) * noise[name] for name, value in values.items()}
        return jax.grad(compute_potential, 2)(program, cells, position, tuple(local_state), weight)

    # Antithetic draws: their mean gradient moves the means, and their difference the scales.
    gradients = jax.lax.map(compute_gradients, jnp.array([1.0, -1.0]))

    def update_site(name: str, divisor: float, rate: jax.Array | float) -> jax.Array:
        (mean, log_scale) = values[name]
        (plus, minus) = jnp.nan_to_num(gradients[name]) / divisor
        scale = jnp.exp(log_scale)
        max_step = scale + jnp.maximum(mean, 0) / 5  # a large mean is the root of a heavy count
        mean -= jnp.clip(rate * scale**2 * (plus + minus) / 2, -max_step, max_step)
        log_scale -= jnp.clip(rate / 4 * (scale * (plus - minus) / 2 - noise[name]) * noise[name], -0.5, 0.5)
        return jnp.stack([mean, jnp.minimum(log_scale, _MAX_LOG_SCALE)])

    # A minibatch's gradient for the shared sites is noisier, the smaller a part of the corpus it is.
    updated = {name: update_site(name, 1.0, rate / jnp.sqrt(weight)) for name in shared}
    return updated, {name: update_site(name, weight, rate) for name in local_state}


class SviChain(ProgramChain):
    def warm_up(self, on_progress: ProgressCallback = ignore_progress) -> int:
        start = Guide(*self.find_start(lambda fraction: on_progress(fraction / 5)))
        warmup = self.settings.warmup
        num_steps = get_default_step_count(self.counts.shape[0]) if warmup is None else warmup

        def on_fit_progress(fraction: float) -> None:
            on_progress(0.2 + 0.8 * fraction)

        self.guide = fit_guide(
            self.program, self.counts, start, ["theta_raw"], num_steps, self.spawn_rng(), on_fit_progress
        )
        return num_steps

    def choose_truncation(self, model: AdmixtureModel, gibbs: CellChain) -> int:
        """One topic stands for all the empty ones: normals fit them badly, which biases alpha and beta."""
        return min(int(np.count_nonzero(gibbs.statistics.topic_tokens)) + 1, model.topic_limit or MAX_TOPICS)

    def record_draw(self, draws: ChainDraws) -> None:
        super().record_draw(draws)
        if self.model != self.program:  # the guide's truncation, not the user's
            draws.tail_tokens[-1] = 0
            psi = draws.psi[-1]
            draws.psi[-1] = np.pad(psi, (0, (self.model.topic_limit or len(psi)) - len(psi)))

    def step(self) -> None:
        self.apply_position(self.guide.draw(self.spawn_rng()))

    def export_state(self) -> dict[str, np.ndarray]:
        return self.export_groups(means=self.guide.means, widths=self.guide.scales)

    def restore_state(self, state: dict[str, np.ndarray]) -> None:
        self.guide = Guide(*self.restore_groups(state, "means", "widths"))
