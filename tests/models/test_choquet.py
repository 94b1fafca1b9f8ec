import numpy as np
import pandas as pd
import pytest

import ppl_hdp as ph

VERTICES = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]])


def test_priors():
    np.testing.assert_allclose(ph.Choquet(VERTICES).concentration, [1, 1, 1])
    np.testing.assert_allclose(ph.Choquet(VERTICES, 8, [2, 1, 1]).concentration, [4, 2, 2])
    named = pd.DataFrame(VERTICES, ["a", "b", "c"])
    np.testing.assert_allclose(ph.Choquet(named, 8, {"c": 2, "b": 1, "a": 1}).concentration, [2, 2, 4])


def test_observed_labels_give_a_dirichlet_with_the_diffuse_mass_last():
    model = ph.Choquet(VERTICES, 2.5, "diffuse", observed="labels")
    np.testing.assert_allclose(model.posterior_concentration([5, 0, 2]), [5, 0, 2, 2.5])
    np.testing.assert_allclose(ph.Choquet(VERTICES).posterior_concentration([[5, 0, 2]]), [[6, 1, 3]])


def test_vertices_that_leave_the_measure_non_unique_are_named():
    vertices = pd.DataFrame(np.vstack([np.eye(3), [0.5, 0, 0.5]]), ["a", "b", "c", "mix"])
    with pytest.warns(UserWarning, match="not unique: vertices 'a', 'c', 'mix' "):
        ph.Choquet(vertices)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((VERTICES[:2].T,), "transpose"),
        ((VERTICES * 10,), "divide each row"),
        (([[1.5, -0.5]],), "negative"),
        (([[np.nan, 1]],), "nan in row 0"),
        (([0.5, 0.5],), "one point a row"),
        ((pd.DataFrame(VERTICES, ["a", "a", "b"]),), "repeated"),
        ((pd.DataFrame(VERTICES, columns=["a", "a", "b"]),), "repeated"),
        ((VERTICES, 0), "alpha"),
        ((VERTICES, "1"), "alpha"),
        ((VERTICES, [1, 1, 1]), "alpha"),
        ((VERTICES, 1, [1, 1]), "3 positive weights"),
        ((VERTICES, 1, [1, 0, 1]), "3 positive weights"),
        ((VERTICES, 1, "diffuse"), "observed='labels'"),
        ((VERTICES, 1, None, "tokens"), "observed"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ph.Choquet(*arguments)


def test_the_program_simulates_and_scores_the_stated_model():
    import jax
    from numpyro import handlers

    model = ph.Choquet(VERTICES, 6, [3, 2, 1])
    counts = np.array([[5, 3, 2], [0, 4, 0]])
    traced = handlers.trace(handlers.seed(model, 0))
    simulated = jax.jit(lambda: traced.get_trace(num_documents=2000, length=10)["counts"]["value"])()
    np.testing.assert_allclose(simulated.mean(0), [5, 10 / 3, 5 / 3] @ VERTICES, atol=0.2)
    raw = {"weights_raw": np.array([[0.3, 2.0, -1.0], [1.0, 0.0, 4.0]])}
    scored = handlers.trace(handlers.substitute(model, raw)).get_trace(counts)
    expected = (counts * np.log(np.asarray(scored["weights"]["value"]) @ VERTICES)).sum(axis=1)
    np.testing.assert_allclose(scored["counts"]["fn"].log_factor, expected, rtol=1e-5)
