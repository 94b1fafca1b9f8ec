"""Keyword pseudo-counts as tokens that no sweep visits, so that the token loops need no other term prior."""

from dataclasses import dataclass, fields

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE, DocumentBlock, Tokens


@dataclass(frozen=True)
class KeywordTokens(Tokens):
    """The corpus, followed by one pseudo-document for each keyword topic."""

    keyword_count: int

    @classmethod
    def from_tokens(cls, tokens: Tokens, keyword_count: int) -> KeywordTokens:
        arguments = {field.name: getattr(tokens, field.name) for field in fields(tokens) if field.init}
        return cls(**arguments, keyword_count=keyword_count)

    @property
    def document_count(self) -> int:
        """Without the pseudo-documents."""
        return len(self.doc_starts) - 1 - self.keyword_count

    @property
    def corpus_token_count(self) -> int:
        return int(self.doc_starts[self.document_count])

    @property
    def keyword_totals(self) -> np.ndarray:
        return np.diff(self.doc_starts[self.document_count :])

    def reset_pseudo_tokens(self, topics: np.ndarray) -> None:
        """Assign those of keyword topic k to slot k, in place."""
        slots = np.arange(self.keyword_count, dtype=TOPIC_DTYPE)
        topics[self.corpus_token_count :] = slots.repeat(self.keyword_totals)

    def split_documents(self, count: int) -> list[DocumentBlock]:
        blocks = super().split_documents(count)
        return [DocumentBlock(*(min(edge, self.document_count) for edge in block)) for block in blocks]


def append_pseudo_documents(counts: sp.csr_matrix, keyword_counts: sp.csr_matrix | None) -> sp.csr_matrix:
    return counts if keyword_counts is None else sp.vstack([counts, keyword_counts], "csr")
