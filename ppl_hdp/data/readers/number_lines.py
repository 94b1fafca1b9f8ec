"""Reading lines of numbers a block at a time, in NumPy: nothing is compiled, and errors name their line."""

import re
from array import array
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import numpy as np

from ppl_hdp.data.counts import describe_invalid_count, find_invalid_counts
from ppl_hdp.data.options import quote_value

_BLOCK_SIZE = 1 << 17  # characters; the work arrays then stay in the cache
_MAX_LINE_LENGTH = 1 << 28
_SPACE, _NEWLINE, _COLON, _ZERO = b" \n:0"
_OTHER_SPACES = "\t\v\f\xa0"
_WORD_SIZE = 8  # digits in a 64-bit word
_DIGIT_MASKS = np.array([0x0F0F0F0F0F0F0F0F >> 8 * (8 - n) << 8 * (8 - n) for n in range(9)], np.uint64)
_COMMENTS = re.compile(r"^[ \t]*[#%].*", re.MULTILINE)


class Block(NamedTuple):
    """The numbers on some whole lines. Blank lines and comments are left out."""

    values: np.ndarray  # non-negative integers
    after_colon: np.ndarray  # for each value, whether a colon joins it to the one before
    widths: np.ndarray  # the number of values on each line
    lines: np.ndarray  # the number of each line in the file

    def find_line(self, value: int) -> int:
        return int(self.lines[np.searchsorted(np.cumsum(self.widths), value, "right")])


def read_blocks(file: IO[str], name: str, first_line: int = 1) -> Iterator[Block]:
    """The rest of `file`, which must hold only whole numbers, separated by spaces or colons."""
    while text := file.read(_BLOCK_SIZE):
        rest = file.readline(_MAX_LINE_LENGTH)
        if len(rest) == _MAX_LINE_LENGTH:
            raise ValueError(f"{name} has a line of more than {_MAX_LINE_LENGTH:,} characters")
        block, lines = _parse_block(text + rest, name, first_line)
        first_line += lines
        if len(block.values):
            yield block


def _parse_block(text: str, name: str, first_line: int) -> tuple[Block, int]:
    """The numbers of some whole lines, and how many lines those are."""
    if "#" in text or "%" in text:
        text = _COMMENTS.sub("", text)
    for space in _OTHER_SPACES:
        text = text.replace(space, " ")
    raw = b" " * _WORD_SIZE + text.encode() + (b"" if text.endswith("\n") else b"\n")
    codes = np.frombuffer(raw, np.uint8, offset=_WORD_SIZE - 1)
    breaks = np.flatnonzero(codes - np.uint8(_ZERO) > 9)
    delimiters = codes.take(breaks)
    is_separator = (delimiters == _SPACE) | (delimiters == _NEWLINE) | (delimiters == _COLON)
    only_digits = is_separator.all()
    if not only_digits:
        breaks = breaks[is_separator]
        delimiters = delimiters[is_separator]

    # Between each two breaks lies one number, or nothing.
    ends = breaks[1:]
    lengths = np.diff(breaks) - 1
    after_colon = delimiters[:-1] == _COLON
    line_ends = np.flatnonzero(delimiters[1:] == _NEWLINE)

    def describe_location(index: int | np.integer) -> str:
        return f"{name}, line {first_line + np.searchsorted(line_ends, index):,}"

    if not lengths.all():
        present = lengths > 0
        stray = ~present & (after_colon | (delimiters[1:] == _COLON))
        if stray.any():
            raise ValueError(f"{describe_location(stray.argmax())}: a colon must stand between two numbers")
        ends = ends[present]
        lengths = lengths[present]
        after_colon = after_colon[present]
        line_ends = np.cumsum(present)[line_ends] - 1
    if only_digits and lengths.max(initial=0) <= _WORD_SIZE:
        values = _parse_integers(raw, ends, lengths)
    else:
        values = _parse_floats(raw.replace(b":", b" ").split(), describe_location)
    widths = np.diff(line_ends, prepend=-1)
    nonblank = np.flatnonzero(widths)
    return Block(values, after_colon, widths[nonblank], first_line + nonblank), len(widths)


def _parse_integers(raw: bytes, ends: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Load the eight bytes before each end as one word, then combine its digits in groups of 2, 4 and 8."""
    windows = np.ndarray(len(raw) - _WORD_SIZE + 1, "<u8", raw, strides=(1,))
    words = windows[ends - 1] & _DIGIT_MASKS.take(lengths)
    for bits, mask in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, None)):
        words *= np.uint64(1 + (10 ** (bits // 8) << bits))
        words >>= np.uint64(bits)
        if mask:
            words &= np.uint64(mask)
    return words.astype(np.int32)


def _parse_floats(words: list[bytes], describe_location: Callable[[int | np.integer], str]) -> np.ndarray:
    """Counts in any spelling, such as 2.0 or 1e3."""
    reals = array("d")
    try:
        reals.extend(map(float, words))
    except ValueError:
        raise ValueError(
            f"{describe_location(len(reals))}: {quote_value(words[len(reals)].decode())} is not a number"
        ) from None
    values = np.asarray(reals)
    if (invalid := find_invalid_counts(values)).any():
        raise ValueError(
            f"{describe_location(invalid.argmax())}: {describe_invalid_count(values[invalid.argmax()])}"
        )
    return values.astype(np.int32 if values.max(initial=0) < 2**31 else np.int64)
