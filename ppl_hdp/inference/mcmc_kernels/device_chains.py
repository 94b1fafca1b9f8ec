"""The JAX sweep as a pure function of a pytree with fixed shapes, which is what a JAX loop can carry."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.draws import Snapshot
from ppl_hdp.inference.jax_gibbs.chain import JaxChain
from ppl_hdp.inference.jax_gibbs.corpus import DeviceCorpus, choose_slot_count
from ppl_hdp.inference.jax_gibbs.layout import Array, TokenBlock
from ppl_hdp.inference.jax_gibbs.state import (
    CONCENTRATION_NAMES,
    Constants,
    Parameters,
    SweepState,
    read_parameters,
    write_parameters,
)
from ppl_hdp.inference.jax_gibbs.sticks import draw_ordered_psi, draw_parameters
from ppl_hdp.inference.jax_gibbs.sweep import build_state, run_sweep, split_sweep_key
from ppl_hdp.inference.mcmc_kernels.callbacks import call_on_host
from ppl_hdp.inference.mcmc_kernels.state import GibbsState
from ppl_hdp.inference.samplers import estimate_topic_count
from ppl_hdp.inference.settings import Settings
from ppl_hdp.inference.token_gibbs.chain import PartiallyCollapsedChain
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.models.priors import is_fixed
from ppl_hdp.numerics.threads import create_parallel_map

_SPARE_SLOTS = 200  # the open empty topics number about gamma


class DeviceChain(NamedTuple):
    """It holds the corpus too: as a closure's constant, XLA would compile that into the program."""

    constants: Constants
    blocks: list[TokenBlock]
    state: SweepState
    lacks_slots: jax.Array  # in any step so far


class _Start(NamedTuple):
    topics: list[Array]
    parameters: Parameters


class DeviceChains:
    """Starts chains, and reads their counts. Their steps need only `advance_chain`."""

    def __init__(
        self, model: AdmixtureModel, counts: sp.csr_matrix, settings: Settings, threads: int
    ) -> None:
        self.arguments = model, counts, settings
        self.parallel = create_parallel_map(threads)
        self.tokens = JaxChain.build_tokens(counts)
        with jax.ensure_compile_time_eval():
            self.corpus = DeviceCorpus(model, counts, self.tokens)
        gamma = model.concentrations.get("gamma", 0.0)
        topic_count = max(estimate_topic_count(counts, model), settings.initial_topics or 0)
        topic_count += _SPARE_SLOTS + (int(gamma) if is_fixed(gamma) else 0)
        self.slot_count = choose_slot_count(model, min(topic_count, model.topic_limit or topic_count))

    def start(self, rng_key: jax.Array) -> DeviceChain:
        """Under `vmap` or `pmap` the warm-up is a callback, which must not call JAX."""
        if isinstance(rng_key, jax.core.Tracer):
            template = self._read_start(self._build_host_chain(np.random.SeedSequence(0), warmup=0))
            start = call_on_host(
                lambda seed: self._read_start(self._build_host_chain(seed)), template, rng_key
            )
        else:
            seed = np.random.SeedSequence(np.asarray(jax.random.key_data(rng_key)).tolist())
            chain = JaxChain(*self.arguments, seed, self.parallel, self.tokens, corpus=self.corpus)
            chain.warm_up()
            start = self._read_start(chain)
        constants, blocks, start = jax.device_put((self.corpus.constants, self.corpus.blocks, start))
        keys = split_sweep_key(_draw_key(rng_key), len(blocks))
        return DeviceChain(constants, blocks, build_state(keys, constants, blocks, *start), jnp.array(False))

    def take_snapshot(self, state: SweepState) -> Snapshot:
        chain = PartiallyCollapsedChain(
            *self.arguments, np.random.SeedSequence(0), self.parallel, self.tokens
        )
        chain.rebuild_sweep(self.corpus.layout.unpack_topics(state.topics), self.slot_count)
        write_parameters(state.parameters, chain.state)
        chain.recorder.update_ids(chain.compute_statistics())
        return chain.take_snapshot(0)

    def _build_host_chain(self, seed: np.random.SeedSequence, **options: int) -> PartiallyCollapsedChain:
        model, counts, settings = self.arguments
        settings = replace(settings, **options)  # type: ignore[arg-type]
        chain = PartiallyCollapsedChain(model, counts, settings, seed, self.parallel, self.tokens)
        chain.warm_up()
        return chain

    def _read_start(self, chain: PartiallyCollapsedChain) -> _Start:
        if chain.topics.max() >= self.slot_count:
            raise ValueError("the chain has more topics than its state can hold: set max_topics")
        topics = self.corpus.layout.pack_topics(chain.topics)
        return _Start(topics, read_parameters(chain.state, self.slot_count))


def advance_chain(rng_key: jax.Array, chain: DeviceChain, stick_count: int) -> GibbsState:
    """One sweep. A program cannot raise, so once a chain lacks slots its real values are NaN."""
    rng_key, sweep_key, order_key = jax.random.split(rng_key, 3)
    constants, blocks, state, lacks_slots = chain
    keys = split_sweep_key(_draw_key(sweep_key), len(blocks))
    drawn = draw_parameters(keys.parameters, constants, state.parameters, state.statistics)
    parameters = drawn.parameters
    state, log_predictive = run_sweep(keys, constants, blocks, state._replace(parameters=parameters))
    lacks_slots |= drawn.lacks_slots
    sizes = jnp.asarray(state.statistics.topic_tokens)
    z = dict(
        zip(CONCENTRATION_NAMES[: 2 + constants.stick_breaking], parameters.concentrations, strict=False)
    )
    z["psi"] = parameters.stick_psi
    if constants.topic_limit is None:
        z["psi"] = draw_ordered_psi(_draw_key(order_key), parameters, sizes > 0, stick_count)
    z, log_joint, log_predictive = jax.tree.map(
        lambda value: jnp.where(lacks_slots, jnp.nan, value), (z, state.statistics.log_joint, log_predictive)
    )
    z["num_topics"] = (sizes > 0).sum(dtype=jnp.int32)
    is_truncated = constants.stick_breaking and constants.topic_limit is not None
    tail_tokens = (sizes * (parameters.stick_of_slot == stick_count - 1) * is_truncated).sum(dtype=jnp.int32)
    chain = DeviceChain(constants, blocks, state, lacks_slots)
    return GibbsState(z, log_joint, log_predictive, tail_tokens, chain, rng_key)


def _draw_key(rng_key: jax.Array) -> jax.Array:
    return jax.random.bits(rng_key, (2,), jnp.uint32)
