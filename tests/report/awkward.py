"""One small fit, shared by the tests of the page and the command line, whose labels try to be code."""

import functools

import numpy as np
import pandas as pd

import ppl_hdp as ph

TERMS = ["<script>window.ran=1</script>", "$x$", "=1+1", '"><img src=x onerror="window.ran=1">', "[bold]語"]
GROUPS = ["<b>left</b>", "=right"]
TOPICS, TERMS_A_TOPIC = 20, 6


def corpus():
    """A document has one topic, a topic has its own terms, and odd topics are the second group's."""
    generator = np.random.default_rng(0)
    topic = np.repeat(np.arange(TOPICS), 3)
    counts = np.zeros((len(topic), TOPICS, TERMS_A_TOPIC), int)
    lengths = 120 - 4 * topic
    counts[np.arange(len(topic)), topic] = generator.multinomial(lengths, [0.4, 0.2, 0.1, 0.1, 0.1, 0.1])
    terms = [f"t{each}w{word}" for each in range(TOPICS) for word in range(TERMS_A_TOPIC)]
    terms[: len(TERMS) * TERMS_A_TOPIC : TERMS_A_TOPIC] = TERMS
    metadata = pd.DataFrame(
        {"side": np.take(GROUPS, topic % 2), "year": 1990 + topic, "id": range(len(topic))}
    )
    documents = [f"<i>{row}</i>" for row in range(len(topic))]
    excerpts = [f"<u>opening</u> {'and so on ' * 30}<u>ending</u>"] * len(topic)
    counts = counts.reshape(len(topic), -1)
    return ph.Corpus(counts, terms, documents, metadata.set_axis(documents), excerpts=excerpts)


@functools.cache
def result():
    return ph.fit(ph.HDP(), corpus(), chains=2, draws=60, seed=0, progress=False)
