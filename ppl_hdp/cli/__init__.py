"""The `ppl-hdp` command. Nothing here imports a heavy library until a command runs."""

from ppl_hdp.cli.app import main

__all__ = ["main"]
