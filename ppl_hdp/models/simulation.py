"""Corpora drawn from a model, with the truth behind them."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from numpyro import handlers
from numpyro.distributions import Dirichlet
from numpyro.primitives import Messenger
from scipy.special import softmax

from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.models.distributions import MixtureCounts
from ppl_hdp.numerics.generators import draw_log_gamma

_MIN_DENSE_TOKENS_PER_TERM = 0.25  # from here, a binomial for each term is faster than a draw for each token
_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class Simulation:
    counts: sp.csr_matrix  # (document, term)
    truth: dict[str, np.ndarray]  # alpha, beta, gamma, psi, theta (document, topic), phi (topic, term)


def simulate(
    model: AdmixtureModel, num_documents: int, num_terms: int, length: ArrayLike, seed: int = 0
) -> Simulation:
    """Draw a corpus from the model's program.

    Time and memory are proportional to the tokens plus the sizes of theta and phi.

    Parameters
    ----------
    model : HDP or Admixture
        The model to draw from, concentrations included. The likelihood "auto" draws multinomial counts.
    num_documents, num_terms : int
        The shape of the counts.
    length : int or array-like of shape (num_documents,)
        The tokens of every document, or of each.
    seed : int
        The random seed.

    Returns
    -------
    Simulation
        The sparse `counts`, and in `truth` the value of every other site.
    """
    lengths = np.asarray(length)
    if min(num_documents, num_terms) < 1:
        raise ValueError("a simulated corpus needs at least one document and one term")
    if lengths.shape not in {(), (num_documents,)} or not np.all((lengths >= 0) & (lengths % 1 == 0)):
        raise ValueError("length must be a whole number of tokens, or one for each document")
    with jax.enable_x64():
        sites = handlers.trace(_DrawOnHost(handlers.seed(model, seed), seed)).get_trace(
            lengths=np.broadcast_to(lengths, num_documents), num_terms=num_terms
        )
    counts = sites.pop("counts")["value"]
    truth = {name: np.asarray(site["value"]) for name, site in sites.items() if site["type"] != "plate"}
    return Simulation(counts, truth)


def draw_counts(
    rng: np.random.Generator, theta: np.ndarray, phi: np.ndarray, lengths: np.ndarray
) -> sp.csr_matrix:
    """Multinomial(lengths, theta @ phi) rows, without a dense (document, term) array."""
    num_terms = phi.shape[1]
    is_long = lengths >= _MIN_DENSE_TOKENS_PER_TERM * num_terms
    long_rows = np.flatnonzero(is_long)
    short_rows = np.flatnonzero(~is_long)
    block_size = max(_BLOCK_CELLS // num_terms, 1)
    blocks = [
        sp.csr_matrix(rng.multinomial(lengths[rows], theta[rows] @ phi))
        for rows in np.split(long_rows, range(block_size, len(long_rows), block_size))
    ]
    blocks.append(_draw_by_token(rng, theta[short_rows], phi, lengths[short_rows]))
    return sp.vstack(blocks, "csr")[np.argsort(np.r_[long_rows, short_rows])]


def _draw_by_token(
    rng: np.random.Generator, theta: np.ndarray, phi: np.ndarray, lengths: np.ndarray
) -> sp.csr_matrix:
    """Draw each document's topic counts, and then a term for each token, one topic at a time."""
    topic_document = rng.multinomial(lengths, theta).T
    topics, documents = np.nonzero(topic_document)
    rows = np.repeat(documents.astype(np.int32), topic_document[topics, documents])
    terms = np.empty_like(rows)
    topic_terms = np.split(terms, topic_document.sum(1).cumsum()[:-1])
    for topic in np.unique(topics):
        topic_terms[topic][:] = rng.choice(phi.shape[1], len(topic_terms[topic]), p=phi[topic])
    return sp.csr_matrix((np.ones(len(rows), np.int64), (rows, terms)), (len(theta), phi.shape[1]))


class _DrawOnHost(Messenger):
    """Draws the large sites with NumPy. On a CPU, JAX's own draws take seconds to compile, and run slower."""

    def __init__(self, program: Any, seed: int) -> None:
        super().__init__(program)
        self.rng = np.random.default_rng(seed % 2**64)

    def process_message(self, msg: Any) -> None:
        if msg["type"] != "sample":
            return
        distribution = getattr(msg["fn"], "base_dist", msg["fn"])  # a plate wraps it
        if isinstance(distribution, Dirichlet):
            log_weights = draw_log_gamma(
                self.rng, np.broadcast_to(distribution.concentration, msg["fn"].shape())
            )
            msg["value"] = np.maximum(softmax(log_weights, -1), np.finfo(float).tiny)
        elif isinstance(distribution, MixtureCounts):
            factors = distribution.theta, distribution.phi, distribution.lengths
            theta, phi, lengths = map(np.asarray, factors)
            if distribution.dispersion is None:
                msg["value"] = draw_counts(self.rng, theta, phi, lengths)
            else:
                size = np.full((len(theta), phi.shape[1]), 1 / np.asarray(distribution.dispersion))
                probabilities = softmax(np.log(theta @ phi / size) + draw_log_gamma(self.rng, size), -1)
                msg["value"] = sp.csr_matrix(self.rng.multinomial(lengths, probabilities))
