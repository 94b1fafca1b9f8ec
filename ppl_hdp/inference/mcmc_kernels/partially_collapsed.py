"""The partially collapsed Gibbs sampler as a kernel for `numpyro.infer.MCMC`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from ppl_hdp.data.corpus import as_corpus
from ppl_hdp.inference.backends import find_unsupported_option, has_gpu
from ppl_hdp.inference.draws import ChainDraws, Snapshot
from ppl_hdp.inference.mcmc_kernels.callbacks import call_on_host, tabulate_priors
from ppl_hdp.inference.mcmc_kernels.device_chains import DeviceChain, DeviceChains, advance_chain
from ppl_hdp.inference.mcmc_kernels.packed_chains import PackedChains
from ppl_hdp.inference.mcmc_kernels.state import GibbsState
from ppl_hdp.inference.runner import check_run_memory
from ppl_hdp.inference.settings import Settings, resolve
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.models.programs import get_program_topic_count, global_sites
from ppl_hdp.numerics.threads import resolve_thread_count


class PartiallyCollapsedGibbs(MCMCKernel):
    """The steps of `fit(sampler="partially_collapsed")`; run it as `mcmc.run(key, counts)`.

    Unless `num_warmup` is 0, a chain begins where the warm-up of `fit` ends.

    Parameters
    ----------
    model : HDP or Admixture
        The model to sample.
    initial_topics : int, optional
        As in `fit`.
    threads : int, optional
        The number of threads. By default every core is used.
    backend : {"auto", "numba", "jax"}
        "jax" sweeps inside the compiled loop, and "numba" in a callback. "auto" is "jax" on a GPU.
    """

    sample_field = "z"

    def __init__(
        self,
        model: AdmixtureModel,
        initial_topics: int | None = None,
        threads: int | None = None,
        backend: str = "auto",
    ) -> None:
        if not isinstance(model, AdmixtureModel):
            raise ValueError(
                "PartiallyCollapsedGibbs takes an HDP or an Admixture; for your own model use AssignmentGibbs"
            )
        self.admixture = model
        self.threads = resolve_thread_count(threads)
        self._settings = Settings("partially_collapsed", 1, initial_topics=initial_topics, backend=backend)
        self._tabulated = tabulate_priors(model)
        self._num_sticks = get_program_topic_count(model)
        # Private to NumPyro: unless it is set, MCMC repeats `init` when it continues, and discards the
        # result. Only time depends on it, never the draws.
        self._sample_fn = self.sample

    @property
    def model(self) -> Callable[..., Any]:
        """The sites that this kernel reports, which is all that ArviZ needs to run."""
        return lambda *args, **kwargs: global_sites(self.admixture, raw=False)

    def init(
        self, rng_key: Any, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> Any:
        if init_params is not None:
            raise ValueError("PartiallyCollapsedGibbs finds its own start and takes no init_params")
        chains = self._build_chains(model_args, model_kwargs, None if num_warmup else 0)
        if isinstance(chains, PackedChains):
            return self._advance(chains, rng_key, None)
        if is_prng_key(rng_key):
            start_key, rng_key = jax.random.split(rng_key)
            return self._advance_on_device(rng_key, chains.start(start_key))
        start_keys, rng_keys = jax.vmap(jax.random.split, out_axes=1)(rng_key)
        stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *map(chains.start, start_keys))
        return self._advance_on_device(rng_keys, stacked)

    def sample(self, state: GibbsState, model_args: Any, model_kwargs: Any) -> GibbsState:
        if isinstance(state.packed, DeviceChain):
            return self._advance_on_device(state.rng_key, state.packed)
        chains = self._build_chains(model_args, model_kwargs)
        assert isinstance(chains, PackedChains)
        return self._advance(chains, state.rng_key, state.packed)

    def get_diagnostics_str(self, state: GibbsState) -> str:
        return f"{state.z['num_topics']} topics"

    def snapshot(self, state: GibbsState, counts: Any, chain: int = 0) -> Snapshot:
        """The topic-word and document-topic counts of one chain's state.

        Parameters
        ----------
        state : GibbsState
            A state such as `mcmc.last_state`.
        counts : Corpus or array-like
            The counts that were given to `mcmc.run`.
        chain : int
            The index of the chain.

        Returns
        -------
        Snapshot
        """
        packed = state.packed
        if np.ndim(state.log_joint):
            packed = jax.tree.map(lambda leaf: leaf[chain], packed)
        chains = self._build_chains((counts,), {})
        if isinstance(chains, DeviceChains):
            return chains.take_snapshot(packed.state)
        return chains.unpack(np.asarray(packed)).take_snapshot(0)

    def _build_chains(
        self, model_args: Any, model_kwargs: Any, warmup: int | None = 0
    ) -> PackedChains | DeviceChains:
        arguments = [*model_args, *(model_kwargs or {}).values()]
        if len(arguments) != 1 or isinstance(arguments[0], jax.core.Tracer):
            raise ValueError(
                "run PartiallyCollapsedGibbs as mcmc.run(key, counts), with jit_model_args=False"
            )
        counts = as_corpus(
            np.asarray(arguments[0]) if isinstance(arguments[0], jax.Array) else arguments[0]
        ).require_counts("PartiallyCollapsedGibbs")
        settings = replace(self._settings, warmup=warmup)
        if settings.backend == "auto":
            uses_jax = has_gpu() and not find_unsupported_option(self._tabulated, counts, settings.sampler)
            settings = replace(settings, backend="jax" if uses_jax else "numba")
        settings = resolve(settings, self._tabulated, counts)
        check_run_memory(self._tabulated, counts, settings)
        chains_class = DeviceChains if settings.backend == "jax" else PackedChains
        return chains_class(self._tabulated, counts, settings, self.threads)

    def _advance_on_device(self, rng_key: jax.Array, chain: DeviceChain) -> GibbsState:
        if not is_prng_key(rng_key):
            return jax.vmap(self._advance_on_device)(rng_key, chain)
        return advance_chain(rng_key, chain, self._num_sticks)

    def _advance(self, chains: PackedChains, rng_key: jax.Array, packed: jax.Array | None) -> GibbsState:
        if not is_prng_key(rng_key):
            return jax.vmap(lambda key, chain_state: self._advance(chains, key, chain_state))(rng_key, packed)

        def step(seed: np.random.SeedSequence, packed: np.ndarray | None) -> GibbsState:
            draws, packed = chains.step(seed, packed)
            return self._build_state(draws, packed)

        scalar = jnp.zeros(())
        z = {"alpha": scalar, "beta": scalar, "psi": jnp.zeros(self._num_sticks), "num_topics": jnp.int32(0)}
        z |= {"gamma": scalar} if self.admixture.stick_breaking else {}
        template = GibbsState(
            z, scalar, scalar, jnp.int32(0), jax.ShapeDtypeStruct((chains.size,), np.uint8), None
        )
        rng_key, key = jax.random.split(rng_key)
        return call_on_host(step, template, key, packed)._replace(rng_key=rng_key)

    def _build_state(self, draws: ChainDraws, packed: np.ndarray) -> GibbsState:
        scalars = {name: values[0] for name, values in draws.scalars.items()}
        z = {name: scalars[name] for name in ("alpha", "beta", "gamma", "num_topics") if name in scalars}
        # Without a truncation, the last entry stands for all later sticks, as it does in the program.
        sticks = np.minimum(np.arange(len(draws.psi[0])), self._num_sticks - 1)
        psi = np.bincount(sticks, draws.psi[0], self._num_sticks)
        return GibbsState(
            z | {"psi": psi},
            scalars["log_joint"],
            scalars["log_predictive"],
            draws.tail_tokens[0],
            packed,
            None,
        )
