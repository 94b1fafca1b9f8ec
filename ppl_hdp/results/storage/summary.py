"""A posterior without its documents, as a file for sharing."""

import numpy as np
import scipy.sparse as sp

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.results.grouping import build_membership
from ppl_hdp.results.storage.corpus import corpus_group, pack_labels
from ppl_hdp.results.storage.groups import Group
from ppl_hdp.results.storage.netcdf import SavedFile
from ppl_hdp.results.storage.sparse import pack_sparse
from ppl_hdp.results.tables import PosteriorTables

KIND = "summary"
_QUANTILE_COUNT = 200


def pack_summary(posterior: PosteriorTables, fitted_prior: np.ndarray) -> SavedFile:
    """`fitted_prior` is a new document's Dirichlet prior on the fitted topics."""
    estimates = posterior._estimates
    membership = build_membership(posterior._grouping, len(fitted_prior))
    levels = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
    arrays = {
        "topic_id": pack_labels(posterior._ids),
        "topic_prior": fitted_prior if membership is None else membership @ fitted_prior,
        "term_prior": estimates.mode.term_prior,
        "share": estimates.mode.shares,
        "share_quantile": estimates.compute_share_quantiles(posterior._lengths, levels),
        "tokens": estimates.mode.tokens,
        "dispersion": np.array(estimates.mode.dispersion),
        "agreement": estimates.agreement,
        **pack_sparse("topic_word", [estimates.mode.topic_word_counts]),
    }
    # One token stands in for the documents: the corpus only carries the terms and the text settings.
    counts = sp.csr_matrix(([1], ([0], [0])), (1, len(posterior._terms)))
    vocabulary = Corpus(
        counts, posterior._terms, text_settings=posterior.corpus.text_settings, loci=posterior.corpus.loci
    )
    header = {
        "description": posterior.describe(),
        "topic_axis": posterior._topic_axis,
        "verdict": posterior._build_headline().verdict,
        "topic_groups": [((index,), *group[1:]) for index, group in enumerate(posterior._grouping.values())],
    }
    return SavedFile(KIND, header, {"topics": Group(arrays), "corpus": corpus_group(vocabulary)})
