"""The command that compares models."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import ppl_hdp
from ppl_hdp.cli.options import DataPath, ReadingOptions, RunOptions, SamplingOptions, option
from ppl_hdp.cli.outputs import Outputs
from ppl_hdp.cli.paths import get_dataset_name, write_output
from ppl_hdp.report.cells import COMPARISON_FORMATS

_MODEL = re.compile(r"(?P<family>hdp|lda|admixture|)[:\-]?(?P<size>\d*)(@(?P<sampler>\w+))?")


def compare(
    data: DataPath,
    outputs: Outputs,
    sampling: SamplingOptions,
    running: RunOptions,
    reading: ReadingOptions,
    models: Annotated[
        str,
        typer.Option(
            "--models",
            "-m",
            metavar="LIST",
            help="Any of hdp, hdp:MAX_TOPICS, K (an admixture of K topics) and lda:K. "
            "Add @SAMPLER to give one its own sampler.",
        ),
    ] = "hdp,5,20,50",
    folds: Annotated[int, typer.Option(metavar="N", help="Hold out every document once, in N folds.")] = 1,
    holdout: Annotated[float, typer.Option(metavar="X", help="With one fold, the share held out.")] = 0.2,
    scores: Annotated[Path | None, option("FILE", "Write each document's score under each model.")] = None,
) -> None:
    """Rank models by how well they predict held-out documents."""
    outputs.check_paths(data, reading.metadata, reading.vocabulary, scores=scores)
    candidates = {name: _parse_candidate(name) for name in models.lower().replace(",", " ").split()}
    named = {f"admixture:{name}" if name[0].isdigit() else name: each for name, each in candidates.items()}
    comparison = ppl_hdp.compare(
        named, reading.read(data), folds=folds, holdout=holdout, **sampling.to_kwargs(), **running.to_kwargs()
    )
    outputs.show_table(comparison.table, COMPARISON_FORMATS, rows=None)
    outputs.print_text("\n".join(["", *comparison.notes, f"Seed: {comparison.seed}"]))
    outputs.write_table(comparison.pointwise, scores)
    if outputs.report:
        from ppl_hdp.report.comparison import build_comparison_page

        page = build_comparison_page(
            comparison.table, comparison.notes, f"Models of {get_dataset_name(data)}"
        )
        write_output(outputs.report, page.write)


def _parse_candidate(name: str) -> tuple[Any, dict[str, str]]:
    """The model that a name such as lda:20@cells stands for, and its own options for `fit`."""
    match = _MODEL.fullmatch(name)
    if not match or not (match["size"] or match["family"] == "hdp") or name[0] in ":-":
        raise ValueError(f"--models cannot read {name!r}; write a list such as hdp,20,lda:50,hdp@polya_urn")
    size = int(match["size"]) if match["size"] else None
    options = {"sampler": match["sampler"]} if match["sampler"] else {}
    if size is None or match["family"] == "hdp":
        return ppl_hdp.HDP(size), options
    return ppl_hdp.Admixture(size, symmetric=match["family"] == "lda"), options
