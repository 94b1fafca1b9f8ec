"""The commands for mixtures of fixed components: rcm and choquet."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import ppl_hdp
from ppl_hdp.cli.checkpoints import run_fit
from ppl_hdp.cli.fits import load_components, show_weights
from ppl_hdp.cli.options import By, DataPath, LayoutOptions, ReadingOptions, RunOptions, int_option, option
from ppl_hdp.cli.outputs import Outputs
from ppl_hdp.cli.paths import get_dataset_name, write_output
from ppl_hdp.report.cells import TOPIC_FORMATS

if TYPE_CHECKING:
    from ppl_hdp.data.corpus import Corpus

SavePath = Annotated[Path | None, option("FILE", "Save the fit as a .nc file.")]
WeightsPath = Annotated[Path | None, option("FILE", "Write the weights, with a row for each document.")]


def rcm(
    data: DataPath,
    outputs: Outputs,
    running: RunOptions,
    reading: ReadingOptions,
    max_components: Annotated[int, typer.Option(metavar="N", help="The size to prune from.")] = 20,
    tolerance: Annotated[
        float | None, option("X", "Give up this many nats a token for fewer components [noise only].")
    ] = None,
    method: Annotated[
        Literal["prune", "hull"], typer.Option(help="Prune on held-out loss, or count a hull's vertices.")
    ] = "prune",
    dims: Annotated[int | None, int_option("Principal directions of the hull method [5].")] = None,
    components: Annotated[Path | None, option("FILE", "Write the components, for --vertices.")] = None,
    weights: WeightsPath = None,
    path: Annotated[Path | None, option("FILE", "Write the held-out loss of each size.")] = None,
    save: SavePath = None,
    checkpoint: Annotated[
        Path | None, option("FILE", "Keep the search here, so that the same command continues it.")
    ] = None,
    by: By = None,
) -> None:
    """Find the richest cheap model: the fewest components that describe the data."""
    from ppl_hdp.results.reporting.tables import validate_columns

    inputs = [data, reading.metadata, reading.vocabulary, checkpoint]
    outputs.check_paths(*inputs, components=components, weights=weights, path=path, save=save)
    if path and method == "hull":
        raise ValueError("--path belongs to --method prune; the hull method holds nothing out")
    corpus = reading.read(data)
    validate_columns(corpus, by)
    model = ppl_hdp.richest_cheap_model(
        corpus,
        max_components,
        method=method,
        tolerance=tolerance,
        dims=dims,
        checkpoint=checkpoint,
        **running.to_kwargs(),
    )
    write_output(save, model.save)
    outputs.show_table(model.topics(), TOPIC_FORMATS, rows=50)
    outputs.print_text(f"\n{model}\nSeed: {model.seed}")
    outputs.write_table(model.components, components)
    outputs.write_table(model.weights, weights)
    if model.path is not None:
        outputs.write_table(model.path, path)
    outputs.write_report(model, f"Components of {get_dataset_name(data)}", by)


def choquet(
    data: DataPath,
    outputs: Outputs,
    running: RunOptions,
    layout: LayoutOptions,
    vertices: Annotated[
        Path, option("FILE", "A saved fit (.nc), or a table of term probabilities, either way round.")
    ],
    alpha: Annotated[float | None, option("X", "A Dirichlet prior's concentration [see --prior].")] = None,
    base: Annotated[str | None, option("A,B,...", "A weight for each vertex [equal], or diffuse.")] = None,
    prior: Annotated[str, typer.Option(metavar="NAME", help="auto, sparse or dirichlet.")] = "auto",
    likelihood: Annotated[
        str, typer.Option(metavar="NAME", help="auto, multinomial or overdispersed.")
    ] = "auto",
    labels: Annotated[bool, typer.Option("--labels", help="The data count vertices, not terms.")] = False,
    sampler: Annotated[str, typer.Option(metavar="NAME", help="auto, nuts or svi.")] = "auto",
    chains: Annotated[int, typer.Option(metavar="N", help="Independent chains.")] = 4,
    draws: Annotated[int | None, int_option("Draws kept in each chain [1000; fewer for large data].")] = None,
    prob: Annotated[float, typer.Option(metavar="X", help="The probability of each interval.")] = 0.9,
    weights: WeightsPath = None,
    save: SavePath = None,
    by: By = None,
) -> None:
    """Infer each document's weights on known components, with intervals."""
    from ppl_hdp.results.reporting.tables import validate_columns

    outputs.check_paths(data, vertices, layout.metadata, layout.vocabulary, weights=weights, save=save)
    if not 0 < prob < 1:
        raise ValueError(f"--prob must lie between 0 and 1, not {prob}")
    known = load_components(vertices, layout.encoding)
    observed = "labels" if labels else "terms"
    model = ppl_hdp.Choquet(known, alpha, _parse_base(base), observed, prior=prior, likelihood=likelihood)
    corpus = layout.read(data, like=None if labels else _build_vocabulary(model))
    validate_columns(corpus, by)
    fit = partial(ppl_hdp.fit, model, corpus, sampler=sampler, chains=chains, draws=draws)
    result = run_fit(partial(fit, **running.to_kwargs()), save)
    show_weights(result, outputs, prob)
    outputs.write_table(result.weights, weights)
    outputs.write_report(result, f"Weights in {get_dataset_name(data)}", by)


def _parse_base(given: str | None) -> Any:
    if given is None or given == "diffuse":
        return given
    try:
        return [float(weight) for weight in given.split(",")]
    except ValueError:
        raise ValueError(f"--base is diffuse, or numbers such as 2,1,1; not {given!r}") from None


def _build_vocabulary(model: Any) -> Corpus:
    import numpy as np

    empty = np.zeros((1, len(model.terms)), int)
    return ppl_hdp.Corpus(
        empty, model.terms, text_settings=model.text_settings, loci=model.loci, allow_empty=True
    )
