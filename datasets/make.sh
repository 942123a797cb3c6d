#!/usr/bin/env bash
# Makes english-svo.tsv.gz again. Needs micromamba, and takes about five minutes.
set -euo pipefail
cd "$(dirname "$0")/.."
datasets/parse.sh inaugural state_union gutenberg |
    cargo run --release -- count - --context svo -o datasets/english-svo.tsv.gz
