"""The options that commands share: how to read the data, how to sample, and how to run."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from ppl_hdp.data.corpus import Corpus


def int_option(help: str) -> Any:
    return Option(help=help, metavar="N", show_default=False)


def option(metavar: str, help: str) -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


DataPath = Annotated[Path, Argument(metavar="DATA", help="A file or directory of texts or counts.")]
FitPath = Annotated[Path, Argument(metavar="FIT", help="A fit saved as a .nc file.")]
By = Annotated[list[str] | None, option("COLUMN", "Group the report's documents by this column; repeatable.")]


@dataclass(frozen=True)
class OptionGroup:
    def to_kwargs(self) -> dict[str, Any]:
        """The options that were given: the others keep the library's defaults."""
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class LayoutOptions(OptionGroup):
    """Where in a file the data are."""

    format: Annotated[
        str | None,
        option(
            "NAME",
            "ldac, uci, mtx, npz, h5ad, biom, texts, wide, long, lines, mallet, folder, plink, vcf "
            "or structure [detected].",
        ),
    ] = None
    text_column: Annotated[str | None, option("NAMES", "The text column; several (a,b) are joined.")] = None
    columns: Annotated[
        str | None,
        option("NAMES", "A wide table's counts (a,b,c or first:last); a long one's document,term,count."),
    ] = None
    metadata_columns: Annotated[str | None, option("NAMES", "Numeric columns that are not counts.")] = None
    id_column: Annotated[str | None, option("NAME", "The column of row labels.")] = None
    documents_in: Annotated[str | None, option("rows|columns", "The orientation of a count table.")] = None
    totals: Annotated[str | None, option("drop|keep", "What to do with a table's totals [detected].")] = None
    fill_value: Annotated[int | None, int_option("The count for missing or masked cells (NA, <5).")] = None
    vocabulary: Annotated[Path | None, option("FILE", "The terms, one a line [found beside DATA].")] = None
    metadata: Annotated[Path | None, option("FILE", "A table with a row for each document.")] = None
    sheet: Annotated[str | None, option("NAME", "The sheet of an Excel file.")] = None
    layer: Annotated[str | None, option("NAME", "The layer of an AnnData file, or raw.")] = None
    feature_type: Annotated[
        str | None, option("NAME", "The 10x features to keep, or all [Gene Expression].")
    ] = None
    header_row: Annotated[int | None, int_option("The line of a table's header, from 1; 0 for none.")] = None
    separator: Annotated[str | None, option("CHAR", "What separates a table's cells [detected].")] = None
    decimal: Annotated[str | None, option(".|,", "The decimal mark [detected].")] = None
    encoding: Annotated[str | None, option("NAME", "The text encoding [utf-8].")] = None
    ploidy: Annotated[int | None, int_option("A STRUCTURE file's allele copies a locus [inferred].")] = None
    leading_columns: Annotated[int | None, int_option("Its columns before the first locus [inferred].")] = (
        None
    )
    missing: Annotated[str | None, option("VALUE", "Its value for a missing allele [-9].")] = None

    def read(self, path: Path, **options: Any) -> Corpus:
        from ppl_hdp.data.reading import read_corpus

        return read_corpus(path, **self.to_kwargs(), **options)


@dataclass(frozen=True)
class ReadingOptions(LayoutOptions):
    """The layout, and how texts become counts."""

    stop_words: Annotated[str | None, option("WORDS", "A language [detected], none, a file or a,b.")] = None
    min_documents: Annotated[int | None, int_option("Drop words found in fewer documents.")] = None
    max_share: Annotated[float | None, option("X", "Drop words found in a larger share of documents.")] = None
    max_terms: Annotated[int | None, int_option("Keep this many of the commonest words [50000].")] = None
    ngrams: Annotated[int | None, int_option("Count phrases of up to this many words [1].")] = None
    collocations: Annotated[bool, Option("--collocations", help="Join phrases like 'tax cut'.")] = False
    stem: Annotated[bool, Option("--stem", help="Merge inflections, in the stop words' language.")] = False
    lowercase: Annotated[bool, Option(help="Fold words to lower case [yes].", show_default=False)] = True


@dataclass(frozen=True)
class SamplingOptions(OptionGroup):
    sampler: Annotated[
        str | None,
        option(
            "NAME",
            "auto [default], partially_collapsed, direct_assignment, polya_urn, subcluster, "
            "cells, nuts or svi.",
        ),
    ] = None
    backend: Annotated[str | None, option("NAME", "auto [default], numba, or jax for a GPU.")] = None
    chains: Annotated[int | None, int_option("Independent chains [4].")] = None
    warmup: Annotated[int | None, int_option("Sweeps of warm-up [until the fit stops improving].")] = None
    draws: Annotated[int | None, int_option("Draws kept in each chain [chosen from the data's size].")] = None
    thin: Annotated[int | None, int_option("Sweeps for each kept draw [1].")] = None
    initial_topics: Annotated[int | None, int_option("Topics to start from.")] = None

    def __post_init__(self) -> None:
        from ppl_hdp.inference.settings import Settings

        Settings(**self.to_kwargs())  # validated before the data are read


@dataclass(frozen=True)
class ThreadOptions(OptionGroup):
    threads: Annotated[int | None, int_option("Threads to use [all].")] = None
    progress: Annotated[bool, Option(help="Show a progress bar [yes].", show_default=False)] = True


@dataclass(frozen=True)
class RunOptions(ThreadOptions):
    seed: Annotated[int | None, int_option("The random seed [a fresh one, which is recorded].")] = None


def flatten_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it: each dataclass parameter replaced by its fields."""
    parameters = inspect.signature(command).parameters.values()
    groups = {each.name: each.annotation for each in parameters if is_dataclass(each.annotation)}
    flat = [each for each in parameters if each.name not in groups]
    for group in groups.values():
        flat += inspect.signature(group).parameters.values()  # type: ignore[arg-type]

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        for name, group in groups.items():
            arguments = {field.name: values.pop(field.name) for field in fields(group)}
            values[name] = group(**arguments)  # type: ignore[operator]
        command(**values)

    wrapper.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in flat}
    return wrapper
