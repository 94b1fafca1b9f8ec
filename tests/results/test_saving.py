from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ppl_hdp as ph
from ppl_hdp.inference.settings import Settings
from ppl_hdp.results.storage.corpus import corpus_group, unpack_corpus
from ppl_hdp.results.storage.model import encode_model
from ppl_hdp.results.storage.settings import encode_settings
from tests.diagnostics import simulated

QUICK = {"chains": 2, "warmup": 10, "draws": 8, "seed": 0, "progress": False}
TEXTS = ["Cats purr, cats nap", "dogs bark; dogs fetch", "", "naïve cats chase dogs", "<script> fetch purr"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return simulated.result().save(tmp_path_factory.mktemp("saved") / "fit.nc")


def test_a_loaded_fit_equals_the_saved_one(tmp_path):
    metadata = pd.DataFrame(
        {
            "party": pd.Categorical(["b", "a", None, "b", "a"], ["b", "a"], ordered=True),
            "when": pd.date_range("2020-01-01", periods=5, tz="Europe/Oslo"),
            "count": pd.array([1, None, 3, 4, 5], "Int64"),
            "a/b": ["=1+1", "\0", None, "é", ""],
            "mixed": [1, "two", None, 4.5, (5,)],
        }
    )
    corpus = ph.Corpus.from_texts(TEXTS, metadata, min_documents=1, verbose=False)
    result = ph.fit(ph.HDP(beta=0.1), corpus, **QUICK)
    loaded = ph.load(result.save(tmp_path / "fit.nc"))

    assert loaded.trace.identical(result.trace)
    assert (loaded.model, loaded.settings, loaded.describe()) == (
        result.model,
        result.settings,
        result.describe(),
    )
    for table in (
        lambda fit: fit.topics(),
        lambda fit: fit.doc_topic,
        lambda fit: fit.transform(["CATS nap"]),
    ):
        pd.testing.assert_frame_equal(table(loaded), table(result))
    pd.testing.assert_frame_equal(loaded.corpus.metadata.iloc[:, :4], corpus.metadata.iloc[:, :4])
    assert loaded.corpus.metadata["mixed"].dropna().tolist() == ["1", "two", "4.5", "(5,)"]
    assert loaded.corpus.excerpts.equals(corpus.excerpts)
    assert corpus.notes and loaded.corpus.notes == corpus.notes


def test_extending_a_loaded_fit_gives_the_draws_of_a_longer_one(tmp_path):
    import numpyro.distributions as dist

    model = ph.Admixture(3, alpha=dist.LogNormal(0.0, 1.0))
    short = ph.load(ph.fit(model, simulated.COUNTS, **QUICK).save(tmp_path / "fit.nc"))
    longer = ph.fit(model, simulated.COUNTS, **QUICK | {"draws": 13})
    assert short.extend(5, progress=False).trace.equals(longer.trace)
    assert short.num_draws == len(short.chains[0]) == 8


def test_a_file_of_format_1_still_loads():
    result = ph.load(Path(__file__).with_name("format_1.nc"))
    assert result.model == ph.HDP(beta=0.1, likelihood="multinomial")
    assert (result.num_chains, result.num_draws, result.seed) == (2, 6, 7)
    assert result.corpus.metadata["year"].tolist() == [2001, 2002, 2003, 2004]
    assert result.corpus.to_frame().loc["second", ["cats", "dogs"]].tolist() == [0, 20]
    assert set(result.topics(words=1)["top_words"][:2]) == {"cats", "dogs"}
    assert result.transform(["Dogs bark, dogs bark"]).idxmax(axis=1)[0] == result.topic_word["dogs"].idxmax()
    longer = result.extend(2, progress=False)
    assert longer.num_draws == 8 and longer.trace.isel(draw=slice(6))["sample_stats"].equals(
        result.trace["sample_stats"]
    )


@pytest.mark.filterwarnings("ignore")
def test_a_saved_fit_keeps_the_topic_numbers_that_its_release_gave():
    """Its small topics tie as they are matched from draw to draw."""
    result = ph.load(Path(__file__).with_name("format_1_many_topics.nc"))
    assert result.doc_topic.idxmax().tolist()[:14] == [15, 54, 65, 26, 13, 10, 4, 35, 76, 16, 79, 26, 37, 33]


@pytest.mark.filterwarnings("ignore")
def test_arviz_opens_the_file(saved):
    import arviz

    np.testing.assert_array_equal(
        arviz.from_netcdf(saved).posterior["alpha"][0], simulated.chain(0).scalars["alpha"]
    )


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, tmp_path, kept):
    data = saved.read_bytes()
    (tmp_path / "cut.nc").write_bytes(data[: int(kept * len(data))])
    with pytest.raises(ValueError, match=r"cut short|not a saved"):
        ph.load(tmp_path / "cut.nc")


def test_damaged_foreign_newer_and_missing_files_are_named(saved, tmp_path):
    path, data = tmp_path / "other.nc", bytearray(saved.read_bytes())
    with pytest.raises(ValueError, match="no such file"):
        ph.load(path)
    xr.Dataset({"x": ("x_dim", [1.0])}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="another program"):
        ph.load(path)
    path.write_bytes(data)
    with h5py.File(path, "r+") as file:
        file.attrs["ppl_hdp_format"] = 2
        block = file["posterior/alpha"].id.get_chunk_info(0)
    with pytest.raises(ValueError, match="version 2"):
        ph.load(path)
    data[block.byte_offset + block.size // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(ValueError, match="damaged"):
        ph.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(target, group):
        raise OSError("disk full")

    (tmp_path / "fit.nc").write_bytes(b"old")
    monkeypatch.setattr("ppl_hdp.results.storage.netcdf.write_group", fail)
    with pytest.raises(OSError, match="disk full"):
        simulated.result().save(tmp_path / "fit.nc")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("model", [ph.HDP(), ph.Admixture(2)])
def test_every_field_of_the_model_and_the_settings_has_a_saved_key(model):
    assert set(encode_model(model)) == {"type", *vars(model)}
    assert set(encode_settings(Settings())) == set(vars(Settings()))


def test_a_fit_to_which_xarray_has_added_a_group_still_loads(saved, tmp_path):
    path = saved.copy(tmp_path / "fit.nc")
    xr.Dataset({"x": ("x_dim", [1.0])}).to_netcdf(path, mode="a", group="extra", engine="h5netcdf")
    assert ph.load(path).trace.equals(ph.load(saved).trace)


@pytest.mark.parametrize("ids", [["b", "a"], ["x", "y"]])
def test_loading_does_not_join_the_metadata_again(ids):
    corpus = ph.Corpus([[1], [2]], metadata=pd.DataFrame({"id": ids, "age": [30, 40]}, ["a", "b"]))
    pd.testing.assert_frame_equal(unpack_corpus(corpus_group(corpus)).metadata, corpus.metadata)
