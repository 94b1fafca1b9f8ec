"""Limits that keep a small file from claiming a large amount of memory."""

MAX_UNUSED_LABELS = 1_000_000  # empty documents, or unused terms, that any input may have
LABELS_PER_ENTRY = 20  # raw 10x matrices list millions of barcodes, most of them empty


def check_size(size: int, entry_count: int, role: str, source: str) -> None:
    """Refuse a number of documents or terms far beyond the `entry_count` non-zero counts that were read."""
    limit = MAX_UNUSED_LABELS + LABELS_PER_ENTRY * entry_count
    if size > limit:
        raise ValueError(
            f"{source} calls for {size:,} {role}, far beyond the {entry_count:,} non-zero counts "
            f"(the limit for so few is {limit:,})"
        )


def check_cells(missing_count: int, given_count: int, source: str) -> None:
    """Refuse a table whose rows leave out nearly all of its columns."""
    if missing_count > 10 * MAX_UNUSED_LABELS + LABELS_PER_ENTRY * given_count:
        raise ValueError(
            f"{source}: the rows give {given_count:,} cells and leave out {missing_count:,}; "
            "save such sparse counts as a long (document, term, count) table"
        )
