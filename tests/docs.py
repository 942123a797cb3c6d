"""Runs the commands and the Python that the manual shows, and the Rust examples."""

import gzip
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.resolve()
POLYAD = Path(os.environ.get("POLYAD", ROOT / "target/debug/polyad")).resolve()
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:polyad|cargo run --release --) (.*)", re.MULTILINE)
FILES = {
    "stop.txt": "the\n",
    "triples.tsv": "pass\tCongress\tlaw\ntake\tman\tstep\nshake\twoman\thead\n",
    "ratings.csv": "verb,object,rating\npass,law,7\ntake,place,6\npass,whale,1\n",
    "word-pairs.csv": "word1,word2,similarity\nman,woman,8\nlaw,bill,7\nwhale,tax,1\n",
    "domains.txt": "man person\nwoman person\nchild person\nlaw politics\nbill politics\n",
    "classes.tsv": "word\tclass\nman\tperson\nwoman\tperson\nlaw\ttext\nbill\ttext\n",
    "idioms.txt": "take place\nshake one's head\n",
    "norms.tsv": "man\twoman\t9\nman\tchild\t1\nlaw\tbill\t9\nlaw\tplan\t1\n",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The files that the manual takes for granted. The corpora spell out the shipped triples."""
    folder = tmp_path_factory.mktemp("inputs")
    with gzip.open(ROOT / "datasets/english-svo.tsv.gz", "rt") as table:
        rows = [line.split("\t") for line in table][1:]
    triples = [row[:3] for row in rows for _ in range(int(row[3]))]
    random.Random(0).shuffle(triples)
    parse, text = [], []
    for at, (verb, subject, object_) in enumerate(triples):
        words = [
            (subject, "NOUN", 2, "nsubj"),
            (verb, "VERB", 0, "root"),
            (object_, "NOUN", 2, "obj"),
        ]
        parse += ["# newpar\n"] * (at % 4 == 0)
        for place, (word, tag, head, relation) in enumerate(words, 1):
            parse.append(f"{place}\t{word}\t{word}\t{tag}\t_\t_\t{head}\t{relation}\t_\t_\n")
        parse.append("\n")
        text.append(f"The {subject} {verb} the {object_}." + (" " if at % 4 else "\n\n"))
    (folder / "books").mkdir()
    corpora = {"corpus.conllu": "".join(parse), "books/a.txt": "".join(text)}
    for name, content in (FILES | corpora).items():
        (folder / name).write_text(content)
    (folder / "part-1.tns.gz").write_bytes(gzip.compress(b"1 1 1 2.0\n2 3 1 0.5\n"))
    (folder / "datasets").symlink_to(ROOT / "datasets")
    fit = [POLYAD, "fit", "datasets/english-svo.tsv.gz", "--rank", "4", "-o", "svo.safetensors"]
    subprocess.run(fit, cwd=folder, check=True)
    return folder


def run(command, folder):
    path = f"{POLYAD.parent}{os.pathsep}{os.environ['PATH']}"
    settings = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}
    done = subprocess.run(command, capture_output=True, **settings)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_lead_somewhere(page, inputs, tmp_path):
    text = page.read_text()
    shutil.copytree(inputs, tmp_path, symlinks=True, dirs_exist_ok=True)
    blocks = BLOCK.findall(text)
    for line in COMMAND.findall("".join(code for kind, code in blocks if kind == "sh")):
        run(["bash", "-c", f"polyad {line}"], tmp_path)
    run(
        [sys.executable, "-c", "".join(code for kind, code in blocks if kind == "python")], tmp_path
    )

    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", name).replace(" ", "-") for name in headings]


@pytest.mark.parametrize(
    ("example", "arguments", "expected"),
    [("frames", [], "legislation"), ("similar_words", ["corpus.conllu", "man"], "people")],
)
def test_an_example_runs(example, arguments, expected, inputs):
    assert expected in run([POLYAD.parent / "examples" / example, *arguments], inputs)
