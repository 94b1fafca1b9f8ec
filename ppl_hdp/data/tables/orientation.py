"""Whether a wide table's documents are its rows or its columns."""

import re
from collections import Counter

import pandas as pd

from ppl_hdp.data.labels import are_numbered, find_members, is_default
from ppl_hdp.data.options import format_names, format_option
from ppl_hdp.data.tables import names

_DOCUMENT_PREFIXES = names.DOCUMENT | {"d", "s", "text", "srr", "err", "gsm", "subj", "obs"}
_TERM_PREFIXES = names.TERM | {"w", "zotu", "ensg", "ensmusg", "enst", "sp"}
_BARCODE = re.compile(r"[ACGT]{12,20}(?:-\d+)?$")
# Sequences, their hashes, lineages, substitutions and indels.
_TERM_PATTERN = re.compile(r"^(?:[ACGT]{50,}$|[0-9a-f]{32}$|[a-z]__|\S*[ACGT]>[ACGT]|\d:(?:Del|Ins):)")
_SAMPLE_SIZE = 200


def match_term_axis(rows: pd.Index | None, columns: pd.Index | None, terms: pd.Index | None) -> str | None:
    """For new data, the document axis: the one whose labels include fewer of the fit's `terms`."""
    if terms is None or rows is None or columns is None or are_numbered(terms):
        return None
    score = find_members(terms, columns).sum() - find_members(terms, rows.astype(str)).sum()
    return "rows" if score > 0 else "columns" if score < 0 else None


def infer_document_axis(
    source: str, label_header: str, rows: pd.Index | None, columns: pd.Index | None, has_attributes: bool
) -> str:
    """The axis, by the name of the label column or else by the labels; a ValueError if it is ambiguous."""
    key = names.normalize_name(label_header)
    if rows is not None and key in names.TERM:
        return "columns"
    if rows is None or is_default(rows) or key in names.DOCUMENT:
        return "rows"
    score = score_labels(rows) - (0 if columns is None else score_labels(columns))
    if score == 0 and not (has_attributes or names.is_identifier(label_header)):
        raise ValueError(
            f"{source}: are the documents its rows ({format_names(rows, 2)}) "
            f"or its columns ({'unnamed' if columns is None else format_names(columns, 2)})? "
            f"Say {format_option('documents_in', 'rows')} or {format_option('documents_in', 'columns')}"
        )
    return "rows" if score >= 0 else "columns"


def is_term_code(label: str) -> bool:
    """Whether a label is evidently a term's, such as "OTU12" or a lineage."""
    return _score_label(label) < 0


def score_labels(labels: pd.Index) -> int:
    """2 for "doc1", "doc2"; 1 for any serial codes; 0 for words; -2 for "OTU1", "OTU2"."""
    texts = [str(label) for label in labels[:: max(1, len(labels) // _SAMPLE_SIZE)]]
    score, frequency = Counter(map(_score_label, texts)).most_common(1)[0]
    if frequency < 0.8 * len(texts):
        return 0
    # Gene symbols hold digits too, but serial codes share a few stems.
    stems = {re.sub(r"\d.*", "", text) for text in texts}
    return 0 if score == 1 and len(stems) > max(2, len(texts) // 4) else score


def _score_label(label: str) -> int:
    if _TERM_PATTERN.search(label):
        return -2
    if _BARCODE.search(label) or label.endswith(".txt"):
        return 2
    numbered = re.match(r"([^\W\d_]*)(?:[\W_]*\d|[\W_][A-Za-z]$)", label)
    if numbered and numbered[1].lower() in _TERM_PREFIXES:
        return -2
    if numbered and numbered[1].lower() in _DOCUMENT_PREFIXES:
        return 2
    return int(any(map(str.isdigit, label)))
