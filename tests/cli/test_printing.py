import pandas as pd
import pytest

from ppl_hdp.cli import printing

TABLE = pd.DataFrame(
    {
        "name": ["語", "[bold]"],
        "size": [1234567, 8],
        "words": ["one two three four five six seven", "\x1b[31m"],
    }
)


def capture_table(capsys, monkeypatch, width):
    monkeypatch.setattr(printing, "_get_width", lambda _: width)
    printing.print_table(TABLE, {})
    return capsys.readouterr().out


def test_columns_align_and_the_last_wraps(capsys, monkeypatch):
    assert capture_table(capsys, monkeypatch, 45).splitlines() == [
        "name         size  words",
        "語      1,234,567  one two three four five",
        "                   six seven",
        "[bold]          8  [31m",
    ]


@pytest.mark.parametrize("width", [5, 20, 45])
def test_a_narrow_terminal_truncates_nothing(capsys, monkeypatch, width):
    assert (
        capture_table(capsys, monkeypatch, width).split() == capture_table(capsys, monkeypatch, 200).split()
    )
