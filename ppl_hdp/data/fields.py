"""The fields of a corpus before validation, so that converters and readers need not import `Corpus`."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from ppl_hdp.data.text.settings import TextSettings


class CorpusFields(NamedTuple):
    """The arguments of `Corpus`, which also accepts this tuple in place of `counts`."""

    counts: Any
    terms: Iterable[Any] | None = None
    documents: Iterable[Any] | None = None
    metadata: Any = None
    text_settings: TextSettings | None = None
    excerpts: Iterable[str] | None = None
    notes: Sequence[str] = ()
    loci: Iterable[Any] | None = None


class PrivateNote(str):
    """A note with details for the console only. As a string, in reports and saved files, it lacks them."""

    details: str

    def __new__(cls, text: str, details: str = "") -> Self:
        note = super().__new__(cls, text)
        note.details = details
        return note


def expand_note(note: str) -> str:
    return f"{note} {note.details}" if isinstance(note, PrivateNote) else note
