"""The verdicts of default fits over several seeds, on a corpus or on samples of its short texts."""

import argparse
import time
from collections import Counter

import pandas as pd

import ppl_hdp as ph

MAX_WORDS = 60  # in a short text


def sample_short_texts(path: str, text_count: int, seed: int) -> ph.Corpus:
    texts = pd.read_csv(path)["text"].dropna()
    short = texts[texts.str.split().str.len() <= MAX_WORDS]
    return ph.Corpus.from_texts(short.sample(text_count, random_state=seed).tolist(), verbose=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--topics", type=int, nargs="+", default=[0], help="of an Admixture; 0 is the HDP")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument(
        "--short-texts", type=int, help="a sample's size; the corpus is a CSV with a text column"
    )
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    for topic_count in arguments.topics:
        model = ph.Admixture(topic_count) if topic_count else ph.HDP()
        verdicts = Counter[str]()
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            if arguments.short_texts:
                corpus = sample_short_texts(arguments.corpus, arguments.short_texts, seed)
            else:
                corpus = ph.read_corpus(arguments.corpus)
            start_time = time.process_time()
            result = ph.fit(model, corpus, seed=seed, threads=arguments.threads, progress=False)
            seconds = time.process_time() - start_time
            diagnosis = result.diagnose()
            verdicts[diagnosis.verdict] += 1
            print(
                f"seed {seed}: {diagnosis.verdict} in {seconds:.1f} CPU s, with warm-ups of "
                f"{[chain.warmup for chain in result.chains]} and {result.num_draws} draws.",
                diagnosis.reason if diagnosis.verdict == "unreliable" else "",
                flush=True,
            )
        print(f"{topic_count or 'HDP'}: {dict(verdicts)}", flush=True)


if __name__ == "__main__":
    main()
