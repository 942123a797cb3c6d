"""Time polyad's SVD or Tucker beside its peers, and check the answers.

A matrix gets an SVD: each peer runs with its cheapest setting that brings every singular value
within 1e-4 of the truth. A tensor gets a Tucker model: each peer runs until it has converged.
Times leave out reading. Exits with 1 if polyad misses that accuracy, or a peer's fit by 1%.
"""

import argparse
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyttb
import tensorly.decomposition
from safetensors.numpy import load_file
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds
from sklearn.decomposition import TruncatedSVD

from timing import POLYAD, launch, pair
from workloads import ZIPF, Floats, Tensor, write_input

ACCURACY = 1e-4


def timed(work: Callable[[], Floats]) -> tuple[Floats, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def svd_peers(matrix: Any, rank: int) -> Iterator[tuple[str, dict[str, Callable[[], Floats]]]]:
    """Yield each peer's settings, cheapest first."""

    def scipy(**options: Any) -> Floats:
        return np.sort(svds(matrix, rank, random_state=0, **options)[1])[::-1]

    def scikit_learn(**options: Any) -> Floats:
        model = TruncatedSVD(rank, random_state=0, **options).fit(matrix)
        return np.asarray(model.singular_values_)

    yield "svds", {f"tol {tol}": partial(scipy, tol=tol) for tol in (0.1, 0.01, 0)}
    yield (
        "TruncatedSVD",
        {
            f"n_iter {steps}, n_oversamples {more}": partial(
                scikit_learn, n_iter=steps, n_oversamples=more
            )
            for steps, more in ((5, 10), (5, rank), (8, rank), (16, rank))
        },
    )


def compare_svd(tensor: Tensor, rank: int, ours: Floats, seconds: float) -> bool:
    matrix = csr_array((tensor.values, tuple(tensor.indices.astype(np.int32))))
    truth = np.sort(svds(matrix, rank, random_state=0, return_singular_vectors=False))[::-1]
    our_error = np.abs(ours / truth - 1).max()
    for peer, settings in svd_peers(matrix.astype(np.float32), rank):
        for setting, run in settings.items():
            values, theirs = timed(run)
            error = np.abs(values / truth - 1).max()
            row(f"{peer}, {setting}", theirs, seconds, f"error {error:.0e} / {our_error:.0e}")
            if error <= ACCURACY:
                break
    return bool(our_error <= ACCURACY)


def compare_tucker(tensor: Tensor, rank: int, core: Floats, seconds: float) -> bool:
    ranks, squares = [rank] * len(tensor.shape), float(tensor.values @ tensor.values)
    # pyttb's annotations allow only dense tensors, although its solver takes sparse ones.
    sparse: Any = pyttb.sptensor(tensor.indices.T, tensor.values[:, None], tensor.shape)

    def fit(core: Floats) -> float:
        return 1 - float(np.sqrt(max(1 - np.square(core, dtype=float).sum() / squares, 0)))

    peers: dict[str, Callable[[], Floats]] = {
        "pyttb": lambda: pyttb.tucker_als(sparse, ranks, stoptol=1e-6, printitn=0)[0].core.double(),
        "TensorLy": lambda: tensorly.decomposition.tucker(sparse.full().data, ranks, tol=1e-6)[0],
    }
    # A peer that needs more than there is must fail, not bring the machine down.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 9 // 10
    resource.setrlimit(resource.RLIMIT_AS, (memory, resource.RLIM_INFINITY))
    agrees = True
    for peer, run in peers.items():
        try:
            their_core, theirs = timed(run)
        except MemoryError:
            print(
                f"| {peer} | out of memory / {seconds:.3g} | | fit - / {fit(core):.5f} |",
                flush=True,
            )
            continue
        row(peer, theirs, seconds, f"fit {fit(their_core):.5f} / {fit(core):.5f}")
        agrees &= fit(core) >= 0.99 * fit(their_core)
    return agrees


def row(peer: str, theirs: float, ours: float, answer: str) -> None:
    print(f"| {peer} | {pair(theirs, ours)} | {theirs / ours:.1f} × | {answer} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", help=f"a file that polyad reads, or one of: {', '.join(ZIPF)}")
    parser.add_argument("--rank", type=int, required=True)
    parser.add_argument("--polyad", type=Path, default=POLYAD)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data, model = write_input(args.input, Path(folder), args.polyad), Path(folder) / "model"
        tensor = Tensor.read(data)
        kind = "svd" if len(tensor.shape) == 2 else "tucker"
        options = ("--model", kind, "--rank", args.rank, "--device", args.device, "-o", model)
        process = launch((args.polyad, "fit", data, "--json", *options), os.cpu_count() or 1)
        arrays, times = load_file(model), json.loads(process.output)["seconds"]
    print("| Peer | Seconds, peer / polyad | Ratio | Answer |\n|---|---|---|---|")
    compare, answer = (compare_svd, "weights") if kind == "svd" else (compare_tucker, "core")
    if not compare(tensor, args.rank, arrays[answer], times["prepare"] + times["solve"]):
        sys.exit("polyad's answer is not good enough")


if __name__ == "__main__":
    main()
