"""Running the compiled Gibbs steps from inside a JAX computation."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.models.priors import tabulate


def call_on_host(function: Callable[..., Any], result_template: Any, key: jax.Array, *operands: Any) -> Any:
    """`function(seed, *operands)` on NumPy arrays. The result is cast like `result_template`."""

    def call(key_data: Any, *operands: Any) -> Any:
        seed = np.random.SeedSequence(np.asarray(key_data).tolist())
        result = function(seed, *jax.tree.map(np.asarray, operands))
        return jax.tree.map(lambda expected, value: np.asarray(value, expected.dtype), shapes, result)

    shapes = jax.tree.map(lambda value: jax.ShapeDtypeStruct(value.shape, value.dtype), result_template)
    return jax.pure_callback(call, shapes, jax.random.key_data(key), *operands, vmap_method="sequential")


@lru_cache(maxsize=16)
def tabulate_priors(model: AdmixtureModel) -> AdmixtureModel:
    """The model with its NumPyro priors as tables, as a file holds it. A callback must not call JAX."""
    if model.is_informed:
        raise ValueError("keywords= and prevalence= need fit(), or NUTS or SVI on the model itself")
    priors = {name: value for name, value in model.concentrations.items() if hasattr(value, "log_prob")}
    with jax.ensure_compile_time_eval():
        tables: dict[str, Any] = {name: tabulate(prior) for name, prior in priors.items()}
    return replace(model, **tables)
