"""fit(): from a model and counts to a result."""

import warnings
from dataclasses import replace
from typing import Any

from ppl_hdp.data.corpus import as_corpus
from ppl_hdp.files import PathLike
from ppl_hdp.inference.backends import JAX_SAMPLER
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.settings import Settings, resolve, resolve_model
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.results.progress import Progress
from ppl_hdp.results.result import complete_run
from ppl_hdp.results.runs import Run, restore_run
from ppl_hdp.results.storage.checkpoint import open_checkpoint


def fit(
    model: Any,
    data: Any,
    *,
    sampler: str = "auto",
    backend: str = "auto",
    chains: int = 4,
    warmup: int | None = None,
    draws: int | None = None,
    thin: int = 1,
    initial_topics: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress = True,
    checkpoint: PathLike | None = None,
    cluster: Any = None,
) -> Any:
    """Draw from the posterior of a model. Ctrl-C returns the draws so far.

    Parameters
    ----------
    model : HDP, Admixture or Choquet
    data : Corpus, array, sparse matrix, DataFrame of counts, or lists of tokens
        Documents are rows.
    sampler : str
        "auto" chooses an exact one from the data.
    backend : {"auto", "numba", "jax"}
        "jax" runs the partially collapsed sampler on JAX's default device. "auto" is "numba".
    chains : int
        One chain cannot be diagnosed.
    warmup, draws : int, optional
        Sweeps before the first draw, and draws kept a chain. By default the fit chooses both, and
        continues for as long as that improves its verdict and is cheap.
    thin : int
        Sweeps for each kept draw.
    initial_topics : int, optional
        The least number of topics that the warm-up starts with.
    seed : int, optional
        The same seed gives the same draws at any number of threads. The one used is `result.seed`.
    threads : int, optional
        Every core by default.
    progress : bool or callable
        A bar with the time left, or a function of the fraction done.
    checkpoint : path, optional
        A file that is kept up to date while sampling. The same call made again continues from it.
    cluster : dask.distributed.Client, optional
        Workers over which to spread the chains.

    Returns
    -------
    Result or ChoquetResult
    """
    settings = Settings(
        sampler=sampler,
        backend=backend,
        chains=chains,
        warmup=warmup,
        draws=draws,
        thin=thin,
        initial_topics=initial_topics,
        seed=seed,
    )
    if not isinstance(model, AdmixtureModel):
        check_model(model)
        if backend == "jax":
            raise ValueError('backend="jax" does not support a Choquet fit: use backend="numba"')
        if cluster is not None:
            raise ValueError("a Choquet fit takes no cluster=: split its documents")
        return _fit_choquet(model, data, replace(settings, backend="numba"), threads, progress, checkpoint)

    corpus = as_corpus(data)
    model = resolve_model(model, corpus, JAX_SAMPLER if backend == "jax" else sampler)
    settings = resolve(replace(settings, adaptive=draws is None), model, corpus.matrix)
    run = Run(model, corpus, settings, [ChainDraws() for _ in range(settings.chains)])
    with open_checkpoint(checkpoint) as file:
        return complete_run(restore_run(run, file, any_seed=seed is None), threads, progress, file, cluster)


def _fit_choquet(
    model: Any,
    data: Any,
    settings: Settings,
    threads: int | None,
    progress: Progress,
    checkpoint: PathLike | None,
) -> Any:
    from ppl_hdp.results.choquet.joint_run import JointChoquetRun
    from ppl_hdp.results.choquet.result import ChoquetResult
    from ppl_hdp.results.choquet.run import ChoquetRun, align_corpus, is_joint, resolve_choquet

    corpus = align_corpus(model, data)
    if not corpus.num_tokens:
        raise ValueError(" ".join(["the data hold no token that the vertices can produce.", *corpus.notes]))
    model = resolve_choquet(model, corpus, settings.sampler)
    run = (JointChoquetRun if is_joint(model) else ChoquetRun).create(model, corpus, settings)
    with open_checkpoint(checkpoint) as file:
        result = ChoquetResult(run.restore(file, settings.seed is None).advance(threads, progress, file))
    if not result.complete:
        warnings.warn(result.notes[-1], stacklevel=3)
    return result


def check_model(model: Any) -> None:
    from ppl_hdp.models.choquet import Choquet

    if not isinstance(model, AdmixtureModel | Choquet):
        given = (
            f"the class {model.__name__} itself" if isinstance(model, type) else f"a {type(model).__name__}"
        )
        raise ValueError(f"a model is HDP(), Admixture(num_topics) or Choquet(vertices), not {given}")
