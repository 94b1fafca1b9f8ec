"""The progress of a search, and its checkpoint. A resumed search repeats its seeded setup, then continues."""

from pathlib import Path
from typing import Any

import numpy as np

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.inference.em.optimizer import Factors
from ppl_hdp.results.storage.checkpoint import Checkpoint
from ppl_hdp.results.storage.corpus import corpus_group, unpack_corpus
from ppl_hdp.results.storage.groups import Group
from ppl_hdp.results.storage.netcdf import SavedFile, translate_read_errors
from ppl_hdp.selection.richest_cheap.maximum_likelihood import pack_fits, unpack_fits
from ppl_hdp.selection.richest_cheap.scores import Score

UNFINISHED_KIND = "richest_cheap_search"


class SearchState:
    """`options` are the arguments that decide the search, by their keys in the saved header."""

    def __init__(self, corpus: Corpus, options: dict[str, Any], checkpoint: Checkpoint | None) -> None:
        self.corpus = corpus
        self.options = options
        self.checkpoint = checkpoint
        self.scores: list[Score] = []
        self.fits: dict[int, Factors] = {}  # by size
        self.values: dict[str, Any] = {}  # JSON values of the method's own
        self._rng_state: Any = None

    def restore(self, any_seed: bool) -> SavedFile | None:
        """Take up the checkpoint, or start one. Returns its file if that holds the finished search."""
        if self.checkpoint is None:
            return None
        if (saved := self.checkpoint.read()) is None:
            self.checkpoint.write(self._save)
            return None
        with translate_read_errors(self.checkpoint.path):
            is_search = saved.kind in (UNFINISHED_KIND, "richest_cheap")
            options = self.options | ({"seed": saved.header["seed"]} if any_seed and is_search else {})
            is_same = is_search and all(saved.header.get(key) == value for key, value in options.items())
            is_same = is_same and self.corpus.has_same_counts(unpack_corpus(saved.groups["corpus"]))
            if is_same and saved.kind == UNFINISHED_KIND:
                self.scores = [Score(*pair) for pair in saved.groups["search"].arrays.get("scores", ())]
                self.fits = unpack_fits(saved.groups)
                self.values = saved.header["values"]
                self._rng_state = saved.header["rng_state"]
        if not is_same:
            raise self.checkpoint.build_mismatch_error()
        self.options = options
        return None if saved.kind == UNFINISHED_KIND else saved

    def restore_rng(self, rng: np.random.Generator) -> None:
        """Call it after the setup, which has drawn from `rng`."""
        if self._rng_state is not None:
            rng.bit_generator.state = self._rng_state

    def record(self, rng: np.random.Generator) -> None:
        """Call it after each step."""
        self._rng_state = rng.bit_generator.state
        if self.checkpoint is not None:
            self.checkpoint.write(self._save)

    def _save(self, path: Path) -> None:
        header = self.options | {"values": self.values, "rng_state": self._rng_state}
        groups = {"search": Group({"scores": np.array(self.scores)} if self.scores else {})}
        groups |= pack_fits(self.fits) | {"corpus": corpus_group(self.corpus)}
        SavedFile(UNFINISHED_KIND, header, groups).write(path)
