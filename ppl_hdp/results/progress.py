"""Progress with the remaining time, on standard error."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

ProgressCallback = Callable[[float], None]  # gets the completed fraction
Progress = bool | ProgressCallback

_LOG_INTERVAL_SECONDS = 30


@contextmanager
def show_progress(description: str, progress: Progress = True) -> Iterator[ProgressCallback]:
    """Yield the progress callback: the user's own, a bar, or periodic lines if the stream is a log."""
    if callable(progress):
        yield progress
    elif not progress:
        yield lambda fraction: None
    elif "ipykernel" in sys.modules or (sys.stderr.isatty() and os.environ.get("TERM") != "dumb"):
        import rich.console
        import rich.progress

        # Rich's own notebook output would need ipywidgets.
        console = rich.console.Console(stderr=True, force_terminal=True, force_jupyter=False)
        with rich.progress.Progress(
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            task = bar.add_task(description, total=1)
            yield lambda fraction: bar.update(task, completed=fraction)
    else:
        yield _create_logger(description)


def _create_logger(description: str) -> ProgressCallback:
    start_time = monotonic()
    next_log_time = start_time + _LOG_INTERVAL_SECONDS / 3

    def log_progress(fraction: float) -> None:
        nonlocal next_log_time
        now = monotonic()
        if now >= next_log_time:
            next_log_time = now + max(_LOG_INTERVAL_SECONDS, (now - start_time) / 10)
            remaining = _format_remaining_time(now - start_time, fraction)
            print(f"{description}: {fraction:.0%}, {remaining}", file=sys.stderr)

    return log_progress


def _format_remaining_time(elapsed: float, fraction: float) -> str:
    if fraction < 0.02:
        return "starting"
    seconds = elapsed * max(1 - fraction, 0) / fraction
    if seconds < 100:
        return f"about {seconds:.0f} s left"
    return f"about {seconds / 60:.0f} min left" if seconds < 6000 else f"about {seconds / 3600:.1f} h left"
