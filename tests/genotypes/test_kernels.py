"""The packed storage and the kernels, against dense NumPy."""

import numpy as np
import pytest

from ppl_hdp.data.genotypes import packed
from ppl_hdp.inference.genotypes import likelihood as likelihood_module
from ppl_hdp.inference.genotypes.allocation import allocate_copies
from ppl_hdp.inference.genotypes.initialization import SpectralInitializer
from ppl_hdp.inference.genotypes.likelihood import Ancestry, Likelihood
from ppl_hdp.inference.genotypes.optimizer import fit_proportions, maximize_likelihood
from ppl_hdp.numerics.threads import open_parallel_map
from tests.genotypes.simulated import pack_dense, simulate_mixed_loci


@pytest.mark.parametrize("sample_count", [1, 16, 37])
def test_packing_keeps_every_count(sample_count, monkeypatch):
    monkeypatch.setattr(packed, "BLOCK_ENTRIES", 100)
    counts, allele_counts, _, _ = simulate_mixed_loci(sample_count, sample_count)
    genotypes = pack_dense(counts, allele_counts)
    assert 0 < genotypes.pair_count < genotypes.locus_count
    assert np.array_equal(genotypes.to_sparse().toarray(), counts)
    assert np.array_equal(genotypes.sample_totals, counts.sum(1))
    assert np.array_equal(genotypes.term_totals, counts.sum(0))
    samples = np.arange(sample_count)[::-2]
    assert np.array_equal(genotypes.take_samples(samples).to_sparse().toarray(), counts[samples])


def test_held_out_calls_are_whole():
    counts, allele_counts, _, _ = simulate_mixed_loci(0, 200)
    genotypes = pack_dense(counts, allele_counts)
    drawn = genotypes.draw_calls(np.random.default_rng(0), 0.2)
    kept, held_out = (part.to_sparse().toarray() for part in (genotypes.subtract(drawn), drawn))
    assert np.array_equal(kept + held_out, counts)
    assert not (genotypes.sum_within_loci(kept) * genotypes.sum_within_loci(held_out)).any()
    assert held_out.sum() / counts.sum() == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize(("sample_count", "repeats"), [(37, 3), (1030, 1), (5, 180)])
def test_likelihood_and_derivatives_equal_dense_ones(sample_count, repeats):
    counts, allele_counts, proportions, frequencies = simulate_mixed_loci(1, sample_count, repeats)
    likelihood = Likelihood(pack_dense(counts, allele_counts))
    predicted = proportions @ frequencies
    result = likelihood.build_sample_models(Ancestry(proportions, frequencies), with_log_likelihoods=True)
    assert result.log_likelihoods == pytest.approx((counts * np.log(predicted)).sum(1), rel=1e-5)
    centered = frequencies - frequencies.mean(0)
    hessians = np.einsum("iv,jv,kv->ijk", counts / predicted**2, centered, centered)
    expected = np.hstack([(counts / predicted) @ centered.T, hessians[:, *np.tril_indices(3)]])
    assert result.by_sample == pytest.approx(expected, rel=1e-3, abs=1e-2)


def test_estimated_models_have_exact_gradients_and_close_hessians():
    rng = np.random.default_rng(0)
    proportions = rng.dirichlet(np.ones(3), 20)
    first_alleles = rng.uniform(0.2, 0.8, (3, 6000))
    dosages = rng.binomial(2, proportions @ first_alleles).astype(np.uint8)
    likelihood = Likelihood(packed.Genotypes.from_dosages([dosages.T], 6000, 20))
    ancestry = Ancestry(proportions, np.dstack([first_alleles, 1 - first_alleles]).reshape(3, -1))
    expected = likelihood.build_sample_models(ancestry).by_sample
    estimated = likelihood.estimate_sample_models(ancestry)
    assert estimated[:, :3] == pytest.approx(expected[:, :3], rel=1e-3, abs=1e-2)
    assert 1e-3 < np.abs(estimated[:, 3:] / expected[:, 3:] - 1).max() < 0.3


def test_allocation_has_the_moments_of_independent_draws():
    counts, allele_counts, proportions, frequencies = simulate_mixed_loci(2, 1030, repeats=1)
    proportions[:500] = [0, 0.5, 0.5]
    likelihood = Likelihood(pack_dense(counts, allele_counts))
    draws = [allocate_copies(likelihood, Ancestry(proportions, frequencies), key) for key in range(100)]
    by_sample, by_term = map(np.array, zip(*draws, strict=True))
    assert (by_sample.sum(2) == counts.sum(1)).all()
    assert (by_term.sum(1) == counts.sum(0)).all()
    assert not by_sample[:, :500, 0].any()
    shares = proportions[:, :, None] * frequencies / (proportions @ frequencies)[:, None]
    for totals, output in [(by_sample, "ik"), (by_term, "kv")]:
        mean, variance = (
            np.einsum(f"iv,ikv->{output}", counts, each) for each in (shares, shares * (1 - shares))
        )
        assert (np.abs(totals.mean(0) - mean) <= 5 * np.sqrt(variance / len(draws)) + 0.03).all()
        assert totals.var(0, ddof=1)[variance > 1].sum() == pytest.approx(
            variance[variance > 1].sum(), rel=0.15
        )


def test_the_maximum_is_a_fixed_point_of_em_and_beats_the_truth():
    counts, allele_counts, proportions, frequencies = simulate_mixed_loci(3, 60, repeats=12)
    genotypes = pack_dense(counts, allele_counts)
    likelihood = Likelihood(genotypes)
    fit = maximize_likelihood(
        likelihood, SpectralInitializer(likelihood, 3, np.random.default_rng(0)).build_start(3)
    )
    assert fit.converged
    assert fit.log_likelihood > (counts * np.log(proportions @ frequencies)).sum()
    fitted, components = fit.ancestry
    assert fit.log_likelihood == pytest.approx((counts * np.log(fitted @ components)).sum(), abs=0.02)
    assert fit_proportions(likelihood, components, np.zeros(3)) == pytest.approx(fitted, abs=5e-3)
    for _ in range(30):
        ratios = counts / (fitted @ components)
        components = genotypes.normalize(components * (fitted.T @ ratios) + 1e-12)
        fitted = fitted * ((counts / (fitted @ components)) @ components.T) / counts.sum(1, keepdims=True)
    assert (counts * np.log(fitted @ components)).sum() < fit.log_likelihood + 0.1


def test_threads_change_no_result(monkeypatch):
    monkeypatch.setattr(likelihood_module, "_MIN_TASK_ENTRIES", 500)
    counts, allele_counts, proportions, frequencies = simulate_mixed_loci(4, repeats=10)
    ancestry = Ancestry(proportions, frequencies)
    results = []
    for threads in (1, 3):
        with open_parallel_map(threads) as parallel:
            likelihood = Likelihood(pack_dense(counts, allele_counts), parallel)
            results.append([likelihood.evaluate(ancestry), *allocate_copies(likelihood, ancestry, 7)])
    assert len(likelihood.tasks) > 3
    assert all(map(np.array_equal, *results, strict=True))
