"""`backend="jax"` beside Numba, through `fit` and NumPyro. One corpus and one model, to compile once."""

import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats
from scipy.special import gammaln

import ppl_hdp as ph
from ppl_hdp.inference.jax_gibbs import corpus, layout
from ppl_hdp.inference.jax_gibbs.concentrations import compute_log_rising_factorial
from ppl_hdp.inference.jax_gibbs.randomness import draw_log_gamma
from ppl_hdp.inference.runner import build_chain_factory
from ppl_hdp.inference.settings import Settings
from ppl_hdp.inference.token_gibbs.tokens import Tokens
from ppl_hdp.results.result import Result
from tests.support import TINY, assert_same_draws, planted

pytestmark = pytest.mark.filterwarnings("ignore:The truncation binds")

LENGTHS = np.array([0, 1, 2, 5, 9, 14, 20, 20, 130, 135, 270, 270])  # a sparse and a dense block
COUNTS = planted(3, len(LENGTHS), 24, LENGTHS, seed=0, sharpness=2.0)[0]
MODEL = ph.HDP(max_topics=64, gamma=30.0)
OPTIONS = {"backend": "jax", "chains": 1, "warmup": 40, "seed": 0, "progress": False}


def build_chain(backend):
    settings = Settings("partially_collapsed", 1, warmup=0, backend=backend)
    return build_chain_factory(MODEL, COUNTS, settings)(np.random.SeedSequence(0))


@pytest.fixture(scope="module", autouse=True)
def compile_quickly():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="module")
def result() -> Result:
    return ph.fit(MODEL, COUNTS, draws=12, **OPTIONS)


def test_a_fit_reads_as_any_other(result):
    assert (result.backend, result.sampler) == ("jax", "partially_collapsed")
    snapshot = result._chains[0].snapshots[-1]
    assert np.array_equal(snapshot.topic_word_counts.sum(0), COUNTS.sum(0))
    assert np.array_equal(snapshot.doc_topic_counts.sum(1), COUNTS.sum(1))
    np.testing.assert_allclose(result.topic_word.sum(axis=1), 1, rtol=1e-5)


def test_stopping_and_streaming_change_no_draw(result, tmp_path, monkeypatch):
    first_half = ph.fit(MODEL, COUNTS, draws=6, **OPTIONS)
    monkeypatch.setattr(
        corpus, "get_device_memory", lambda: corpus.estimate_table_bytes(MODEL, COUNTS, 1) + 2000
    )
    assert [type(block.terms) is np.ndarray for block in build_chain("jax").corpus.blocks] == [False, True]
    assert_same_draws(
        ph.load(first_half.save(tmp_path / "fit.nc")).extend(6, progress=False)._chains, result._chains
    )


def test_a_fit_from_a_gpu_extends_in_numba_without_one(result, monkeypatch):
    monkeypatch.delattr(corpus, "Layout")  # so the JAX back end cannot run
    from_gpu = Result(replace(result._run, settings=replace(result.settings, on_gpu=True)))
    assert from_gpu.extend(3, progress=False).num_draws == 15


def test_a_checkpoint_continues_with_the_other_back_end(tmp_path):
    first = ph.fit(MODEL, COUNTS, draws=3, checkpoint=tmp_path / "fit.nc", **OPTIONS)
    second = ph.fit(MODEL, COUNTS, draws=5, checkpoint=tmp_path / "fit.nc", **OPTIONS | {"backend": "auto"})
    assert (second.backend, second.sampler) == ("numba", "partially_collapsed")
    assert second._chains[0].scalars["alpha"][:3] == first._chains[0].scalars["alpha"]


def test_both_measures_of_fit_are_those_of_numba(result):
    chain = build_chain("jax")
    chain.restore_state(result._chains[0].state)
    previous_topics = chain.topics.copy()
    chain.step()
    host = build_chain("numba")
    host.restore_state(chain.export_state())
    assert chain.log_joint == pytest.approx(host.state.compute_log_joint(host.compute_statistics()), abs=0.05)
    host.restore_state(chain.export_state() | {"topics": previous_topics})
    host.state.threshold = 0.0
    host.step()
    assert chain.log_predictive == pytest.approx(host.log_predictive, abs=1e-4)


def test_slots_are_added_as_topics_need_them():
    chain = build_chain("jax")
    chain.warm_up()
    assert chain.sweep.slot_count == 32
    for _ in range(20):
        chain.step()
    assert chain.sweep.slot_count == 64
    assert chain.statistics.topic_tokens.sum() == LENGTHS.sum()


def test_pending_tokens_join_the_topics_of_their_terms():
    chain = build_chain("jax")
    chain.state.beta.value = 1e-6
    terms = chain.tokens.terms[: len(chain.tokens)]
    first_tokens = np.unique(terms, return_index=True)[1]
    topics = np.full(len(terms), 24, np.uint16)
    topics[first_tokens] = terms[first_tokens]
    chain.assign_pending_tokens(topics, np.append(np.ones(24), -1))
    assert np.mean(chain.topics == terms) > 0.99


def test_the_numpyro_kernel_sweeps_without_a_callback():
    kernel = ph.PartiallyCollapsedGibbs(MODEL, backend="jax")
    state = kernel.init(jax.random.key(0), 0, None, (COUNTS,), {})
    assert "callback" not in str(jax.make_jaxpr(lambda state: kernel.sample(state, (COUNTS,), {}))(state))
    following = kernel.sample(state, (COUNTS,), {})
    assert jax.tree.map(jax.typeof, following) == jax.tree.map(jax.typeof, state)
    assert following.z["alpha"] != state.z["alpha"]
    assert following.z["psi"].sum() == pytest.approx(1, abs=1e-5)
    snapshot = kernel.snapshot(following, COUNTS)
    assert np.array_equal(snapshot.topic_word_counts.sum(0), COUNTS.sum(0))
    assert len(snapshot.psi) == following.z["num_topics"]


@pytest.mark.parametrize("seed", range(5))
def test_a_layout_holds_each_document_once(seed, monkeypatch):
    monkeypatch.setattr(layout, "_BLOCK_TOKENS", 1000)
    rng = np.random.default_rng(seed)
    lengths = rng.lognormal(3, 2, 200).astype(int)
    tokens = Tokens.from_counts(sp.diags(lengths, dtype=int, format="csr"))  # a term for each document
    packed = layout.Layout(tokens, 128)
    rows = [row for block in packed.blocks for row in zip(block.terms, block.documents, strict=True)]
    documents = [
        terms[indices == index] for terms, indices in rows for index in set(indices) - {layout.PADDING}
    ]
    assert sorted(map(list, documents)) == [[term] * length for term, length in enumerate(lengths) if length]
    topics = rng.integers(2**16, size=len(tokens), dtype=np.uint16)
    assert np.array_equal(packed.unpack_topics(packed.pack_topics(topics)), topics)


def test_gamma_variates_and_rising_factorials_at_extreme_arguments():
    shapes = np.float32([1e-3, 0.5, 1, 7, 1e7])
    draws = jax.jit(draw_log_gamma)(np.uint32([1, 2]), np.tile(shapes, (20_000, 1)))
    for shape, values in zip(shapes, np.float64(draws).T, strict=True):
        assert stats.kstest(values, stats.loggamma(float(shape)).cdf).pvalue > 1e-4
    starts, sizes = np.meshgrid([1e-10, 0.3, 5, 1e4, 1e9], [0, 1, 40, 1e8])
    values = jax.jit(compute_log_rising_factorial)(np.float32(starts), np.float32(sizes))
    np.testing.assert_allclose(values, gammaln(starts + sizes) - gammaln(starts), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (ph.HDP(), {"backend": "gpu"}, "auto, numba, jax"),
        (ph.HDP(), {"sampler": "cells"}, 'support sampler="cells"'),
        (ph.HDP(likelihood="overdispersed"), {}, 'support likelihood="overdispersed"'),
        (ph.HDP(known=[[1, 1, 1]]), {}, "support known="),
        (ph.Choquet(np.eye(3)), {}, "support a Choquet fit"),
    ],
)
def test_unsupported_options_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        ph.fit(model, TINY, **OPTIONS | options)


def test_tables_beyond_the_device_memory_are_refused(monkeypatch):
    monkeypatch.setattr(corpus, "get_device_memory", lambda: 10**9)
    with pytest.raises(ValueError, match="the device's memory is 1"):
        ph.fit(MODEL, COUNTS, **OPTIONS)


def test_looking_for_a_gpu_imports_no_jax_without_a_cuda_plugin():
    code = (
        "import sys; from ppl_hdp.inference import backends; backends.entry_points = lambda group: []; "
        "assert not backends.has_gpu() and 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
