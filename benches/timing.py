"""Runs a program in a process of its own, and measures it."""

import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

POLYAD = Path(__file__).parent.parent / "target/release/polyad"
# A child's peak memory starts at its parent's, so a small process must be the parent.
LAUNCHER = """import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""


@dataclass
class Process:
    output: str
    seconds: float
    megabytes: float


def launch(command: Iterable[object], threads: int, blas_threads: int | None = None) -> Process:
    """Run a command, and exit if it fails."""
    words = list(map(str, command))
    settings = {"OMP_NUM_THREADS": str(threads)}
    settings["OPENBLAS_NUM_THREADS"] = str(blas_threads or threads)
    # Binding is for OpenMP programs. It would tie the others' BLAS threads to one core.
    if blas_threads is not None:
        settings |= {"OMP_PROC_BIND": "spread", "OMP_PLACES": "threads"}
    launcher = [sys.executable, "-S", "-c", LAUNCHER, *words]
    done = subprocess.run(launcher, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    output, _, usage = done.stdout.rstrip().rpartition("\n")
    seconds, peak = map(float, usage.split())
    return Process(output, seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def pair(theirs: float, ours: float, scale: float = 1) -> str:
    cells = (value * scale for value in (theirs, ours))
    return " / ".join(f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}" for cell in cells)
