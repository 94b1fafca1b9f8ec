from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph

METADATA = pd.DataFrame({"year": [1990, 1991, 1992], "odd": [1, "a", None]}, list("xyz"))


@pytest.fixture
def corpus():
    return ph.Corpus.from_texts(["red fish fish", "", "blue café"], METADATA, ngrams=2)


def test_a_saved_corpus_is_restored_and_mapped(corpus, tmp_path):
    again = ph.read_corpus(corpus.save(tmp_path / "saved"))
    assert again.to_frame().equals(corpus.to_frame()) and again.text_settings == corpus.text_settings
    assert again.metadata["year"].equals(corpus.metadata["year"]) and again.metadata["odd"]["y"] == "a"
    assert list(again.excerpts) == list(corpus.excerpts)
    assert not again.counts.data.flags.writeable and not again.counts.indices.flags.writeable


def test_a_mapped_corpus_can_be_saved_over_itself(tmp_path):
    mapped = ph.read_corpus(ph.Corpus([[1, 2], [0, 0]]).save(tmp_path))
    again = ph.read_corpus(mapped.save(tmp_path))
    assert mapped.counts.toarray().tolist() == again.counts.toarray().tolist() == [[1, 2], [0, 0]]
    assert list(again.documents) == [0, 1] and again.excerpts is None


def test_other_files_are_never_overwritten(corpus, write, tmp_path):
    write("data.npy", "mine")
    with pytest.raises(ValueError, match="empty directory"):
        corpus.save(tmp_path)


def test_damage_and_newer_formats_are_refused(corpus, write, tmp_path):
    np.save(corpus.save(tmp_path) / "indices.npy", corpus.counts.indices + 100)
    with pytest.raises(ValueError, match="as a saved corpus: indices"):
        ph.read_corpus(tmp_path)
    write("ppl_hdp_corpus.json", '{"version": 99}')
    with pytest.raises(ValueError, match="upgrade"):
        ph.read_corpus(tmp_path)


def test_reading_notes_are_saved(corpus, tmp_path):
    assert corpus.notes and ph.read_corpus(corpus.save(tmp_path)).notes == corpus.notes


def test_saving_again_keeps_the_permissions(corpus, tmp_path):
    for path in corpus.save(tmp_path).iterdir():
        path.chmod(0o600)
    assert [path.stat().st_mode & 0o777 for path in corpus.save(tmp_path).iterdir()] == [0o600] * 6


def test_saving_again_works_where_mapped_files_cannot_be_replaced_or_deleted(corpus, tmp_path, monkeypatch):
    """As on Windows."""
    mapped = ph.read_corpus(corpus.save(tmp_path))
    mapped_paths = set(tmp_path.glob("*.npy"))

    def refuse_if_mapped(operation):
        def guarded(*paths, **options):
            if mapped_paths & set(paths):
                raise PermissionError("the file is in use")
            return operation(*paths, **options)

        return guarded

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse_if_mapped(Path.replace))
        patch.setattr(Path, "unlink", refuse_if_mapped(Path.unlink))
        assert ph.read_corpus(mapped[:1].save(tmp_path)).to_frame().equals(corpus[:1].to_frame())
    assert len(list(corpus.save(tmp_path).iterdir())) == 6


@pytest.mark.parametrize("failing_step", range(6))
def test_an_interrupted_save_leaves_the_earlier_corpus(corpus, tmp_path, monkeypatch, failing_step):
    before = {path: path.read_bytes() for path in corpus.save(tmp_path).iterdir()}
    steps = iter(range(6))
    replace = Path.replace

    def interrupt(source, target):
        if next(steps) == failing_step:
            raise KeyboardInterrupt
        replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        corpus[:1].save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
