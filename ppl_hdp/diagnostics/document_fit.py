"""How well a fit reconstructs each document, against what the likelihood's own noise allows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.privacy import redact_labels
from ppl_hdp.diagnostics.verdict import Diagnosis
from ppl_hdp.posterior.modes import Mode

MAX_MISFIT_COSINE = 0.9
_MIN_MISFIT_RATIO = 3.0
_MAX_MISFIT_P_VALUE = 1e-3
_MIN_GROSS_FRACTION = 0.1  # of the documents that are not empty
_BLOCK_CELLS = 500_000
_MAX_NAMED_DOCUMENTS = 3


class FitSummary(NamedTuple):
    """The sentences are empty where there is nothing to say."""

    overview: str = ""
    misfit: str = ""
    is_gross: bool = False


def compute_document_fit(mode: Mode, corpus: Corpus, rows: np.ndarray) -> pd.DataFrame:
    """The table of `Posterior.document_fit`, for the documents at `rows`."""
    counts = corpus.require_counts("document_fit")
    blocks = np.array_split(rows, len(rows) * counts.shape[1] // _BLOCK_CELLS + 1)
    table = pd.concat([_measure_block(mode, counts[block], block) for block in blocks])
    table["misfit"] &= _is_testable(corpus)[rows]
    return table.set_axis(corpus.documents[rows])


def summarize_fit(mode: Mode, corpus: Corpus) -> FitSummary:
    """Only the testable documents are measured, so it costs a corpus of texts nothing."""
    rows = np.flatnonzero(_is_testable(corpus))
    if not len(rows):
        return FitSummary()
    table = compute_document_fit(mode, corpus, rows).set_axis(redact_labels(corpus.documents)[rows])
    cosines = table["cosine"]
    overview = f"Reconstruction cosines: median {cosines.median():.3f}, lowest {cosines.min():.3f}."
    misfits = table[table["misfit"]].sort_values("cosine", kind="stable")
    if misfits.empty:
        return FitSummary(overview)
    document_count = int(np.count_nonzero(corpus.lengths))
    named = ", ".join(
        f"{row.Index} (cosine {row.cosine:.2f}, expected {row.expected_cosine:.2f})"
        for row in misfits.head(_MAX_NAMED_DOCUMENTS).itertuples()
    )
    misfit = (
        f"The components cannot reproduce {len(misfits):,} of {document_count:,} documents: {named}"
        f"{' and others' * (len(misfits) > _MAX_NAMED_DOCUMENTS)}."
    )
    return FitSummary(overview, misfit, len(misfits) >= _MIN_GROSS_FRACTION * document_count)


def add_document_fit(diagnosis: Diagnosis, summary: FitSummary) -> Diagnosis:
    """Gross misfit makes any verdict "unreliable", and lesser misfit is a note."""
    diagnosis = replace(diagnosis, document_fit=summary.overview)
    if not summary.misfit:
        return diagnosis
    advice = (
        "A component is probably missing, and more draws will not help. See document_fit() (ppl-hdp export "
        "FIT fit), and add components: HDP(known=...) learns new ones beside known ones."
    )
    if not summary.is_gross or diagnosis.verdict == "unreliable":
        return replace(diagnosis, notes=(*diagnosis.notes, f"{summary.misfit} {advice}"))
    return replace(diagnosis, verdict="unreliable", reason=summary.misfit, advice=advice)


def _is_testable(corpus: Corpus) -> np.ndarray:
    """(document,). A text repeats its own words more than any likelihood here allows, and harmlessly."""
    return (corpus.lengths >= corpus.shape[1]) & (corpus.text_settings is None and corpus.loci is None)


def _measure_block(mode: Mode, counts: sp.csr_matrix, rows: np.ndarray) -> pd.DataFrame:
    from scipy.special import chdtrc

    scaled = mode.doc_topic(rows) / np.maximum(mode.word_totals + mode.term_prior.sum(), 1e-300)
    fitted = scaled @ mode.topic_word_counts + np.outer(scaled.sum(1), mode.term_prior)
    table = counts.toarray().astype(float)
    lengths = table.sum(1)
    # A fit absorbs a missing component by raising the dispersions of its terms, so those are capped.
    dispersions = np.minimum(mode.dispersion, np.median(mode.dispersion))
    with np.errstate(divide="ignore", invalid="ignore"):  # an empty document gets NaN
        squares = fitted**2
        norms = squares.sum(1)
        cosines = np.minimum((table * fitted).sum(1) / np.sqrt(norms * (table**2).sum(1)), 1)
        # Only the noise that is orthogonal to the fitted vector turns it.
        variances = (fitted / lengths[:, None] + dispersions * squares) * (1 - squares / norms[:, None])
        noise = variances.sum(1) + 1e-15
        expected_error = noise / (noise + norms)
        ratios = (1 - cosines**2) / expected_error
        degrees = np.maximum(noise**2 / ((variances**2).sum(1) + 1e-30), 1)  # Satterthwaite's
        is_significant = chdtrc(degrees, degrees * ratios) < _MAX_MISFIT_P_VALUE
    columns = {
        "tokens": lengths.astype(np.int64),
        "cosine": cosines,
        "expected_cosine": np.sqrt(1 - expected_error),
        "error_ratio": ratios,
        "misfit": (cosines < MAX_MISFIT_COSINE) & (ratios > _MIN_MISFIT_RATIO) & is_significant,
    }
    return pd.DataFrame(columns)
