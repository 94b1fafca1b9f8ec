"""NUTS and SVI for a program whose only unknown is one simplex for each document, as in `Choquet`."""

import jax
import numpy as np
import scipy.sparse as sp
from numpyro import handlers

from ppl_hdp.inference.gradient.nuts import DEFAULT_WARMUP, NoUTurn
from ppl_hdp.inference.gradient.potential import HANDLER_LOCK, Program
from ppl_hdp.inference.gradient.svi import Guide, fit_guide, get_default_step_count
from ppl_hdp.inference.protocols import ProgressCallback, ignore_progress
from ppl_hdp.models.cells import PaddedCells, build_padded_cells
from ppl_hdp.models.simplex import convert_to_raw, convert_to_simplex


def sample_document_site(
    program: Program,
    counts: sp.csr_matrix,
    site: str = "weights",
    *,
    sampler: str,
    chains: int,
    warmup: int | None,
    draws: int,
    thin: int = 1,
    seed: int,
    progress: ProgressCallback | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws (chain, draw, document, component) of a `sample_simplex` site, and which of them diverged."""
    name = f"{site}_raw"
    cells = build_padded_cells(counts)
    on_progress = progress or ignore_progress
    with jax.enable_x64():
        centre = _compute_initial_coordinates(program, cells, name)
        scales = {name: np.ones(centre.shape)}
        weights = np.empty((chains, draws, *centre.shape), np.float32)
        diverging = np.zeros((chains, draws), bool)
        for chain, rng in enumerate(np.random.default_rng(seed).spawn(chains)):

            def on_warmup_progress(fraction: float, chain: int = chain) -> None:
                on_progress((chain + fraction / 2) / chains)

            start = {name: rng.normal(centre)}
            if sampler == "nuts":
                nuts = NoUTurn(program, cells, start, scales)
                nuts.adapt(rng, DEFAULT_WARMUP if warmup is None else warmup, on_warmup_progress)
            else:
                steps = get_default_step_count(counts.shape[0]) if warmup is None else warmup
                guide = fit_guide(
                    program, counts, Guide(start, scales), [name], steps, rng, on_warmup_progress
                )
            for draw in range(draws):
                for _ in range(thin if sampler == "nuts" else 0):
                    nuts.step(rng)
                    diverging[chain, draw] |= nuts.diverging
                position = nuts.position if sampler == "nuts" else guide.draw(rng)
                weights[chain, draw] = convert_to_simplex(position[name])
                on_progress((chain + (1 + (draw + 1) / draws) / 2) / chains)
    return weights, diverging


def _compute_initial_coordinates(program: Program, cells: PaddedCells, name: str) -> np.ndarray:
    """Equal weights that sum to each document's tokens."""

    def substitute_equal_weights(message: dict) -> jax.Array | None:
        if message["name"] != name:
            return None
        shape = message["fn"].shape()
        return convert_to_raw(np.broadcast_to(np.log1p(cells.lengths / shape[-1])[:, None], shape))

    def trace_site() -> jax.Array:
        with HANDLER_LOCK:
            sites = handlers.trace(
                handlers.substitute(program, substitute_fn=substitute_equal_weights)
            ).get_trace(cells)
        return sites[name]["value"]

    return np.asarray(jax.jit(trace_site)())
