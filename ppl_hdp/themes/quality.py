"""How far themes can be relied on, which are filler, and which are alike."""

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

from ppl_hdp.numerics.sparse import compute_row_sums
from ppl_hdp.numerics.threads import Parallel
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.posterior.topic_summaries import compute_hellinger_distances
from ppl_hdp.themes.refinement import refine_partition

_FILLER_SPECIFICITY = 0.7  # of the median theme's
_MIN_THEMES_WITH_FILLER = 4
_MIN_FILLER_SHARE_RATIO = 2


def compute_overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """sum(min(p, q)) for each pair of a row of `first` and a row of `second`."""
    return np.array([np.minimum(row, second).sum(1) for row in first])


def estimate_recurrence(topic_word: np.ndarray, counts: sp.csr_matrix, parallel: Parallel) -> np.ndarray:
    """For each theme, the overlap of its counterparts in two disjoint halves of the documents.

    Each half gets themes from its own documents alone, so neither knows anything of the other.
    """
    from scipy.optimize import linear_sum_assignment

    rows = np.random.default_rng(0).permutation(np.flatnonzero(counts.getnnz(1)))
    if len(rows) < 2 * len(topic_word):
        return np.full(len(topic_word), np.nan)

    def find_counterparts(half: np.ndarray) -> np.ndarray:
        themes = refine_partition(counts[half], len(topic_word), parallel)
        return themes[linear_sum_assignment(compute_overlaps(topic_word, themes), maximize=True)[1]]

    return np.minimum(*parallel(find_counterparts, [rows[::2], rows[1::2]])).sum(1, dtype=float)


def find_filler(mode: Mode) -> np.ndarray:
    """Whether each theme is spread over the documents far more evenly than the others are.

    Specificity is the information that a token's theme gives about its document, as a part of the most that
    a theme of that share could give.
    """
    if len(mode.shares) < _MIN_THEMES_WITH_FILLER:
        return np.zeros(len(mode.shares), bool)
    counts = mode.topic_doc_counts
    tokens = compute_row_sums(counts) + 1e-300
    shares = tokens / tokens.sum()
    information = counts.copy()
    information.data = xlogy(counts.data, counts.data / mode.doc_totals[counts.indices])
    specificity = 1 - compute_row_sums(information) / tokens / np.log(np.minimum(shares, 0.999))
    return (specificity < _FILLER_SPECIFICITY * np.median(specificity)) & (shares >= np.median(shares))


def describe_filler_keywords(mode: Mode, names: list[str]) -> list[str]:
    """A note if keyword topics, which are the first ones, are filler that outweighs the typical one."""
    shares = mode.shares[: len(names)]
    is_filler = find_filler(mode)[: len(names)] & (shares > _MIN_FILLER_SHARE_RATIO * np.median(shares))
    if not is_filler.any():
        return []
    listed = ", ".join(repr(names[topic]) for topic in np.flatnonzero(is_filler))
    return [
        f"Filler words have taken over these keyword topics, so their names mislead: {listed}. "
        "Fit more topics without keywords, or remove more stop words."
    ]


def link_themes(topic_word: np.ndarray) -> np.ndarray:
    """SciPy's linkage matrix, by average Hellinger distance."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    if len(topic_word) < 2:
        return np.empty((0, 4))
    return linkage(squareform(compute_hellinger_distances(topic_word), checks=False), "average")
