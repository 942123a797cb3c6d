"""Time polyad beside its peers, on the same input, rank and threads, and check their answers.

Every run is a process of its own, and each figure is the best of `--repeats` alternating runs.
All but SPLATT begin at the same model. pyttb and GenTen work in f64 only; the rest use f32.
Exits with 1 if a peer's model differs from polyad's after the same iterations of the same method.
"""

import argparse
import importlib.util
import json
import math
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from timing import POLYAD, Process, launch, pair
from workloads import ZIPF, Model, Tensor, write_input

HERE = Path(__file__).parent
OPTIONS = {
    "als": ["--model", "parafac"],
    "hals": ["--loss", "frobenius"],
    "mu": ["--loss", "frobenius"],
    "kl": ["--loss", "kl"],
}
# The most that two models may differ by, as a share of their size over all cells.
AGREEMENT = 1e-2
COLUMNS = (
    "Workload | Rank | Method | Peer | Iteration, ms | Ratio | To equal loss, s | Process, s "
    "| Peak, MB | Difference"
)


@dataclass
class Result:
    """One program's run of a case. Times are in seconds."""

    iteration: float
    solve: float
    process: Process
    load: float = 0.0
    mttkrp: float = 0.0


@dataclass
class Case:
    args: argparse.Namespace
    data: Path
    rank: int
    method: str

    def launch(self, *command: object, blas_threads: int | None = None) -> Process:
        return launch(command, self.args.threads, blas_threads)

    def path(self, name: str) -> Path:
        return self.data.with_name(f"{name}.safetensors")

    def polyad(self, command: str, *options: object) -> tuple[Any, Process]:
        shared = ["--rank", self.rank, "--device", self.args.device, "--threads", self.args.threads]
        process = self.launch(self.args.polyad, command, self.data, "--json", *shared, *options)
        return json.loads(process.output), process

    def fit(self, solver: str, iterations: int, name: str, *more: object) -> tuple[Any, Process]:
        limits = ["--iterations", iterations, "--tolerance", 0, "-o", self.path(name), *more]
        return self.polyad("fit", *OPTIONS[self.method], "--solver", solver, *limits)

    def ours(self) -> Result:
        solver, iterations = "mu" if self.method == "kl" else self.method, self.args.iterations
        timed = self.polyad("bench", "--method", self.method, "--precision", "f32")[0]["results"][0]
        # Saving sorts the components, and HALS depends on their order, so begin at the saved start.
        report, process = self.fit(solver, iterations, "ours", "--init", self.path("start"))
        seconds, mttkrp = report["seconds"], timed["kernels"][0]["seconds"]
        load = seconds["read"] + seconds["prepare"]
        return Result(timed["iteration"], seconds["solve"], process, load, mttkrp)

    def seconds_to(self, loss: float) -> float:
        """Return how long `--solver auto` takes to reach a loss, from the same start."""
        history = self.fit("auto", 4 * self.args.iterations, "auto")[0]["history"]
        reached = [done + 1 for done, ours in enumerate(history) if ours <= loss * (1 + 1e-7)]
        if not reached:
            return float("inf")
        runs = (self.fit("auto", reached[0], "auto")[0] for _ in range(self.args.repeats))
        return float(min(run["seconds"]["solve"] for run in runs))

    def python(self, peer: str, variant: str) -> Result:
        """Leave a peer's warm-up and one-time work out of its iteration, with runs of one."""
        iterations, threads = self.args.iterations, 1 if peer == "GenTen" else None
        files = (self.data, self.path("start"), self.path("theirs"))
        command = (sys.executable, HERE / "peer_solvers.py", peer, variant, *files)
        timed = self.launch(*command, 1, 1, iterations, blas_threads=threads)
        _, first, solve = map(float, re.findall(r"seconds: (\S+)", timed.output))
        process = self.launch(*command, iterations, blas_threads=threads)
        return Result((solve - first) / (iterations - 1), solve, process)

    def splatt(self, *options: str) -> Result:
        iterations, threads = self.args.iterations, self.args.threads
        command = (self.args.splatt, "cpd", self.data, "-r", self.rank, "-i", iterations)
        settings = ("--tol", 0, "-t", threads, "--seed", 1, "--nowrite", "-v", *options)
        process = self.launch(*command, *settings, blas_threads=1)
        timers = re.findall(r"^ +(TOTAL|CPD|MTTKRP) +([\d.]+)s", process.output, re.MULTILINE)
        total, solve, mttkrp = (float(dict(timers)[name]) for name in ("TOTAL", "CPD", "MTTKRP"))
        return Result(solve / iterations, solve, process, total - solve, mttkrp / iterations)

    def peers(self, tensor: Tensor) -> Iterator[tuple[str, list[Callable[[], Result]]]]:
        """Yield each peer that can run this case, with the settings that it may be best with."""
        is_matrix, is_small = len(tensor.shape) == 2, len(tensor.values) <= 1_000_000
        method = self.method

        def python(peer: str) -> list[Callable[[], Result]]:
            return [partial(self.python, peer, method)]

        if is_matrix and method != "als":
            yield "scikit-learn", python("scikit-learn")
        if not is_matrix and method == "als":
            if self.args.splatt:
                yield "SPLATT", [partial(self.splatt, "--csf", csf) for csf in ("all", "two")]
            kernels = ("perm", "duplicated")
            yield "GenTen", [partial(self.python, "GenTen", kernel) for kernel in kernels]
        if not is_matrix and is_small and method in ("als", "kl"):
            yield "pyttb", python("pyttb")
        if math.prod(tensor.shape) <= 1e8 and method in ("als", "mu"):
            yield "TensorLy", python("TensorLy")
        if method == "mu" and ("PyTorch" in (self.args.peers or ()) or has_cuda()):
            yield "PyTorch", python("PyTorch")


def has_cuda() -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    return bool(importlib.import_module("torch").cuda.is_available())


def best(results: list[Result]) -> Result:
    process = min((result.process for result in results), key=lambda process: process.seconds)
    names = ("iteration", "solve", "load", "mttkrp")
    least = {name: min(getattr(result, name) for result in results) for name in names}
    return Result(process=process, **least)


def compare(case: Case, tensor: Tensor, peer: str, settings: list[Callable[[], Result]]) -> bool:
    """Print a peer's row, and say whether its answer agrees with ours."""
    case.fit("auto", 0, "start")
    rounds = [(case.ours(), [run() for run in settings]) for _ in range(case.args.repeats)]
    ours = best([ours for ours, _ in rounds])
    theirs = best([result for _, results in rounds for result in results])

    def row(what: str, times: tuple[float, float], *rest: str) -> None:
        timing = (pair(*times, 1e3), f"{times[0] / times[1]:.1f} ×")
        cells = (case.data.stem, str(case.rank), what, peer, *timing, *rest, *[""] * 4)
        print("|", " | ".join(cells[:10]), "|", flush=True)

    difference = 0.0
    if peer == "SPLATT":
        # It has its own start, and prints 1 − ‖X − M‖ / ‖X‖.
        fit = float(re.findall(r"Final fit: ([\d.]+)", theirs.process.output)[0])
        loss = float(tensor.values @ tensor.values) * (1 - fit) ** 2 / 2
    else:
        model = Model.load(case.path("theirs"))
        loss = model.loss(tensor, case.method == "kl")
        difference = Model.load(case.path("ours")).distance(model)
    row(
        case.method,
        (theirs.iteration, ours.iteration),
        pair(theirs.solve, case.seconds_to(loss)),
        pair(theirs.process.seconds, ours.process.seconds),
        pair(theirs.process.megabytes, ours.process.megabytes),
        "" if peer == "SPLATT" else f"{difference:.0e}",
    )
    if peer == "SPLATT":
        row("MTTKRP alone", (theirs.mttkrp, ours.mttkrp))
        row("read and prepare", (theirs.load, ours.load))
    return difference <= AGREEMENT


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("inputs", nargs="+", help=f"files that polyad reads, or workloads: {', '.join(ZIPF)}")
    add("--polyad", type=Path, default=POLYAD)
    add("--splatt", type=Path, help="its binary, built for f32 and 32-bit indices")
    add("--device", default="cpu")
    add("--threads", type=int, default=os.cpu_count())
    add("--ranks", type=int, nargs="+", default=[32, 128])
    add("--methods", nargs="+", choices=OPTIONS, default=list(OPTIONS))
    add("--peers", nargs="+", help="only these; naming PyTorch runs it without CUDA too")
    add("--iterations", type=int, default=10, help="2 or more")
    add("--repeats", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    args, agreed = parse_args(), True
    print(f"Pairs are peer / polyad, on {args.device} with {args.threads} threads.\n")
    print(f"| {COLUMNS} |\n{'|---' * 10}|")
    for name in args.inputs:
        with tempfile.TemporaryDirectory() as folder:
            data = write_input(name, Path(folder), args.polyad)
            tensor = Tensor.read(data)
            for method in args.methods:
                for case in (Case(args, data, rank, method) for rank in args.ranks):
                    for peer, settings in case.peers(tensor):
                        if args.peers is None or peer in args.peers:
                            agreed &= compare(case, tensor, peer, settings)
    if not agreed:
        sys.exit(f"a peer's model differs from polyad's by more than {AGREEMENT}")


if __name__ == "__main__":
    main()
