"""A scikit-learn transformer from counts to topic proportions."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.models.admixtures import HDP, Admixture, AdmixtureModel, validate_topic_count
from ppl_hdp.models.priors import validate_concentration
from ppl_hdp.results.fitting import fit
from ppl_hdp.selection.scores import score_documents
from ppl_hdp.selection.splits import select_tokens_by_content

_MAX_DRAWS = 100
# A single chain's budget of token visits, which takes about half the time of ten variational passes.
_VISITS_PER_DOCUMENT = 20_000
_VISITS_PER_CELL_AND_TOPIC = 4
_MIN_SWEEPS = 60
_AUTOMATIC_SWEEPS = 300  # about what the automatic warm-up and the draws take
_ALWAYS_AFFORDABLE_VISITS = 20_000_000


class TopicModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The HDP or a finite admixture, as a replacement for `LatentDirichletAllocation`.

    Parameters
    ----------
    n_components : int, optional
        The number of topics, and of output columns. None fits the HDP and gives its themes.
    doc_topic_prior : float, optional
        Each topic's concentration in a document, as in scikit-learn; for the HDP, the total over topics. None
        learns it, together with the topics' unequal sizes.
    topic_word_prior : float, optional
        Each term's concentration in a topic. None learns it.
    keywords : dict, optional
        As in `HDP`. Terms are a DataFrame's column names, or else column numbers. These topics come first.
    chains, warmup, draws, sampler
        As in `fit`. Proportions come from one chain, so one is the default; use four to diagnose `result_`.
        One chain keeps at most 100 draws by default, and is shorter where documents are long.
    fine : bool
        With `n_components=None`, give the HDP's own topics, which can be thousands, instead of its themes.
    n_jobs : int, optional
        The number of threads. None uses every core.
    verbose : int
        Whether to show a progress bar.
    random_state : int or numpy.random.RandomState, optional
        An integer makes the fit reproducible.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Expected counts plus the prior, largest topic first. Rows normalise to distributions.
    n_components_ : int
        The number of topics.
    posterior_ : Posterior
        The themes or topics behind the output columns, with their labels and tables.
    result_ : Result
        The whole fit, with intervals, diagnostics and reports.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        doc_topic_prior: float | None = None,
        topic_word_prior: float | None = None,
        keywords: Any = None,
        chains: int = 1,
        warmup: int | None = None,
        draws: int | None = None,
        sampler: str = "auto",
        fine: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.keywords = keywords
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.sampler = sampler
        self.fine = fine
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> TopicModel:
        """Sample the posterior of the topics.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_features)
            Integer counts.
        y : None
            Ignored.

        Returns
        -------
        TopicModel
            This estimator.
        """
        corpus = self._validate_corpus(X, fitting=True)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.result_ = fit(
            self._build_model(),
            corpus,
            sampler=self.sampler,
            chains=self.chains,
            **self._choose_lengths(corpus),
            seed=int(seed),
            threads=self._get_thread_count(),
            progress=bool(self.verbose),
        )
        summarize = self.n_components is None and not self.fine
        self.posterior_ = self.result_.themes(threads=self._get_thread_count()) if summarize else self.result_
        topic_word = self.posterior_.topic_word.to_numpy(dtype=float)
        self.n_components_ = self._n_features_out = self.n_components or len(topic_word)
        self.topic_word_prior_ = self._get_posterior_mean("beta")
        self.doc_topic_prior_ = self._get_posterior_mean("alpha") / (self.n_components or 1)
        # Topics that the posterior leaves empty come last, and hold only the prior.
        self.components_ = np.full((self.n_components_, corpus.shape[1]), self.topic_word_prior_)
        sizes = (
            self.posterior_.shares.to_numpy() * corpus.num_tokens + self.topic_word_prior_ * corpus.shape[1]
        )
        self.components_[: len(topic_word)] = topic_word * sizes[:, None]
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Infer the topic proportions of documents.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_features)
            Integer counts.

        Returns
        -------
        ndarray of shape (n_documents, n_components)
            An empty document gets the prior mean.
        """
        corpus = self._validate_corpus(X)
        proportions = self.posterior_.transform(corpus, threads=self._get_thread_count()).to_numpy()
        return np.pad(proportions, ((0, 0), (0, self.n_components_ - proportions.shape[1])))

    def score(self, X: Any, y: Any = None) -> float:
        """The log probability of half of each document's tokens, given the other half.

        A document's split depends only on its counts, so scores are additive over rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_features)
            Integer counts.
        y : None
            Ignored.

        Returns
        -------
        float
            Higher is better.
        """
        return self._score_completion(X)[0]

    def perplexity(self, X: Any) -> float:
        """The perplexity of the tokens that `score` scores.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_features)
            Integer counts.

        Returns
        -------
        float
            Lower is better.
        """
        score, tokens = self._score_completion(X)
        return float(np.exp(-score / tokens)) if tokens else float("nan")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.input_tags.categorical = True  # scikit-learn's only tag for input of whole numbers
        return tags

    def _score_completion(self, X: Any) -> tuple[float, int]:
        corpus = self._validate_corpus(X)
        scored = select_tokens_by_content(corpus.counts)
        observed = corpus.replace(counts=corpus.counts - scored)
        predict = partial(self.result_.predict, threads=self._get_thread_count())
        return float(score_documents(predict, observed, scored).sum()), int(scored.sum())

    def _validate_corpus(self, X: Any, fitting: bool = False) -> Corpus:
        if not fitting:
            check_is_fitted(self, "result_")
        counts = validate_data(self, X, reset=fitting, accept_sparse="csr")
        check_non_negative(counts, type(self).__name__)
        return Corpus(counts, getattr(self, "feature_names_in_", None), allow_empty=not fitting)

    def _choose_lengths(self, corpus: Corpus) -> dict[str, Any]:
        """`warmup` and `draws` for `fit`. No verdict is possible on one chain, so cost alone limits it."""
        lengths = {"warmup": self.warmup, "draws": self.draws}
        if self.chains != 1:
            return lengths
        if self.n_components is not None and self.warmup is None and self.draws is None:
            visits = _VISITS_PER_CELL_AND_TOPIC * corpus.counts.nnz * self.n_components
            visits = max(visits + _VISITS_PER_DOCUMENT * len(corpus), _ALWAYS_AFFORDABLE_VISITS)
            sweep_count = max(visits // corpus.num_tokens, _MIN_SWEEPS)
            if sweep_count < _AUTOMATIC_SWEEPS:
                return {"warmup": sweep_count - sweep_count // 6, "draws": sweep_count // 6}
        return lengths | {"draws": _MAX_DRAWS if self.draws is None else self.draws}

    def _build_model(self) -> AdmixtureModel:
        fixed: dict[str, Any] = {"keywords": self.keywords, "likelihood": "multinomial"}  # as in LDA
        if self.topic_word_prior is not None:
            fixed["beta"] = validate_concentration("topic_word_prior", self.topic_word_prior)
        topics = (
            None if self.n_components is None else validate_topic_count("n_components", self.n_components)
        )
        if self.doc_topic_prior is not None:
            validate_concentration("doc_topic_prior", self.doc_topic_prior)
            fixed["alpha"] = self.doc_topic_prior * (topics or 1)
        return HDP(**fixed) if topics is None else Admixture(topics, symmetric="alpha" in fixed, **fixed)

    def _get_posterior_mean(self, name: str) -> float:
        return float(np.mean([chain.scalars[name] for chain in self.result_.chains]))

    def _get_thread_count(self) -> int | None:
        return None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
