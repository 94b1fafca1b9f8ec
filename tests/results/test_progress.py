import sys

from ppl_hdp.results.progress import show_progress


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with show_progress("Sampling") as on_progress:
        on_progress(0.5)
    printed = capsys.readouterr()
    assert "Sampling" in printed.err and "50%" in printed.err and not printed.out


def test_a_log_gets_occasional_lines_with_the_remaining_time(capsys, monkeypatch):
    clock = iter([0, 1, 30, 31, 3000])
    monkeypatch.setattr("ppl_hdp.results.progress.monotonic", lambda: next(clock))
    with show_progress("Sampling") as on_progress:
        for fraction in (0.1, 0.25, 0.3, 0.5):
            on_progress(fraction)
    assert capsys.readouterr().err == "Sampling: 25%, about 90 s left\nSampling: 50%, about 50 min left\n"
