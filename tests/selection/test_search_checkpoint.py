import itertools

import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph
from tests.genotypes.simulated import simulate_snps, write_plink
from tests.support import planted

COUNTS, _ = planted(3, 40, 30, 80, seed=0)


@pytest.mark.parametrize(
    ("kind", "options", "step_count"),
    [("counts", {}, 3), ("counts", {"method": "hull"}, 1), ("genotypes", {}, 2)],
)
def test_an_interrupted_search_resumes_with_the_same_answer(kind, options, step_count, tmp_path, monkeypatch):
    monkeypatch.setattr("ppl_hdp.results.storage.checkpoint._MAX_WRITE_TIME_FRACTION", np.inf)
    data = COUNTS
    if kind == "genotypes":
        write_plink(tmp_path / "panel.bed", simulate_snps(0, 30, 100).dosages)
        data = ph.read_corpus(tmp_path / "panel.bed")
    path = tmp_path / "search.nc"
    steps = itertools.count(1)

    def interrupt(fraction):
        if next(steps) == step_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ph.richest_cheap_model(data, 6, checkpoint=path, progress=interrupt, seed=3, **options)
    with pytest.raises(ValueError, match="unfinished search"):
        ph.load(path)
    with pytest.raises(ValueError, match="another fit"):
        ph.richest_cheap_model(data, 5, checkpoint=path, **options)
    all_fractions = []
    expected = ph.richest_cheap_model(data, 6, seed=3, progress=all_fractions.append, **options)
    fractions = []
    resumed = ph.richest_cheap_model(data, 6, checkpoint=path, progress=fractions.append, **options)
    repeated = ph.richest_cheap_model(data, 6, checkpoint=path, progress=pytest.fail, **options)
    for model in (resumed, repeated, ph.load(path)):
        pd.testing.assert_frame_equal(model.components, expected.components, check_exact=True)
        assert (model.seed, model.reason) == (3, expected.reason)
    if expected.path is not None:
        assert fractions == all_fractions[step_count:]
        pd.testing.assert_frame_equal(resumed.path, expected.path, check_exact=True)
