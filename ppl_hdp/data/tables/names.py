"""The roles that common column names imply."""

import re


def _split_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


TEXT = _split_names(
    """text texts body content contents abstract message comment comments review tweet post speech
    transcript description response answer sentence paragraph article fulltext rawtext tokens texte texto
    testo tekst"""
)
DOCUMENT = _split_names(
    """doc docs document documents sample samples cell cells barcode barcodes subject respondent participant
    patient person user customer site plot station precinct county district country region city school file
    filename title book chapter author article run library"""
)
TERM = _split_names(
    """term terms word words token tokens lemma ngram vocab vocabulary feature features gene genes symbol
    genesymbol ensembl ensemblgene transcript taxa taxon taxonomy otu otus asv asvs species genus family
    phylum clade item product mutationtype"""
)
COUNT = _split_names("count counts n freq frequency value tf abundance reads umi umis occurrences quantity")
NEUTRAL = _split_names("id name label index key row rownames unnamed")
TOTAL = _split_names(
    """total totals sum grandtotal rowtotal rowsum subtotal subtotals sub-total gesamt insgesamt summe
    zwischensumme totaal totale totalt итого всего 合计 合計 总计 小计 小計"""
)
ATTRIBUTE = TOTAL | _split_names(
    """id index year yr month day week date time timestamp age sex gender group class label cluster batch
    wave zip zipcode fips weight height bmi income population score rating length depth treatment treated
    replicate visit start end numotus"""
)
TYPE = _split_names(
    """numeric number categorical continuous discrete nominal ordinal string str text character chr factor fct
    int integer int32 int64 float float32 float64 double dbl real bool boolean logical date datetime object"""
)
NON_RESPONSE = _split_names(
    "unknown missing refused declined skipped nd dontknow prefernottosay notapplicable"
)
ROW_LABEL = _split_names("id name rownames doc document file filename sample barcode")
KNOWN = TEXT | DOCUMENT | TERM | COUNT | NEUTRAL
ONLY_TEXT = TEXT - DOCUMENT - TERM


def normalize_name(name: str) -> str:
    """A name without case, punctuation or a closing "id" or "name": "#OTU ID" gives "otu"."""
    letters = re.sub(r"[\W_]+", "", name.lower())
    stem = re.sub(r"(?:ids?|names?|no|number)$", "", letters)
    return stem if stem in DOCUMENT or stem in TERM else letters


def is_identifier(name: str) -> bool:
    """Whether a name says that its column identifies rows, as "ID", "user_id" and "sampleID" do."""
    return bool(re.search(r"(?i:^id$|[\W_]id$|^doc(?:ument)?id$|^unnamed: 0$)|[a-z]I[Dd]$", name))


def is_row_label(name: str) -> bool:
    """Whether a column of this name holds the ids of documents, rather than an attribute."""
    return is_identifier(name) or normalize_name(name) in ROW_LABEL


def is_attribute(name: str) -> bool:
    """Whether a name says that its numbers describe a row, and count nothing in it."""
    has_suffix = bool(re.search(r"(?i)[\W_](code|year|age|no)$", name))
    return has_suffix or normalize_name(name) in ATTRIBUTE or is_identifier(name)
