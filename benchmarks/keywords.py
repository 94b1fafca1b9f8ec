"""Classify labelled texts from four keywords a class, beside topica's keyATM.

    python -m benchmarks.keywords posts.csv.gz --label group

The keywords of a class are the four terms whose presence has the largest chi-squared statistic for it, in a
random fifth of the documents. Both libraries fit all documents, with one topic a class and default settings.
A document's class is its largest keyword topic, and the other four fifths are scored.
"""

import argparse
import time

import numpy as np
import pandas as pd

import ppl_hdp as ph
from benchmarks.peers import iterate_token_lists

KEYWORD_COUNT = 4


def choose_keywords(corpus: ph.Corpus, labels: pd.Series) -> dict[str, list[str]]:
    is_present = corpus.counts > 0
    overall = np.asarray(is_present.mean(0)).ravel()
    keywords = {}
    for label in sorted(labels.unique()):
        inside = np.asarray(is_present[(labels == label).to_numpy()].mean(0)).ravel()
        scores = (inside - overall) / np.sqrt(overall * (1 - overall) + 1e-12)
        keywords[label] = corpus.terms[np.argsort(-scores, kind="stable")[:KEYWORD_COUNT]].tolist()
    return keywords


def fit_ours(corpus: ph.Corpus, keywords: dict[str, list[str]], size: int, seed: int) -> np.ndarray:
    return ph.fit(
        ph.Admixture(size, keywords=keywords), corpus, seed=seed, progress=False
    ).doc_topic.to_numpy()


def fit_topica(corpus: ph.Corpus, keywords: dict[str, list[str]], size: int, seed: int) -> np.ndarray:
    import topica

    columns = {name: list(map(str, corpus.terms.get_indexer(terms))) for name, terms in keywords.items()}
    model = topica.KeyATM(columns, num_topics=size, seed=seed)
    model.fit(topica.Corpus.from_documents(list(iterate_token_lists(corpus.counts))), progress=False)
    return np.asarray(model.doc_topic)


def main() -> None:
    systems = {"ppl_hdp": fit_ours, "topica": fit_topica}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--label", default="group")
    parser.add_argument("--systems", nargs="+", choices=systems, default=list(systems))
    parser.add_argument("--other-topics", type=int, default=0, help="topics without keywords")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    corpus = ph.read_corpus(arguments.path)
    corpus = corpus[corpus.lengths > 0]
    labels = corpus.metadata[arguments.label].astype(str)
    is_scored = np.random.default_rng(0).random(len(corpus)) >= 0.2
    keywords = choose_keywords(corpus[~is_scored], labels[~is_scored])
    print(f"{len(corpus):,} documents, {corpus.num_tokens:,} tokens; keywords: {keywords}")
    for name in arguments.systems:
        start_time = time.perf_counter()
        start_cpu_time = time.process_time()
        doc_topic = systems[name](corpus, keywords, len(keywords) + arguments.other_topics, arguments.seed)
        predicted = np.array(list(keywords))[doc_topic[:, : len(keywords)].argmax(1)]
        print(
            f"{name}: accuracy {np.mean(predicted[is_scored] == labels[is_scored]):.3f}, "
            f"{time.perf_counter() - start_time:.1f} s, {time.process_time() - start_cpu_time:.1f} CPU s"
        )


if __name__ == "__main__":
    main()
