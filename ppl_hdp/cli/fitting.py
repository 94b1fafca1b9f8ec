"""The commands that sample: fit, demo and resume."""

import shlex
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ppl_hdp
from ppl_hdp.cli import printing
from ppl_hdp.cli.checkpoints import run_fit
from ppl_hdp.cli.fits import (
    SUMMARY_COLUMNS,
    ThemeOptions,
    build_title,
    load_components,
    load_fit,
    show_topics,
    show_weights,
)
from ppl_hdp.cli.options import (
    By,
    DataPath,
    FitPath,
    OptionGroup,
    ReadingOptions,
    RunOptions,
    SamplingOptions,
    ThreadOptions,
    int_option,
    option,
)
from ppl_hdp.cli.outputs import Outputs
from ppl_hdp.cli.paths import (
    check_directory,
    failed_paths,
    get_dataset_name,
    lock_output,
    reserve_path,
    write_output,
)
from ppl_hdp.report.cells import SUMMARY_FORMATS

if TYPE_CHECKING:
    from ppl_hdp.data.corpus import Corpus
    from ppl_hdp.models.admixtures import AdmixtureModel

Top = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Rows to print [all themes, or 20 topics].")
]


@dataclass(frozen=True)
class ModelOptions(OptionGroup):
    topics: Annotated[int | None, int_option("Fit this many topics [learn the number, with the HDP].")] = None
    symmetric: Annotated[bool, typer.Option("--symmetric", help="With --topics: classic LDA.")] = False
    max_topics: Annotated[int | None, int_option("Truncate the HDP [no truncation].")] = None
    alpha: Annotated[float | None, option("X", "Fix the documents' total concentration [learnt].")] = None
    beta: Annotated[float | None, option("X", "Fix the topics' concentration on each term [learnt].")] = None
    gamma: Annotated[float | None, option("X", "Fix the HDP's top-level concentration [learnt].")] = None
    likelihood: Annotated[
        str | None, option("NAME", "multinomial or overdispersed [chosen from the data].")
    ] = None
    known: Annotated[
        Path | None,
        option("FILE", "Components that are not learnt: a saved fit, or a table either way round."),
    ] = None
    keywords: Annotated[
        Path | None, option("FILE", "Named topics, one a line, such as 'sport: match, coach'; or JSON.")
    ] = None
    prevalence: Annotated[
        str | None,
        option("FORMULA", "Metadata that the documents' prior depends on, such as 'party + year'."),
    ] = None

    def build_model(self, encoding: str | None = None) -> AdmixtureModel:
        from ppl_hdp.models.admixtures import HDP, Admixture

        names = "alpha", "beta", "gamma", "likelihood", "prevalence"
        fixed = {key: value for key, value in self.to_kwargs().items() if key in names}
        if self.known is not None:
            fixed["known"] = load_components(self.known, encoding)
        if self.keywords is not None:
            from ppl_hdp.data.readers.keywords import read_keywords

            fixed["keywords"] = read_keywords(self.keywords, encoding or "utf-8")
        if self.topics is None:
            if self.symmetric:
                raise ValueError("--symmetric needs --topics, the number of topics")
            return HDP(self.max_topics, **fixed)
        if self.max_topics is not None or self.gamma is not None:
            raise ValueError(
                "--max-topics and --gamma belong to the HDP; leave them out, or leave out --topics"
            )
        return Admixture(self.topics, symmetric=self.symmetric, **fixed)


def fit(
    data: DataPath,
    outputs: Outputs,
    model_options: ModelOptions,
    sampling: SamplingOptions,
    running: RunOptions,
    reading: ReadingOptions,
    view: ThemeOptions,
    by: By = None,
    save: Annotated[
        Path | None,
        typer.Option(
            "--save",
            "--checkpoint",
            metavar="FILE",
            help="Save the fit with all its metadata [a free NAME.nc here, without personal data].",
        ),
    ] = None,
    no_save: Annotated[bool, typer.Option("--no-save", help="Keep no file of the fit.")] = False,
    top: Top = None,
) -> None:
    """Find the themes in texts or counts, and save the fit.

    The fit is saved from its start, so `ppl-hdp resume` can continue it after Ctrl-C or a crash.
    """
    if save and no_save:
        raise ValueError("give --save or --no-save, not both")
    if by and not outputs.report:
        raise ValueError("--by chooses the groups of the report: add --report FILE.html")
    outputs.check_paths(
        data, model_options.known, reading.metadata, model_options.keywords, reading.vocabulary, save=save
    )
    if not (save or no_save):
        check_directory(Path.cwd(), "--save")
    model = model_options.build_model(reading.encoding)
    corpus = reading.read(data, verbose=False)

    from ppl_hdp.data.covariates import find_formula_columns
    from ppl_hdp.results.reporting.tables import validate_columns

    columns = validate_columns(corpus, by)
    corpus.print_notes()
    target = save
    if not (save or no_save):
        corpus = _remove_personal_data(
            corpus, [*columns, *find_formula_columns(model.prevalence, corpus.metadata)]
        )
        target = reserve_path(get_dataset_name(data), ".nc")
    options = sampling.to_kwargs() | running.to_kwargs()
    result = run_fit(
        partial(ppl_hdp.fit, model, corpus, **options),
        target,
        in_place=not save,
        with_themes=view == ThemeOptions(),
    )
    posterior = view.select(result)
    show_topics(posterior, outputs, top)
    outputs.write_report(posterior, build_title(posterior, data), columns)
    if target and not (failed_paths or outputs.report):
        printing.print_note(f"For a report: ppl-hdp report {shlex.quote(str(target))}")


def demo(
    outputs: Outputs, sampling: SamplingOptions, running: RunOptions, view: ThemeOptions, top: Top = None
) -> None:
    """Fit the docstrings of Python's own library, and write a report.

    It needs no download. Without --report, the report takes a free name in this directory.
    """
    outputs.check_paths()
    if not outputs.report:
        check_directory(Path.cwd(), "--report")

    from ppl_hdp.data.demo import demo_corpus

    corpus = demo_corpus()
    printing.print_note(
        f"Read Python's standard library: {len(corpus):,} documents, {len(corpus.terms):,} terms."
    )
    options = sampling.to_kwargs() | running.to_kwargs()
    result = run_fit(partial(ppl_hdp.fit, ppl_hdp.HDP(), corpus, **options), None)
    posterior = view.select(result)
    show_topics(posterior, outputs, top)
    if not (outputs.csv or outputs.json):
        print("\nArviZ summary")
        printing.print_table(result.diagnose().summary[SUMMARY_COLUMNS], SUMMARY_FORMATS)
    target = outputs.report or reserve_path("ppl-hdp-demo", ".html")
    write_output(target, partial(posterior.report, fine=True, title="Themes in Python's standard library"))


def resume(
    fit: FitPath,
    outputs: Outputs,
    running: ThreadOptions,
    view: ThemeOptions,
    draws: Annotated[int | None, int_option("Draws to add to each chain [those still planned].")] = None,
    save: Annotated[Path | None, option("FILE", "Write the longer fit here, and leave FIT as it is.")] = None,
    top: Top = None,
) -> None:
    """Finish an interrupted fit, or add draws to a finished one."""
    outputs.check_paths(fit, save=save)
    if not save:
        check_directory(fit.resolve().parent, "--save")
        lock_output(fit)
    earlier = load_fit(fit)
    if not hasattr(earlier, "extend"):
        raise ValueError(f"{fit} holds no chains to continue")
    if earlier.complete and draws is None:
        raise ValueError(f"{fit} already has all its {earlier.num_draws:,} draws; --draws N adds more")
    result = run_fit(
        partial(earlier.extend, draws, **running.to_kwargs()),
        save or fit,
        in_place=not save,
        with_themes=view == ThemeOptions(),
    )
    posterior = view.select(result)
    if isinstance(result, ppl_hdp.Result):
        show_topics(posterior, outputs, top)
    else:
        show_weights(result, outputs)
    outputs.write_report(posterior, build_title(posterior, fit))


def _remove_personal_data(corpus: Corpus, named_columns: list[str]) -> Corpus:
    from ppl_hdp.data.privacy import remove_personal_data

    corpus, removed = remove_personal_data(corpus, keep=named_columns)
    if removed:
        printing.print_note(
            f"The saved fit leaves out {' and '.join(removed)}. --save FILE keeps everything."
        )
    return corpus
