"""The choice between Numba on the CPU and JAX on its default device. JAX is imported only to find a GPU."""

from dataclasses import fields
from importlib.metadata import entry_points

import scipy.sparse as sp

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.models.admixtures import AdmixtureModel

BACKENDS = ("auto", "numba", "jax")
JAX_SAMPLER = "partially_collapsed"
JAX_CHAIN_PATH = "ppl_hdp.inference.jax_gibbs.chain:JaxChain"
_JAX_MODEL_FIELDS = {"max_topics", "num_topics", "alpha", "beta", "gamma", "symmetric", "likelihood"}


def has_gpu() -> bool:
    """Whether JAX's default device is a CUDA GPU."""
    if not any("cuda" in plugin.name for plugin in entry_points(group="jax_plugins")):
        return False
    import jax

    try:
        return jax.default_backend() == "gpu"
    except RuntimeError:  # the plugin found no usable driver
        return False


def find_unsupported_option(model: AdmixtureModel, counts: sp.csr_matrix, sampler: str) -> str | None:
    """The first thing that the JAX back end cannot do, as the user wrote it."""
    if isinstance(counts, Genotypes):
        return "genotypes"
    if sampler not in ("auto", JAX_SAMPLER):
        return f'sampler="{sampler}"'
    if model.is_overdispersed:
        return 'likelihood="overdispersed"'
    for field in fields(model):
        value = getattr(model, field.name)
        is_default = type(value) is type(field.default) and value == field.default
        if field.name not in _JAX_MODEL_FIELDS and not is_default:
            return f"{field.name}="
    return None


def choose_backend(backend: str, model: AdmixtureModel, counts: sp.csr_matrix, sampler: str) -> str:
    """For "auto", Numba: no measurement yet shows from which size a GPU gains."""
    if backend != "jax":
        return "numba"
    if option := find_unsupported_option(model, counts, sampler):
        raise ValueError(f'backend="jax" does not support {option}: use backend="numba"')
    return backend
