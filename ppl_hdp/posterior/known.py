"""Finding a model's known components among fitted topics."""

import numpy as np

from ppl_hdp.models.known import KnownComponents
from ppl_hdp.posterior.modes import Mode


def find_known_names(mode: Mode, known: KnownComponents | None) -> dict[int, str]:
    """The name of each topic that is a known component, by the topic's index."""
    if known is None:
        return {}
    topics = np.flatnonzero(mode.is_known)
    table = known.table.to_numpy()
    # The squared distances, less a constant for each topic.
    distances = (table**2).sum(1) - 2 * mode.topic_word(topics) @ table.T
    return {int(topic): known.names[row] for topic, row in zip(topics, distances.argmin(1), strict=True)}
