"""ArviZ's groups of observed data, posterior predictive draws and each document's log likelihood."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.inference.draws import ChainDraws, Snapshot
from ppl_hdp.numerics.generators import draw_log_gamma
from ppl_hdp.numerics.threads import open_parallel_map
from ppl_hdp.posterior.intervals import space_evenly
from ppl_hdp.posterior.modes import Mode

if TYPE_CHECKING:
    import xarray as xr

USE_COMPARE = "Use ppl_hdp.compare, which holds tokens out."
_MAX_DRAWS = 400  # over all chains
_MIN_LOO_DRAWS = 100
_MIN_PREDICTIVE_DRAWS = 20
_MAX_PREDICTIVE_CELLS = 50_000_000
_MAX_PARAMETERS_PER_DOCUMENT = 2
_MAX_MEAN_VARIANCE = 0.05  # of a log likelihood; it biases each document's elpd by as much
_BLOCK_ENTRIES = 1_000_000


class ParameterDraw(NamedTuple):
    components: np.ndarray  # (component, term)
    prior: np.ndarray  # (component,): the Dirichlet concentration of the proportions
    proportions: np.ndarray  # (document, component)
    dispersions: np.ndarray | float


class DrawSource(NamedTuple):
    draws: np.ndarray  # the indices of the draws that every chain has in full
    draw_parameters: Callable[[int, int, np.random.Generator], ParameterDraw]  # of a chain and a draw


def build_snapshot_source(chains: Sequence[ChainDraws]) -> DrawSource:
    by_draw = [{snapshot.draw: snapshot for snapshot in chain.snapshots} for chain in chains]
    draws = np.array(sorted(set.intersection(*map(set, by_draw))), int)
    return DrawSource(draws, lambda chain, draw, rng: _draw_from_snapshot(by_draw[chain][draw], rng))


def validate_leave_one_out(mode: Mode, corpus: Corpus, has_covariates: bool) -> None:
    """Importance sampling can leave a document out only if it barely moves the learnt components."""
    if mode.is_overdispersed or has_covariates:
        raise ValueError(f"log_likelihood=True needs multinomial counts and no prevalence=. {USE_COMPARE}")
    shares = mode.shares[mode.shares > 0]
    topic_count = math.exp(-shares @ np.log(shares)) * (1 - mode.shares[mode.is_known].sum())
    parameter_count = topic_count * (np.unique(corpus.require_counts("log_likelihood=True").indices).size - 1)
    if parameter_count > _MAX_PARAMETERS_PER_DOCUMENT * len(corpus):
        raise ValueError(
            f"log_likelihood=True is not valid here: {len(corpus):,} documents determine about "
            f"{parameter_count:,.0f} parameters, so PSIS cannot leave one out. {USE_COMPARE}"
        )


def add_groups(
    tree: xr.DataTree, corpus: Corpus, source: DrawSource, predictive: bool, log_likelihood: bool
) -> xr.DataTree:
    """`tree` at a few hundred of its draws, with the requested groups for those."""
    import xarray as xr

    counts = corpus.require_counts("a predictive or log-likelihood group")
    chain_count = tree["posterior"].sizes["chain"]
    max_draws = (
        min(_MAX_DRAWS, _MAX_PREDICTIVE_CELLS // math.prod(counts.shape)) if predictive else _MAX_DRAWS
    )
    if max_draws < _MIN_PREDICTIVE_DRAWS:
        raise ValueError(
            f"predictive=True needs dense tables, and {len(corpus):,} documents by {counts.shape[1]:,} "
            "terms are too large: use predictive_checks()"
        )
    draws = source.draws[space_evenly(len(source.draws), max(max_draws // chain_count, 1))]
    if log_likelihood and chain_count * len(draws) < _MIN_LOO_DRAWS:
        raise ValueError(
            f"log_likelihood=True needs {_MIN_LOO_DRAWS} full draws, but this fit gives "
            f"{chain_count * len(draws)}: add draws or chains, or leave predictive=True out"
        )
    replicates = np.empty((chain_count, len(draws), *(counts.shape if predictive else (0, 0))), np.int64)
    estimates = np.zeros((2, chain_count, len(draws), len(corpus)))

    def fill_draw(index: int) -> None:
        chain, position = divmod(index, len(draws))
        rng = np.random.default_rng(index)
        parameters = source.draw_parameters(chain, int(draws[position]), rng)
        if log_likelihood:
            estimates[:, chain, position] = _estimate_log_likelihoods(rng, parameters, counts)
        if predictive:
            replicates[chain, position] = _simulate_counts(rng, parameters, corpus.lengths)

    fill_draw(0)
    if (variance := estimates[1, 0, 0].mean()) > _MAX_MEAN_VARIANCE:
        raise ValueError(
            "log_likelihood=True cannot integrate the proportions of so many overlapping components: the "
            f"standard error is {math.sqrt(variance):.2f} nats a document. {USE_COMPARE}"
        )
    with open_parallel_map(None) as parallel:
        parallel(fill_draw, range(1, chain_count * len(draws)))

    labels = {"document": corpus.documents.to_numpy(), "term": corpus.terms.to_numpy()}
    indices = {"chain": np.arange(chain_count), "draw": draws}
    tree = tree.isel(draw=draws).copy(deep=True)
    groups = {"observed_data": (counts.toarray(), labels)}
    if predictive:
        groups["posterior_predictive"] = replicates, indices | labels
    if log_likelihood:
        groups["log_likelihood"] = estimates[0], indices | {"document": labels["document"]}
    for name, (values, coordinates) in groups.items():
        tree[name] = xr.Dataset({"counts": (tuple(coordinates), values)}, coordinates)
    return tree


def _draw_from_snapshot(snapshot: Snapshot, rng: np.random.Generator) -> ParameterDraw:
    """The topics without tokens form one last component, at the prior's mean."""
    components = _draw_simplices(rng, snapshot.topic_word_counts.toarray() + snapshot.term_prior)
    components = np.vstack([components, snapshot.term_prior / snapshot.term_prior.sum()])
    psi = snapshot.psi.astype(float)
    prior = snapshot.alpha * np.maximum(np.append(psi, 1 - psi.sum()), 1e-12)
    assigned = np.pad(snapshot.doc_topic_counts.toarray(), ((0, 0), (0, 1)))
    return ParameterDraw(components, prior, _draw_simplices(rng, assigned + prior), snapshot.dispersion)


def _draw_simplices(rng: np.random.Generator, shapes: np.ndarray) -> np.ndarray:
    logs = draw_log_gamma(rng, shapes)
    values = np.exp(logs - logs.max(1, keepdims=True))
    return values / values.sum(1, keepdims=True)


def _simulate_counts(rng: np.random.Generator, parameters: ParameterDraw, lengths: np.ndarray) -> np.ndarray:
    rates = parameters.proportions @ parameters.components
    if np.any(dispersions := parameters.dispersions):
        rates *= rng.gamma(1 / dispersions, dispersions, rates.shape) + 1e-300
    return rng.multinomial(lengths, rates / rates.sum(1, keepdims=True))


def _estimate_log_likelihoods(
    rng: np.random.Generator, parameters: ParameterDraw, counts: sp.csr_matrix
) -> np.ndarray:
    """(2, document): the estimates and their variances."""
    from ppl_hdp.posterior.marginal import SAMPLE_COUNT, estimate_log_marginals

    step = _BLOCK_ENTRIES // (SAMPLE_COUNT * (32 + sum(parameters.components.shape))) + 1
    blocks = (counts[first : first + step] for first in range(0, counts.shape[0], step))
    return np.hstack([estimate_log_marginals(rng, *parameters[:2], block) for block in blocks])
