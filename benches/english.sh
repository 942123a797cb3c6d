#!/usr/bin/env bash
# Runs every method of the two papers on 12 million words of English, for docs/results.md.
# Needs micromamba, and Debian's wordnet-base and dict-gcide. Parsing takes 20 minutes, the rest 3.
#
# Usage: benches/english.sh EVALUATION_DATA [WORK_FOLDER]
# docs/results.md lists the files that EVALUATION_DATA holds.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
data="$(realpath "${1:?name the folder of evaluation data}")"
polyad="${POLYAD:-$root/target/release/polyad}"
mkdir -p "${2:-$root/target/english}/corpus"
cd "${2:-$root/target/english}"

for name in inaugural state_union gutenberg abc brown reuters europarl_raw movie_reviews gcide; do
    source=$name
    [ $name = gcide ] && source=/usr/share/dictd/gcide.dict.dz
    if [ ! -f "corpus/$name.conllu" ]; then
        "$root/datasets/parse.sh" $source >parsing
        mv parsing "corpus/$name.conllu"
    fi
done

run() {
    printf '\n$ polyad %s\n' "${*//$data\//}"
    "$polyad" --quiet "$@"
}

nouns=(corpus --case lower --pos NOUN)
run count "${nouns[@]}" --context syntax --keep 10000,100000 -o syntax.polyad
run count "${nouns[@]}" --context window --window 2 --keep 10000,100000 -o window.polyad
run count "${nouns[@]}" --context document --by paragraph --keep 10000,all -o document.polyad
run count "${nouns[@]}" --context interleaved --keep 5000,80000,2000 --to polyad -o matrices
run count corpus --case lower --context verb-preposition --keep 5000,10000 -o verb-preposition.tsv
run count corpus --case lower --context verb-object --keep 5000,10000 -o verb-object.tsv
run count corpus --case lower --context trigram --window 5 --pos NOUN,VERB,ADJ,ADV \
    --context-pos NOUN,VERB,ADJ,ADV --keep 10000,2000,2000 -o trigram.polyad
run fit document.polyad --model svd --weight log-entropy --rank 300 -o lsa.safetensors
run fit trigram.polyad --model tucker --weight pmi --rank 100,30,30 --iterations 20 -o tucker.safetensors

run similar syntax.polyad bank --weight pmi
for space in "syntax.polyad --weight pmi" syntax.polyad "window.polyad --weight pmi" window.polyad \
    "document.polyad --weight log-entropy" lsa.safetensors; do
    read -ra space <<<"$space"
    run eval wordnet "${space[@]}"
    run eval domains "${space[@]}" "$data/wordnet-domains-3.2-wordnet-3.0.txt.gz"
    run eval clusters "${space[@]}" "$data/esslli2008/concrete_nouns_categories.tbl"
    if [ -f "$data/abstract-nouns.tsv" ]; then run eval clusters "${space[@]}" "$data/abstract-nouns.tsv"; fi
    run eval ratings "${space[@]}" "$data/similarity/wordsim353-sim.csv"
done

run cluster syntax.polyad --weight pmi --clusters 1000 -o clusters.tsv
for pairs in verb-preposition.tsv verb-object.tsv; do
    run mwe $pairs --noun-clusters clusters.tsv --top 10
    run eval mwe $pairs "$data/enwiktionary_idioms.txt" --noun-clusters clusters.tsv
done

run senses matrices bank interest head --save dimensions.safetensors
run eval senses matrices --load dimensions.safetensors

run eval associations tucker.safetensors "$data/EATnew.net.gz"
run eval associations trigram.polyad "$data/EATnew.net.gz" --weight pmi
