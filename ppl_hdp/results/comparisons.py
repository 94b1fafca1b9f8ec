"""Groups of documents and pairs of topics side by side. These functions are methods of `Posterior`."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_hdp.checks import validate_integer
from ppl_hdp.effects.regression import combine_variances, compute_q_values
from ppl_hdp.effects.wording import Wording, compare_wording
from ppl_hdp.inference.memory import check_memory
from ppl_hdp.numerics.sparse import build_indicators
from ppl_hdp.posterior.groups import compute_group_means, group_documents
from ppl_hdp.posterior.intervals import compute_interval_levels
from ppl_hdp.posterior.matching import UNMATCHED
from ppl_hdp.posterior.modes import take_matched
from ppl_hdp.results.arguments import TopicIds, find_topic_indices, get_document_values
from ppl_hdp.results.tables import PosteriorTables, build_interval_columns

if TYPE_CHECKING:
    import xarray as xr

_VERSIONS = 8
_MAX_WORDING_GROUPS = 50
_MIN_WORDING_TOKENS = 5
_MAX_CORRELATED_TOPICS = 300


def compute_prevalence(
    self: PosteriorTables,
    by: Any,
    topics: TopicIds = None,
    bins: int = 10,
    prob: float = 0.9,
    population: bool = True,
) -> pd.DataFrame:
    """Average the topics' proportions in groups of documents. Empty documents are left out.

    To test a difference, or to measure one without the prior's shrinkage, use `effects`.

    Parameters
    ----------
    by : str or array-like
        A metadata column, or one value a document.
    topics : topic id or list of them, optional
        All topics by default.
    bins : int
        More numbers or dates than this are cut into ranges.
    prob : float
        The probability of the intervals.
    population : bool
        Give intervals for the population that each group is a sample of. False gives those for these very
        documents, which are too narrow for comparing groups.

    Returns
    -------
    DataFrame
        `group`, `topic`, `prevalence`, `low`, `high`, the standard error `se` between documents and chains,
        and the number of `documents`.
    """
    self._require_documents()
    indices = find_topic_indices(topics, self._ids)
    levels = compute_interval_levels(prob)
    groups = group_documents(get_document_values(by, self.corpus.metadata), validate_integer("bins", bins))
    counted = self._lengths > 0
    sizes = np.bincount(groups.codes, counted).astype(int)
    weights = counted / np.maximum(sizes, 1)[groups.codes]
    mean, error = compute_group_means(self._mode, groups.codes, weights)
    versions = [
        take_matched(compute_group_means(mode, groups.codes, weights)[0], rows[indices])
        for mode, rows in self._estimates.select_versions(1)
    ]
    between = np.var(versions, axis=0, ddof=len(versions) > 1)
    freedom = np.where(sizes > 1, sizes - 1, np.nan)[:, None]
    pooled = combine_variances(mean[:, indices], error[:, indices] ** 2, freedom, between, len(versions))
    if population:
        bounds = np.clip(pooled.compute_bounds(levels), 0, 1)
        bounds = np.where(np.isnan(bounds), np.array([0, 1])[:, None, None], bounds)  # a single document
    else:
        bounds = self._estimates.compute_mean_quantiles(groups.codes, weights, indices, levels)
    group = np.repeat(np.arange(len(sizes)), len(indices))
    columns = {"group": pd.Index(groups.names)[group], "topic": self._ids[np.tile(indices, len(sizes))]}
    columns |= build_interval_columns("prevalence", pooled.estimates, bounds)
    columns |= {"se": pooled.errors.ravel(), "documents": sizes[group]}
    if groups.positions is not None:
        columns["position"] = groups.positions.to_numpy()[group]
    table = pd.DataFrame(columns, copy=False)
    return table if sizes.all() else table[sizes[group] > 0].reset_index(drop=True)


def compute_wording(
    self: PosteriorTables, topic: Hashable, by: Any, words: int = 10, bins: int = 4, prob: float = 0.9
) -> pd.DataFrame:
    """Find the terms of one topic that each group of documents favours.

    Parameters
    ----------
    topic : topic id
    by, bins, prob
        As in `prevalence`.
    words : int
        The number of terms a group.

    Returns
    -------
    DataFrame
        For each `group`, by falling evidence: the `term`, its `probability` in the topic's tokens there and
        `elsewhere`, their smoothed `ratio` with `low` and `high`, and a `q_value` over all the topic's terms
        and groups. Intervals count the variation between documents and chains.
    """
    (index,) = find_topic_indices([topic], self._ids)
    counts = self._term_counts
    groups = group_documents(get_document_values(by, self.corpus.metadata), validate_integer("bins", bins))
    if not 2 <= len(groups.names) <= _MAX_WORDING_GROUPS:
        raise ValueError(f"by must form 2 to {_MAX_WORDING_GROUPS} groups, not {len(groups.names):,}")
    indicators = build_indicators(groups.codes, len(groups.names))
    sources = list(list(self._grouping.values())[index].sources)
    versions = [
        compare_wording(mode, rows[sources][rows[sources] != UNMATCHED], counts, indicators)
        for mode, rows in self._fitted.select_versions(_VERSIONS)
        if (rows[sources] != UNMATCHED).any()
    ] or [compare_wording(self._fitted.mode, np.array(sources), counts, indicators)]
    terms = np.flatnonzero(self._mode.topic_word_counts[index].toarray()[0] >= _MIN_WORDING_TOKENS)
    stacked = Wording(*np.array(versions)[..., terms].swapaxes(0, 1))
    between = stacked.log_ratio.var(0, ddof=len(versions) > 1)
    freedom = np.maximum(np.bincount(groups.codes) - 1, 1)[:, None]
    pooled = combine_variances(
        stacked.log_ratio.mean(0), stacked.variance.mean(0), freedom, between, len(versions)
    )
    p_values = np.where(pooled.estimates > 0, pooled.compute_p_values() / 2, 1)
    low, high = np.exp(np.clip(pooled.compute_bounds(compute_interval_levels(prob)), -50, 50))
    columns = {"probability": stacked.inside.mean(0), "elsewhere": stacked.outside.mean(0)}
    columns |= {"ratio": np.exp(pooled.estimates), "low": low, "high": high}
    columns["q_value"] = compute_q_values(p_values.ravel()).reshape(p_values.shape)
    best = np.argsort(-pooled.estimates / pooled.errors, axis=1)[:, : validate_integer("words", words)]
    labels = {"group": pd.Index(groups.names).repeat(best.shape[1]), "term": self._terms[terms[best.ravel()]]}
    ranked = {name: np.take_along_axis(values, best, 1).ravel() for name, values in columns.items()}
    return pd.DataFrame(labels | ranked)


def compute_correlations(self: PosteriorTables, topics: TopicIds = None, prob: float = 0.9) -> pd.DataFrame:
    """Correlate the topics' proportions over the documents.

    Parameters
    ----------
    topics : list of topic ids, optional
        All topics by default; at most 300.
    prob : float
        The probability of the intervals.

    Returns
    -------
    DataFrame
        For each pair of `topic` and `other`, highest first: the `correlation` with its population interval,
        and the `baseline` that summing to 1 alone gives to topics of these shares.
    """
    self._require_documents()
    indices = find_topic_indices(topics, self._ids)
    if len(indices) > _MAX_CORRELATED_TOPICS:
        raise ValueError(f"name at most {_MAX_CORRELATED_TOPICS} topics, or correlate themes()")
    documents = np.flatnonzero(self._lengths)
    first, second = np.triu_indices(len(indices), 1)
    fits = []
    for mode, rows in self._estimates.select_versions(_VERSIONS):
        proportions = take_matched(mode.doc_topic(documents), rows[indices])
        scores = (proportions - proportions.mean(0)) / np.maximum(proportions.std(0), 1e-12)
        r, squares, cubes = (
            left.T @ right / len(scores)
            for left, right in ((scores, scores), (scores**2, scores**2), (scores**3, scores))
        )
        # The delta method, without normality: proportions are far from it.
        fourth = squares.diagonal()
        variance = squares - r * (cubes + cubes.T) + r**2 * (fourth + fourth[:, None] + 2 * squares) / 4
        fits.append((r[first, second], np.maximum(variance[first, second], 0) / len(scores)))
    estimates, variances = np.array(fits).swapaxes(0, 1)[:, :, None]
    between = estimates.var(0, ddof=len(fits) > 1)
    freedom = np.array(max(len(documents) - 2, 1))
    pooled = combine_variances(estimates.mean(0), variances.mean(0), freedom, between, len(fits))
    bounds = np.clip(pooled.compute_bounds(compute_interval_levels(prob)), -1, 1)
    means = np.clip(self._mode.doc_topic(documents).mean(0)[indices], 0, 1 - 1e-12)
    roots = np.sqrt(means / (1 - means))
    columns = {"topic": self._ids[indices[first]], "other": self._ids[indices[second]]}
    columns |= build_interval_columns("correlation", pooled.estimates, bounds)
    table = pd.DataFrame(columns | {"baseline": -roots[first] * roots[second]})
    return table.sort_values("correlation", ascending=False, ignore_index=True)


def draw_proportions(self: PosteriorTables, draws: int = 20, seed: int | None = 0) -> xr.DataArray:
    """Draw the documents' proportions from all chains, with the topics aligned.

    Fit your own model to each draw and pool the fits. The prior shrinks the draws, as it does `doc_topic`.

    Parameters
    ----------
    draws : int
    seed : int or None

    Returns
    -------
    xarray.DataArray
        (draw, document, topic). A topic that a chain lacks is 0 in that chain's draws.
    """
    import xarray as xr

    count = validate_integer("draws", draws)
    coordinates = {
        "draw": np.arange(count),
        "document": self._documents.to_numpy(),
        "topic": self._ids.to_numpy(),
    }
    check_memory(8 * count * len(self._documents) * len(self._ids), "ask for fewer draws, or draw themes()")
    rng = np.random.default_rng(seed)
    values = [self._estimates.draw_proportions((draw + 0.5) / count, rng) for draw in range(count)]
    return xr.DataArray(np.array(values), coordinates, name="proportion")
