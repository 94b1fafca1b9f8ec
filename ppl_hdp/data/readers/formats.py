"""Detecting a file's format from its name and its first lines."""

import re
from pathlib import Path

from ppl_hdp.data.options import Options, format_names, format_option
from ppl_hdp.data.readers.files import get_plain_name, read_head_lines
from ppl_hdp.data.tables.delimited import looks_like_table
from ppl_hdp.data.tables.sources import TABLE_SUFFIXES
from ppl_hdp.data.text.stop_words import load_stop_words

MATRIX_SUFFIXES = {
    ".mtx": "mtx",
    ".mm": "mtx",
    ".ldac": "ldac",
    ".lda-c": "ldac",
    ".uci": "uci",
    ".npz": "npz",
    ".npy": "npz",
    ".h5ad": "h5ad",
    ".h5": "h5ad",
    ".biom": "biom",
    ".bed": "plink",
    ".vcf": "vcf",
    ".bcf": "vcf",
    **dict.fromkeys((".str", ".stru", ".structure"), "structure"),
}
_BY_SUFFIX = MATRIX_SUFFIXES | dict.fromkeys(TABLE_SUFFIXES, "table")
_BIOM_FORMAT = re.compile(r'"format"\s*:\s*"Biological Observation Matrix')
_MAX_MALLET_LABELS = 50
_LDAC_START = re.compile(r"[\d.]+\s+-?\d+:[-\d]")


def detect_format(path: Path, options: Options) -> str:
    """One of FORMATS, or "table" for any of the three layouts of a table."""
    name = get_plain_name(path)
    if name.suffix == ".json" and _BIOM_FORMAT.search("".join(read_head_lines(path, options.encoding))):
        return "biom"
    if name.suffix in (".pgen", ".ped"):
        raise ValueError(f"convert {path.name} to a .bed first, with plink2 --make-bed")
    if name.suffixes[-2:] == [".vcf", ".bgz"]:
        return "vcf"
    if name.suffix in (".bim", ".fam"):
        raise ValueError(f"{path.name} holds no genotypes: name the .bed file beside it")
    if name.suffix in _BY_SUFFIX:
        return _BY_SUFFIX[name.suffix]
    if any((options.text_column, options.columns, options.separator, options.id_column)):
        return "table"
    head = read_head_lines(path, options.encoding)
    lines = [line.strip() for line in head if line.strip()]
    if not lines:
        raise ValueError(f"{path.name} is empty")
    if lines[0].startswith("##fileformat=VCF"):
        return "vcf"
    if lines[0].lower().lstrip("%").startswith("matrixmarket"):
        return "mtx"
    lines = [line for line in lines if not line.startswith(("#", "%"))][:50]
    # A damaged file must reach its own reader, which locates the error, so a partial match is enough.
    ldac_line_count = sum(bool(_LDAC_START.match(line)) and _is_mostly_digits(line) for line in lines)
    if (ldac_line_count and 2 * ldac_line_count >= len(lines) - lines.count("0")) or (
        name.suffix == ".dat" and (ldac_line_count or set(lines) == {"0"})
    ):
        return "ldac"
    if name.name.startswith("docword") or (
        len(lines) > 2 and all(line.isdigit() for line in lines[:3]) and len(lines[-1].split()) != 1
    ):
        return "uci"
    if looks_like_table(head):
        return "table"
    return "mallet" if _is_mallet(head, path.name) else "lines"


def _is_mallet(lines: list[str], name: str) -> bool:
    """Whether each line starts with a unique id and one of a few labels."""
    rows = [row for line in lines if (row := line.split())]
    ids = {row[0] for row in rows if len(row) > 1 and re.fullmatch(r"\S*[\d/]\S*(?<![.:)])", row[0])}
    if len(ids) < len(rows):
        return False
    labels = {row[1] for row in rows}
    if len(labels) > min(len(rows) / 2, _MAX_MALLET_LABELS) or len(rows) < 3:
        return False
    words = [word for row in rows for word in row[2:]]
    is_common = 5 * sum(word in labels for word in words) >= len(words)
    if is_common or {label.lower() for label in labels} & load_stop_words("english"):
        raise ValueError(
            f"after each id in {name} comes a label or a first word "
            f"({format_names(sorted(labels), 3)}): choose "
            f"{format_option('format', 'mallet')} for a label, or {format_option('format', 'lines')} for text"
        )
    return True


def _is_mostly_digits(line: str) -> bool:
    start = line[:200]
    return 4 * sum(map(str.isalpha, start)) < len(start)
