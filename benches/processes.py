"""Time one fit in one process and in several, each with one thread. Needs the mpi feature."""

import argparse
import json
import tempfile
from pathlib import Path

from timing import POLYAD, launch
from workloads import write_input

METHODS = {"kl": (), "hals": ("--solver", "hals"), "als": ("--model", "parafac")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?", default="zipf-8m")
    parser.add_argument("--rank", type=int, default=32)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--polyad", type=Path, default=POLYAD)
    args = parser.parse_args()
    print(
        "| Method | Solve, s: one / several | Ratio | Peak of each, MB | Share | Gains differ by |"
    )
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = write_input(args.input, Path(folder), args.polyad)
        for name, method in METHODS.items():
            fit = (args.polyad, "fit", path, *method, "-r", args.rank, "--threads", 1, "--json")
            fit += ("--iterations", 40, "--tolerance", 0, "--device", "cpu")
            launchers = [(), ("mpirun", "-n", args.processes)]
            runs = [[launch((*launcher, *fit), 1) for launcher in launchers] for _ in range(3)]
            (one, several), (alone, shared) = runs[0], (json.loads(run.output) for run in runs[0])
            slow, fast = (
                min(json.loads(run.output)["seconds"]["solve"] for run in own)
                for own in zip(*runs, strict=True)
            )
            print(
                f"| {name} | {slow:.2f} / {fast:.2f} | {slow / fast:.2f} × "
                f"| {one.megabytes:.0f} / {several.megabytes:.0f} "
                f"| {several.megabytes / one.megabytes:.0%} "
                f"| {abs(shared['gain'] / alone['gain'] - 1):.0e} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
