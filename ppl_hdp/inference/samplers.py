"""The registry of samplers, and the choice that "auto" makes among the exact ones."""

import math
from typing import NamedTuple

import scipy.sparse as sp

from ppl_hdp.inference.overdispersion import is_dense_table
from ppl_hdp.models.admixtures import AdmixtureModel

CELL_CROSSOVER = 10  # tokens in the mean non-zero cell; `python -m benchmarks.heavy rule` measures it
FINE_TOPIC_COUNT = 100  # above this effective number, topics drift slowly and chains do not agree on them
MAX_GENOTYPE_COMPONENTS = 64  # the time and memory of a pass grow with its square


class SamplerSpec(NamedTuple):
    """A sampler's capabilities, readable without importing Numba or JAX."""

    chain_path: str  # "module:class" of its `Chain`, imported when a run starts
    exact: bool = True  # its stationary distribution is the posterior
    visits_tokens: bool = True  # time and memory grow with the tokens, not with the non-zero cells
    shardable: bool = False  # one chain can run on several Dask workers
    requires_stick_breaking: bool = False
    extends_automatically: bool = True  # draws are cheap enough for `fit` to add to their default number
    supports_known: bool = False
    informed_chain_path: str | None = None  # its `Chain` for keywords= and prevalence=, if it has one
    dense: bool = False  # it visits the zero cells too, as the overdispersed likelihood requires


_TOKEN = "ppl_hdp.inference.token_gibbs"
_CELL = "ppl_hdp.inference.cell_gibbs"
_GRADIENT = "ppl_hdp.inference.gradient"

SAMPLERS = {
    "collapsed": SamplerSpec(
        f"{_TOKEN}.chain:TokenChain", informed_chain_path="ppl_hdp.inference.informed.chain:InformedChain"
    ),
    "partially_collapsed": SamplerSpec(f"{_TOKEN}.chain:PartiallyCollapsedChain", shardable=True),
    "direct_assignment": SamplerSpec(f"{_TOKEN}.chain:DirectAssignmentChain"),
    "polya_urn": SamplerSpec(f"{_TOKEN}.chain:PolyaUrnChain", exact=False),
    "subcluster": SamplerSpec(
        f"{_TOKEN}.subcluster:SubclusterChain", exact=False, requires_stick_breaking=True
    ),
    "cells": SamplerSpec(f"{_CELL}.chain:CellChain", visits_tokens=False, supports_known=True),
    "blocked": SamplerSpec(f"{_CELL}.chain:CellChain", visits_tokens=False, supports_known=True),
    "hmc_gibbs": SamplerSpec(
        "ppl_hdp.inference.hmc_gibbs.chain:HmcGibbsChain",
        visits_tokens=False,
        supports_known=True,
        extends_automatically=False,
        dense=True,
    ),
    "genotypes": SamplerSpec("ppl_hdp.inference.genotypes.chain:GenotypeChain", visits_tokens=False),
    "nuts": SamplerSpec(f"{_GRADIENT}.nuts:NutsChain", visits_tokens=False, extends_automatically=False),
    "svi": SamplerSpec(f"{_GRADIENT}.svi:SviChain", exact=False, visits_tokens=False),
}


def validate_genotype_size(size: int) -> int:
    if size > MAX_GENOTYPE_COMPONENTS:
        raise ValueError(f"genotypes take at most {MAX_GENOTYPE_COMPONENTS} components, not {size:,}")
    return size


def count_tokens(counts: sp.csr_matrix) -> int:
    return int(counts.data.sum(dtype="int64"))


def estimate_topic_count(counts: sp.csr_matrix, model: AdmixtureModel | None = None) -> int:
    """About as many topics as an HDP finds in real text of this size, within the bounds of `model`."""
    estimate = min(4 * math.isqrt(counts.nnz) + 4, 4 * counts.shape[1] + 16, 2000)
    if model is None:
        return estimate
    return max(min(estimate, model.topic_limit or estimate), model.min_slot_count)


def should_use_cells(counts: sp.csr_matrix) -> bool:
    """Whether the cell sampler gives more effective draws a second than the token samplers."""
    # It also draws all of theta and phi, which on a wide and sparse table can cost more than the tokens.
    weight_count = sum(counts.shape) * min(counts.shape[1], math.isqrt(counts.nnz), 1000)
    return count_tokens(counts) >= max(CELL_CROSSOVER * counts.nnz, weight_count)


def choose_sampler(model: AdmixtureModel, counts: sp.csr_matrix) -> str:
    """A collapsed sweep mixes better, but slows as the terms' topic lists grow with the corpus."""
    if model.is_informed:
        return "collapsed"
    if model.is_overdispersed or (model.known_count and is_dense_table(counts)):
        return "hmc_gibbs"
    if model.known_count or should_use_cells(counts):
        return "cells"
    phi_size = counts.shape[1] * estimate_topic_count(counts, model)
    return "partially_collapsed" if count_tokens(counts) >= max(10_000_000, phi_size) else "collapsed"
