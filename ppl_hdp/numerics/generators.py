"""Seeds, and draws from a NumPy generator. Importing this module loads neither Numba nor JAX."""

import secrets

import numpy as np

from ppl_hdp.checks import validate_integer

MIN_CONCENTRATION = 1e-25  # too small ever to receive a token; its reciprocal still fits float32


def resolve_seed(seed: int | None) -> int:
    """The validated `seed`, or a random one for None."""
    return secrets.randbits(32) if seed is None else validate_integer("seed", seed, 0)


def draw_log_gamma(rng: np.random.Generator, shapes: np.ndarray) -> np.ndarray:
    """The logarithms of Gamma(shapes) draws, finite even where the draws underflow."""
    shapes = np.maximum(shapes, MIN_CONCENTRATION)
    return np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(shapes.shape) / shapes
