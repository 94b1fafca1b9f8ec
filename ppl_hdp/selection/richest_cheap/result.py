"""The result of richest_cheap_model, and the selection of other sizes from its path."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from ppl_hdp.checks import validate_integer
from ppl_hdp.data.corpus import Corpus
from ppl_hdp.inference.em.optimizer import EM, EMFit, Factors
from ppl_hdp.numerics.threads import open_parallel_map
from ppl_hdp.results.storage.corpus import unpack_corpus
from ppl_hdp.results.storage.netcdf import SavedFile
from ppl_hdp.results.tables import Headline
from ppl_hdp.selection.richest_cheap.genotypes import fit_genotypes
from ppl_hdp.selection.richest_cheap.maximum_likelihood import (
    PointFit,
    drop_empty_margins,
    pack_fits,
    unpack_fit,
    unpack_fits,
)
from ppl_hdp.selection.richest_cheap.pruning import SMOOTHING, drop_cheapest


@dataclass(frozen=True)
class Search:
    """The intermediate results of a search."""

    corpus: Corpus
    method: str
    max_components: int
    seed: int
    explained: np.ndarray  # the scree of the largest fit
    path: pd.DataFrame | None
    fits: dict[int, Factors]  # by size; of a large corpus only some are kept


class RichestCheapModel(PointFit):
    """A maximum-likelihood admixture of the selected size.

    Attributes
    ----------
    path : pandas.DataFrame or None
        One row a size: the held-out `loss` in nats a token, its `excess` over the best, the paired standard
        error `se` of that, and `chosen`. A small, dense table adds `g2`, `df`, `p_value` and `aic`. None for
        the hull method, which holds nothing out.
    reason : str
        Why this size was selected.
    at_max_components : bool
        Whether the size equals `max_components`.
    overdispersed : bool
        Whether `loss` is that of a Dirichlet-multinomial.
    """

    def __init__(self, search: Search, fit: EMFit, reason: str) -> None:
        super().__init__(search.corpus, fit, search.seed)
        self._search = search
        self.reason = reason
        self.method = search.method
        self.max_components = search.max_components
        self.at_max_components = self.num_components == search.max_components
        self.path = search.path
        if self.path is not None:
            self.path = self.path.assign(chosen=self.path.index == self.num_components)
        self.overdispersed = self.path is not None and self.path.attrs["overdispersed"]

    @property
    def notes(self) -> tuple[str, ...]:
        """Caveats on the selected size."""
        notes = []
        max_identifiable = min(
            (drop_empty_margins(self.corpus) if self.corpus.loci is None else self.corpus).shape
        )
        if self.num_components >= max_identifiable > 1:
            axis = "terms" if max_identifiable < len(self.corpus) else "documents"
            notes.append(
                f"With {max_identifiable} {axis}, {max_identifiable} components fit any such table, and more "
                "cannot be identified. Overdispersion around fewer looks the same."
            )
        elif self.at_max_components:
            notes.append(
                f"The answer is at max_components={self.max_components}, so the data may support more. "
                "Raise it, or trade accuracy for fewer components with a tolerance."
            )
        elif self.path is not None and self.path["loss"].idxmin() == self.max_components < max_identifiable:
            notes.append("The loss is lowest at max_components, so a higher limit may change the answer.")
        if self.overdispersed:
            notes.append(
                "Documents repeat their own terms more than a multinomial allows, so the loss is that of a "
                "Dirichlet-multinomial around each fit."
            )
        if self.method == "hull":
            notes.append(
                "The hull's count depends on max_components, dims and the seed more than on the data."
            )
        return tuple(filter(None, [*notes, self._fit_summary.misfit]))

    def select(
        self, num_components: int | None = None, *, tolerance: float | None = None, threads: int | None = None
    ) -> RichestCheapModel:
        """Refit another size from the same path.

        Parameters
        ----------
        num_components : int, optional
            The size to select.
        tolerance : float, optional
            Instead, select the smallest size whose loss is within this many nats a token of the best.
        threads : int, optional
            The number of threads. By default every core is used.

        Returns
        -------
        RichestCheapModel
        """
        if self.path is None:
            raise ValueError("the hull method has no path to select from")
        if (num_components is None) == (tolerance is None):
            raise ValueError("give either num_components or tolerance")
        if num_components is not None and validate_integer("num_components", num_components) > len(self.path):
            raise ValueError(f"the path ends at {len(self.path)} components, below {num_components}")
        return select_from_path(self._search, num_components, validate_tolerance(tolerance), threads)

    def __repr__(self) -> str:
        return "\n".join([f"Richest cheap model: {self._describe_size()}. {self.reason}", *self.notes])

    def _build_own_tables(self) -> dict[str, pd.DataFrame]:
        tables = {"scree": pd.DataFrame({"explained": self._search.explained})}
        return tables if self.path is None else tables | {"path": self.path}

    def _build_path_proportions(self) -> list[pd.DataFrame]:
        largest = len(self._fit.factors.components) + 1
        return [pd.DataFrame(fit.weights) for size, fit in self._search.fits.items() if 1 < size <= largest]

    def _build_headline(self) -> Headline:
        return Headline("The richest cheap model", "", self._describe_size(), [self.reason, *self.notes], {})

    def _pack(self) -> SavedFile:
        _, header, groups = super()._pack()
        search = self._search
        header |= {"method": search.method, "max_components": search.max_components, "reason": self.reason}
        header["explained"] = search.explained.tolist()
        if search.path is not None:
            header |= {"path": search.path.to_dict("tight"), "path_attributes": search.path.attrs}
        groups |= pack_fits(search.fits)
        return SavedFile("richest_cheap", header, groups)

    @classmethod
    def _unpack(cls, saved: SavedFile) -> Self:
        _, header, groups = saved
        path = None
        if "path" in header:
            path = pd.DataFrame.from_dict(header["path"], "tight")
            path.attrs = header["path_attributes"]
        fits = unpack_fits(groups)
        settings = header["method"], header["max_components"], header["seed"]
        search = Search(unpack_corpus(groups["corpus"]), *settings, np.array(header["explained"]), path, fits)
        return cls(search, unpack_fit(saved), header["reason"])


def select_from_path(
    search: Search, size: int | None, tolerance: float | None, threads: int | None
) -> RichestCheapModel:
    """Choose a size, unless it is given, and refit it to all the tokens."""
    path = search.path
    assert path is not None
    if size is not None:
        reason = f"Its held-out loss is {path['excess'][size]:.2g} nats a token above the best."
    elif tolerance is None:
        size = int(path["chosen"].idxmax())
        reason = "It is the smallest whose held-out loss is within noise of the best."
        if path.attrs["chosen_by_g2"]:
            tests = [f"{path['g2'][k]:.1f} on {path['df'][k]} degrees of freedom" for k in (size, size - 1)]
            reason = f"It is the smallest that the G² test accepts: {tests[0]}; one fewer gives {tests[1]}."
    else:
        size = int((path["excess"] <= tolerance).idxmax())
        reason = f"It is the smallest whose held-out loss is within {tolerance:g} nats a token of the best."
    with open_parallel_map(threads) as parallel:
        if (genotypes := search.corpus.genotypes) is not None:
            return RichestCheapModel(
                search, fit_genotypes(genotypes, search.fits[size], search.seed, parallel), reason
            )
        em = EM(drop_empty_margins(search.corpus), parallel)
        start = search.fits[min(stored_size for stored_size in search.fits if stored_size >= size)]
        while len(start.components) > size:
            start = drop_cheapest(start, em.lengths)
        return RichestCheapModel(search, em.anneal(start, strength=SMOOTHING), reason)


def validate_tolerance(tolerance: float | None) -> float | None:
    if tolerance is not None and not (isinstance(tolerance, Real) and tolerance >= 0):
        raise ValueError(f"tolerance must be a number of nats a token, at least 0, not {tolerance!r}")
    return tolerance
