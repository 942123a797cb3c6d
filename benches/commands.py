"""Time every command, and its Python call, on generated inputs of several sizes.

The inputs are unlike the other workloads: a milder skew with topics in it, long labels that are not
ASCII, and many files. The polyad package must be installed.
"""

import argparse
import os
import shlex
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import polyad
from timing import POLYAD, launch

FILES = 100
TOPICS = 40


def label(mode: str, row: int) -> str:
    return f"überlänge{mode}wort{row}"


def write_inputs(draws: int) -> None:
    """Write triples as tables, as a parse and as text, and a table of order 5."""
    random = np.random.default_rng(1)
    topics = random.integers(TOPICS, size=draws)

    def column(mode: str, rows: float) -> list[str]:
        own = np.where(random.random(draws) < 0.7, topics, random.integers(TOPICS, size=draws))
        drawn = (random.random(draws) ** 3 * rows / TOPICS).astype(int) * TOPICS + own
        labels = np.array([label(mode, row) for row in range(drawn.max() + 1)], dtype=object)
        return list(labels[drawn])

    root = draws**0.5
    shape = [("v", 1.5 * root), ("n", 20 * root), ("n", 14 * root), ("p", 80), ("q", 3 * root)]
    rows = list(zip(*(column(*mode) for mode in shape), strict=True))
    Path("wide.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    Path("tuples.tsv").write_text("".join("\t".join(row[:3]) + "\n" for row in rows))
    Path("test.tsv").write_text("".join("\t".join(row[:3]) + "\n" for row in rows[::200]))
    for folder in ("tables", "parse", "text"):
        Path(folder).mkdir()
    for part in range(FILES):
        own = rows[part::FILES]
        table = "".join(f"{v}\t{s}\t{o}\n" for v, s, o, _, _ in own)
        Path(f"tables/{part}.tsv").write_text(f"verb\tsubject\tobject\n{table}")
        Path(f"text/{part}.txt").write_text("".join(" ".join(row) + ".\n" for row in own))
        parse = (
            f"1\t_\t{s}\tNOUN\t_\t_\t2\tnsubj\t_\t_\n2\t_\t{v}\tVERB\t_\t_\t0\troot\t_\t_\n"
            f"3\t_\t{o}\tNOUN\t_\t_\t2\tobj\t_\t_\n\n"
            for v, s, o, _, _ in own
        )
        Path(f"parse/{part}.conllu").write_text("".join(parse))


def jobs() -> list[tuple[str, Callable[[], object] | None]]:
    """Each command, with the Python that does the same. TABLES stands for the hundred files."""
    tables, verb, noun = sorted(Path("tables").iterdir()), label("v", 1), label("n", 1)

    tuples = [line.split("\t") for line in Path("tuples.tsv").read_text().splitlines()]

    def fit(data: object = tables, **options: object) -> Callable[[], object]:
        return lambda: polyad.fit(data, iterations=20, **options).save("python")  # type: ignore[arg-type]

    def model() -> polyad.Model:
        return polyad.load("model")

    def nouns() -> polyad.Vectors:
        return polyad.Vectors("pairs.tsv", 1, "pmi")

    run = "--iterations 20 -o"
    return [
        ("stats TABLES", lambda: polyad.tensor(tables)),
        ("stats wide.csv", lambda: polyad.tensor("wide.csv")),
        (
            "convert TABLES --select verb,object -o pairs.tsv",
            lambda: polyad.tensor(tables).select(0, 2).write("python.tsv"),
        ),
        (
            "convert TABLES --weight log-pmi -o weighted.polyad",
            lambda: polyad.tensor(tables).weighted("log-pmi").write("python.polyad"),
        ),
        ("count parse -o svo.tsv", lambda: polyad.count("parse").write("python.tsv")),
        (
            "count text --context window -o window.tsv",
            lambda: polyad.count("text", "window").write("python.tsv"),
        ),
        (
            "count parse --context interleaved --keep 2000,20000,2000 -o matrices",
            lambda: polyad.count("parse", "interleaved", keep=[2000, 20000, 2000]),
        ),
        (f"fit TABLES -r 75 {run} model", fit(rank=75)),
        (f"fit TABLES -r 75 --solver gibbs {run} other", fit(rank=75, solver="gibbs")),
        (f"fit TABLES -r 75 --loss frobenius {run} other", fit(rank=75, loss="frobenius")),
        (
            f"fit wide.csv -r 11 --model parafac {run} wide",
            fit("wide.csv", rank=11, model="parafac"),
        ),
        (f"fit TABLES -r 12 --model tucker {run} tucker", fit(rank=12, model="tucker")),
        (f"fit pairs.tsv -r 75 --model svd {run} svd", fit("pairs.tsv", rank=75, model="svd")),
        (
            "tune TABLES -r 10,40 --smoothing 0.1 --iterations 20 -o tuned",
            lambda: polyad.tune(tables, [10, 40], smoothing=0.1, iterations=20),
        ),
        ("show model", lambda: model().frames()),
        ("report model -o report.html", lambda: model().report("python.html")),
        ("export model --to word2vec --mode 2 -o vectors", None),
        ("compare model other", lambda: model().compare(polyad.load("other"))),
        ("transform model TABLES --mode 2 -o rows.tsv", lambda: model().transform(tables, 1)),
        ("score model tuples.tsv -o scores.tsv", lambda: model().score(tuples)),
        (f"complete model {verb} {noun} _", lambda: model().complete(verb, noun, None)),
        (f"similar model {noun}", lambda: model().similar(noun)),
        (f"similar pairs.tsv {noun} --weight pmi", lambda: nouns().similar(noun)),
        ("similar model --mode 2 --all -o near.tsv", None),
        ("similar pairs.tsv --mode 2 --weight pmi --all -o near.tsv", None),
        (
            "cluster pairs.tsv --mode 2 --weight pmi -k 40 -o clusters.tsv",
            lambda: nouns().cluster(40),
        ),
        ("mwe pairs.tsv --noun-clusters clusters.tsv -o found.tsv", None),
        ("senses matrices --iterations 20 -o senses.tsv", None),
        ("eval ranking model test.tsv", lambda: polyad.eval.ranking(model(), "test.tsv")),
        (
            "eval pseudo TABLES -r 11 --folds 2 --ensemble 2 --iterations 20",
            lambda: polyad.eval.pseudo(tables, 11, folds=2, ensemble=2, iterations=20),
        ),
        ("verify pairs.tsv -r 11", None),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, nargs="+", default=[30_000, 3_000_000])
    parser.add_argument("--polyad", type=Path, default=POLYAD)
    args, threads = parser.parse_args(), os.cpu_count() or 1
    binary = args.polyad.resolve()
    cells: dict[str, list[str]] = {}
    for draws in args.draws:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            write_inputs(draws)
            tables = shlex.join(map(str, sorted(Path("tables").iterdir())))
            for command, call in jobs():
                run = launch([binary, *shlex.split(command.replace("TABLES", tables))], threads)
                began = time.perf_counter()
                in_python = f"{time.perf_counter() - began:.3f}" if call and [call()] else ""
                name = command.partition(" -o ")[0].replace(label("v", 1), "V")
                own = cells.setdefault(name.replace(label("n", 1), "N"), [])
                own += [f"{run.seconds:.3f}", in_python, f"{run.megabytes:,.0f}"]
    header = [f"{draws:,} rows, s | Python, s | Peak, MB" for draws in args.draws]
    print(f"| Command | {' | '.join(header)} |\n|---|" + "---|" * 3 * len(args.draws))
    for name, own in cells.items():
        print(f"| `{name}` | {' | '.join(own)} |")


if __name__ == "__main__":
    main()
