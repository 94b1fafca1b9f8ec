"""Files written by the first release of format 1, with the values that it read from them."""

from pathlib import Path

import numpy as np
import pytest

import ppl_hdp as ph

DIRECTORY = Path(__file__).with_name("released_fits")
NAMES = sorted(path.stem for path in DIRECTORY.glob("*.nc"))

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", NAMES)
def test_a_released_fit_has_the_values_that_its_release_gave(name, tmp_path):
    result = ph.load(DIRECTORY / f"{name}.nc")
    saved_again = ph.load(result.save(tmp_path / "fit.nc"))
    with np.load(DIRECTORY / "expected.npz") as expected:
        for table in ("topic_word", "doc_topic", "shares"):
            np.testing.assert_allclose(getattr(result, table), expected[f"{name}.{table}"], rtol=1e-6)
            assert getattr(saved_again, table).equals(getattr(result, table))


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("finished")])
def test_a_released_fit_continues_from_its_draws(name):
    result = ph.load(DIRECTORY / f"{name}.nc")
    assert result.complete == name.endswith("_finished")
    continued = result.extend(3, progress=False) if result.complete else result.resume(progress=False)
    assert (continued.complete, continued.num_chains, continued.num_draws) == (True, 2, 9)
    log_predictive = continued.trace["sample_stats"]["log_predictive"].to_numpy()
    with np.load(DIRECTORY / "expected.npz") as expected:
        earlier = expected[f"{name}.log_predictive"]
    np.testing.assert_array_equal(log_predictive[: len(earlier), :6], earlier)
    assert np.isfinite(log_predictive).all()


def test_a_released_choquet_fit_extends():
    result = ph.load(DIRECTORY / "choquet_terms.nc")
    weights = result.extend(3, progress=False).trace["posterior"]["weights"]
    assert weights.sizes["draw"] == 9
    np.testing.assert_array_equal(weights[:, :6], result.trace["posterior"]["weights"])


def test_a_released_corpus_opens():
    corpus = ph.read_corpus(DIRECTORY / "corpus")
    assert corpus.to_frame()["cats"].tolist() == [2, 0, 1]
    assert corpus.metadata["year"].tolist() == [2001, 2002, 2003]
    assert corpus.excerpts[2] == "naïve cats chase dogs"
