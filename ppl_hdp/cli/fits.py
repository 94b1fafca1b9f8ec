"""Loading a fit and showing its parts, for the commands that make one and those that read one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ppl_hdp
from ppl_hdp.checks import validate_integer
from ppl_hdp.cli.options import OptionGroup, int_option
from ppl_hdp.cli.outputs import TableOutputs
from ppl_hdp.cli.paths import get_dataset_name
from ppl_hdp.report.cells import TOPIC_FORMATS, format_percent

if TYPE_CHECKING:
    import pandas as pd

    from ppl_hdp.results.choquet.result import ChoquetResult
    from ppl_hdp.results.posterior import Posterior

_DEFAULT_TOP = 20
SUMMARY_COLUMNS = ["mean", "sd", "low", "high", "mcse", "ess_bulk", "ess_tail", "r_hat"]


@dataclass(frozen=True)
class ThemeOptions(OptionGroup):
    themes: Annotated[int | None, int_option("Summarise the topics as this many themes [chosen].")] = None
    fine: Annotated[bool, typer.Option("--fine", help="Use the fit's own topics instead of themes.")] = False

    def __post_init__(self) -> None:
        if self.fine and self.themes is not None:
            raise ValueError("give --themes or --fine, not both")
        if self.themes is not None:
            validate_integer("--themes", self.themes)

    def select(self, fit: Posterior) -> Posterior:
        """What the command shows of `fit`. Edits of a fit's own topics count as a choice of them."""
        if self.fine:
            return getattr(fit, "result", fit)
        return fit if self.themes is None and fit._is_edited() else fit.themes(self.themes)


def load_components(path: Path, encoding: str | None = None) -> Posterior | pd.DataFrame:
    """A saved fit, or a (component, term) table."""
    from ppl_hdp.data.tables.components import read_components

    if path.suffix.lower() == ".nc":
        return load_fit(path)
    return read_components(path, encoding=encoding or "utf-8")


def build_title(posterior: Posterior, source: Path) -> str:
    if posterior.corpus.loci is not None:
        return f"Ancestry in {get_dataset_name(source)}"
    subjects = {"Themes": "Themes", "ChoquetResult": "Choquet weights", "Result": "Topics"}
    return f"{subjects.get(type(posterior).__name__, 'Components')} in {get_dataset_name(source)}"


def build_topic_table(posterior: Posterior) -> pd.DataFrame:
    topics = posterior.topics()
    if posterior.num_chains and not posterior._is_edited():
        diagnosed = posterior.diagnose().topics
        topics = topics.join(diagnosed[diagnosed.columns.difference(topics.columns, sort=False)])
    return topics


def show_topics(posterior: Posterior, outputs: TableOutputs, top: int | None) -> None:
    from ppl_hdp.results.reporting.tables import build_reading_notes, describe_topics

    topics = build_topic_table(posterior)
    shown = topics.assign(top_words=describe_topics(posterior))
    if "filler" in shown:
        shown.loc[shown["filler"], "top_words"] = "(filler) " + shown["top_words"]
        outputs.print_text(f"{len(shown)} theme{'s' * (len(shown) > 1)}. {getattr(posterior, 'reason', '')}")
    else:
        top = top or _DEFAULT_TOP
        agreed = topics.get("reproducible", topics["share"] > 0)
        # Among hundreds of topics the largest tend to be vague ones that differ from chain to chain.
        if agreed.sum() >= top and not agreed.head(top).all() and not (outputs.csv or outputs.json):
            shown = shown[agreed]
            outputs.print_text(f"The largest of the {agreed.sum():,} topics that the chains agree on:")
    brief = shown.filter(["share", "low", "high", "agreement", "recurrence", "top_words"])
    outputs.show_table(topics, TOPIC_FORMATS, top, brief=brief.dropna(axis=1, how="all"))
    outputs.print_text("\n".join(["", str(posterior.diagnose()), *build_reading_notes(posterior)]))


def show_weights(result: ChoquetResult, outputs: TableOutputs, prob: float = 0.9) -> None:
    """Files get every weight. The terminal leaves out those that are almost surely 0."""
    table = result.intervals(prob=prob)
    formats = dict.fromkeys(("weight", "low", "high", "presence"), format_percent)
    outputs.show_table(table, formats, brief=table[table["high"] > 0] if "presence" in table else None)
    outputs.print_text(f"\n{result.diagnose()}\nSeed: {result.seed}")


def load_fit(path: Path) -> Any:
    if path.is_file() and not path.stat().st_size:
        raise ValueError(
            f"{path} is empty: its fit has just started, or was killed before it was first saved"
        )
    try:
        return ppl_hdp.load(path)
    except ValueError as error:
        if path.suffix == ".nc" or not path.exists():
            raise
        raise ValueError(
            f"{path} is not a saved fit; if it holds data, start with: ppl-hdp fit {path}"
        ) from error


def show_proportions(result: Any, proportions: pd.DataFrame, outputs: TableOutputs) -> None:
    """Files get every topic's column. The terminal gets each document's largest topics, with their words."""
    words = result.labels

    def format_largest_topics(row: pd.Series) -> str:
        parts = row.nlargest(2)
        parts = parts[parts >= min(0.05, parts.max())]
        return "; ".join(f"{part:.0%} topic {topic} ({words[topic]})" for topic, part in parts.items())

    brief = proportions.head(20).apply(format_largest_topics, axis=1).to_frame("largest topics")
    numbered = proportions.columns.dtype.kind in "iu"
    outputs.show_table(proportions.add_prefix("topic_") if numbered else proportions, brief=brief)
