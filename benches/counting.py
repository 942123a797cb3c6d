"""Time `polyad count --context window` beside a plain Python Counter loop, on Zipf text.

Both read the text and write the table. Exits with 1 if their counts differ.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from timing import POLYAD, launch, pair

WINDOW = 2


def write_text(path: Path, words: int) -> None:
    """Write lines of 20 words, drawn from 200,000."""
    import numpy as np

    random = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    lengths = 2 + np.log1p(np.arange(200_000)) * 0.6
    vocabulary = np.array(["".join(random.choice(letters, int(n))) for n in lengths], dtype=object)
    with path.open("w") as file:
        for first in range(0, words, 1_000_000):
            draws = random.random((min(words - first, 1_000_000) // 20, 20))
            lines = vocabulary[((len(vocabulary) + 1) ** draws - 1).astype(int)]
            file.writelines(" ".join(line) + "\n" for line in lines)


def count_in_python(text: Path, table: Path) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    with text.open() as lines:
        for words in (line.lower().split() for line in lines):
            for at, word in enumerate(words):
                for other in words[max(at - WINDOW, 0) : at] + words[at + 1 : at + 1 + WINDOW]:
                    counts[word, other] += 1
    with table.open("w") as file:
        file.writelines(f"{word}\t{other}\t{count}\n" for (word, other), count in counts.items())
    print(json.dumps({"nonzeros": len(counts), "total": counts.total()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[5, 50], help="of words")
    parser.add_argument("--polyad", type=Path, default=POLYAD)
    parser.add_argument("--peer", type=Path, nargs=2, help=argparse.SUPPRESS)
    args, threads = parser.parse_args(), os.cpu_count() or 1
    if args.peer:
        return count_in_python(*args.peer)
    print(
        "| Words | Entries | Seconds, Python / polyad | Ratio | Peak, MB |\n|---|---|---|---|---|"
    )
    for millions in args.millions:
        with tempfile.TemporaryDirectory() as folder:
            text, table = Path(folder) / "text", Path(folder) / "table.tsv"
            write_text(text, millions * 1_000_000)
            options = ("--context", "window", "--window", WINDOW, "--json", "-o", table)
            ours = launch((args.polyad, "count", text, *options), threads)
            theirs = launch((sys.executable, __file__, "--peer", text, table), threads)
        found, expected = json.loads(ours.output), json.loads(theirs.output)
        if any(found[name] != expected[name] for name in expected):
            sys.exit(f"polyad counted {found}, but Python {expected}")
        times = f"{pair(theirs.seconds, ours.seconds)} | {theirs.seconds / ours.seconds:.1f} ×"
        memory = pair(theirs.megabytes, ours.megabytes)
        print(f"| {millions} million | {found['nonzeros']:,} | {times} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
