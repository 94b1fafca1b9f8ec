"""A start for `AssignmentGibbs` that respects a program's (topic, term) prior."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import gammaln

from ppl_hdp.inference.informed.chain import InformedChain
from ppl_hdp.inference.samplers import should_use_cells
from ppl_hdp.inference.settings import Settings
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.numerics.threads import serial

_MIN_KEYWORD_RATIO = 2.0  # of a keyword's prior to that term's smallest prior in any topic
_MAX_KEYWORD_FRACTION = 0.25  # of the terms; a denser prior is no list of keywords


def search_from_keywords(
    start: AdmixtureModel, counts: sp.csr_matrix, term_prior: np.ndarray, seed: np.random.SeedSequence
) -> np.ndarray | None:
    """The (document + term, topic) counts after a keyword warm-up, or None if the prior has no keywords."""
    is_keyword = term_prior >= _MIN_KEYWORD_RATIO * term_prior.min(0)
    topics = np.flatnonzero(is_keyword.any(1))
    is_sparse = is_keyword.mean(1).max() <= _MAX_KEYWORD_FRACTION
    if not (0 < len(topics) <= (start.topic_limit or 0) and is_sparse) or should_use_cells(counts):
        return None
    keywords = {str(topic): np.flatnonzero(is_keyword[topic]) for topic in topics}
    model = replace(start, keywords=keywords).bind(pd.RangeIndex(counts.shape[1]), None, None)
    chain = InformedChain.build_factory(model, counts, Settings(), serial, None)(seed)
    chain.warm_up()
    assert isinstance(chain, InformedChain)
    topic_count = len(term_prior)
    slots = chain.topics[: chain.tokens.corpus_token_count]
    labels = np.append(topics, np.setdiff1d(np.arange(topic_count), topics))[slots]
    documents = np.arange(counts.shape[0]).repeat(np.diff(chain.tokens.doc_starts)[: counts.shape[0]])
    margins = np.zeros((sum(counts.shape), topic_count), np.int64)
    for rows in (documents, counts.shape[0] + chain.tokens.terms[: len(slots)]):
        np.add.at(margins, (rows, labels), 1)
    return margins


def match_topics_to_prior(term_topic: np.ndarray, term_prior: np.ndarray) -> np.ndarray:
    """The order of the columns of `term_topic` that is most probable under the (topic, term) prior."""
    from scipy.optimize import linear_sum_assignment

    totals = term_prior.sum(1)
    scores = []
    for column in term_topic.T:
        priors = term_prior[:, column > 0]
        log_numerators = (gammaln(priors + column[column > 0]) - gammaln(priors)).sum(1)
        scores.append(log_numerators - gammaln(totals + column.sum()) + gammaln(totals))
    return linear_sum_assignment(np.transpose(scores), maximize=True)[1]
