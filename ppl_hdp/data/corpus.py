"""The corpus: counts with their labels and what is known about each document."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.data.conversion import ClassifiedData, classify_data, convert_data
from ppl_hdp.data.counts import canonicalize_counts
from ppl_hdp.data.fields import CorpusFields, expand_note
from ppl_hdp.data.genotypes.loci import pack_categories, pack_counts
from ppl_hdp.data.genotypes.packed import Genotypes, compute_lengths
from ppl_hdp.data.joins import align_metadata, join_metadata
from ppl_hdp.data.labels import format_labels, is_unlabelled, make_document_labels, make_term_labels
from ppl_hdp.data.readers.saved import save_corpus
from ppl_hdp.data.text.settings import TextSettings
from ppl_hdp.data.text.vectorization import vectorize_texts


class Corpus:
    """Counts of terms in documents, with their labels and metadata.

    Empty documents and unused terms keep their rows and columns. Each parameter but `allow_empty` is also an
    attribute.

    Parameters
    ----------
    counts : array, sparse matrix, DataFrame, AnnData, gensim corpus, token lists or texts
        Documents × terms. Stored as a canonical CSR matrix of integers, which may share the input's memory.
    terms, documents : iterable, optional
        Labels of the columns and rows. Default: those of `counts`, else positions. Repeats get a suffix.
    metadata : DataFrame or mapping of columns, optional
        One row for each document.
    text_settings : TextSettings, optional
        How the texts were tokenized; `transform` applies it to new texts.
    excerpts : iterable of str, optional
        The first words of each text.
    notes : sequence of str
        What reading chose or removed.
    loci : iterable, optional
        For genotypes: each term's locus, whose terms must be adjacent. A count is then a number of allele
        copies. The counts are kept packed, as `genotypes`, and `counts` expands them on first use.
    allow_empty : bool
        Accept a matrix whose counts are all zero.
    """

    def __init__(
        self,
        counts: Any,
        terms: Iterable[Any] | None = None,
        documents: Iterable[Any] | None = None,
        metadata: Any = None,
        *,
        text_settings: TextSettings | None = None,
        excerpts: Iterable[str] | None = None,
        notes: Sequence[str] = (),
        loci: Iterable[Any] | None = None,
        allow_empty: bool = False,
    ) -> None:
        keeps_index = isinstance(counts, pd.DataFrame | CorpusFields)  # else row numbers yield to metadata
        if isinstance(counts, Corpus):
            counts = counts.get_fields()
        elif isinstance(counts, Genotypes):
            counts = CorpusFields(counts)
        fields = counts if isinstance(counts, CorpusFields) else convert_data(classify_data(counts), terms)
        terms = fields.terms if terms is None else terms
        excerpts = fields.excerpts if excerpts is None else excerpts
        metadata = fields.metadata if metadata is None else metadata
        if documents is None:
            documents = fields.documents
            if isinstance(documents, pd.Index) and is_unlabelled(documents) and not keeps_index:
                documents = None
        if (
            documents is None
            and isinstance(metadata, pd.DataFrame)
            and np.shape(fields.counts)[:1] == (len(metadata),)
        ):
            documents = metadata.index
        loci = fields.loci if loci is None else loci
        self.loci = None if loci is None else format_labels(loci).rename("locus")
        self.matrix: sp.csr_matrix | Genotypes = fields.counts
        if not isinstance(self.matrix, Genotypes):
            self.matrix = canonicalize_counts(self.matrix, documents, terms)
        if self.loci is not None or self.genotypes is not None:
            self.matrix = pack_counts(self.matrix, self.loci)
        if self.is_empty and not allow_empty:
            rows, columns = self.shape
            raise ValueError(
                f"nothing is counted: all counts of the {rows:,} documents × {columns:,} terms are zero"
            )
        self.terms: pd.Index = make_term_labels(terms, self.shape[1])
        self.documents: pd.Index = make_document_labels(documents, self.shape[0])
        self.metadata: pd.DataFrame = align_metadata(metadata, self.documents)
        self.text_settings: TextSettings | None = text_settings or fields.text_settings
        self.excerpts = None if excerpts is None else pd.Index(excerpts)
        self.notes = tuple(notes or fields.notes)

    @staticmethod
    def from_texts(
        texts: Iterable[Any], metadata: Any = None, *, verbose: bool = True, **options: Any
    ) -> Corpus:
        """Count the terms of raw texts.

        Parameters
        ----------
        texts : iterable of str, Series or dict
            One text for each document. A missing value is an empty document.
        metadata : DataFrame or mapping of columns, optional
            One row for each text.
        verbose : bool
            Print what was removed. It is also kept in `notes`.
        **options
            The text options of `read_corpus`, such as `stop_words` and `min_documents`.

        Returns
        -------
        Corpus
            With its terms in alphabetical order.
        """
        corpus = Corpus(vectorize_texts(texts, metadata, **options))
        if verbose:
            corpus.print_notes()
        return corpus

    @staticmethod
    def from_tokens(documents: Iterable[Iterable[Any]], metadata: Any = None) -> Corpus:
        """Count lists of tokens without changing or removing any.

        Parameters
        ----------
        documents : iterable of iterables
            The tokens of each document.
        metadata : DataFrame or mapping of columns, optional
            One row for each document.

        Returns
        -------
        Corpus
        """
        return Corpus(convert_data(ClassifiedData("tokens", documents)), metadata=metadata)

    @staticmethod
    def from_categories(table: pd.DataFrame, metadata: Any = None) -> Corpus:
        """Count the answers to categorical items, each of which becomes a locus.

        Parameters
        ----------
        table : DataFrame
            A row for each respondent and a column for each item. None and NaN are missing answers.
        metadata : DataFrame or mapping of columns, optional
            One row for each respondent.

        Returns
        -------
        Corpus
            With a term "item:answer" for each answer that occurs.
        """
        table = pd.DataFrame(table)
        genotypes, terms, loci = pack_categories(table.to_numpy(object).T[:, :, None], table.columns)
        return Corpus(genotypes, terms, table.index, metadata, loci=loci)

    def get_fields(self) -> CorpusFields:
        return CorpusFields(self.matrix, *(getattr(self, name) for name in CorpusFields._fields[1:]))

    @cached_property
    def counts(self) -> sp.csr_matrix:
        """(document, term). For genotypes it takes about 40 times the memory of `genotypes`."""
        return self.matrix if self.genotypes is None else self.genotypes.to_sparse()

    @property
    def genotypes(self) -> Genotypes | None:
        """The packed counts of a corpus that has `loci`."""
        return self.matrix if isinstance(self.matrix, Genotypes) else None

    @property
    def is_empty(self) -> bool:
        return not (self.counts.nnz if self.genotypes is None else self.num_tokens)

    def has_same_counts(self, other: Corpus) -> bool:
        if self.genotypes is not None:
            return other.genotypes is not None and self.genotypes.equals(other.genotypes)
        return other.genotypes is None and self.shape == other.shape and not (self.counts != other.counts).nnz

    def require_counts(self, caller: str) -> sp.csr_matrix:
        """`counts`, for a caller that takes a document as one multinomial."""
        if self.genotypes is not None:
            raise ValueError(f"{caller} does not apply to genotypes, which have one simplex a locus")
        return self.counts

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def num_tokens(self) -> int:
        return int((self.counts.data if self.genotypes is None else self.lengths).sum(dtype=np.int64))

    @property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each document."""
        return compute_lengths(self.matrix)

    def with_metadata(self, metadata: pd.DataFrame) -> Corpus:
        """Add columns of metadata.

        Parameters
        ----------
        metadata : DataFrame
            Joined by document label, else row for row.

        Returns
        -------
        Corpus
        """
        joined, notes = join_metadata(self.metadata, pd.DataFrame(metadata))
        return self.replace(metadata=joined, notes=[*self.notes, *notes])

    def replace(self, **changes: Any) -> Corpus:
        """Copy this corpus with some fields changed.

        Parameters
        ----------
        **changes
            Parameters of `Corpus`, such as `excerpts=None`.

        Returns
        -------
        Corpus
        """
        if changes.get("documents") is not None and "metadata" not in changes:  # new labels for the same rows
            changes["documents"] = make_document_labels(changes["documents"], len(self))
            changes["metadata"] = self.metadata.set_axis(changes["documents"])
        return Corpus(**{**self.get_fields()._asdict(), "allow_empty": True, **changes})

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write a directory that `read_corpus` opens memory-mapped, without parsing or copying the counts.

        Parameters
        ----------
        folder : str or path
            A new or empty directory, or one that holds a saved corpus.

        Returns
        -------
        Path
        """
        return save_corpus(self.get_fields(), Path(folder).expanduser())

    def to_frame(self) -> pd.DataFrame:
        """The counts as a dense, labelled table."""
        return pd.DataFrame(self.counts.toarray(), index=self.documents, columns=self.terms)

    def print_notes(self) -> None:
        for note in self.notes:
            print(expand_note(note), file=sys.stderr)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Corpus:
        """The documents at a slice, positions or a mask, over the same terms."""
        rows = np.atleast_1d(np.arange(len(self))[rows])
        return self.replace(
            counts=self.counts[rows] if self.genotypes is None else self.genotypes.take_samples(rows),
            documents=self.documents[rows],
            metadata=self.metadata.iloc[rows],
            excerpts=None if self.excerpts is None else self.excerpts[rows],
            notes=(),
        )

    def __repr__(self) -> str:
        described = f"; metadata: {', '.join(self.metadata.columns)}" if len(self.metadata.columns) else ""
        size = f"{len(self):,} documents × {self.shape[1]:,} terms, {self.num_tokens:,} tokens"
        if self.genotypes is not None:
            size = f"{len(self):,} samples × {self.genotypes.locus_count:,} loci, {self.shape[1]:,} alleles"
        return f"Corpus({size}{described})"


TextCounter = Callable[[Iterable[str], Any], Corpus]  # from texts and their metadata


def as_corpus(data: Any, *, allow_empty: bool = False) -> Corpus:
    """A Corpus from an array, sparse matrix, DataFrame, token lists, raw texts, AnnData or gensim corpus."""
    if isinstance(data, Corpus) and (allow_empty or not data.is_empty):
        return data
    return Corpus(data, allow_empty=allow_empty)
