import numpy as np
import pytest

from tests.support import assert_mean_close


@pytest.mark.parametrize("expected", [0.15, 0.5, 0.85])
def test_a_chain_that_does_not_mix_matches_no_mean(expected):
    with pytest.raises(AssertionError, match="does not mix"):
        assert_mean_close(np.repeat([0, 1], 2000), expected)


def test_independent_draws_match_only_their_own_mean():
    draws = np.random.default_rng(0).random(4000) < 0.5
    assert_mean_close(draws, 0.5)
    with pytest.raises(AssertionError, match=r"not 0\.56"):
        assert_mean_close(draws, 0.56)
