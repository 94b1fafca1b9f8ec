"""compare(): rank models by how well they complete documents that they have not seen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_hdp.data.corpus import as_corpus
from ppl_hdp.data.genotypes.packed import compute_lengths
from ppl_hdp.files import PathLike
from ppl_hdp.numerics.generators import resolve_seed
from ppl_hdp.results.progress import Progress, show_progress
from ppl_hdp.selection.cross_validation import BASELINE, Candidate, FoldScore, parse_candidates, score_folds
from ppl_hdp.selection.scores import rank_models, score_unigram
from ppl_hdp.selection.splits import TRAINING_ONLY, Split, make_split

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ppl_hdp.report.page import Page

_MAX_TIE_NATS = 4  # between nearly equal predictions, dse is tiny and ignores the Monte Carlo error
_VERDICT_ORDER = ("unreliable", "stable", "converged", "exact")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row a model, best first.
    pointwise : pandas.DataFrame
        The score of each held-out document (row) under each model (column).
    split : Split
        Pass it to `compare` to score more models on the same tokens.
    seed : int
        The seed of the split and the fits.
    notes : tuple of str
        The best model or the tie for best, then caveats.
    """

    table: pd.DataFrame
    pointwise: pd.DataFrame
    split: Split
    seed: int
    notes: tuple[str, ...]

    def plot(self, **options: Any) -> Axes:
        """Plot each model's score relative to the best, with paired standard errors.

        Parameters
        ----------
        **options
            `ax` to draw on existing axes; `baseline=True` to include the unigram model.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from ppl_hdp.report.comparison import plot_comparison

        return plot_comparison(self.table, **options)

    def report(self, path: PathLike) -> Path:
        """Write the table, notes and plot as one offline HTML file.

        Parameters
        ----------
        path : str or path-like
            The output file.

        Returns
        -------
        pathlib.Path
        """
        return self._build_page().write(path)

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(float_format="{:,.2f}".format), *self.notes])

    def _repr_html_(self) -> str:
        return self._build_page().fragment()

    def _build_page(self) -> Page:
        from ppl_hdp.report.comparison import build_comparison_page

        return build_comparison_page(self.table, self.notes)


def compare(
    models: Any,
    data: Any,
    *,
    folds: int = 1,
    holdout: float = 0.2,
    split: Split | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress = True,
    cluster: Any = None,
    **fit_options: Any,
) -> Comparison:
    """Rank models by document completion.

    Each model is fitted without some documents, observes half of their tokens, and is scored on the rest.

    Parameters
    ----------
    models : list or dict
        Models, or (model, options of `fit`) pairs. A dict's keys name them.
    data : Corpus or array-like
        Document-term counts, in any form that `fit` accepts.
    folds : int
        With more than 1, every document is held out once.
    holdout : float
        With one fold, the fraction of the documents to hold out.
    split : Split, optional
        The `split` of an earlier comparison, which overrides `folds` and `holdout`.
    seed : int, optional
        Makes the result reproducible. By default a random seed is drawn.
    threads : int, optional
        The number of threads. By default every core is used.
    progress : bool or callable
        Whether to show a progress bar, or a function that receives the completed fraction.
    cluster : dask.distributed.Client, optional
        Distributes the folds and models over its workers.
    **fit_options
        Passed to every `fit`.

    Returns
    -------
    Comparison
    """
    candidates = parse_candidates(models, fit_options)
    corpus = as_corpus(data)
    seed = resolve_seed(seed)
    split = make_split(corpus, folds, holdout, seed) if split is None else split
    if not isinstance(split, Split):
        raise ValueError("split must be the `.split` of an earlier comparison")
    split.validate_corpus(corpus)

    fold_indices = range(split.num_folds)
    with show_progress("Comparing", progress) as on_progress:
        jobs = [(candidate, fold) for candidate in candidates.values() for fold in fold_indices]
        finished = iter(score_folds(jobs, corpus, split, seed, threads, on_progress, cluster))
    fold_scores = {name: [next(finished) for _ in fold_indices] for name in candidates}
    partitions = (split.get_fold(corpus, fold) for fold in fold_indices)
    fold_scores[BASELINE] = [
        FoldScore(score_unigram(train, scored), "exact", 0.0, 1) for train, _, scored in partitions
    ]

    held_out = np.flatnonzero(split.fold != TRAINING_ONLY)
    corpus_order = np.argsort(np.argsort(split.fold[held_out], kind="stable"))
    pointwise = pd.DataFrame(
        {
            name: np.concatenate([score.scores for score in scores])[corpus_order]
            for name, scores in fold_scores.items()
        },
        corpus.documents[held_out],
    )
    table = rank_models(pointwise, compute_lengths(split.scored).sum())
    ranked = [fold_scores[name] for name in table.index]
    table["verdict"] = [
        min((score.verdict for score in scores), key=_VERDICT_ORDER.index) for scores in ranked
    ]
    table["seconds"] = [sum(score.seconds for score in scores) for scores in ranked]
    table["topics"] = [np.mean([score.topics for score in scores]) for scores in ranked]
    pointwise = pointwise[table.index].rename_axis(columns="model")
    return Comparison(table, pointwise, split, seed, tuple(_build_notes(table, candidates, len(held_out))))


def _build_notes(table: pd.DataFrame, candidates: dict[str, Candidate], document_count: int) -> Iterator[str]:
    best = table.index[0]
    rest = table.iloc[1:]
    tied = rest.index[-rest["elpd_diff"] <= np.maximum(2 * rest["dse"], _MAX_TIE_NATS)]
    if len(tied):
        names = f"{', '.join(map(str, [best, *tied[:-1]]))} and {tied[-1]}"
        yield f"A tie between {names}: each is within 2 standard errors or {_MAX_TIE_NATS} nats of the best."
    else:
        yield f"{best} predicts best."
    if best in candidates and (direction := _suggest_size_direction(candidates[best], candidates.values())):
        yield f"The highest score, of {best}, is at the edge of the sizes tried: try {direction} topics too."
    unreliable = table.index[table["verdict"] == "unreliable"]
    if len(unreliable):
        yield f"Unreliable fits, whose scores may understate the model: {', '.join(map(str, unreliable))}."
    if document_count < 30:
        yield f"Only {document_count} documents were held out, so the standard errors are rough."


def _suggest_size_direction(best: Candidate, candidates: Iterable[Candidate]) -> str | None:
    """Return "more" or "fewer" if `best` is the largest or the smallest of several finite admixtures."""
    sizes = {getattr(candidate.model, "num_topics", 0) for candidate in candidates} - {0}
    best_size = getattr(best.model, "num_topics", 0)
    if len(sizes) < 2:
        return None
    return "more" if best_size == max(sizes) else "fewer" if best_size == min(sizes) > 1 else None
