"""The maximum-likelihood admixture of a given size, as labelled tables."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import scipy.sparse as sp

from ppl_hdp.checks import validate_integer
from ppl_hdp.data.corpus import Corpus, as_corpus
from ppl_hdp.inference.em.initialization import SuccessiveProjectionInitializer
from ppl_hdp.inference.em.optimizer import EM, EMFit, Factors
from ppl_hdp.models.admixtures import validate_topic_count
from ppl_hdp.numerics.generators import resolve_seed
from ppl_hdp.numerics.threads import open_parallel_map
from ppl_hdp.posterior.estimates import Estimates
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.results.posterior import Mixture
from ppl_hdp.results.storage.corpus import corpus_group, unpack_corpus
from ppl_hdp.results.storage.groups import Group
from ppl_hdp.results.storage.netcdf import SavedFile
from ppl_hdp.results.tables import Headline
from ppl_hdp.selection.richest_cheap.genotypes import fit_genotypes


class PointFit(Mixture):
    """A maximum-likelihood admixture, largest component first. It has no draws, so its intervals are NaN.

    An empty document gets the corpus's shares.

    Attributes
    ----------
    log_likelihood : float
        Without the multinomial coefficients.
    iterations : int
        The number of EM steps.
    converged : bool
        False if EM stopped at `max_iterations`.
    """

    def __init__(self, corpus: Corpus, fit: EMFit, seed: int) -> None:
        self._fit = fit
        self.corpus = corpus
        self.seed = seed
        self.log_likelihood = fit.objective
        self.iterations = fit.iterations
        self.converged = fit.converged

    def diagnose(self) -> NoReturn:
        raise ValueError("a maximum-likelihood fit has no chains to diagnose: see its `converged`")

    def describe(self) -> dict[str, Any]:
        optimum = {"log_likelihood": self.log_likelihood, "iterations": self.iterations, "seed": self.seed}
        return {"model": "maximum likelihood", **self._describe_corpus(), **optimum}

    def __repr__(self) -> str:
        size = f"{self._describe_size()}, fitted to {len(self.corpus):,} documents by maximum likelihood."
        return f"{size} {self._fit_summary.misfit}".rstrip()

    @cached_property
    def _fitted(self) -> Estimates:
        if self.corpus.genotypes is not None:
            return _build_genotype_estimates(self._fit.factors, self._lengths)
        rows, columns = _find_nonempty_margins(self.corpus)
        weights, components = (
            factor / factor.sum(axis=1, keepdims=True, dtype=float) for factor in self._fit.factors
        )
        shares = self._lengths[rows] @ weights / self._lengths.sum()
        all_weights = np.tile(shares, (len(rows), 1))
        all_weights[rows] = weights
        all_components = np.zeros((len(shares), len(columns)))
        all_components[:, columns] = components
        order = np.argsort(-shares, kind="stable")
        mode = Mode.from_probabilities(all_weights[:, order], all_components[order], self._lengths)
        return Estimates(mode, np.full(len(shares), np.nan))

    def _describe_size(self) -> str:
        return f"{self.num_components} component{'s' * (self.num_components > 1)}"

    def _build_headline(self) -> Headline:
        sentence = "These are point estimates, at a local optimum of the likelihood."
        return Headline(
            "Maximum-likelihood admixture",
            "",
            self._describe_size(),
            [sentence, self._fit_summary.misfit],
            {},
        )

    def _pack(self) -> SavedFile:
        fit = self._fit
        header = {"seed": self.seed, "log_likelihood": fit.objective, "iterations": fit.iterations}
        groups = {"fit": pack_factors(fit.factors), "corpus": corpus_group(self.corpus)}
        return SavedFile("maximum_likelihood", header | {"converged": bool(fit.converged)}, groups)

    @classmethod
    def _unpack(cls, saved: SavedFile) -> Self:
        return cls(unpack_corpus(saved.groups["corpus"]), unpack_fit(saved), saved.header["seed"])


def _build_genotype_estimates(factors: Factors, lengths: np.ndarray) -> Estimates:
    shares = lengths @ factors.weights / lengths.sum()
    order = np.argsort(-shares, kind="stable")
    weights = np.where(lengths[:, None] > 0, factors.weights, shares)
    mode = Mode.from_probabilities(weights[:, order], factors.components[order], lengths)
    return Estimates(mode, np.full(len(shares), np.nan))


def pack_factors(factors: Factors) -> Group:
    return Group({"weights": factors.weights, "components": factors.components})


def unpack_factors(group: Group) -> Factors:
    return Factors(group.arrays["weights"], group.arrays["components"])


def pack_fits(fits: Mapping[int, Factors]) -> dict[str, Group]:
    return {f"size_{size}": pack_factors(factors) for size, factors in fits.items()}


def unpack_fits(groups: Mapping[str, Group]) -> dict[int, Factors]:
    sizes = sorted(int(name.removeprefix("size_")) for name in groups if name.startswith("size_"))
    return {size: unpack_factors(groups[f"size_{size}"]) for size in sizes}


def unpack_fit(saved: SavedFile) -> EMFit:
    header = saved.header
    factors = unpack_factors(saved.groups["fit"])
    return EMFit(factors, header["log_likelihood"], header["iterations"], header["converged"])


def maximum_likelihood(
    data: Any,
    num_components: int,
    *,
    max_iterations: int = 1000,
    seed: int | None = None,
    threads: int | None = None,
) -> PointFit:
    """Fit an admixture of `num_components` multinomials by EM, to a local optimum of the likelihood.

    Parameters
    ----------
    data : Corpus or array-like
        Document-term counts, in any form that `fit` accepts.
    num_components : int
        The number of components.
    max_iterations : int
        The limit on the EM steps that follow an annealed initialization of at most 80.
    seed : int, optional
        Makes the result reproducible. By default a random seed is drawn.
    threads : int, optional
        The number of threads. By default every core is used.

    Returns
    -------
    PointFit
    """
    size = validate_topic_count("num_components", num_components)
    max_iterations = validate_integer("max_iterations", max_iterations, 0)
    corpus = as_corpus(data)
    seed = resolve_seed(seed)
    with open_parallel_map(threads) as parallel:
        if corpus.genotypes is not None:
            return PointFit(
                corpus, fit_genotypes(corpus.genotypes, size, seed, parallel, max_iterations), seed
            )
        em = EM(drop_empty_margins(corpus), parallel)
        return PointFit(corpus, fit_from_scratch(em, size, np.random.default_rng(seed), max_iterations), seed)


def fit_from_scratch(em: EM, size: int, rng: np.random.Generator, max_iterations: int = 1000) -> EMFit:
    return em.anneal(
        SuccessiveProjectionInitializer(em.counts, size, rng).start(size), max_iterations=max_iterations
    )


def drop_empty_margins(corpus: Corpus) -> sp.csr_matrix:
    """The counts without empty documents and unused terms, which PointFit restores."""
    rows, columns = _find_nonempty_margins(corpus)
    return corpus.counts if rows.all() and columns.all() else corpus.counts[rows][:, columns]


def _find_nonempty_margins(corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    return corpus.lengths > 0, np.bincount(corpus.counts.indices, minlength=corpus.shape[1]) > 0
