"""The list of commands, and their exit statuses."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import typer

import ppl_hdp
from ppl_hdp.cli import printing
from ppl_hdp.cli.ancestry import ancestry
from ppl_hdp.cli.choquet import choquet, rcm
from ppl_hdp.cli.comparing import compare
from ppl_hdp.cli.effects import effects
from ppl_hdp.cli.fitting import demo, fit, resume
from ppl_hdp.cli.inspecting import diagnose, export, report, share, transform
from ppl_hdp.cli.options import flatten_options
from ppl_hdp.cli.paths import failed_paths, track_outputs

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,  # importing Rich would double the cost of --help
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _command in (
    demo,
    fit,
    diagnose,
    report,
    effects,
    export,
    transform,
    share,
    resume,
    compare,
    rcm,
    choquet,
    ancestry,
):
    app.command()(flatten_options(_command))


@app.callback(invoke_without_command=True)
def _handle_global_options(
    context: typer.Context, version: bool = typer.Option(False, "--version", help="Show the version.")
) -> None:
    """Bayesian topic and admixture models for texts and tables of counts.

    Start with `ppl-hdp demo`, or `ppl-hdp fit FILE --report report.html`.
    """
    if version or context.invoked_subcommand is None:
        print(f"ppl-hdp {ppl_hdp.__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None:  # run as a program, not called from Python
        _disable_full_collections()
    printing.use_utf8()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: printing.print_note(f"warning: {message}")
        sys.exit(_run_command(arguments))


def _disable_full_collections() -> None:
    """They traverse every imported library, repeatedly and on exit: a third of a short command's time."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def _run_command(arguments: Sequence[str] | None) -> int:
    try:
        with track_outputs():
            status = app(arguments, prog_name="ppl-hdp", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe; Python would raise again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except KeyboardInterrupt, typer.Abort:
        return EXIT_INTERRUPTED
    except (typer.TyperException, ValueError, OSError) as error:
        printing.print_note(
            f"error: {error.format_message() if isinstance(error, typer.TyperException) else error}"
        )
        return EXIT_ERROR
    return status or (EXIT_ERROR if failed_paths else 0)
