"""The command for genotypes that stands in for ADMIXTURE: ancestry."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ppl_hdp
from ppl_hdp.cli.fits import load_fit
from ppl_hdp.cli.options import LayoutOptions, RunOptions, option
from ppl_hdp.cli.outputs import Overwrite
from ppl_hdp.cli.paths import check_outputs, get_dataset_name, write_output
from ppl_hdp.files import write_atomically

if TYPE_CHECKING:
    from ppl_hdp.results.posterior import Posterior


def ancestry(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="Genotypes, or a saved fit (.nc) of them.")
    ],
    running: RunOptions,
    layout: LayoutOptions,
    components: Annotated[str | None, option("K,K,...", "The sizes to fit by maximum likelihood.")] = None,
    prefix: Annotated[
        Path | None, option("PATH", "Write PATH.K.Q and PATH.K.P [SOURCE's name, here].")
    ] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the bar plots as .pdf, .png or .svg.")] = None,
    by: Annotated[str | None, option("COLUMN", "Group the plot's samples by this column.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write ancestry proportions and allele frequencies as .Q and .P files, and draw the bar plot."""
    from ppl_hdp.results.ancestry import build_ancestry_matrices, get_ancestry_paths, write_matrix
    from ppl_hdp.results.reporting.tables import validate_columns

    is_saved_fit = source.suffix.lower() == ".nc"
    if is_saved_fit == (components is not None):
        raise ValueError("genotypes need --components, such as 4,7, and a saved fit takes none")
    if is_saved_fit and layout.to_kwargs():
        raise ValueError("a saved fit takes no reading options, such as --metadata")
    if by and not plot:
        raise ValueError("--by chooses the groups of the plot: add --plot FILE.pdf")
    fits: list[Posterior] = [load_fit(source)] if is_saved_fit else []
    sizes = [len(fits[0].shares)] if is_saved_fit else _parse_sizes(components or "")
    prefix = prefix or Path(get_dataset_name(source))
    check_outputs({"--plot": plot}, [source, layout.metadata], overwrite)
    for path in (path for size in sizes for path in get_ancestry_paths(prefix, size)):
        check_outputs({"--prefix": path}, [source], overwrite)
    corpus = fits[0].corpus if is_saved_fit else layout.read(source)
    if corpus.loci is None:
        raise ValueError(f"{source} holds no genotypes: give PLINK, VCF or STRUCTURE data, or a fit of them")
    validate_columns(corpus, by)
    for index, size in enumerate(sizes):
        if not is_saved_fit:
            fit = ppl_hdp.maximum_likelihood(corpus, size, seed=running.seed, threads=running.threads)
            print(f"K = {size}: log likelihood {fit.log_likelihood:,.1f}, seed {fit.seed}")
            fits.append(fit)
        for path, values in zip(
            get_ancestry_paths(prefix, size), build_ancestry_matrices(fits[index]), strict=True
        ):
            write_output(path, partial(write_matrix, values))
    write_output(plot, partial(_save_plot, fits, by))


def _parse_sizes(text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and int(part) > 0 for part in parts):
        raise ValueError(f"--components is positive whole numbers, such as 4,7; not {text!r}")
    return sorted(set(map(int, parts)))


def _save_plot(fits: list[Posterior], by: str | None, path: Path) -> None:
    from matplotlib.figure import Figure

    from ppl_hdp.report.ancestry_plots import get_figure_size

    figure = Figure(figsize=get_figure_size(len(fits)), layout="constrained")
    ppl_hdp.plot_ancestry(fits, by, ax=figure.add_subplot())
    with write_atomically(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=200)
