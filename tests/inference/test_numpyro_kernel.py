import arviz
import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC

import ppl_hdp as ph
from tests.support import EXACT_HDP, TINY, assert_mean_close


def sampler(model, **options):
    return MCMC(ph.PartiallyCollapsedGibbs(model), **{"num_warmup": 0, "progress_bar": False} | options)


def test_matches_the_exact_posterior():
    concentrations, chances, psi = EXACT_HDP[0]
    mcmc = sampler(ph.HDP(3, *concentrations), num_warmup=10, num_samples=3000)
    mcmc.run(jax.random.key(0), TINY)
    draws = mcmc.get_samples()
    assert_mean_close(np.equal.outer(draws["num_topics"], [1, 2, 3]), chances)
    assert_mean_close(draws["psi"], psi)


def test_thinning_and_continuing_give_the_draws_of_one_long_run():
    model = ph.HDP(gamma=dist.Uniform(0.5, 2.0))
    whole = sampler(model, num_samples=20)
    halves = sampler(model, num_samples=10, thinning=2)
    whole.run(jax.random.key(0), TINY)
    halves.run(jax.random.key(0), TINY.toarray())
    first = halves.get_samples()["psi"]
    halves.post_warmup_state = halves.last_state
    for _ in range(2):  # the second time, from a state that the kernel has left behind
        halves.run(halves.post_warmup_state.rng_key, TINY.toarray())
        np.testing.assert_array_equal(
            np.r_[first, halves.get_samples()["psi"]], whole.get_samples()["psi"][1::2]
        )
    np.testing.assert_allclose(first.sum(1), 1, rtol=1e-5)


def test_every_way_to_run_chains_gives_the_same_draws_and_arviz_reads_them():
    found = []
    for method in ("sequential", "vectorized", jax.vmap):
        mcmc = sampler(ph.Admixture(2), num_samples=6, num_chains=2, chain_method=method)
        mcmc.run(jax.random.key(0), TINY, extra_fields=["log_joint"])
        found.append(np.asarray(mcmc.get_samples(group_by_chain=True)["alpha"]))
    assert (
        (found[0] == found[1]).all() and (found[0] == found[2]).all() and (found[0][0] != found[0][1]).all()
    )
    assert mcmc.sampler.snapshot(mcmc.last_state, TINY, chain=1).topic_word_counts.sum() == TINY.sum()
    assert arviz.from_numpyro(mcmc).posterior["psi"].shape == (2, 6, 2)


def test_bad_input_is_refused_before_any_sampling():
    with pytest.raises(ValueError, match="AssignmentGibbs"):
        ph.PartiallyCollapsedGibbs(lambda counts: None)
    with pytest.raises(ValueError, match="negative"):
        sampler(ph.HDP(3), num_samples=5).run(jax.random.key(0), -TINY)
    with pytest.raises(ValueError, match=r"mcmc.run\(key, counts\)"):
        sampler(ph.HDP(3), num_samples=5).run(jax.random.key(0))
