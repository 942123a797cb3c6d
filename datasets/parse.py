"""Parse English corpora with spaCy, and print CoNLL-U with its documents and paragraphs marked."""

import argparse
import gzip
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import spacy
from spacy.tokens import Span

# For each of NLTK's corpora: its files, and what ends a paragraph in them.
BLANK_LINE = r"\n\s*\n"
CORPORA = {
    "inaugural": ("*.txt", BLANK_LINE),
    "state_union": ("*.txt", BLANK_LINE),
    "gutenberg": ("*.txt", BLANK_LINE),
    "abc": ("*.txt", BLANK_LINE),
    "brown": ("c???", r"\n\s*\n\t"),
    "reuters": ("t*/*", BLANK_LINE),
    "movie_reviews": ("*/*.txt", BLANK_LINE),
    "europarl_raw": ("english/*.en", r"\n"),
}
# A parser trained on modern English takes "hath" and "thou" for content words.
ARCHAIC = ("bible", "blake", "milton", "shakespeare")


def nltk_documents(corpora: Path, name: str) -> Iterator[Iterable[str]]:
    """Yield the paragraphs of each file of one corpus."""
    pattern, paragraph_end = CORPORA[name]
    for path in sorted((corpora / name).glob(pattern)):
        if not path.name.startswith(ARCHAIC):
            text = path.read_text(encoding="latin-1")
            untagged = re.sub(r"/[^\s/]+(?=\s)", "", text) if name == "brown" else text
            yield re.split(paragraph_end, untagged)


def dictionary_documents(path: Path) -> Iterator[Iterable[str]]:
    """Yield each entry of GCIDE as one paragraph, less its pronunciation, notes and sources."""
    with gzip.open(path, "rt", encoding="latin-1") as file:
        entries = re.split(r"\n\n(?=\S)", file.read())
    for entry in entries:
        headword, mark, rest = entry.partition("\\")
        if mark and len(headword) < 40:
            body = re.sub(r"\[[^\[\]]*\]", "", re.sub(r"\[[^\[\]]*\]", "", rest)).partition("\n")[2]
            body = re.sub(r"--.*|\([A-Z][\w. &]*\.\)|\b\d+\.\s|[{}]|\(\w\)", " ", body)
            yield [f"{headword.strip()}: {body}"]


def paragraphs(documents: Iterable[Iterable[str]]) -> Iterator[tuple[str, str]]:
    """Yield each paragraph as one line, with the comment that goes before it."""
    for document in documents:
        comment = "# newdoc\n# newpar\n"
        for paragraph in document:
            # Underscores mark italics in the Gutenberg texts.
            words = paragraph.replace("_", "").replace("--", " -- ").split()
            if words:
                yield " ".join(words), comment
                comment = "# newpar\n"


def conllu(sentence: Span) -> str:
    """Return one sentence as CoNLL-U lines, with the blank line that ends it."""
    lines = []
    for word in sentence:
        number = word.i - sentence.start + 1
        head = 0 if word.head == word else word.head.i - sentence.start + 1
        features = str(word.morph) or "_"
        fields = (number, word.text, word.lemma_, word.pos_, word.tag_, features, head, word.dep_)
        lines.append("\t".join(map(str, fields)) + "\t_\t_\n")
    return "".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nltk_data", type=Path, help="the folder that holds corpora/")
    parser.add_argument("corpus", nargs="+", help=f"{', '.join(CORPORA)}, or a gcide.dict.dz")
    arguments = parser.parse_args()
    pipeline = spacy.load("en_core_web_sm", exclude=["ner"])
    for name in arguments.corpus:
        if name in CORPORA:
            documents = nltk_documents(arguments.nltk_data / "corpora", name)
        else:
            documents = dictionary_documents(Path(name))
        for parsed, comment in pipeline.pipe(paragraphs(documents), as_tuples=True, batch_size=64):
            sys.stdout.writelines([comment, *map(conllu, parsed.sents)])


if __name__ == "__main__":
    main()
