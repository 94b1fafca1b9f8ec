import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from ppl_hdp.diagnostics.choquet_verdict import compute_share_draws, diagnose_weights, find_slow_mixing

LENGTHS = np.array([1, 1000])  # so the first document's weights hardly enter the shares


def draw_weights(autocorrelations):
    """(chain, draw, document, component), from one autoregressive series a document."""
    rng = np.random.default_rng(0)
    series = [lfilter([1], [1, -value], rng.normal(0, 0.005, (4, 4000))) for value in autocorrelations]
    first = 0.5 + np.stack(series, -1)
    return np.stack([first, 1 - first], -1)


@pytest.mark.parametrize(
    ("autocorrelations", "verdict", "has_slow_shares", "is_slow"),
    [
        ((0, 0), "converged", False, [False, False]),
        ((0.97, 0), "converged", False, [False, False]),  # an ESS near 240
        ((0.997, 0), "unreliable", False, [True, False]),
        ((0, 0.97), "unreliable", True, [False, False]),
    ],
)
def test_a_share_needs_more_effective_draws_than_the_worst_weight(
    autocorrelations, verdict, has_slow_shares, is_slow
):
    draws = draw_weights(autocorrelations)
    shares = compute_share_draws(draws, LENGTHS)
    topics = pd.DataFrame({"share": shares.mean((0, 1))})
    diagnosis = diagnose_weights(draws, pd.DataFrame(draws[0, 0]), topics, shares, "slice", 0.0, ())
    assert diagnosis.verdict == verdict
    assert ("finer interval ends" in diagnosis.advice) == (autocorrelations == (0.97, 0))
    found_shares, found_documents = find_slow_mixing(draws, LENGTHS)
    assert (found_shares, found_documents.tolist()) == (has_slow_shares, is_slow)
