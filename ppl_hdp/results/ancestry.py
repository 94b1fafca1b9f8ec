"""What a posterior of genotypes offers in addition: Fst, the bar plot, and .Q and .P files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.files import PathLike, write_atomically
from ppl_hdp.posterior.loci import compute_fst
from ppl_hdp.results.arguments import get_document_values
from ppl_hdp.results.tables import PosteriorTables


def tabulate_fst(self: PosteriorTables) -> pd.DataFrame:
    """Measure the differentiation between the components of a fit of genotypes.

    Returns
    -------
    DataFrame
        (component, component): Hudson's Fst between the estimated allele frequencies.
    """
    locus_count = require_genotypes(self, "fst").locus_count
    return pd.DataFrame(compute_fst(self.topic_word.to_numpy(), locus_count), self._ids, self._ids)


def write_ancestry(self: PosteriorTables, prefix: PathLike) -> tuple[Path, Path]:
    """Write PREFIX.K.Q and PREFIX.K.P, in ADMIXTURE's layout: a column a component, and no labels.

    The .Q file has a row for each sample. The .P file has the frequency of each locus's first allele, or,
    if any locus has more than two, a row for each of `corpus.terms`.

    Parameters
    ----------
    prefix : path
        The files' path without their suffixes.

    Returns
    -------
    (Path, Path)
        The .Q and the .P file.
    """
    paths = get_ancestry_paths(prefix, len(self._ids))
    for path, values in zip(paths, build_ancestry_matrices(self), strict=True):
        write_matrix(values, path)
    return paths


def build_ancestry_matrices(posterior: PosteriorTables) -> tuple[np.ndarray, np.ndarray]:
    """The contents of the .Q and the .P file."""
    genotypes = require_genotypes(posterior, "write_ancestry")
    terms = genotypes.locus_bounds[:-1] if genotypes.allele_counts.max() <= 2 else slice(None)
    return posterior.doc_topic.to_numpy(), posterior.topic_word.to_numpy().T[terms]


def write_matrix(values: np.ndarray, path: Path) -> None:
    with write_atomically(path) as temporary:
        np.savetxt(temporary, values, "%.6f")


def get_ancestry_paths(prefix: PathLike, component_count: int) -> tuple[Path, Path]:
    stem = f"{Path(prefix).expanduser()}.{component_count}"
    return Path(f"{stem}.Q"), Path(f"{stem}.P")


def plot_ancestry(fits: Any, by: Any = None, *, ax: Any = None) -> Any:
    """Draw the ancestry bar plot of several fits, one above the other, with colors aligned across K.

    Parameters
    ----------
    fits : Posterior, or iterable of them
        Fits of the same samples.
    by : str or array-like, optional
        A metadata column, or one value a sample, to group the samples by.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    import matplotlib.pyplot as plt

    from ppl_hdp.report import ancestry_plots

    fits = list(fits) if isinstance(fits, Iterable) else [fits]
    if not fits or not all(isinstance(fit, PosteriorTables) for fit in fits):
        raise ValueError("fits must be a fit or a list of fits")
    tables = [build_ancestry_table(fit) for fit in fits]
    if not all(table.index.equals(tables[0].index) for table in tables):
        raise ValueError("the fits must have the same samples in the same order")
    if ax is None:
        ax = plt.figure(figsize=ancestry_plots.get_figure_size(len(fits)), layout="constrained").add_subplot()
    return ancestry_plots.plot_ancestry(tables, get_sample_groups(fits[0], by), ax=ax)


def build_ancestry_table(posterior: PosteriorTables) -> pd.DataFrame:
    """(sample, component), with each component's name if it has one."""
    names = [group.name or topic for topic, group in posterior._grouping.items()]
    return posterior.doc_topic.set_axis(names, axis=1)


def get_sample_groups(posterior: PosteriorTables, by: Any) -> pd.Series | None:
    return (
        None
        if by is None
        else pd.Series(get_document_values(by, posterior.corpus.metadata)).reset_index(drop=True)
    )


def require_genotypes(posterior: PosteriorTables, name: str) -> Genotypes:
    if posterior.corpus.genotypes is None:
        raise ValueError(f"{name} needs a fit of genotypes, but this corpus has no loci")
    return posterior.corpus.genotypes
