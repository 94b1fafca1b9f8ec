"""A run of chains with its model, data and settings: sampling, checkpoints and serialization."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.files import PathLike
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.settings import Settings, adopt_saved_sampler
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.results.progress import Progress, show_progress
from ppl_hdp.results.storage.chains import pack_chains, unpack_chains
from ppl_hdp.results.storage.checkpoint import Checkpoint
from ppl_hdp.results.storage.corpus import corpus_group, unpack_corpus
from ppl_hdp.results.storage.covariates import bind_saved_model, pack_covariates
from ppl_hdp.results.storage.model import decode_model, encode_model
from ppl_hdp.results.storage.netcdf import SavedFile, translate_read_errors
from ppl_hdp.results.storage.settings import decode_settings, encode_settings

KIND = "admixture"


@dataclass(frozen=True, eq=False)
class Run:
    """Until it is complete its chains may differ in length, and some may not have started."""

    model: AdmixtureModel
    corpus: Corpus
    settings: Settings
    chains: list[ChainDraws]
    seconds: float = 0.0

    @property
    def complete(self) -> bool:
        return all(len(chain) >= (self.settings.draws or 1) for chain in self.chains)

    def select_usable_chains(self) -> list[ChainDraws]:
        """The chains, truncated to one length, that together keep the most draws."""
        started = [chain for chain in self.chains if chain.snapshots]

        def select_chains(length: int) -> list[ChainDraws]:
            return [chain for chain in started if chain.snapshots[0].draw < length <= len(chain)]

        lengths = sorted({min(len(chain), self.settings.draws or len(chain)) for chain in started})
        length = max(lengths, key=lambda length: length * len(select_chains(length)), default=0)
        return [_truncate_chain(chain, length) for chain in select_chains(length)]

    @property
    def has_started(self) -> bool:
        return any(len(chain) or chain.state for chain in self.chains)

    def advance(
        self, threads: int | None, progress: Progress, checkpoint: Checkpoint | None, cluster: Any
    ) -> Run:
        """Sample until the chains have the planned draws, or until Ctrl-C."""
        from ppl_hdp.inference.runner import Interrupted, check_run_memory, run_chains

        start_time = time.perf_counter()
        is_disposable = checkpoint is not None and checkpoint.is_empty  # a new file without sampler state

        def build_run(chains: list[ChainDraws]) -> Run:
            return replace(self, chains=chains, seconds=self.seconds + time.perf_counter() - start_time)

        def record(chains: list[ChainDraws], force: bool = False) -> None:
            nonlocal is_disposable
            is_disposable = is_disposable and not build_run(chains).has_started
            if checkpoint is not None:
                checkpoint.write(build_run(chains).save, force=force)

        if checkpoint is not None and (checkpoint.is_empty or not self.has_started):
            check_run_memory(self.model, self.corpus.matrix, self.settings, cluster)
            record(self.chains, force=True)  # so that a fit killed at any moment can be resumed
        try:
            with show_progress("Sampling", progress) as on_progress:
                chains = run_chains(
                    self.model,
                    self.corpus.matrix,
                    self.settings,
                    previous=self.chains,
                    threads=threads,
                    progress=on_progress,
                    checkpoint=None if checkpoint is None else record,
                    checkpoint_seconds=1.0,
                    cluster=cluster,
                )
        except Interrupted as interrupt:
            record(interrupt.chains, force=True)
            if not build_run(interrupt.chains).select_usable_chains():
                raise
            return build_run(interrupt.chains)
        except Exception:
            if checkpoint is not None and is_disposable:
                checkpoint.path.unlink(missing_ok=True)
            raise
        record(chains, force=True)
        return build_run(chains)

    def save(self, path: PathLike) -> Path:
        return self.pack().write(path)

    def pack(self) -> SavedFile:
        header = {
            "model": encode_model(self.model),
            "settings": encode_settings(self.settings),
            "seconds": self.seconds,
        }
        return SavedFile(
            KIND,
            header,
            {**pack_chains(self.chains), **pack_covariates(self.model), "corpus": corpus_group(self.corpus)},
        )

    @staticmethod
    def from_saved(saved: SavedFile) -> Run:
        header = saved.header
        corpus = unpack_corpus(saved.groups["corpus"])
        settings = decode_settings(header["settings"])
        chains = unpack_chains(saved.groups, settings.chains, corpus.shape)
        model = bind_saved_model(decode_model(header["model"]), corpus, saved.groups)
        return Run(model, corpus, settings, chains, header["seconds"])


def restore_run(run: Run, checkpoint: Checkpoint | None, any_seed: bool = False) -> Run:
    """`run` with the chains saved in `checkpoint`, unless its own are longer."""
    if checkpoint is None or (saved := checkpoint.read()) is None:
        return run
    with translate_read_errors(checkpoint.path):
        earlier = Run.from_saved(saved) if saved.kind == KIND else None
    if earlier is not None and earlier.has_started:
        run = replace(run, settings=adopt_saved_sampler(run.settings, earlier.settings))
    difference = "model" if earlier is None else _find_difference(run, earlier, any_seed)
    if earlier is not None and difference and not earlier.has_started:
        return run  # the file holds no work to lose
    if earlier is None or difference:
        raise ValueError(
            f"the checkpoint {checkpoint.path} holds another fit (its {difference} differs): "
            "name another file, or delete this one to start again"
        )
    if sum(map(len, earlier.chains)) < sum(map(len, run.chains)):
        return run
    settings = replace(run.settings, seed=earlier.settings.seed)
    if settings.adaptive:  # the saved run may have planned more draws, or have been given their number
        draws = max(settings.draws or 0, earlier.settings.draws or 0)
        settings = replace(settings, draws=draws, adaptive=earlier.settings.adaptive)
    return replace(run, settings=settings, chains=earlier.chains, seconds=earlier.seconds)


def _find_difference(run: Run, earlier: Run, any_seed: bool) -> str | None:
    if not run.corpus.has_same_counts(earlier.corpus):  # first, since "auto" chooses the model from them
        return "data"
    if encode_model(run.model) != encode_model(earlier.model):
        return "model"
    if run.model.is_informed and not run.model.prior_data.has_same_arrays(earlier.model.prior_data):
        return "vocabulary or metadata"
    ignored = {"draws", "adaptive", "backend", "on_gpu"} | ({"seed"} if any_seed else set())
    changed = encode_settings(run.settings).items() - encode_settings(earlier.settings).items()
    return min((f"`{name}`" for name, _ in changed if name not in ignored), default=None)


def _truncate_chain(chain: ChainDraws, length: int) -> ChainDraws:
    if len(chain) == length:
        return chain
    return ChainDraws(
        scalars={name: values[:length] for name, values in chain.scalars.items()},
        psi=chain.psi[:length],
        topic_ids=chain.topic_ids[:length],
        topic_tokens=chain.topic_tokens[:length],
        tail_tokens=chain.tail_tokens[:length],
        snapshots=[each for each in chain.snapshots if each.draw < length],
        warmup=chain.warmup,
    )
