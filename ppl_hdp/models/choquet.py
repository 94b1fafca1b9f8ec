"""The Choquet weights of known components, under a learnt sparse prior or a Dirichlet process."""

import copy
import warnings
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.data.genotypes.loci import find_locus_bounds, parse_loci
from ppl_hdp.data.labels import format_labels
from ppl_hdp.data.options import format_names
from ppl_hdp.data.vocabulary import align_to_vocabulary
from ppl_hdp.geometry.arguments import validate_points
from ppl_hdp.geometry.hulls import dependent_vertices
from ppl_hdp.models.admixtures import DISPERSION_PRIOR, validate_likelihood
from ppl_hdp.models.priors import Hyperparameter, validate_concentration

OFF_VERTICES = "off the vertices"
PRIORS = ("auto", "sparse", "dirichlet")
# The learnt rates are Gamma(2, 2). A heavier tail would let a vertex hide in every document at tiny weights.
RATE_SHAPE = 2.0
_SUM_TOLERANCE = 0.02  # probabilities copied from a table with two decimals still pass


class Choquet:
    """Each document's measure on the known `vertices`, from a learnt sparse prior or from DP(alpha P0).

    Parameters
    ----------
    vertices : array-like, DataFrame or fit
        A (component, term) table of probabilities, or a fit whose components to take. The columns of a
        DataFrame or a fit are matched to the data's terms by name.
    alpha : float, optional
        The total concentration; giving it or `base` selects the Dirichlet process. It is then by default
        the number of vertices, which with the default base is flat; with a diffuse base it is 1.
    base : array-like, dict or "diffuse", optional
        P0, as one positive weight for each vertex (equal by default), or "diffuse" for a measure without
        atoms, which needs observed labels.
    observed : {"terms", "labels"}
        "terms" if the data count terms, so that each token's vertex is latent; "labels" if they count the
        vertices themselves, one column each.
    loci : iterable, optional
        For a reference panel of allele frequencies: each term's locus, at which a vertex sums to 1. By
        default those of the fit, or of columns named "locus:allele".
    prior : {"auto", "sparse", "dirichlet"}
        "sparse" learns from all documents how often each vertex is present, and how large it then is. "auto"
        takes it where the data show many weights to be 0, and `result.prior` records the choice. Observed
        labels, a reference panel and a named sampler take the Dirichlet process.
    likelihood : {"auto", "multinomial", "overdispersed"}
        As in `HDP`. "auto" tests the residuals of heavy counts on 10 or more terms, and `result.likelihood`
        records its choice. With `alpha`, `base` or `prior="dirichlet"` it is multinomial.
    dispersion : float or distribution, default Gamma(0.5, rate 0.5)
        As in `HDP`.
    """

    def __init__(
        self,
        vertices: Any,
        alpha: float | None = None,
        base: Any = None,
        observed: str = "terms",
        *,
        loci: Any = None,
        prior: str = "auto",
        likelihood: str = "auto",
        dispersion: Hyperparameter = DISPERSION_PRIOR,
    ) -> None:
        if observed not in ("terms", "labels"):
            raise ValueError(f"observed must be 'terms' or 'labels', not {observed!r}")
        table = getattr(vertices, "topic_word", vertices)
        self.observed = observed
        self.text_settings = getattr(getattr(vertices, "corpus", None), "text_settings", None)
        loci = getattr(getattr(vertices, "corpus", None), "loci", None) if loci is None else loci
        if (
            loci is None
            and isinstance(table, pd.DataFrame)
            and (table.sum(axis=1, numeric_only=True) > 1.5).all()
        ):
            loci = parse_loci(table.columns)
        self.loci = None if loci is None else format_labels(loci)
        if self.loci is not None and observed == "labels":
            raise ValueError("a reference panel of allele frequencies needs observed='terms'")
        self.vertices = _validate_vertices(table) if self.loci is None else _validate_panel(table, self.loci)
        is_labelled = isinstance(table, pd.DataFrame)
        self.components = table.index if is_labelled else pd.RangeIndex(len(self.vertices))
        self.terms = table.columns if is_labelled and not isinstance(table.columns, pd.RangeIndex) else None
        for kind, names in (("vertex", self.components), ("term", self.terms)):
            if names is not None and names.has_duplicates:
                repeated = format_names(names[names.duplicated()].unique())
                raise ValueError(f"each {kind} needs a name of its own, but {repeated} is repeated")

        self.diffuse = isinstance(base, str) and base == "diffuse"
        if self.diffuse and observed == "terms":
            raise ValueError(
                "a diffuse base puts no mass on the vertices, so it needs observed='labels'; "
                "with counts of terms, leave base out or give one weight a vertex"
            )
        self.dispersion = validate_likelihood(likelihood, dispersion)
        self.likelihood = likelihood
        counts_terms = observed == "terms" and self.loci is None
        if self.is_overdispersed and not counts_terms:
            raise ValueError('likelihood="overdispersed" needs counts of terms, not labels or genotypes')
        if prior not in PRIORS:
            raise ValueError(f"prior must be one of {', '.join(PRIORS)}; not {prior!r}")
        can_learn = alpha is None and base is None and counts_terms and len(self.vertices) > 1
        if prior == "sparse" and not can_learn:
            raise ValueError(
                'prior="sparse" needs counts of terms and two vertices, and takes no alpha or base'
            )
        self.prior = prior if can_learn else "dirichlet"
        if alpha is None:
            alpha = 1 if self.diffuse else len(self.vertices)
        if not isinstance(alpha, Real) and np.asarray(alpha).dtype.kind not in "iuf":
            raise ValueError(f"the alpha of Choquet must be one positive number, not {alpha!r}")
        self.alpha = float(validate_concentration("alpha", alpha))
        self.base = np.zeros(len(self.vertices)) if self.diffuse else _validate_base(base, self.components)

        self.dependent = self.components[dependent_vertices(self.vertices)]
        if len(self.dependent) and observed == "terms":
            warnings.warn(self.uniqueness_note, stacklevel=2)

    @property
    def is_overdispersed(self) -> bool:
        """False for "auto", which only `fit` resolves."""
        return self.likelihood == "overdispersed"

    @property
    def is_learnt(self) -> bool:
        """True for "auto" too, until `fit` resolves it."""
        return self.prior != "dirichlet"

    @property
    def is_flat(self) -> bool:
        return not self.is_learnt and np.allclose(self.concentration, 1)

    @property
    def prevalence_shape(self) -> float:
        """The mean probability of presence is Beta(1, this): a few vertices are probably all present."""
        return len(self.vertices) / (len(self.vertices) + 8)

    @property
    def concentration(self) -> np.ndarray:
        """The Dirichlet prior, unless one is learnt. A diffuse base adds a last entry for other points."""
        return self.alpha * (np.append(self.base, 1.0) if self.diffuse else self.base)

    @property
    def uniqueness_note(self) -> str:
        """Which vertices leave the measure non-unique; empty if none do."""
        if not len(self.dependent):
            return ""
        return (
            f"The Choquet measure is not unique: vertices {format_names(self.dependent)} "
            "are affinely dependent, "
            "so however long a document is, the prior decides part of their weights."
        )

    def _resolve(self, *, is_learnt: bool, is_overdispersed: bool) -> Choquet:
        resolved = copy.copy(self)
        resolved.prior = "sparse" if is_learnt else "dirichlet"
        resolved.likelihood = "overdispersed" if is_overdispersed else "multinomial"
        return resolved

    def posterior_concentration(self, label_counts: Any) -> np.ndarray:
        """The Dirichlet posterior of the weights given observed labels, in closed form.

        Parameters
        ----------
        label_counts : array-like of shape (vertex,) or (document, vertex)
            How often each vertex was observed.

        Returns
        -------
        ndarray
            The concentrations. A diffuse base adds a last entry.
        """
        counts = validate_points("label_counts", np.atleast_2d(label_counts))
        if counts.shape[1] != len(self.vertices) or counts.min() < 0:
            raise ValueError(
                f"label_counts must hold one count for each of the {len(self.vertices)} vertices"
            )
        posterior = np.pad(counts, ((0, 0), (0, int(self.diffuse)))) + self.concentration
        return posterior[0] if np.ndim(label_counts) == 1 else posterior

    def __call__(self, counts: Any = None, *, num_documents: int = 1, length: int = 100) -> None:
        """The NumPyro program, with the labels summed out.

        Parameters
        ----------
        counts : Corpus or array-like, optional
            The counts to condition on. Without them the site "counts" is simulated.
        num_documents, length : int
            The number of simulated documents, and the tokens of each.
        """
        from ppl_hdp.models.choquet_program import LearntPrior, choquet_program

        if self.diffuse:
            raise ValueError("a diffuse base has no density over the weights; fit gives its exact posterior")
        vertices = self.vertices if self.observed == "terms" else np.eye(len(self.vertices))
        if counts is None and self.loci is not None:
            raise ValueError("the program of a reference panel needs genotypes: it does not simulate them")
        if self.loci is not None or getattr(counts, "loci", None) is not None:
            terms = pd.RangeIndex(vertices.shape[1]) if self.terms is None else self.terms
            counts = align_to_vocabulary(counts, terms.astype(str), loci=self.loci)
        prior = LearntPrior(self.prevalence_shape, RATE_SHAPE) if self.is_learnt else self.concentration
        dispersion = self.dispersion if self.is_overdispersed else None
        choquet_program(vertices, prior, dispersion, counts, num_documents, length)

    def __repr__(self) -> str:
        base = "'diffuse'" if self.diffuse else "uniform" if np.ptp(self.base) == 0 else "given"
        prior = f"prior={self.prior!r}" if self.is_learnt else f"alpha={self.alpha:g}, base={base}"
        likelihood = ", likelihood='overdispersed'" if self.is_overdispersed else ""
        return (
            f"Choquet({len(self.vertices)} vertices on {self.vertices.shape[1]} terms, "
            f"{prior}, observed={self.observed!r}{likelihood})"
        )


def _validate_vertices(table: Any) -> np.ndarray:
    vertices = validate_points("vertices", table)
    names = table.index if isinstance(table, pd.DataFrame) else range(len(vertices))
    if vertices.min() < 0:
        raise ValueError(
            f"vertex {format_names([names[vertices.min(axis=1).argmin()]])} has a negative probability"
        )
    totals = vertices.sum(axis=1)
    worst = int(np.abs(totals - 1).argmax())
    if abs(totals[worst] - 1) > _SUM_TOLERANCE:
        transposed = np.abs(vertices.sum(axis=0) - 1).max() <= _SUM_TOLERANCE
        advice = "the columns do, so transpose the table" if transposed else "divide each row by its sum"
        raise ValueError(
            f"vertex {format_names([names[worst]])} sums to {totals[worst]:.4g}, but "
            f"each must sum to 1: {advice}"
        )
    return np.ascontiguousarray(vertices / totals[:, None])


def _validate_panel(table: Any, loci: pd.Index) -> np.ndarray:
    vertices = validate_points("vertices", table)
    if len(loci) != vertices.shape[1] or vertices.min() < 0:
        raise ValueError("a reference panel needs a locus for each column, and no negative frequency")
    bounds = find_locus_bounds(loci)
    totals = np.add.reduceat(vertices, bounds[:-1], axis=1).repeat(np.diff(bounds), axis=1)
    errors = np.abs(totals - 1)
    if errors.max() > _SUM_TOLERANCE:
        vertex, term = np.unravel_index(errors.argmax(), errors.shape)
        raise ValueError(
            f"a vertex sums to {totals[vertex, term]:.4g} at locus {format_names([loci[term]])}, "
            "but must sum to 1: give a column for every allele"
        )
    return np.ascontiguousarray(vertices / totals)


def _validate_base(base: Any, components: pd.Index) -> np.ndarray:
    if base is None:
        return np.full(len(components), 1 / len(components))
    if isinstance(base, dict | pd.Series) and set(base.keys()) == set(components):
        base = [base[name] for name in components]
    weights = np.asarray(base)
    if (
        weights.shape != components.shape
        or weights.dtype.kind not in "iuf"
        or not (np.isfinite(weights) & (weights > 0)).all()
    ):
        raise ValueError(f"base must be 'diffuse' or {len(components)} positive weights, one for each vertex")
    return weights / weights.sum(dtype=float)
