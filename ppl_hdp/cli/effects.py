"""The command that estimates the effects of covariates."""

from typing import Annotated

import typer

from ppl_hdp.cli.fits import ThemeOptions, load_fit
from ppl_hdp.cli.options import FitPath, option
from ppl_hdp.cli.outputs import Outputs
from ppl_hdp.cli.paths import write_output
from ppl_hdp.report.cells import EFFECT_FORMATS, MAX_Q_VALUE, NO_DIFFERENCE


def effects(
    fit: FitPath,
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "party + bs(year, df=5)".')],
    outputs: Outputs,
    view: ThemeOptions,
    groups: Annotated[str | None, option("COLUMN", "Cluster the errors by this column.")] = None,
    along: Annotated[str | None, option("COLUMN", "Give the predicted trend along this covariate.")] = None,
    prob: Annotated[float, typer.Option(metavar="X", help="The probability of each interval.")] = 0.9,
) -> None:
    """Estimate how the themes' proportions differ with the documents' metadata."""
    outputs.check_paths(fit)
    posterior = view.select(load_fit(fit))
    coefficients = posterior.effects(formula, groups, prob)
    trend = None if along is None else posterior.trend(formula, along, groups, prob)
    table = (coefficients if trend is None else trend).join(posterior.labels, on="topic")
    clearest = table.sort_values("q_value", kind="stable").drop(columns="se")
    outputs.show_table(table, EFFECT_FORMATS, 40, brief=clearest)
    count = table.loc[table["q_value"] < MAX_Q_VALUE, "topic"].nunique()
    summary = f"{count} of {len(posterior.shares)} topics differ" if count else NO_DIFFERENCE
    outputs.print_text(f"\n{summary} at a false discovery rate of {MAX_Q_VALUE:.0%}.")
    if outputs.report:
        from ppl_hdp.results.reporting.covariates import build_effects_page

        write_output(
            outputs.report, build_effects_page(posterior, coefficients, formula, trend, along, prob).write
        )
