"""Time `polyad similar --all` beside scikit-learn's brute-force search, on an SVD's vectors.

polyad's time is its whole process, and the peer's is its search alone. Exits with 1 if their
neighbours' cosines differ.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from timing import POLYAD, launch, pair
from workloads import write_input

TOP = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?", default="matrix-8m", help="a matrix, words first")
    parser.add_argument("--rank", type=int, default=300)
    parser.add_argument("--polyad", type=Path, default=POLYAD)
    args, threads = parser.parse_args(), os.cpu_count() or 1
    with tempfile.TemporaryDirectory() as name:
        model, table = Path(name) / "model", Path(name) / "neighbours.tsv"
        data = write_input(args.input, Path(name), args.polyad)
        launch((args.polyad, "fit", data, "--model", "svd", "-r", args.rank, "-o", model), threads)
        command = (args.polyad, "similar", model, "--all", "--top", TOP, "-o", table)
        ours = min((launch(command, threads) for _ in range(3)), key=lambda run: run.seconds)
        arrays, cosines = load_file(model), np.loadtxt(table, skiprows=1, usecols=2)
    vectors = arrays["factor.0"] * arrays["weights"]
    vectors = normalize(vectors[vectors.any(axis=1)])
    print(f"{vectors.shape[0]:,} × {vectors.shape[1]}; polyad's peak is {ours.megabytes:.0f} MB\n")
    print("| Metric | Seconds, scikit-learn / polyad | Ratio |\n|---|---|---|")
    # On unit vectors both metrics give the same neighbours, by different code.
    for metric in ("cosine", "euclidean"):
        began = time.perf_counter()
        search = NearestNeighbors(n_neighbors=TOP, algorithm="brute", metric=metric)
        distances, _ = search.fit(vectors).kneighbors()
        seconds = time.perf_counter() - began
        print(f"| {metric} | {pair(seconds, ours.seconds)} | {seconds / ours.seconds:.1f} × |")
        expected = 1 - (distances if metric == "cosine" else distances**2 / 2)
        if not np.allclose(cosines, expected.ravel(), atol=1e-5):
            sys.exit("the neighbours differ")


if __name__ == "__main__":
    main()
