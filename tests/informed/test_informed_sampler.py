"""The sampler and the program of `keywords=` and `prevalence=`, against answers found another way."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import ppl_hdp as ph
from ppl_hdp.inference.informed import prevalence
from ppl_hdp.inference.informed.chain import InformedChain
from ppl_hdp.inference.settings import Settings, resolve_model
from ppl_hdp.inference.token_gibbs import collapsed
from ppl_hdp.models import informed
from ppl_hdp.models.priors import GammaPrior
from ppl_hdp.numerics.threads import serial
from tests.support import assert_mean_close, planted, recovery_error

COUNTS = np.array([[4, 1, 0], [0, 1, 3], [2, 0, 1], [0, 0, 1]])
COVARIATE = np.array([-1.0, 1.0, -1.0, 2.0])
CORPUS = ph.Corpus(COUNTS, list("abc"), metadata=pd.DataFrame({"x": COVARIATE}))
KEYWORDS = {"first": ["a"], "second": ["b", "c"]}
PSEUDO_TOKENS = [(0, 0), (0, 0), (1, 1), (1, 1), (1, 2), (1, 2)]  # (topic, term), at a weight of 2
PRIORS = {"alpha": GammaPrior(6, 1), "beta": GammaPrior(4, 8)}
GAMMA_PRIOR = GammaPrior(6, 6)
VARIANCE_PRIOR = (6.0, 8.0)
ROW_COUNT = 3


class Statistics(NamedTuple):
    alpha: np.ndarray
    beta: np.ndarray
    gamma: np.ndarray
    first_psi: np.ndarray
    second_psi: np.ndarray
    first_topic_tokens: np.ndarray
    topic_count: np.ndarray
    first_coefficient: np.ndarray
    second_coefficient: np.ndarray
    last_coefficient_square: np.ndarray
    variance: np.ndarray


def estimate_by_importance_sampling(model, size=40_000):
    """Parameters come from the prior, each token's topic from its conditional given the earlier tokens."""
    rng = np.random.default_rng(0)
    alpha, beta, gamma = (
        rng.gamma(prior.concentration, 1 / prior.rate, size) for prior in (*PRIORS.values(), GAMMA_PRIOR)
    )
    topic_count = model.topic_limit or 20
    if model.stick_breaking:
        sticks = np.column_stack([rng.beta(1, gamma[:, None], (size, topic_count - 1)), np.ones(size)])
        psi = sticks * np.column_stack([np.ones(size), np.cumprod(1 - sticks[:, :-1], 1)])
    else:
        psi = rng.dirichlet(np.ones(topic_count), size)
    variance = (model.prevalence is not None) * VARIANCE_PRIOR[1] / rng.gamma(VARIANCE_PRIOR[0], 1, size)
    coefficients = rng.normal(0, np.sqrt(variance)[:, None], (size, ROW_COUNT))
    ratios = softmax(stats.zscore(COVARIATE)[:, None, None] * coefficients, axis=0)

    particles = np.arange(size)
    weights = np.ones(size)
    by_term = np.zeros((3, size, topic_count))
    for topic, term in PSEUDO_TOKENS if model.keywords else []:
        weights *= (by_term[term, :, topic] + beta) / (by_term[:, :, topic].sum(0) + 3 * beta)
        by_term[term, :, topic] += 1
    sizes = np.zeros((size, topic_count))
    for counts, document_ratios in zip(COUNTS, ratios, strict=True):
        urn = psi * document_ratios[:, np.minimum(np.arange(topic_count), ROW_COUNT - 1)]
        urn *= (alpha / urn.sum(1))[:, None]
        for index, term in enumerate(np.arange(3).repeat(counts)):
            phi = (by_term[term] + beta[:, None]) / (by_term.sum(0) + 3 * beta[:, None])
            cumulative = np.cumsum(urn * phi, 1)
            weights *= cumulative[:, -1] / (alpha + index)
            topics = (cumulative < (rng.random(size) * cumulative[:, -1])[:, None]).sum(1)
            for table in (urn, sizes, by_term[term]):
                table[particles, topics] += 1
    values = Statistics(
        alpha,
        beta,
        gamma * model.stick_breaking,
        *psi.T[:2],
        sizes[:, 0],
        np.count_nonzero(sizes, 1),
        *coefficients.T[:2],
        coefficients[:, -1] ** 2,
        variance,
    )
    return np.average(values, axis=1, weights=weights)


def read_statistics(chain):
    state = chain.state
    sizes = np.bincount(chain.topics[: COUNTS.sum()])
    coefficients = np.zeros(ROW_COUNT) if state.prevalence is None else state.prevalence.coefficients[:, 0]
    return Statistics(
        state.alpha.value,
        state.beta.value,
        state.gamma.value * chain.model.stick_breaking,
        *state.psi[:2],
        sizes[0],
        np.count_nonzero(sizes),
        *coefficients[:2],
        coefficients[-1] ** 2,
        0 if state.prevalence is None else state.prevalence.variance,
    )


@pytest.mark.parametrize(
    ("model", "is_dense"),
    [
        (ph.HDP(gamma=GAMMA_PRIOR, keywords=KEYWORDS, keyword_weight=2, **PRIORS), False),
        (ph.Admixture(3, keywords=KEYWORDS, keyword_weight=2, prevalence="x", **PRIORS), True),
        (ph.HDP(gamma=GAMMA_PRIOR, prevalence="x", **PRIORS), False),
        (ph.HDP(5, gamma=GAMMA_PRIOR, keywords=KEYWORDS, keyword_weight=2, prevalence="x", **PRIORS), False),
    ],
    ids=["HDP with keywords", "finite with both", "HDP with covariates", "truncated with both"],
)
def test_sampler_matches_importance_sampling(model, is_dense, monkeypatch):
    # The default prior would keep the coefficients of so few tokens near zero.
    monkeypatch.setattr(prevalence, "VARIANCE_SHAPE", VARIANCE_PRIOR[0])
    monkeypatch.setattr(prevalence, "VARIANCE_SCALE", VARIANCE_PRIOR[1])
    monkeypatch.setattr(prevalence, "_MIN_MOVE_PROBABILITY", 0.8)
    monkeypatch.setattr(informed, "MAX_STICK_COEFFICIENT_ROWS", ROW_COUNT)
    monkeypatch.setattr(collapsed, "should_use_dense_counts", lambda *_: is_dense)
    monkeypatch.setattr(InformedChain, "group_counts", {0: 2})
    bound = resolve_model(model, CORPUS, "auto")
    factory = InformedChain.build_factory(bound, CORPUS.counts, Settings(warmup=0), serial, None)
    chain = factory(np.random.SeedSequence(0))
    chain.warm_up()
    draws = []
    for _ in range(3100):
        chain.step()
        draws.append(read_statistics(chain))
    assert_mean_close(draws[100:], estimate_by_importance_sampling(model), batches=20, min_effective_draws=60)


def test_program_has_the_documented_density():
    import jax
    from numpyro.infer.util import log_density

    rng = np.random.default_rng(0)
    values = {
        "psi": rng.dirichlet(np.ones(3)),
        "phi": rng.dirichlet(np.ones(3), 3),
        "theta": rng.dirichlet(np.ones(3), 4),
        "coefficient_variance": 0.7,
        "coefficients_raw": rng.normal(size=(3, 1)),
    }
    model = ph.Admixture(3, 2.0, 0.4, keywords=KEYWORDS, keyword_weight=2, prevalence="x")
    ratios = np.exp(np.sqrt(0.7) * np.outer(stats.zscore(COVARIATE), values["coefficients_raw"]))
    means = values["psi"] * ratios / ratios.mean(0)
    expected = (
        stats.dirichlet.logpdf(values["psi"], np.ones(3))
        + stats.invgamma.logpdf(0.7, 1, scale=0.01)
        + stats.norm.logpdf(values["coefficients_raw"]).sum()
        + sum(
            map(stats.dirichlet.logpdf, values["theta"], 2 * means / means.sum(1, keepdims=True), strict=True)
        )
        + sum(stats.dirichlet.logpdf(row, np.full(3, 0.4)) for row in values["phi"])
        + sum(np.log(values["phi"][cell]) for cell in PSEUDO_TOKENS)
        + (COUNTS * np.log(values["theta"] @ values["phi"])).sum()
    )
    with jax.enable_x64():
        actual = jax.jit(lambda values: log_density(model, (CORPUS,), {"raw": False}, values)[0])(values)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("is_sparse", [True, False], ids=["keywords", "dense prior"])
def test_assignment_gibbs_starts_where_the_term_prior_says(is_sparse):
    import jax
    from numpyro.infer import Gibbs

    from ppl_hdp.models.collapsed import collapsed_mixture

    counts, truth = planted(5, 100, 120, 50, seed=0)
    term_prior = np.full(truth.shape, 0.05)
    if is_sparse:
        np.put_along_axis(term_prior, np.argsort(truth - truth.mean(0))[:, -3:], 5, axis=1)
    else:
        term_prior += 20 * truth**0.2 / truth.shape[1]

    def program():
        collapsed_mixture(np.ones(5), term_prior, counts)

    kernel = Gibbs([(ph.AssignmentGibbs(program), ["assignments"])])
    state = kernel.init(jax.random.key(0), 1, None, (), {})
    by_term = np.asarray(state.z["assignments"])[counts.shape[0] :].T
    for topic, row in zip(truth, by_term, strict=True):
        assert recovery_error([topic], [row / row.sum()]) < 0.3
