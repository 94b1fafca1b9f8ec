"""The HDP topic model and the finite admixture. Calling one runs its NumPyro program.

Samplers never test a model's class. They read `stick_breaking`, `symmetric`, `topic_limit`,
`min_slot_count` and `concentrations`, and call `truncate`.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ppl_hdp.checks import validate_integer
from ppl_hdp.models.informed import DEFAULT_KEYWORD_WEIGHT, MAX_KEYWORD_WEIGHT, PriorData
from ppl_hdp.models.keywords import Keywords
from ppl_hdp.models.priors import GammaPrior, Hyperparameter, validate_concentration

if TYPE_CHECKING:
    import pandas as pd

    from ppl_hdp.data.covariates import Covariates
    from ppl_hdp.data.text.settings import TextSettings

MAX_TOPICS = 20_000
LIKELIHOODS = ("auto", "multinomial", "overdispersed")

ALPHA_PRIOR = GammaPrior(1.0, 0.1)
BETA_PRIOR = GammaPrior(1.0, 1.0)
GAMMA_PRIOR = GammaPrior(1.0, 0.1)
DISPERSION_PRIOR = GammaPrior(0.5, 0.5)  # a standard half-normal on the coefficient of variation of the noise


def validate_likelihood(likelihood: str, dispersion: Hyperparameter) -> Hyperparameter:
    """Returns the validated `dispersion`."""
    dispersion = validate_concentration("dispersion", dispersion)
    if likelihood not in LIKELIHOODS:
        raise ValueError(f"likelihood must be one of {', '.join(LIKELIHOODS)}; not {likelihood!r}")
    if dispersion != DISPERSION_PRIOR and likelihood != "overdispersed":
        raise ValueError(f'dispersion needs likelihood="overdispersed", not {likelihood!r}')
    return dispersion


@dataclass(frozen=True, kw_only=True)
class _Model:
    likelihood: str = "auto"
    dispersion: Hyperparameter = DISPERSION_PRIOR
    known: Any = None  # a KnownComponents once validated
    keywords: Any = None  # a Keywords once validated
    keyword_weight: int = DEFAULT_KEYWORD_WEIGHT
    prevalence: str | None = None
    prior_data: Any = field(default=None, init=False, repr=False, compare=False)  # set by `bind`

    _concentration_names: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        for name, value in self.concentrations.items():
            object.__setattr__(self, name, validate_concentration(name, value))
        object.__setattr__(self, "dispersion", validate_likelihood(self.likelihood, self.dispersion))
        if self.known is not None:
            from ppl_hdp.models.known import KnownComponents

            object.__setattr__(self, "known", KnownComponents.from_argument(self.known))
        self._validate_informed_prior()

    def _validate_informed_prior(self) -> None:
        weight = validate_integer("keyword_weight", self.keyword_weight, 1, MAX_KEYWORD_WEIGHT)
        object.__setattr__(self, "keyword_weight", weight)
        if self.keywords is not None:
            object.__setattr__(self, "keywords", Keywords(self.keywords))
        if self.prevalence is not None and not isinstance(self.prevalence, str):
            raise ValueError(f'prevalence must be a formula such as "party + year", not {self.prevalence!r}')
        if self.is_informed and (self.known is not None or self.is_overdispersed):
            raise ValueError('keywords= and prevalence= take neither known= nor likelihood="overdispersed"')

    @property
    def is_informed(self) -> bool:
        """Whether keywords or covariates enter the priors."""
        return self.keywords is not None or self.prevalence is not None

    @property
    def keyword_count(self) -> int:
        """The number of keyword topics."""
        return len(self.keywords or ())

    def bind(
        self, terms: pd.Index, text_settings: TextSettings | None, covariates: Covariates | None
    ) -> Self:
        """A copy whose `prior_data` holds the keywords and covariates as arrays for one corpus."""
        if not self.is_informed:
            return self
        bound = replace(self)
        data = PriorData.create(self.keywords, self.keyword_weight, terms, text_settings, covariates)
        object.__setattr__(bound, "prior_data", data)
        return bound

    @property
    def is_overdispersed(self) -> bool:
        """False for "auto", which only `fit` resolves."""
        return self.likelihood == "overdispersed"

    @property
    def known_count(self) -> int:
        return 0 if self.known is None else len(self.known)

    def build_known_columns(self, term_count: int) -> np.ndarray:
        """The (term, known component) probabilities."""
        if self.known is None:
            return np.zeros((term_count, 0))
        return np.ascontiguousarray(self.known.build_probabilities(term_count).T)

    def align_terms(self, terms: pd.Index) -> Self:
        """The same model, with `terms` as the columns of `known`."""
        return self if self.known is None else replace(self, known=self.known.align(terms))

    @property
    def concentrations(self) -> dict[str, Hyperparameter]:
        """The fixed value or the prior of each concentration, by name."""
        return {name: getattr(self, name) for name in self._concentration_names}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from ppl_hdp.models.programs import admixture_program

        return admixture_program(self, *args, **kwargs)  # type: ignore[arg-type]


@dataclass(frozen=True)
class HDP(_Model):
    """The hierarchical Dirichlet process topic model.

    psi ~ GEM(gamma), theta_d ~ Dirichlet(alpha psi), phi_k ~ Dirichlet(beta). For each concentration, a
    number from 1e-10 to 1e10 fixes it and a NumPyro distribution is its prior.

    Parameters
    ----------
    max_topics : int, optional
        The truncation: this stick is set to 1. With None the Gibbs samplers use no truncation.
    alpha : float or distribution, default Gamma(1, rate 0.1)
        The concentration of a document's proportions, summed over all topics.
    beta : float or distribution, default Gamma(1, rate 1)
        The concentration of a topic, for each term.
    gamma : float or distribution, default Gamma(1, rate 0.1)
        The concentration of psi. A larger value gives more topics.
    likelihood : {"auto", "multinomial", "overdispersed"}
        "overdispersed" multiplies each term probability of each document by Gamma noise, so that a count's
        variance is about mean + dispersion mean^2. "auto" tests the data, and `result.likelihood` records
        its choice. Text, tables with under 10 documents or terms, and a named sampler stay multinomial.
    dispersion : float or distribution, default Gamma(0.5, rate 0.5)
        A number is the dispersion of every term. A distribution is the prior of their median, around which
        they are log-normal. It needs `likelihood="overdispersed"`.
    known : DataFrame, array or fit, optional
        A (component, term) table of components that are not learnt. Columns are matched to the data's terms
        by name, rows are scaled to sum to 1, and their names become labels. `max_topics` counts them too.
    keywords : dict, optional
        From a topic's name to a list of its terms. These topics get the first ids, and their names as labels.
    keyword_weight : int, default 20
        The tokens of each keyword that its topic is taken to have before the data.
    prevalence : str, optional
        A formula of metadata columns, such as "party + bs(day, df=5)", on which the documents' prior depends.
    """

    max_topics: int | None = None
    alpha: Hyperparameter = ALPHA_PRIOR
    beta: Hyperparameter = BETA_PRIOR
    gamma: Hyperparameter = GAMMA_PRIOR

    stick_breaking: ClassVar[bool] = True  # psi ~ GEM(gamma), so topics are created and removed
    symmetric: ClassVar[bool] = False
    min_slot_count: ClassVar[int] = 1
    _concentration_names = ("alpha", "beta", "gamma")

    def __post_init__(self) -> None:
        if self.max_topics is not None:
            object.__setattr__(self, "max_topics", validate_topic_count("max_topics", self.max_topics))
        super().__post_init__()
        if self.max_topics is not None and self.max_topics <= self.known_count:
            raise ValueError(
                f"max_topics is {self.max_topics}, but must exceed the {self.known_count} known components"
            )
        if self.max_topics is not None and self.max_topics <= self.keyword_count:
            raise ValueError(
                f"max_topics is {self.max_topics}, but must exceed the {self.keyword_count} keyword topics"
            )

    @property
    def known_shapes(self) -> np.ndarray:
        """The Dirichlet prior that divides psi among the known components and, last, the learnt part."""
        return np.append(np.full(self.known_count, 1 / self.known_count), 1.0)

    @property
    def topic_limit(self) -> int | None:
        """The length of psi, or None if it is infinite."""
        return self.max_topics

    def truncate(self, topic_count: int) -> Self:
        """The same model with `topic_count` sticks."""
        return replace(self, max_topics=topic_count)


@dataclass(frozen=True)
class Admixture(_Model):
    """The finite multinomial admixture.

    psi ~ Dirichlet(1, ..., 1), theta_d ~ Dirichlet(alpha psi), phi_k ~ Dirichlet(beta).

    Parameters
    ----------
    num_topics : int
        The number of topics, at most 20,000.
    alpha, beta : float or distribution
        As in `HDP`: `alpha` is the total over all topics, and `beta` the value for each term.
    symmetric : bool, default False
        Fix psi at uniform, which is classic LDA.
    likelihood, dispersion, known, keywords, keyword_weight, prevalence
        As in `HDP`. `num_topics` counts the known components and the keyword topics too.
    """

    num_topics: int
    alpha: Hyperparameter = ALPHA_PRIOR
    beta: Hyperparameter = BETA_PRIOR
    symmetric: bool = False

    stick_breaking: ClassVar[bool] = False
    _concentration_names = ("alpha", "beta")

    def __post_init__(self) -> None:
        object.__setattr__(self, "num_topics", validate_topic_count("num_topics", self.num_topics))
        super().__post_init__()
        if self.num_topics < self.known_count:
            raise ValueError(
                f"num_topics is {self.num_topics}, but it counts the {self.known_count} known components too"
            )
        if self.num_topics < self.keyword_count:
            raise ValueError(
                f"num_topics is {self.num_topics}, but it counts the {self.keyword_count} keyword topics too"
            )

    @property
    def known_shapes(self) -> np.ndarray:
        """As for `HDP`; the last is 0 if all components are known."""
        return np.append(np.full(self.known_count, 1 / self.known_count), self.num_topics > self.known_count)

    @property
    def topic_limit(self) -> int:
        """The length of psi."""
        return self.num_topics

    @property
    def min_slot_count(self) -> int:
        """The topics that a sampler represents even while they are empty."""
        return self.num_topics

    def truncate(self, topic_count: int) -> Self:
        """The model itself: it has no sticks to truncate."""
        return self


AdmixtureModel = HDP | Admixture


def validate_topic_count(name: str, value: object) -> int:
    return validate_integer(name, value, 1, MAX_TOPICS)
