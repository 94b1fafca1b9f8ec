import pytest

from ppl_hdp.inference.token_gibbs import collapsed, partially_collapsed


@pytest.fixture
def sampler(request, monkeypatch):
    """A sampler's name, or that of a token loop to use whatever the data.

    "lists" and "table" are those of "collapsed"; "sparse" is that of "partially_collapsed" for many topics.
    """
    if request.param == "sparse":
        monkeypatch.setattr(partially_collapsed, "MAX_DENSE_SLOTS", 0)
        return "partially_collapsed"
    if request.param not in ("lists", "table"):
        return request.param
    monkeypatch.setattr(collapsed, "should_use_dense_counts", lambda *_: request.param == "table")
    return "collapsed"
