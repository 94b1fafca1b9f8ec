"""A posterior that was saved without its documents."""

from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.diagnostics.verdict import Diagnosis
from ppl_hdp.posterior.estimates import WeightEstimates
from ppl_hdp.posterior.modes import Mode
from ppl_hdp.results.posterior import Posterior
from ppl_hdp.results.storage.corpus import unpack_corpus, unpack_labels
from ppl_hdp.results.storage.netcdf import SavedFile
from ppl_hdp.results.storage.sparse import unpack_sparse
from ppl_hdp.results.tables import Headline


class Summary(Posterior):
    """What `save(path, documents=False)` keeps: the topics, their names and their shares."""

    has_documents = False

    def __init__(self, saved: SavedFile) -> None:
        self._saved = saved
        self._topic_axis = saved.header["topic_axis"]
        self.corpus = unpack_corpus(saved.groups["corpus"])
        arrays = saved.groups["topics"].arrays
        shape = len(arrays["share"]), self.corpus.shape[1]
        (cells,) = unpack_sparse("topic_word", arrays, shape[:1], shape[1])
        # The whole corpus is one document, so large that the prior does not move its proportions.
        pooled = sp.csr_matrix(1e15 * arrays["share"][:, None])
        priors = arrays["topic_prior"], arrays["term_prior"]
        mode = Mode(
            sp.csr_matrix(cells, shape),
            pooled,
            *priors,
            arrays["share"],
            dispersion=arrays["dispersion"],
        )
        vars(mode)["tokens"] = arrays["tokens"]  # `pooled` does not give those of a known component
        # Shuffled, so that a merge does not add up the same quantile of each share.
        draws = np.random.default_rng(0).permuted(arrays["share_quantile"], axis=0)
        self._stored = WeightEstimates(mode, arrays["agreement"], draws[None, :, None])

    @property
    def _fitted(self) -> WeightEstimates:
        return self._stored

    @property
    def _fitted_ids(self) -> pd.Index:
        return unpack_labels(self._saved.groups["topics"].arrays["topic_id"])

    def diagnose(self) -> Diagnosis:
        verdict = self._saved.header["verdict"]
        raise ValueError(
            f"this fit was saved with documents=False, so it has no draws; its verdict: {verdict}"
        )

    def describe(self) -> dict[str, Any]:
        return dict(self._saved.header["description"])

    def __repr__(self) -> str:
        return f"{len(self._ids):,} topics of {self.describe()['model']}, saved without documents."

    def _build_headline(self) -> Headline:
        return Headline("Topics", repr(self), self._saved.header["verdict"], [], {})

    def _pack(self) -> SavedFile:
        return self._saved

    @classmethod
    def _unpack(cls, saved: SavedFile) -> Self:
        return cls(saved)
