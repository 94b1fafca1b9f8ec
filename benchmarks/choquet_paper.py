"""Section 4 of Caprio and Mukherjee: extreme topics after PCA to five dimensions.

python -m benchmarks.choquet_paper PATH [--seeds 3]
"""

import argparse

import ppl_hdp as ph

PUBLISHED = {50: 12, 100: 11, 150: 9, 200: 8}  # on the Associated Press corpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    corpus = ph.read_corpus(options.path)
    print("| L | the paper | ours, by seed | variance in 5 directions |\n|---|---|---|---|")
    for size, published in PUBLISHED.items():
        counts = []
        explained = 0.0
        for seed in range(options.seeds):
            model = ph.richest_cheap_model(corpus, size, method="hull", dims=5, seed=seed, progress=False)
            counts.append(str(model.num_components))
            explained += model.plot_table("scree")["cumulative"][5] / options.seeds
        print(f"| {size} | {published} | {', '.join(counts)} | {explained:.0%} |", flush=True)


if __name__ == "__main__":
    main()
