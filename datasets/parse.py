"""Parse public-domain English from NLTK's corpora with spaCy, and print CoNLL-U."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import spacy
from spacy.tokens import Span

CORPORA = ("inaugural", "state_union", "gutenberg")
# A parser trained on modern English takes "hath" and "thou" for content words.
ARCHAIC = ("bible", "blake", "milton", "shakespeare")


def paragraphs(corpora: Path) -> Iterator[str]:
    """Yield each paragraph of the chosen texts as one line."""
    for corpus in CORPORA:
        for path in sorted((corpora / corpus).glob("*.txt")):
            if path.name.startswith(ARCHAIC):
                continue
            for paragraph in re.split(r"\n\s*\n", path.read_text(encoding="latin-1")):
                # Underscores mark italics in the Gutenberg texts.
                words = paragraph.replace("_", "").replace("--", " -- ").split()
                if words:
                    yield " ".join(words)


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
    corpora = parser.parse_args().nltk_data / "corpora"
    pipeline = spacy.load("en_core_web_sm", exclude=["ner"])
    for document in pipeline.pipe(paragraphs(corpora), batch_size=64):
        sys.stdout.writelines(map(conllu, document.sents))


if __name__ == "__main__":
    main()
