"""Hamiltonian moves within Gibbs, on a dense table, for overdispersed counts and known components.

A step draws theta and phi given the latent counts, moves them and the dispersion with the latent counts
summed out, draws new latent counts, and makes the global updates that all Gibbs samplers share.
"""

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

from ppl_hdp.inference.cell_gibbs.allocation import draw_weights
from ppl_hdp.inference.conditionals.concentrations import build_length_terms
from ppl_hdp.inference.conditionals.known_state import create_global_state
from ppl_hdp.inference.conditionals.statistics import SufficientStatistics
from ppl_hdp.inference.draws import ChainDraws, SavedState, Snapshot
from ppl_hdp.inference.hmc_gibbs.completion import allocate_counts, complete_counts
from ppl_hdp.inference.hmc_gibbs.dispersions import DispersionState
from ppl_hdp.inference.hmc_gibbs.factorization import Factorization, Parameters
from ppl_hdp.inference.hmc_gibbs.rows import MIN_WEIGHT
from ppl_hdp.inference.hmc_gibbs.search import MAX_SWEEPS, ComponentSearch
from ppl_hdp.inference.protocols import Chain, ProgressCallback, ignore_progress
from ppl_hdp.inference.recording import Recorder
from ppl_hdp.inference.settings import Settings
from ppl_hdp.models.admixtures import MAX_TOPICS, AdmixtureModel
from ppl_hdp.numerics.randomness import create_rng_state
from ppl_hdp.numerics.sparse import compute_row_sums
from ppl_hdp.numerics.threads import Parallel, serial

_SWEEPS_PER_STEP = 2
_SETTLING_STEPS = 30
# Topics without a slot are left out of the means, so this sampler needs slots for far lighter ones.
_THRESHOLD_SCALE = 1e-3
_MIN_MOVED_DOCUMENTS = 0.3  # expected under the prior; a lighter topic is left to the Gibbs draws


class HmcGibbsChain(Chain):
    """Between steps its state is the completed counts by slot, of the documents that are not empty."""

    def __init__(
        self,
        model: AdmixtureModel,
        counts: sp.csr_matrix,
        settings: Settings,
        seed: np.random.SeedSequence,
        parallel: Parallel = serial,
    ) -> None:
        self.model = model
        self.settings = settings
        self.document_count, term_count = counts.shape
        lengths = compute_row_sums(counts, np.int64)
        self.documents = np.flatnonzero(lengths)
        self.lengths = lengths[self.documents]
        self.state = create_global_state(model, self.lengths, term_count, create_rng_state(seed))
        self.state.threshold_scale = _THRESHOLD_SCALE
        self.known = model.build_known_columns(term_count)
        self.recorder = Recorder(self.state)
        self.factorization = Factorization(
            counts[self.documents].toarray().astype(np.int64), self.state.rng_state
        )
        self.dispersions = DispersionState(model.dispersion if model.is_overdispersed else 0.0, term_count)
        cells = counts.data.astype(float)
        self.saturated_log_likelihood = xlogy(cells, cells).sum() - xlogy(self.lengths, self.lengths).sum()

    def warm_up(self, on_progress: ProgressCallback = ignore_progress) -> int:
        budget = self.settings.warmup
        limit = self.model.topic_limit or MAX_TOPICS
        search = ComponentSearch(self.factorization, self.known, limit, on_progress)
        if (missing := min(self.settings.initial_topics or 0, limit) - len(search.shapes)) > 0:
            search.add_components(missing)
        search.run(MAX_SWEEPS if budget is None else budget * 9 // 10, self.model.min_slot_count)
        self.state.alpha.initialize(search.shapes.sum())
        self.state.beta.initialize(search.beta)
        self.dispersions.restore_values(search.dispersions.export_values())
        self.dispersions.median.initialize(search.dispersions.median.value)
        exposures, components, _ = search.parameters
        # Largest first, as a truncated GEM expects.
        prevalences = (exposures / exposures.sum(1, keepdims=True)).sum(0)
        prevalences[: self.model.known_count] = np.inf
        order = np.argsort(-prevalences, kind="stable")
        self.parameters = Parameters(exposures[:, order], components[:, order], self.dispersions.values)
        self.factorization.set_reference(self.parameters)
        self._draw_latent_counts(self.factorization.spawn_rng(), np.arange(len(order)), len(order))
        self.state.initialize(self.statistics)
        self.recorder.update_ids(self.statistics)
        step_count = _SETTLING_STEPS if budget is None else budget - search.sweep_count
        for _ in range(step_count):
            self.step()
            self.factorization.set_reference(self.parameters)
            on_progress(0.9)
        return search.sweep_count + step_count

    def step(self) -> None:
        rng = self.factorization.spawn_rng()
        shapes = self.state.alpha.value * self.state.psi
        is_moved = shapes * np.log1p(self.lengths).sum() >= _MIN_MOVED_DOCUMENTS
        parameters, slots = self._draw_parameters(rng, shapes, is_moved)
        document_shapes = (shapes * is_moved)[slots]
        term_shapes = self.state.beta.value * (is_moved[slots] & (slots >= self.model.known_count))
        for _ in range(_SWEEPS_PER_STEP):
            outcome = self.factorization.run_sweep(
                rng, parameters, document_shapes, term_shapes, shapes.sum()
            )
            parameters = outcome.parameters
        self.parameters = self.factorization.update_dispersions(rng, parameters, self.dispersions)
        self._draw_latent_counts(rng, slots, len(shapes))
        self.state.update(self.statistics)
        self.recorder.update_ids(self.statistics)

    def record_draw(self, draws: ChainDraws) -> None:
        log_likelihood = self.saturated_log_likelihood + self.factorization.compute_log_likelihood(
            self.parameters
        )
        scalars = {"log_predictive": log_likelihood / self.lengths.sum()}
        if self.model.is_overdispersed:
            scalars["dispersion"] = self.dispersions.median.value
        if self.dispersions.median.prior is not None:
            scalars["dispersion_spread"] = self.dispersions.spread
        self.recorder.record_sizes(draws, self._rescale_doc_topic().sum(0), scalars)

    def take_snapshot(self, draw: int) -> Snapshot:
        doc_topic = np.zeros((self.document_count, self.doc_topic.shape[1]))
        doc_topic[self.documents] = self._rescale_doc_topic()
        term_topic = self.term_topic * (doc_topic.sum(0) / np.maximum(self.term_topic.sum(0), 1))
        by_term, by_document = (sp.csc_matrix(each.astype(np.float32)) for each in (term_topic, doc_topic))
        dispersion = self.dispersions.values if self.model.is_overdispersed else 0.0
        return self.recorder.take_snapshot(draw, by_term, by_document, dispersion)

    def export_state(self) -> SavedState:
        reference = self.factorization.reference
        state = {
            "document_counts": self.doc_topic,
            "term_counts": self.term_topic,
            "ceilings": self.ceilings,
            "dispersions": self.dispersions.export_values(),
            "reference_dispersions": reference.dispersions,
            "reference_exposures": reference.exposures,
            "reference_components": reference.components,
        }
        return state | self.state.export_state() | self.recorder.export_state()

    def restore_state(self, state: SavedState) -> None:
        self.doc_topic = np.array(state["document_counts"], np.int64)
        self.term_topic = np.array(state["term_counts"], np.int64)
        if (len(self.doc_topic), len(self.term_topic)) != self.factorization.table.shape:
            raise ValueError("the saved state of the sampler does not belong to these counts")
        self.ceilings = np.array(state["ceilings"])
        self.dispersions.restore_values(state["dispersions"])
        reference = (
            state["reference_exposures"],
            state["reference_components"],
            state["reference_dispersions"],
        )
        self.factorization.set_reference(Parameters(*reference))
        self.state.restore_state(state)
        self.recorder.restore_state(state)

    def _draw_parameters(
        self, rng: np.random.Generator, shapes: np.ndarray, is_moved: np.ndarray
    ) -> tuple[Parameters, np.ndarray]:
        """From their conditional given the completed counts, for the slots that are moved or present."""
        padding = (0, 0), (0, len(shapes) - self.doc_topic.shape[1])
        theta, phi = draw_weights(
            rng,
            np.pad(self.doc_topic, padding) + shapes,
            np.pad(self.term_topic, padding) + self.state.beta.value,
        )
        phi[:, : self.model.known_count] = self.known
        totals = rng.standard_gamma(self.doc_topic.sum(1)) / self.ceilings
        exposures = theta * (totals / theta.sum(1))[:, None]
        slots = np.flatnonzero(is_moved | (exposures.max(0) > MIN_WEIGHT))
        return Parameters(exposures[:, slots], phi[:, slots], self.dispersions.values), slots

    def _draw_latent_counts(self, rng: np.random.Generator, slots: np.ndarray, slot_count: int) -> None:
        """`self.parameters` has a column for each of `slots`."""
        parameters = self.parameters
        table = self.factorization.table
        counts, self.ceilings = complete_counts(
            rng, table, parameters.compute_means(), parameters.dispersions
        )
        self.doc_topic = np.zeros((table.shape[0], slot_count), np.int64)
        self.term_topic = np.zeros((table.shape[1], slot_count), np.int64)
        self.doc_topic[:, slots], self.term_topic[:, slots] = allocate_counts(
            self.state.rng_state, counts, *map(np.ascontiguousarray, parameters[:2])
        )
        learnt_terms = self.term_topic[:, self.model.known_count :]
        self.statistics = SufficientStatistics.from_margins(self.doc_topic, learnt_terms)
        self.state.length_terms = build_length_terms(counts.sum(1))

    def _rescale_doc_topic(self) -> np.ndarray:
        """To the documents' observed lengths, so that sizes are in the data's tokens."""
        return self.doc_topic * (self.lengths / self.doc_topic.sum(1))[:, None]
