#!/usr/bin/env bash
# Makes english-svo.tsv.gz again. Needs micromamba, and takes about five minutes.
set -euo pipefail
cd "$(dirname "$0")/.."
parser=target/parser
[ -d "$parser" ] || micromamba create -y -p "$PWD/$parser" -c conda-forge \
    python=3.11 spacy=3.8.11 spacy-model-en_core_web_sm=3.8.0 nltk_data=2022.05.27
"$parser/bin/python" datasets/parse.py "$parser/lib/nltk_data" inaugural state_union gutenberg |
    cargo run --release -- count - --context svo -o datasets/english-svo.tsv.gz
