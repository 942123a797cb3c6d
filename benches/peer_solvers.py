"""Runs one peer once, in a process of its own, from a given start. `peers.py` calls it.

Each peer is imported inside its function, so that no process pays for another's memory.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from workloads import Floats, Model, Tensor

# Does the peer's own preparation, and gives a function that runs so many iterations.
Solver = Callable[[Tensor, list[Floats], str], Callable[[int], list[Floats]]]


def scikit_learn(tensor: Tensor, start: list[Floats], method: str) -> Callable[[int], list[Floats]]:
    from scipy.sparse import csr_array
    from sklearn.decomposition import non_negative_factorization

    matrix = csr_array((tensor.values.astype(np.float32), tuple(tensor.indices.astype(np.int32))))

    def run(iterations: int) -> list[Floats]:
        w, h, _ = non_negative_factorization(
            matrix,
            W=start[0].astype(np.float32),
            H=np.ascontiguousarray(start[1].T, np.float32),
            n_components=start[0].shape[1],
            init="custom",
            solver="cd" if method == "hals" else "mu",
            beta_loss="kullback-leibler" if method == "kl" else "frobenius",
            max_iter=iterations,
            tol=0,
        )
        return [w, h.T]

    return run


def pyttb(tensor: Tensor, start: list[Floats], method: str) -> Callable[[int], list[Floats]]:
    import pyttb as ttb

    sparse = ttb.sptensor(tensor.indices.T, tensor.values[:, None], tensor.shape)

    def run(iterations: int) -> list[Floats]:
        rank = start[0].shape[1]
        shared: dict[str, Any] = {
            "init": ttb.ktensor(start),
            "maxiters": iterations,
            "stoptol": 0,
            "printitn": 0,
        }
        if method == "kl":
            # One inner step, and no nudge for small cells, is the plain multiplicative update.
            model = ttb.cp_apr(sparse, rank, maxinneriters=1, kappa=0, epsDivZero=1e-100, **shared)
        else:
            model = ttb.cp_als(sparse, rank, **shared)
        first, *others = model[0].factor_matrices
        return [first * model[0].weights, *others]

    return run


def genten(tensor: Tensor, start: list[Floats], method: str) -> Callable[[int], list[Floats]]:
    import pygenten

    sparse = pygenten.Sptensor(tensor.shape, np.ascontiguousarray(tensor.indices.T), tensor.values)
    kernel = {"perm": pygenten.MttkrpPerm, "duplicated": pygenten.MttkrpDuplicated}[method]

    def run(iterations: int) -> list[Floats]:
        init = pygenten.Ktensor(np.ones(start[0].shape[1]), start)
        options = {"maxiters": iterations, "tol": 0.0, "printitn": 0, "mttkrp_method": kernel}
        model = pygenten.cp_als(sparse, init=init, rank=start[0].shape[1], **options)[0]
        first, *others = (np.array(factor) for factor in model.factor_matrices)
        return [first * np.array(model.weights), *others]

    return run


def tensorly(tensor: Tensor, start: list[Floats], method: str) -> Callable[[int], list[Floats]]:
    from tensorly.cp_tensor import CPTensor
    from tensorly.decomposition import non_negative_parafac, parafac

    dense = np.zeros(tensor.shape, np.float32)
    dense[tuple(tensor.indices)] = tensor.values

    def run(iterations: int) -> list[Floats]:
        rank, solve = start[0].shape[1], parafac if method == "als" else non_negative_parafac
        init = CPTensor((np.ones(rank, np.float32), [part.astype(np.float32) for part in start]))
        weights, (first, *others) = solve(dense, rank, n_iter_max=iterations, init=init, tol=0)
        return [first * weights, *others]

    return run


def pytorch(tensor: Tensor, start: list[Floats], method: str) -> Callable[[int], list[Floats]]:
    """Multiplicative updates. MTTKRP is two sparse products, over the fibers and then the rows."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    indices = torch.from_numpy(tensor.indices).to(device)
    values = torch.from_numpy(tensor.values).float().to(device)

    def csr(rows: torch.Tensor, columns: torch.Tensor, cells: torch.Tensor) -> torch.Tensor:
        return torch.sparse_coo_tensor(torch.stack([rows, columns]), cells).to_sparse_csr()

    def plan(mode: int) -> Callable[[list[torch.Tensor]], torch.Tensor]:
        *middle, last = (other for other in range(len(start)) if other != mode)
        if not middle:
            matrix = csr(indices[mode], indices[last], values)
            return lambda factors: matrix @ factors[last]
        fibers, fiber_of = torch.unique(indices[[mode, *middle]], dim=1, return_inverse=True)
        along = csr(fiber_of, indices[last], values)
        numbers = torch.arange(fibers.shape[1], device=device)
        across = csr(fibers[0], numbers, torch.ones(len(numbers), device=device))

        def mttkrp(factors: list[torch.Tensor]) -> torch.Tensor:
            sums = along @ factors[last]
            for other, rows in zip(middle, fibers[1:], strict=True):
                sums *= factors[other][rows]
            return across @ sums

        return mttkrp

    plans = [plan(mode) for mode in range(len(start))]

    def run(iterations: int) -> list[Floats]:
        factors = [torch.from_numpy(factor).float().to(device) for factor in start]
        grams = [factor.T @ factor for factor in factors]
        for _ in range(iterations):
            for mode, mttkrp in enumerate(plans):
                system = torch.stack(grams[:mode] + grams[mode + 1 :]).prod(dim=0)
                factors[mode] *= mttkrp(factors) / (factors[mode] @ system).clamp_min(1e-30)
                grams[mode] = factors[mode].T @ factors[mode]
        return [factor.cpu().numpy() for factor in factors]

    return run


SOLVERS: dict[str, Solver] = {
    "scikit-learn": scikit_learn,
    "pyttb": pyttb,
    "GenTen": genten,
    "TensorLy": tensorly,
    "PyTorch": pytorch,
}


def main() -> None:
    """Run once for each count of iterations, print each run's seconds, and save the last model."""
    peer, method, data, start, output, *counts = sys.argv[1:]
    run = SOLVERS[peer](Tensor.read(Path(data)), Model.load(Path(start)).factors, method)
    for iterations in counts:
        began = time.perf_counter()
        factors = run(int(iterations))
        print(f"seconds: {time.perf_counter() - began}", flush=True)
    arrays = {f"factor.{mode}": np.ascontiguousarray(part) for mode, part in enumerate(factors)}
    save_file({"weights": np.ones(factors[0].shape[1]), **arrays}, output)


if __name__ == "__main__":
    main()
