"""Count the instructions that an iteration executes on 64-bit Arm, under QEMU.

Emulated seconds say nothing about a real CPU, but counts show whether a loop is vectorized. Two
fits of different lengths are subtracted, which leaves out reading and preparing. It needs Debian's
qemu-user and gcc-aarch64-linux-gnu, and a release build for aarch64-unknown-linux-gnu.
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

ROOT = Path(__file__).parent.parent
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "neoverse-n1"]
# HALS opens with multiplicative updates, which the short fit must cover.
SHORT, LONG = 16, 24
METHODS = {
    "kl": ["--solver", "mu"],
    "mu": ["--loss", "frobenius", "--solver", "mu"],
    "hals": ["--solver", "hals"],
    "als": ["--model", "parafac", "--solver", "als"],
}
# Each step is known by the names of its functions. faer's products belong to the row update.
STEPS = {"sparse pass": "cpu::sparse", "row update": "cpu::dense|cpu::hals|faer|gemm"}


def disassemble(program: Path) -> dict[int, tuple[str, str]]:
    """Give each instruction's step, and whether it is `vector` or `scalar` arithmetic on floats."""
    command = ["aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", str(program)]
    instructions, step = {}, "rest"
    for line in subprocess.check_output(command, text=True).splitlines():
        if line.endswith(">:"):
            step = next((step for step, names in STEPS.items() if re.search(names, line)), "rest")
        elif match := re.match(r" +(\w+):\t(\S+)\s*(.*)", line):
            address, name, operands = match.groups()
            kind = "other"
            if name.startswith("f") and name != "fmov":
                kind = "vector" if operands.startswith("v") else "scalar"
            instructions[int(address, 16)] = (step, kind)
    return instructions


def execute(plugin: Path, command: list[str]) -> tuple[int, Counter[int]]:
    """Run a fit, and give its number of entries and how often each instruction ran."""
    done = subprocess.run([*QEMU, "-plugin", plugin, *command], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(re.sub(r"(?m)^block .*\n", "", done.stderr))
    runs: Counter[int] = Counter()
    for block in re.findall(r"(?m)^block (\S+) (\S+) (\S+)$", done.stderr):
        offset, length, count = map(int, block)
        runs.update(dict.fromkeys(range(offset, offset + 4 * length, 4), count))
    return json.loads(done.stdout)["nonzeros"], runs


def cell(counts: Counter[tuple[str, str]], steps: list[str], divisor: int) -> str:
    vector, scalar, other = (
        sum(counts[step, kind] for step in steps) for kind in ("vector", "scalar", "other")
    )
    share = vector / max(vector + scalar, 1)
    return f"{(vector + scalar + other) / divisor:,.0f} ({share:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    built = ROOT / "target/aarch64-unknown-linux-gnu/release/polyad"
    parser.add_argument("--program", type=Path, default=built)
    parser.add_argument("--input", type=Path, default=ROOT / "datasets/english-svo.tsv.gz")
    parser.add_argument("--rank", nargs="+", default=["32", "128"])
    parser.add_argument("--method", nargs="+", choices=METHODS, default=["kl", "hals"])
    parser.add_argument("--precision", nargs="+", default=["f32", "mixed"])
    args = parser.parse_args()

    instructions, steps = disassemble(args.program), [*STEPS, "rest"]
    print("Instructions per entry and iteration (and the vector share of arithmetic on floats)")
    print("rank", "method", "precision", *steps, "all", sep="\t")
    with tempfile.TemporaryDirectory() as folder:
        plugin, source = Path(folder, "plugin.so"), Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", plugin, source], check=True)
        for rank, method, precision in product(args.rank, args.method, args.precision):
            fit = [str(args.program), "fit", str(args.input), "--json", *METHODS[method]]
            fit += ["--rank", rank, "--precision", precision, "--tolerance", "0"]
            fit += ["--device", "cpu", "--threads", "1", "--iterations"]
            entries, runs = execute(plugin, [*fit, str(LONG)])
            runs.subtract(execute(plugin, [*fit, str(SHORT)])[1])
            counts: Counter[tuple[str, str]] = Counter()
            for offset, count in runs.items():
                # An offset outside the program is in the C library.
                counts[instructions.get(offset, ("rest", "other"))] += count
            groups = [[step] for step in steps] + [steps]
            cells = (cell(counts, group, entries * (LONG - SHORT)) for group in groups)
            print(rank, method, precision, *cells, sep="\t", flush=True)


if __name__ == "__main__":
    main()
