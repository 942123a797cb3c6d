"""Time the Python package beside the library, and its NMF beside scikit-learn's."""

import argparse
import json
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse
import sklearn.decomposition

import polyad
from timing import POLYAD, launch, pair
from workloads import Tensor, write_input


def seconds(call: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        began = time.perf_counter()
        call()
        return time.perf_counter() - began

    return min(once() for _ in range(repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?", default="matrix-8m", help="a matrix")
    parser.add_argument("--ranks", type=int, nargs="+", default=[32, 128])
    parser.add_argument("--polyad", type=Path, default=POLYAD)
    args, threads = parser.parse_args(), os.cpu_count() or 1
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        path = write_input(args.input, Path(folder), args.polyad)
        entries = Tensor.read(path)
        matrix = scipy.sparse.csr_array((entries.values.astype(np.float32), tuple(entries.indices)))
        print("| Rank | 100 iterations, s: Python / library | Ratio |\n|---|---|---|")
        for rank in args.ranks:
            options = ("-r", rank, "--iterations", 100, "--tolerance", 0, "--json")
            runs = (launch((args.polyad, "fit", path, *options), threads) for _ in range(3))
            times = (json.loads(run.output)["seconds"] for run in runs)
            library = min(own["prepare"] + own["solve"] for own in times)
            ours = seconds(partial(polyad.fit, matrix, rank, iterations=100, tolerance=0))
            print(f"| {rank} | {pair(ours, library)} | {ours / library:.2f} |", flush=True)

    print("\n| Solver | Rank | `fit` of 40 iterations, s | Ratio | An iteration, ms | Ratio |")
    print("|---|---|---|---|---|---|")
    for solver, loss in (("cd", "frobenius"), ("mu", "kullback-leibler")):
        for rank in args.ranks:
            whole, each = [], []
            for kind, repeats in ((sklearn.decomposition.NMF, 1), (polyad.NMF, 3)):
                make = partial(kind, rank, solver=solver, beta_loss=loss, tol=0, random_state=0)
                few, many = (
                    seconds(partial(make(max_iter=limit).fit, matrix), repeats)
                    for limit in (20, 40)
                )
                whole.append(many)
                each.append((many - few) / 20)
            cells = [
                f"{pair(theirs, ours, scale)} | {theirs / ours:.1f} ×"
                for (theirs, ours), scale in ((whole, 1), (each, 1000))
            ]
            print(f"| {solver}, {loss} | {rank} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
