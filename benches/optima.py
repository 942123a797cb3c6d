"""Compare the optimum that the default solver reaches with those of the plain solvers and a peer.

A figure is the default's median gain over the seeds 0 to 2, over the other's. The peer is
TensorLy for the Frobenius loss, and pyttb for KL. It runs on tensors of up to --peer-cells cells.
Exits with 1 if a figure is below 0.99.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyttb
import tensorly
from tensorly.decomposition import non_negative_parafac_hals, parafac

from timing import POLYAD, launch
from workloads import Floats, Tensor, write_input

SEEDS = range(3)
ITERATIONS = 500


def kl_peer(array: Floats, rank: int, seed: int) -> float:
    np.random.seed(seed)
    sparse = pyttb.tensor(array).to_sptensor()
    found = pyttb.cp_apr(sparse, rank, maxiters=ITERATIONS, maxinneriters=1, printitn=0)[0]
    model, values = found.double()[array > 0], array[array > 0]
    return float(values @ np.log(values / model) - values.sum() + found.double().sum())


def frobenius_peer(solve: Any) -> Callable[[Floats, int, int], float]:
    def loss(array: Floats, rank: int, seed: int) -> float:
        found = solve(array, rank, n_iter_max=ITERATIONS, init="random", random_state=seed)
        return float(np.square(array - tensorly.cp_to_tensor(found)).sum() / 2)

    return loss


# The options of each objective, its plain solvers, and its peer.
OBJECTIVES = {
    "KL": (("--smoothing", "0"), ("mu",), kl_peer),
    "Frobenius": (
        ("--loss", "frobenius"),
        ("mu", "hals"),
        frobenius_peer(non_negative_parafac_hals),
    ),
    "PARAFAC": (("--model", "parafac"), ("als",), frobenius_peer(parafac)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", help="a file that polyad reads")
    parser.add_argument("--rank", type=int, required=True)
    parser.add_argument("--peer-cells", type=int, default=10**6)
    parser.add_argument("--polyad", type=Path, default=POLYAD)
    args = parser.parse_args()
    print("| Objective | Over the best plain solver | Over the peer |\n|---|---|---|")
    least = math.inf
    with tempfile.TemporaryDirectory() as folder:
        path = write_input(args.input, Path(folder), args.polyad)
        tensor = Tensor.read(path)

        def median_fit(*options: str) -> dict[str, Any]:
            fit = (args.polyad, "fit", path, "--rank", args.rank, "--device", "cpu", "--json")
            runs = [launch((*fit, *options, "--seed", seed), os.cpu_count() or 1) for seed in SEEDS]
            fits = sorted((json.loads(run.output) for run in runs), key=lambda fit: fit["gain"])
            return dict(fits[len(fits) // 2])

        for name, (options, solvers, peer) in OBJECTIVES.items():
            if name != "PARAFAC" and tensor.values.min() < 0:
                continue
            ours = median_fit(*options)
            gains = [max(median_fit(*options, "--solver", solver)["gain"] for solver in solvers)]
            if math.prod(tensor.shape) <= args.peer_cells:
                array = np.zeros(tensor.shape)
                array[tuple(tensor.indices)] = tensor.values
                loss = median(peer(array, args.rank, seed) for seed in SEEDS)
                gains.append(ours["loss"] + ours["gain"] - loss)
            ratios = [ours["gain"] / gain for gain in gains]
            print(f"| {name} | {' | '.join(f'{ratio:.3f}' for ratio in ratios)} |", flush=True)
            least = min(least, *ratios)
    if least < 0.99:
        sys.exit("the default solver is more than 1% behind")


if __name__ == "__main__":
    main()
