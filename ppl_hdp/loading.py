"""load(): from a saved file to the posterior that wrote it."""

from pkgutil import resolve_name
from typing import Any

from ppl_hdp.files import PathLike
from ppl_hdp.results.storage.netcdf import read_file, translate_read_errors

# By the file's kind. Each is imported on demand.
_CLASSES = {
    "admixture": "ppl_hdp.results.result:Result",
    "choquet": "ppl_hdp.results.choquet.result:ChoquetResult",
    "summary": "ppl_hdp.results.summary:Summary",
    "maximum_likelihood": "ppl_hdp.selection.richest_cheap.maximum_likelihood:PointFit",
    "richest_cheap": "ppl_hdp.selection.richest_cheap.result:RichestCheapModel",
}


def load(path: PathLike) -> Any:
    """Read what `save` or `checkpoint=` wrote. A file holds data only: loading one runs no code.

    Parameters
    ----------
    path : path

    Returns
    -------
    Posterior
        Of the class that saved it.
    """
    saved = read_file(path)
    if saved.kind == "richest_cheap_search":
        raise ValueError(
            f"{path} holds an unfinished search: repeat the call of richest_cheap_model or ppl-hdp rcm "
            "with it as the checkpoint"
        )
    if saved.kind not in _CLASSES:
        raise ValueError(
            f"{path} is damaged, or holds a newer kind of result, {saved.kind!r}: upgrade ppl_hdp"
        )
    posterior_class = resolve_name(_CLASSES[saved.kind])
    with translate_read_errors(path):
        return posterior_class._unpack(saved)._restore_grouping(saved.header)
