"""Detection and redaction of contact details in texts, document labels and metadata columns."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from ppl_hdp.data.corpus import Corpus

_MIN_PHONE_DIGITS = 7
_MAX_CATEGORY_LENGTH = 80  # characters

_CANDIDATE = re.compile(r"[\d@＠/]|[wW]\.|at[\])]")  # most texts have none, which is quick to establish
# Each lookbehind anchors its pattern at the start of a word, which keeps matching linear in the text length.
_PATTERNS = {
    "[e-mail]": re.compile(r"(?<![\w.%+'-])[\w.%+'-]+(?:[@＠]| ?[\[(]at[\])] ?)[\w-]+(?:\.[\w-]+)+"),
    "[link]": re.compile(r"(?<!\w)(?:https?://|www\.)\S+", re.IGNORECASE),
    "[handle]": re.compile(r"(?<![\w@])@[^\W\d][\w.]*\w"),
    "[address]": re.compile(
        r"\b\d{1,5}[A-Za-z]?,? (?:[A-Z][\w.']* ){1,3}"
        r"(?:Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Boulevard|Blvd|Terrace)\b"
        r"|\b[A-ZÄÖÜ]\w*(?:straße|strasse|str\.|straat|gatan) \d{1,4}[a-z]?\b"
    ),
}
_DIGIT_GROUPS = re.compile(r"(?<![\d$€£])(?<!\d[.,])\+?\(?\d+(?:(?:\) ?-?| ?\(| - |[ \xa0./‑–-])\d+)*")
_YEAR = r"(?:1[5-9]|20)\d\d"
_DATE = rf"(?:{_YEAR}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]{_YEAR})"
_NOT_PHONE = re.compile(
    rf"\(?(?:{_DATE}(?:\D+{_DATE})?(?:[ -]\d\d?)?"  # dates, with the hour of a time
    rf"|(?:\d\d?\D+)?{_YEAR}(?:\D+{_YEAR})+"  # lists and ranges of years
    r"|\d+\.\d+|[1-9]\d{0,2}(?:[ .]\d{3})*[ .]000|\d{1,8})"  # decimals, round amounts and short integers
)
_PRIVATE_COLUMN = re.compile(
    r"\b(?:e ?mail|(?:tele|cell)?phone|tel|telefon\w*|mobile|fax|address|addr|adresse|street|zip(?:code)?"
    r"|post(?:al)? ?code|ip|ssn|passport|iban|dob|birth ?(?:day|date)|date of birth|surname"
    r"|latitude|longitude"
    r"|(?:first|last|full|given|family|middle|nick|user|screen|contact|customer|patient|respondent) ?name)\b"
    r"|^(?:your )?(?:name|contact|lat|lon|lng)$"
)


def redact_contacts(text: str) -> str:
    """Replace e-mail and street addresses, links, @handles and phone-like numbers with placeholders."""
    if not _CANDIDATE.search(text):
        return text
    for placeholder, pattern in _PATTERNS.items():
        text = pattern.sub(placeholder, text)
    return _DIGIT_GROUPS.sub(_redact_number, text)


def is_contact_label(label: object) -> bool:
    """Whether a document label or a category holds contact details.

    Digits count only if they are the whole label and formatted as a phone number: accession numbers and
    sample codes are long runs of digits too.
    """
    if not isinstance(label, str) or label.isdigit():
        return False
    if any(pattern.search(label) for pattern in _PATTERNS.values()):
        return True
    return bool(_DIGIT_GROUPS.fullmatch(label.strip())) and redact_contacts(label) != label


def redact_labels(labels: pd.Index) -> pd.Index:
    """Replace the labels that hold contact details with their row index: all labels, if most of them do."""
    if labels.dtype.kind != "O":
        return labels
    is_contact = labels.map(is_contact_label).to_numpy(bool)
    if not is_contact.any():
        return labels
    if is_contact.mean() > 0.5:
        return pd.RangeIndex(len(labels), name=labels.name)
    return labels.where(~is_contact, [f"document {row}" for row in range(len(labels))])


def is_private_column(name: str, values: pd.Series) -> bool:
    """Whether a metadata column may identify people. Plain categories, dates and measurements do not."""
    if values.dtype.kind == "b":
        return False
    words = re.sub(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])|(?<=IP)(?=A)", " ", name).lower().strip()
    if _PRIVATE_COLUMN.search(words):
        return True
    values = values.dropna()
    if values.dtype.kind in "Mm" or values.empty:
        return False
    if values.dtype.kind in "iuf":
        return _is_identifying_number(values)
    frequencies = values.astype(str).value_counts()
    if (frequencies == 1).mean() > 0.5:  # names and free text are mostly unique
        return True
    return any(
        len(level) > _MAX_CATEGORY_LENGTH or redact_contacts(level) != level for level in frequencies.index
    )


def remove_personal_data(corpus: Corpus, keep: Collection[str] = ()) -> tuple[Corpus, list[str]]:
    """The corpus without contact details or private columns other than `keep`, and what was removed."""
    private = [name for name, values in corpus.metadata.items() if is_private_column(name, values)]
    private = [name for name in private if name not in keep]
    removed = [f"the metadata columns {', '.join(map(repr, private))}"] if private else []
    documents = redact_labels(corpus.documents)
    if not documents.equals(corpus.documents):
        removed.append("the document ids that are contact details (row numbers replace them)")
    excerpts = corpus.excerpts
    if excerpts is not None:
        excerpts = excerpts.map(redact_contacts, na_action="ignore")
        if changed_count := (excerpts != corpus.excerpts).sum():
            removed.append(f"the contact details in {changed_count:,} excerpts")
    redacted = corpus.replace(
        documents=documents,
        metadata=corpus.metadata.drop(columns=private).set_axis(documents),
        excerpts=excerpts,
        notes=[redact_contacts(note) for note in corpus.notes],
    )
    return redacted, removed


def _redact_number(match: re.Match[str]) -> str:
    digit_count = sum(map(str.isdigit, match[0]))
    is_truncated = match.string.startswith(" …", match.end()) and not re.fullmatch(r"\(?\d+", match[0])
    if digit_count < (5 if is_truncated else _MIN_PHONE_DIGITS) or _NOT_PHONE.fullmatch(match[0]):
        return match[0]
    return "[number]"


def _is_identifying_number(values: pd.Series) -> bool:
    """Phone and account numbers are long; amounts such as salaries are large and nearly unique."""
    if values.between(1000, 2100).all() or values.between(1000_01_01, 2100_12_31).all():  # years and dates
        return False
    magnitude = values.abs().median()
    return bool(magnitude >= 1e6 or (magnitude >= 1000 and values.nunique() > len(values) / 2))
