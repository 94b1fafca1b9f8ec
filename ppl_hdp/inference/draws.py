"""What every sampler of an admixture hands to the diagnostics."""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp

type SavedState = dict[str, np.ndarray]  # its keys are part of the saved format

# A known component's row of topic_word_counts sums to this, so that its Dirichlet law is a point.
KNOWN_WEIGHT = 1e18


@dataclass(frozen=True)
class Snapshot:
    """One kept draw in full, for its occupied topics.

    Given it, phi_k ~ Dirichlet(topic_word_counts[k] + term_prior) and theta_d ~ Dirichlet(doc_topic_counts[d]
    + alpha psi). Topics without tokens hold the remaining 1 - psi.sum().
    """

    draw: int
    topic_ids: np.ndarray  # (topic,)
    topic_word_counts: sp.csr_matrix  # (topic, term)
    doc_topic_counts: sp.csc_matrix  # (document, topic): stored topic by topic
    psi: np.ndarray  # (topic,)
    alpha: float
    term_prior: np.ndarray  # (term,) pseudo-counts
    # (term,) for overdispersed counts; the matrices then hold latent counts, scaled to the lengths.
    dispersion: np.ndarray | float = 0.0
    # With keywords: (topic,) pseudo-counts within `topic_word_counts`. Keyword topics are the first rows.
    keyword_tokens: np.ndarray | None = None
    # With covariates: (topic + 1, intercept and covariate) logits of the prior, with the empty topics last.
    # alpha psi is then the least prior of any document, and `doc_topic_counts` includes each one's excess.
    coefficients: np.ndarray | None = None


@dataclass
class ChainDraws:
    """The kept draws of one chain. Each list but `snapshots` has one entry a draw.

    A topic keeps its id for as long as it holds tokens; ids mean nothing across chains.

    `scalars` holds `num_topics`, `alpha`, `beta`, `gamma` (HDP only), `log_joint` and `log_predictive`, the
    mean log probability of a token given all the others. The last is the measure of fit. With known
    components or overdispersed counts there is no `log_joint`; the latter add `dispersion`, the
    median over the terms, and `dispersion_spread`. Keywords and covariates have no `log_joint` either;
    the latter add `coefficient_variance`.
    """

    scalars: dict[str, list[float]] = field(default_factory=dict)
    psi: list[np.ndarray] = field(default_factory=list)  # stick order; lengths vary without a truncation
    topic_ids: list[np.ndarray] = field(default_factory=list)  # the occupied topics
    topic_tokens: list[np.ndarray] = field(default_factory=list)  # their sizes
    tail_tokens: list[int] = field(default_factory=list)  # in a truncation's last topic: it binds if any
    snapshots: list[Snapshot] = field(default_factory=list)  # evenly spaced; fewer for a large corpus
    warmup: int = 0  # its length in sweeps, with those of abandoned starts
    state: SavedState = field(default_factory=dict)  # from Chain.export_state or export_warmup_state

    def __len__(self) -> int:
        return len(self.psi)

    @property
    def is_warmed_up(self) -> bool:
        return bool(self.state) and "warmup_counters" not in self.state

    def copy(self) -> ChainDraws:
        """New lists of the same arrays, so that appending to one leaves the other unchanged."""
        lists = {name: value.copy() for name, value in vars(self).items() if isinstance(value, list)}
        return replace(self, scalars={name: list(values) for name, values in self.scalars.items()}, **lists)  # type: ignore[arg-type]
