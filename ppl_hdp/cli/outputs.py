"""Where a command's answer goes: the terminal, a pipe, a table file or a report."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ppl_hdp.cli import printing
from ppl_hdp.cli.paths import check_outputs, write_output
from ppl_hdp.report.files import format_table, write_text

if TYPE_CHECKING:
    import pandas as pd

    from ppl_hdp.results.posterior import Posterior

Overwrite = Annotated[bool, Option("--overwrite", help="Replace output files that exist.")]


@dataclass(frozen=True)
class TableOutputs:
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the table as .csv, .tsv or .json.")
    ] = None
    csv: Annotated[bool, Option("--csv", help="Print the whole table as CSV.")] = False
    json: Annotated[bool, Option("--json", help="Print the whole table as JSON.")] = False
    overwrite: Overwrite = False

    def check_paths(self, *inputs: Path | None, **outputs: Path | None) -> None:
        """Each key of `outputs` is the name of an option, without its dashes."""
        if self.csv and self.json:
            raise ValueError("give --csv or --json, not both")
        outputs = {"output": self.output, "report": getattr(self, "report", None), **outputs}
        check_outputs({f"--{name}": path for name, path in outputs.items()}, inputs, self.overwrite)

    def print_text(self, text: str) -> None:
        """Print prose, but never into CSV or JSON."""
        printing.print_paragraphs(text, sys.stderr if self.csv or self.json else sys.stdout)

    def show_table(
        self,
        table: pd.DataFrame,
        formats: Mapping[str, Any] | None = None,
        rows: int | None = 20,
        *,
        brief: pd.DataFrame | None = None,
        record: Mapping[str, Any] | None = None,
    ) -> None:
        """Print and write the table. If given, the terminal shows `brief` and JSON holds `record`."""
        record_text = json.dumps(record, ensure_ascii=False, indent=1) + "\n" if record else None
        if self.output and record_text and self.output.suffix.lower() == ".json":
            write_output(self.output, lambda path: write_text(record_text, path))
        else:
            self.write_table(table, self.output)
        if self.json:
            sys.stdout.write(record_text or format_table(table, "json"))
        elif self.csv:
            sys.stdout.write(format_table(table, "csv"))
        else:
            shown = table if brief is None else brief
            printing.print_table(shown.iloc[:rows], formats or {})
            if hidden_count := len(table) - len(shown.iloc[:rows]):
                print(f"... and {hidden_count:,} more rows; --csv, --json or --output gives them all.")

    def write_table(self, table: pd.DataFrame, path: Path | None) -> None:
        write_output(path, lambda target: write_text(format_table(table, target.suffix[1:].lower()), target))


@dataclass(frozen=True)
class Outputs(TableOutputs):
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a report as one .html file.")] = None

    def write_report(self, result: Posterior, title: str, by: list[str] | None = None) -> None:
        write_output(self.report, lambda path: result.report(path, by=by, title=title, fine=True))
