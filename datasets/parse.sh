#!/usr/bin/env bash
# Runs parse.py on the named corpora, and installs spaCy and NLTK's data first. Needs micromamba.
set -euo pipefail
here="$(cd "$(dirname "$0")" && pwd)"
parser="$here/../target/parser"
[ -d "$parser" ] || micromamba create -y -p "$parser" -c conda-forge \
    python=3.11 spacy=3.8.11 spacy-model-en_core_web_sm=3.8.0 nltk_data=2022.05.27 >&2
"$parser/bin/python" "$here/parse.py" "$parser/lib/nltk_data" "$@"
