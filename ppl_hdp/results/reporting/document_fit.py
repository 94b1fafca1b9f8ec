"""The report's section on how well each document is reconstructed."""

import math

import numpy as np

from ppl_hdp.diagnostics.document_fit import MAX_MISFIT_COSINE, compute_document_fit
from ppl_hdp.report.page import Section, Table
from ppl_hdp.results.reporting.tables import label_documents
from ppl_hdp.results.tables import PosteriorTables

_MAX_CELLS = 4_000_000
_MIN_DOCUMENTS = 50
_MAX_ROWS = 200
_FORMATS = {"tokens": "{:,}", "cosine": "{:.3f}", "expected_cosine": "{:.3f}", "error_ratio": "{:.1f}"}


def build_document_fit_section(posterior: PosteriorTables) -> Section:
    corpus = posterior.corpus
    rows = np.flatnonzero(corpus.lengths)
    step = math.ceil(len(rows) / max(_MAX_CELLS // corpus.shape[1], _MIN_DOCUMENTS))
    rows = rows[::step]
    table = compute_document_fit(posterior._fitted.mode, corpus, rows)
    table = table.set_axis(label_documents(corpus, rows))
    lead = (
        f"{'Over' if step == 1 else 'In a sample of'} {len(table):,} documents, the median cosine between "
        f"the counts and their reconstruction is {table['cosine'].median():.3f}; noise alone would give "
        f"{table['expected_cosine'].median():.3f}. The error ratio is the squared error over that of noise, "
        "so it is near 1 at any length. A misfit is a long count vector whose cosine is under "
        f"{MAX_MISFIT_COSINE} and far under the expected one. The worst come first."
    )
    worst = table.sort_values(["misfit", "error_ratio"], ascending=False, kind="stable").head(_MAX_ROWS)
    return Section("Fit of each document", lead, [Table(worst, formats=_FORMATS, visible=5)])
