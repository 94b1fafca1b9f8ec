"""The design of `prevalence=` as arrays, so that loading and extending a fit evaluate no formula."""

from collections.abc import Mapping

import numpy as np

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.covariates import Covariates
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.results.storage.groups import Group


def pack_covariates(model: AdmixtureModel) -> dict[str, Group]:
    if model.prevalence is None:
        return {}
    covariates = model.prior_data.covariates
    arrays = {"design": covariates.values, "design_row": covariates.rows}
    return {"prevalence": Group(arrays | {"incomplete_documents": np.array(covariates.incomplete_count)})}


def bind_saved_model(model: AdmixtureModel, corpus: Corpus, groups: Mapping[str, Group]) -> AdmixtureModel:
    covariates = None
    if model.prevalence is not None:
        arrays = groups["prevalence"].arrays
        values = arrays["design"].astype(float)
        rows = arrays["design_row"].astype(np.int64)
        covariates = Covariates(values, rows, int(arrays["incomplete_documents"]))
        # Compiled code trusts these indices.
        if values.ndim != 2 or rows.shape != (len(corpus),) or rows.min() < 0 or rows.max() >= len(values):
            raise ValueError("its design matrix does not belong to its documents")
    return model.bind(corpus.terms, corpus.text_settings, covariates)
