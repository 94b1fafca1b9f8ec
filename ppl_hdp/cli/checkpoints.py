"""Running a fit into its checkpoint, and what a command says when that is interrupted or fails."""

import shlex
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from ppl_hdp.cli import printing
from ppl_hdp.cli.paths import lock_output, record_failure, reserve_path, write_output
from ppl_hdp.files import copy_permissions

if TYPE_CHECKING:
    from ppl_hdp.results.storage.checkpoint import Checkpoint


def run_fit(
    fit: Callable[..., Any], target: Path | None, in_place: bool = False, with_themes: bool = False
) -> Any:
    """The complete result of `fit(checkpoint=...)`, saved to `target` if there is one.

    Unless `in_place`, an existing `target` stays as it is until the new fit is complete. `with_themes`
    also saves the default themes.
    """
    if target is None:
        return _run_until_complete(fit, None)
    path = target
    if target.exists() and not in_place:
        path = reserve_path(f"{target.with_suffix('')}-unfinished", ".nc")
        copy_permissions(target, path)
    checkpoint = lock_output(path)
    result = _run_until_complete(fit, checkpoint)
    if with_themes and result.themes() is not result:
        checkpoint.write(result.save, force=True)
    if checkpoint.error is None:
        write_output(target, path.replace)
    else:
        record_failure(target, checkpoint.error)
        if not checkpoint.is_empty:
            printing.print_note(f"An earlier checkpoint remains. {_format_resume_hint(checkpoint)}")
    return result


def _run_until_complete(fit: Callable[..., Any], checkpoint: Checkpoint | None) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The fit stopped early")
            result = fit(checkpoint=checkpoint)
        if result.complete:
            return result
    except KeyboardInterrupt:
        pass
    hint = _format_resume_hint(checkpoint) if checkpoint and not checkpoint.is_empty else ""
    printing.print_note(f"Stopped. {hint}")
    raise typer.Abort


def _format_resume_hint(checkpoint: Checkpoint) -> str:
    return f"To continue: ppl-hdp resume {shlex.quote(str(checkpoint.path))}"
