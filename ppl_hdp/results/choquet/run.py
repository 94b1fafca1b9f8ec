"""A Choquet fit in progress. Under a fixed prior documents are independent, so it advances by them."""

import time
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.data.corpus import Corpus, as_corpus
from ppl_hdp.data.labels import are_numbered
from ppl_hdp.data.options import format_names
from ppl_hdp.data.vocabulary import align_to_vocabulary
from ppl_hdp.files import PathLike
from ppl_hdp.inference.memory import check_memory
from ppl_hdp.inference.settings import Settings
from ppl_hdp.models.choquet import Choquet
from ppl_hdp.numerics.generators import resolve_seed
from ppl_hdp.numerics.threads import Parallel, open_parallel_map
from ppl_hdp.results.arviz_view import build_draw_group
from ppl_hdp.results.progress import Progress, show_progress
from ppl_hdp.results.storage.checkpoint import Checkpoint
from ppl_hdp.results.storage.corpus import corpus_group, pack_labels, unpack_corpus, unpack_labels
from ppl_hdp.results.storage.groups import Group
from ppl_hdp.results.storage.model import decode_argument, encode_argument
from ppl_hdp.results.storage.netcdf import SavedFile, translate_read_errors
from ppl_hdp.results.storage.settings import decode_settings, encode_settings

KIND = "choquet"
_WARMUP = 100
_DRAWS = 1000
_MAX_DEFAULT_BYTES = 400e6  # beyond it the default keeps fewer draws, further apart
_FEWER_JOINT_DRAWS = 500
_FEW_DRAWS = 250
_FEW_DRAWS_THIN = 3
_GENOTYPE_WARMUP = 20
_GENOTYPE_BATCH_SIZE = 256
_BATCH_SIZE = 32  # documents between two progress updates, checkpoints or interrupts


@dataclass(frozen=True, eq=False)
class ChoquetRun:
    model: Choquet
    corpus: Corpus
    settings: Settings
    weights: np.ndarray  # (chain, draw, document, component), of the first documents
    diverging: np.ndarray  # (chain, draw)
    seconds: float

    @classmethod
    def create(cls, model: Choquet, corpus: Corpus, settings: Settings) -> ChoquetRun:
        settings = resolve_settings(settings, model, len(corpus))
        shape = settings.chains, settings.draws or 0
        check_draw_memory(model, len(corpus), shape[0] * shape[1])
        weights = np.empty((*shape, 0, len(model.concentration)), np.float32)
        return cls(model, corpus, settings, weights, np.zeros(shape, bool), 0.0)

    @property
    def complete(self) -> bool:
        return self.weights.shape[2] == len(self.corpus)

    def describe_progress(self) -> str:
        return f"{self.weights.shape[2]:,} of {len(self.corpus):,} documents"

    def write_first_checkpoint(self, checkpoint: Checkpoint | None) -> None:
        """So that a run that is killed in its first batch can be resumed, with its seed."""
        if checkpoint is not None and checkpoint.is_empty:
            checkpoint.write(self.save)

    @property
    def _batch_size(self) -> int:
        return _BATCH_SIZE if self.corpus.loci is None else _GENOTYPE_BATCH_SIZE

    def advance(
        self, threads: int | None, progress: Progress, checkpoint: Checkpoint | None = None
    ) -> ChoquetRun:
        """Sample the remaining documents. With a `checkpoint`, Ctrl-C returns those that are finished."""
        start_time = time.perf_counter()
        self.write_first_checkpoint(checkpoint)
        chain_count, draw_count, done, size = self.weights.shape
        weights = np.empty((len(self.corpus), chain_count, draw_count, size), np.float32).transpose(
            1, 2, 0, 3
        )
        weights[:, :, :done] = self.weights
        diverging = self.diverging

        def record(force: bool = False) -> ChoquetRun:
            seconds = self.seconds + time.perf_counter() - start_time
            run = replace(self, weights=weights[:, :, :done], diverging=diverging, seconds=seconds)
            if checkpoint is not None:
                checkpoint.write(run.save, force=force)
            return run

        try:
            with (
                show_progress("Sampling weights", progress) as on_progress,
                open_parallel_map(threads) as parallel,
            ):
                if self.settings.sampler != "auto" and not self.complete:
                    weights, diverging = self._sample_program(on_progress)
                    done = len(self.corpus)
                while done < len(self.corpus):
                    batch = slice(done, min(done + self._batch_size, len(self.corpus)))
                    weights[:, :, batch] = self._sample_documents(batch, self.settings, parallel)
                    done = batch.stop
                    record()
                    on_progress(done / len(self.corpus))
        except KeyboardInterrupt:
            if checkpoint is None or not self.corpus.lengths[:done].any():
                raise
        return record(force=True)

    def extend(self, draws: int, threads: int | None, progress: Progress) -> ChoquetRun:
        """Continue every chain from its last draw."""
        if self.settings.sampler != "auto":
            raise ValueError(f"a Choquet fit by {self.settings.sampler} cannot be extended: fit more draws")
        start_time = time.perf_counter()
        chain_count, draw_count = self.diverging.shape
        check_draw_memory(self.model, len(self.corpus), chain_count * (2 * draw_count + draws))
        weights = np.pad(self.weights, ((0, 0), (0, draws), (0, 0), (0, 0)))
        further = replace(self.settings, draws=draws, warmup=0)
        with (
            show_progress("Sampling weights", progress) as on_progress,
            open_parallel_map(threads) as parallel,
        ):
            for first in range(0, len(self.corpus), self._batch_size):
                batch = slice(first, first + self._batch_size)
                previous = self.weights[:, :, batch]
                weights[:, draw_count:, batch] = self._sample_documents(batch, further, parallel, previous)
                on_progress(first / len(self.corpus))
        settings = replace(self.settings, draws=draw_count + draws)
        seconds = self.seconds + time.perf_counter() - start_time
        return ChoquetRun(
            self.model, self.corpus, settings, weights, np.zeros(weights.shape[:2], bool), seconds
        )

    def restore(self, checkpoint: Checkpoint | None, any_seed: bool = False) -> ChoquetRun:
        """The run that `checkpoint` holds if it is this one, or this run if the file is new."""
        if checkpoint is None or (saved := checkpoint.read()) is None:
            return self
        if saved.kind == KIND and ("schedule" in saved.header) == is_joint(self.model):
            with translate_read_errors(checkpoint.path):
                earlier = self.from_saved(saved)
            settings = replace(self.settings, seed=earlier.settings.seed) if any_seed else self.settings
            if settings == earlier.settings and self._has_same_posterior(earlier):
                return replace(earlier, model=self.model, corpus=self.corpus)
        raise checkpoint.build_mismatch_error()

    def build_draw_groups(self) -> dict[str, Group]:
        return {
            "posterior": build_draw_group({"weights": self.weights}, "document", "component"),
            "sample_stats": build_draw_group({"diverging": self.diverging}),
        }

    def pack(self) -> SavedFile:
        model = self.model
        arrays = {"vertices": model.vertices, "base": model.base, "components": pack_labels(model.components)}
        arrays |= {} if model.terms is None else {"terms": pack_labels(model.terms)}
        header = {"alpha": model.alpha, "observed": model.observed, "notes": self.corpus.notes}
        header |= {"prior": model.prior, "likelihood": model.likelihood}
        header |= {"dispersion": encode_argument(model.dispersion)} if model.is_overdispersed else {}
        header |= {"settings": encode_settings(self.settings), "seconds": self.seconds}
        groups = self.build_draw_groups() | {"model": Group(arrays), "corpus": corpus_group(self.corpus)}
        return SavedFile(KIND, header, groups)

    def save(self, path: PathLike) -> Path:
        return self.pack().write(path)

    @classmethod
    def from_saved(cls, saved: SavedFile) -> ChoquetRun:
        _, header, groups = saved
        arrays = groups["model"].arrays
        terms = unpack_labels(arrays["terms"]) if "terms" in arrays else None
        vertices = pd.DataFrame(arrays["vertices"], unpack_labels(arrays["components"]), terms)
        base = arrays["base"] if arrays["base"].any() else "diffuse"
        corpus = unpack_corpus(groups["corpus"]).replace(notes=tuple(header["notes"]))
        options = {
            "likelihood": header.get("likelihood", "multinomial"),
            "prior": header.get("prior", "dirichlet"),
        }
        options |= {} if options["prior"] == "sparse" else {"alpha": header["alpha"], "base": base}
        options |= {"dispersion": decode_argument(header["dispersion"])} if "dispersion" in header else {}
        model = Choquet(vertices, observed=header["observed"], loci=corpus.loci, **options)
        # Normalizing these again would round them, and so change a resumed run's draws.
        model.vertices = arrays["vertices"]
        model.base = arrays["base"]
        model.text_settings = corpus.text_settings
        weights = groups["posterior"].arrays["weights"]
        diverging = groups["sample_stats"].arrays["diverging"] != 0
        return cls(model, corpus, decode_settings(header["settings"]), weights, diverging, header["seconds"])

    def _has_same_posterior(self, other: ChoquetRun) -> bool:
        return (
            (self.corpus.shape, self.model.vertices.shape) == (other.corpus.shape, other.model.vertices.shape)
            and self.corpus.has_same_counts(other.corpus)
            and _describe_options(self.model) == _describe_options(other.model)
            and np.allclose(self.model.vertices, other.model.vertices, rtol=1e-9, atol=0)
            and np.allclose(self.model.concentration, other.model.concentration, rtol=1e-9, atol=0)
        )

    def _sample_documents(
        self, batch: slice, settings: Settings, parallel: Parallel, previous: np.ndarray | None = None
    ) -> np.ndarray:
        if self.corpus.genotypes is not None:
            from ppl_hdp.inference.genotypes.projection import sample_projection

            genotypes = self.corpus.genotypes.take_samples(np.arange(len(self.corpus))[batch])
            prior = self.model.concentration
            return sample_projection(
                self.model.vertices, prior, genotypes, settings, batch.start, previous, parallel
            )

        from ppl_hdp.inference.choquet.sampler import sample_weights

        return sample_weights(
            self.model.vertices if self.model.observed == "terms" else None,
            self.model.concentration,
            self.corpus.counts[batch],
            first_document=batch.start,
            previous=previous,
            parallel=parallel,
            **_get_sampling_options(settings),
        )

    def _sample_program(self, on_progress: Any) -> tuple[np.ndarray, np.ndarray]:
        from ppl_hdp.inference.gradient.document_sites import sample_document_site

        options = _get_sampling_options(self.settings)
        options["sampler"] = self.settings.sampler
        return sample_document_site(self.model, self.corpus.counts, progress=on_progress, **options)


def is_joint(model: Choquet) -> bool:
    """Whether the documents share unknowns, and so must be sampled together."""
    return model.is_learnt or model.is_overdispersed


def resolve_choquet(model: Choquet, corpus: Corpus, sampler: str) -> Choquet:
    """The model with its likelihood and its prior chosen. A named sampler takes the flat prior."""
    if sampler != "auto" and (model.is_overdispersed or model.prior == "sparse"):
        raise ValueError(
            f'prior="sparse" and likelihood="overdispersed" need sampler="auto", not {sampler!r}'
        )
    is_overdispersed = model.is_overdispersed
    is_learnt = model.is_learnt and sampler == "auto"
    if is_learnt:
        from ppl_hdp.inference.choquet.defaults import has_overdispersed_residuals, has_sparse_weights

        if model.likelihood == "auto" and corpus.text_settings is None:
            is_overdispersed = has_overdispersed_residuals(model.vertices, corpus.counts)
        if model.prior == "auto":
            candidate = model._resolve(is_learnt=True, is_overdispersed=is_overdispersed)
            is_learnt = has_sparse_weights(candidate, corpus.counts)
    return model._resolve(is_learnt=is_learnt, is_overdispersed=is_overdispersed)


def align_corpus(model: Choquet, data: Any, terms: pd.Index | None = None) -> Corpus:
    """`data` with the model's columns. `terms` names them where the vertices have no names for them."""
    if isinstance(data, pd.Series) and data.dtype.kind in "iuf":
        data = data.to_frame().T
    elif (
        isinstance(data, list | tuple | np.ndarray)
        and len(data)
        and isinstance(data[0], int | np.number | float)
    ):
        data = np.atleast_2d(data)
    if model.observed == "labels":
        corpus = align_to_vocabulary(data, model.components.astype(str))
        if corpus.notes:
            raise ValueError(
                f"the labels must be the vertices' names, {format_names(model.components)}. {corpus.notes[0]}"
            )
        return corpus

    terms = terms if model.terms is None else model.terms.astype(str)
    if terms is None and model.loci is not None:
        raise ValueError(
            "a reference panel needs named columns, so that alleles can be matched: give a DataFrame"
        )
    numbers = pd.RangeIndex(model.vertices.shape[1]).astype(str)
    corpus = align_to_vocabulary(data, numbers if terms is None else terms, model.text_settings, model.loci)
    if terms is None and isinstance(data, Corpus | pd.DataFrame):  # keep the user's own names
        given = as_corpus(data, allow_empty=True).terms
        if len(given) == len(numbers) and not are_numbered(given):
            corpus = corpus.replace(terms=given)
    impossible = np.flatnonzero(model.vertices.max(axis=0) == 0)
    if corpus.loci is None and (cells := corpus.counts[:, impossible].tocoo()).nnz:
        raise ValueError(
            f"no vertex can produce the term {format_names(corpus.terms[impossible[np.unique(cells.col)]])}, "
            f"which is counted in document {format_names(corpus.documents[np.unique(cells.row)])}: "
            "leave it out, or give it some probability under a vertex"
        )
    for note in corpus.notes:
        warnings.warn(note, stacklevel=4)
    return corpus


def _describe_options(model: Choquet) -> tuple[Any, ...]:
    return model.observed, model.diffuse, model.is_learnt, model.likelihood, encode_argument(model.dispersion)


def _get_sampling_options(settings: Settings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in ("chains", "warmup", "draws", "thin", "seed")}


def resolve_settings(settings: Settings, model: Choquet, document_count: int) -> Settings:
    if settings.initial_topics is not None:
        raise ValueError("a Choquet fit takes no initial_topics: its components are given")
    if settings.sampler not in ("auto", "nuts", "svi"):
        raise ValueError(f"the sampler of a Choquet fit is auto, nuts or svi, not {settings.sampler!r}")
    if model.loci is not None:
        if settings.sampler != "auto":
            raise ValueError(f"the sampler of a reference panel is auto, not {settings.sampler!r}")
        warmup = _GENOTYPE_WARMUP if settings.warmup is None else settings.warmup
        settings = replace(settings, draws=settings.draws or _FEW_DRAWS, warmup=warmup)
    if settings.draws is None and is_joint(model):  # its run raises the thinning where that is needed
        draw_bytes = _count_bytes(model, document_count, settings.chains)
        fitting = (
            count for count in (_DRAWS, _FEWER_JOINT_DRAWS) if count * draw_bytes <= _MAX_DEFAULT_BYTES
        )
        settings = replace(settings, draws=next(fitting, _FEW_DRAWS))
    if settings.draws is None:
        large = _count_bytes(model, document_count, settings.chains * _DRAWS) > _MAX_DEFAULT_BYTES
        thin = max(settings.thin, _FEW_DRAWS_THIN if large and settings.sampler == "auto" else 1)
        settings = replace(settings, draws=_FEW_DRAWS if large else _DRAWS, thin=thin)
    if settings.warmup is None and settings.sampler == "auto":
        settings = replace(settings, warmup=_WARMUP if model.observed == "terms" else 0)
    return replace(settings, seed=resolve_seed(settings.seed))


def check_draw_memory(model: Choquet, document_count: int, draw_count: int) -> None:
    advice = "fit the documents in parts, or keep fewer draws or vertices"
    gram_bytes = _count_bytes(model, document_count, 2 * len(model.vertices)) if is_joint(model) else 0
    # Saving copies the draws.
    check_memory(2 * _count_bytes(model, document_count, draw_count) + gram_bytes, advice)


def _count_bytes(model: Choquet, document_count: int, draw_count: int) -> int:
    return 4 * draw_count * document_count * len(model.concentration)
