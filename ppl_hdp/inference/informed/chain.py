"""The collapsed chain of a model with `keywords=` or `prevalence=`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.draws import ChainDraws, Snapshot
from ppl_hdp.inference.informed.keyword_tokens import KeywordTokens, append_pseudo_documents
from ppl_hdp.inference.informed.prevalence import Prevalence
from ppl_hdp.inference.informed.search import KeywordSearch
from ppl_hdp.inference.informed.state import InformedState
from ppl_hdp.inference.initialization.warmup import WarmupSchedule, search_mode
from ppl_hdp.inference.protocols import ChainFactory
from ppl_hdp.inference.recording import Recorder
from ppl_hdp.inference.settings import Settings
from ppl_hdp.inference.token_gibbs.chain import TokenChain
from ppl_hdp.inference.token_gibbs.collapsed import CollapsedSweep
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.numerics.threads import Parallel

if TYPE_CHECKING:
    from distributed import Client


class InformedChain(TokenChain):
    tokens: KeywordTokens
    state: InformedState
    sweep: CollapsedSweep

    @classmethod
    def build_factory(
        cls,
        model: AdmixtureModel,
        counts: sp.csr_matrix,
        settings: Settings,
        parallel: Parallel,
        cluster: Client | None,
    ) -> ChainFactory:
        tokens = cls.build_tokens(append_pseudo_documents(counts, model.prior_data.keyword_counts))
        tokens = KeywordTokens.from_tokens(tokens, model.keyword_count)

        def create_chain(seed: np.random.SeedSequence) -> InformedChain:
            chain = cls(model, counts, settings, seed, parallel, tokens)
            chain.state = InformedState(model, tokens, chain.state.rng_state)
            chain.recorder = Recorder(chain.state)
            return chain

        return create_chain

    def _initialize_by_search(self, schedule: WarmupSchedule) -> None:
        if not self.tokens.keyword_count:
            super()._initialize_by_search(schedule)
            return
        search = KeywordSearch(self.tokens, self.counts, self.state, self.parallel, schedule.count_sweep)
        search_mode(search, schedule, self.counts, self.settings.initial_topics)
        self.initialize(search.topics)

    def choose_slot_count(self, topic_count: int) -> int:
        return super().choose_slot_count(max(topic_count, self.state.head_count))

    def rebuild_sweep(self, topics: np.ndarray, slot_count: int) -> None:
        self.tokens.reset_pseudo_tokens(topics)
        vars(self.state).pop("sweep", None)  # or the old sweep's memory is not freed first
        super().rebuild_sweep(topics, slot_count)
        self.state.sweep = self.sweep

    def step(self) -> None:
        self.sweep.doc_factors = self.state.factors
        super().step()
        self.log_predictive *= len(self.tokens) / self.tokens.corpus_token_count

    def record_draw(self, draws: ChainDraws) -> None:
        sizes = self.statistics.topic_tokens.copy()
        sizes[: self.tokens.keyword_count] -= self.tokens.keyword_totals
        scalars = {"log_predictive": self.log_predictive}
        if self.state.prevalence is not None:
            scalars["coefficient_variance"] = self.state.prevalence.variance
        self.recorder.record_sizes(draws, sizes, scalars)

    def take_snapshot(self, draw: int) -> Snapshot:
        snapshot = super().take_snapshot(draw)
        if keyword_count := self.tokens.keyword_count:
            snapshot = replace(
                snapshot,
                doc_topic_counts=snapshot.doc_topic_counts[: self.tokens.document_count],
                keyword_tokens=np.pad(self.tokens.keyword_totals, (0, len(snapshot.psi) - keyword_count)),
            )
        if self.state.prevalence is None:
            return snapshot
        return self._add_document_priors(snapshot, self.state.prevalence)

    def _add_document_priors(self, snapshot: Snapshot, prevalence: Prevalence) -> Snapshot:
        """Move what each document's prior exceeds the smallest one by into `doc_topic_counts`.

        Sticks that share the last row of coefficients are many and small, so they keep their mean prior.
        """
        assert self.state.factors is not None
        documents, factors = self.state.factors
        slots = np.flatnonzero(self.recorder.ids >= 0)
        last_row = factors.shape[1] - 1
        rows = np.minimum(slots, last_row)
        own_count = np.count_nonzero(slots < last_row + (self.state.topic_limit == last_row + 1))
        prior = snapshot.alpha * snapshot.psi
        own_priors = factors[:, rows[:own_count]] * prior[:own_count]
        shared_prior = prior * (prevalence.row_weights @ factors)[rows]
        unoccupied_prior = max(snapshot.alpha - shared_prior.sum(), 0)
        shared_prior[:own_count] = own_priors.min(0)
        excess = sp.csc_matrix((own_priors - shared_prior[:own_count]).astype(np.float32)[documents])
        excess.resize(snapshot.doc_topic_counts.shape)
        alpha = shared_prior.sum() + unoccupied_prior
        coefficients = np.column_stack([prevalence.compute_intercepts(), prevalence.coefficients])
        coefficients = np.vstack([coefficients[rows], np.zeros(coefficients.shape[1])])
        coefficients[:, 0] += np.log(np.maximum(np.append(snapshot.psi, 1 - snapshot.psi.sum()), 1e-300))
        return replace(
            snapshot,
            doc_topic_counts=snapshot.doc_topic_counts.astype(np.float32) + excess,
            psi=shared_prior / alpha,
            alpha=float(alpha),
            coefficients=coefficients,
        )
