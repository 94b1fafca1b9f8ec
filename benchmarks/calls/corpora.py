"""Making, keeping and simulating corpora. `benchmarks.reading` times the file readers."""

from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import topica
from numpyro.infer import Predictive
from sklearn.feature_extraction.text import CountVectorizer

import ppl_hdp as ph
from benchmarks.calls import fitted
from benchmarks.calls.jobs import Job
from benchmarks.peers import iterate_token_lists
from tests.support import planted

SHAPES = {name: shape for name, shape in fitted.SHAPES.items() if name != "2,000 topics"}
_LETTERS = str.maketrans("0123456789", "bcdfghjklm")


def build_jobs(shape: tuple, directory: Path) -> Iterator[Job]:
    topics, size, terms, length = shape[1]
    counts = planted(*shape[1], seed=0)[0]
    texts = [
        " ".join(f"z{word}o" for word in words).translate(_LETTERS) for words in iterate_token_lists(counts)
    ]
    documents = [text.split() for text in texts]
    yield Job(
        "`Corpus.from_texts`",
        lambda: ph.Corpus.from_texts(texts, min_documents=1, max_share=1.0, verbose=False),
        {
            "scikit-learn": lambda: CountVectorizer().fit_transform(texts),
            "topica": lambda: topica.Corpus.from_documents([topica.tokenize(text) for text in texts]),
        },
    )
    yield Job(
        "`Corpus.from_tokens`",
        lambda: ph.Corpus.from_tokens(documents),
        {
            "scikit-learn": lambda: CountVectorizer(analyzer=list).fit_transform(documents),
            "topica": lambda: topica.Corpus.from_documents(documents),
        },
    )
    ours = ph.Corpus.from_tokens(documents)
    peer_corpus = topica.Corpus.from_documents(documents)
    path = str(directory / "topica.bin")
    ours.save(directory / "ours"), peer_corpus.save(path)
    yield Job(
        "`Corpus.save`", lambda: ours.save(directory / "ours"), {"topica": lambda: peer_corpus.save(path)}
    )
    yield Job(
        "`read_corpus` of it",
        lambda: ph.read_corpus(directory / "ours"),
        {"topica": lambda: topica.Corpus.load(path)},
    )
    model = ph.Admixture(topics, alpha=3.0, beta=0.05)
    draw = Predictive(model, num_samples=1)
    yield Job(
        "`simulate`",
        lambda: ph.simulate(model, size, terms, length),
        {
            "NumPyro": lambda: jax.block_until_ready(
                draw(jax.random.key(0), lengths=np.full(size, length), num_terms=terms)
            )
        },
    )
