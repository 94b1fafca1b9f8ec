"""Aligning new documents to the vocabulary of a fit."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.data.conversion import ClassifiedData, classify_data, convert_data
from ppl_hdp.data.corpus import Corpus
from ppl_hdp.data.fields import PrivateNote
from ppl_hdp.data.genotypes.loci import LabelledGenotypes, match_alleles
from ppl_hdp.data.labels import are_numbered, find_members
from ppl_hdp.data.options import format_names
from ppl_hdp.data.text.settings import TextSettings
from ppl_hdp.data.text.tokens import get_index, merge_columns
from ppl_hdp.numerics.sparse import compute_column_sums


def align_to_vocabulary(
    data: Any, terms: Any, text_settings: TextSettings | None = None, loci: pd.Index | None = None
) -> Corpus:
    """`data` with exactly `terms` as its columns; unknown terms are left out and counted in the notes.

    Labelled terms are matched by name, and bare matrices by position. Raw texts are counted under
    `text_settings`; a fit that has none gets the default word splitter. A fit of genotypes gives its `loci`.
    """
    terms = pd.Index(terms)
    if loci is not None:
        return _match_genotypes(data, terms, loci)
    if isinstance(data, Corpus):
        data.require_counts("a fit or a table of vertices without loci")
    data = [data] if isinstance(data, str) else data
    classified = ClassifiedData("counts", data) if isinstance(data, Corpus) else classify_data(data)
    kind, documents, _ = classified
    if kind == "texts" or (kind == "tokens" and text_settings is not None):
        lowercase = all(term == term.lower() for term in terms)
        text_settings = text_settings or TextSettings(lowercase=lowercase, version=1)
        counted = text_settings.count_documents(documents, tokenized=kind == "tokens")
        new = Corpus(*counted, get_index(documents), text_settings=text_settings, allow_empty=True)
    elif isinstance(data, Corpus):
        new = data
    else:
        new = Corpus(convert_data(classified, terms if kind == "bags" else None), allow_empty=True)

    if new.terms.equals(terms):
        return new.replace(notes=()) if new.notes else new
    fit_numbered = are_numbered(terms)
    new_numbered = are_numbered(new.terms)
    known = find_members(new.terms, terms)
    if kind in ("texts", "tokens") and new.counts.nnz and fit_numbered and not known.any():
        raise ValueError("the fit's terms are only numbered, so it takes counts and not words")
    labelled = kind != "counts" or isinstance(documents, Corpus | pd.DataFrame)
    # Where only one side is in numerical order, numbers that both sides have are names.
    named_by_numbers = labelled and known.all() and fit_numbered != new_numbered
    if kind not in ("counts", "anndata") or not (fit_numbered or new_numbered) or named_by_numbers:
        return _match_by_name(new, terms, text_settings)
    if new.shape[1] == len(terms):
        return new.replace(terms=terms, notes=())
    shape_mismatch = f"the new counts have {new.shape[1]:,} columns, but the fit has {len(terms):,} terms"
    if not (isinstance(data, Corpus) and new_numbered):
        raise ValueError(shape_mismatch)
    # An LDA-C file without its vocabulary ends at the largest id that it uses.
    new = new.replace(terms=[*terms[: new.shape[1]], *(f"#{number}" for number in new.terms[len(terms) :])])
    matched = _match_by_name(new, terms, text_settings)
    return matched.replace(notes=[f"Matched terms by number: {shape_mismatch}.", *matched.notes])


def _match_genotypes(data: Any, terms: pd.Index, loci: pd.Index) -> Corpus:
    new = data if isinstance(data, Corpus) else Corpus(data, allow_empty=True)
    if new.genotypes is None or new.loci is None:
        if not (new.terms.equals(terms) or (are_numbered(new.terms) and new.shape[1] == len(terms))):
            raise ValueError("a fit of genotypes takes a corpus with loci, or counts of exactly its terms")
        return new.replace(terms=terms, loci=loci, notes=())
    genotypes, notes = match_alleles(LabelledGenotypes(new.genotypes, new.terms, new.loci), terms, loci)
    return new.replace(counts=genotypes, terms=terms, loci=loci, notes=notes)


def _match_by_name(new: Corpus, terms: pd.Index, settings: TextSettings | None) -> Corpus:
    targets = terms.get_indexer(new.terms)
    if settings is not None and settings.stemmer:
        get_key = settings.create_key_function()
        columns = {get_key(term): column for column, term in enumerate(terms)}
        targets = np.where(
            targets >= 0, targets, [columns.get(get_key(term), -1) for term in new.terms]
        ).astype(int)
    counts = merge_columns(new.counts, targets, len(terms))
    counts.sort_indices()

    tokens = pd.Series(compute_column_sums(new.counts), new.terms)
    unknown = tokens[(targets < 0) & (tokens > 0)].sort_values(ascending=False, kind="stable")
    if settings is not None:
        unknown = unknown[[not settings.is_excluded(term) for term in unknown.index]]
    notes = []
    if len(unknown):
        token_count = unknown.sum() + counts.sum()
        summary = f"Left out {unknown.sum():,} of {token_count:,} tokens, whose terms the fit does not know"
        if settings is None and new.text_settings is None:
            notes.append(f"{summary}: {format_names(unknown.index)}.")
        else:  # the rare words of texts include people's names
            notes.append(PrivateNote(f"{summary}.", f"They include {format_names(unknown.index)}."))
    return new.replace(counts=counts, terms=terms, text_settings=settings, notes=notes)
