#!/usr/bin/env bash
# Everything that needs a real GPU: the checks, the workloads, a whole job, and a sweep of the
# sparse pass's shape. It needs only bash, coreutils and a built binary.
#
#   benches/card.sh POLYAD [TRIPLES] > results.txt
#
# TRIPLES is a table of real triples, in the place of the synthetic ones of the same size.
# DEVICE names the card (default: gpu). SHRINK=1000 makes a dry run for a software adapter.
#
# Each step has a time limit, and the limits add up to less than eight minutes. A step that fails or
# runs out of time does not keep the others from running, but makes the exit status 1.
set -uo pipefail

polyad=${1:?usage: card.sh POLYAD [TRIPLES]}
triples=${2:-}
device=(--device "${DEVICE:-gpu}")
shrink=(--shrink "${SHRINK:-1}")
# A dry run is on an adapter for which the limits are not meant.
if [ "${SHRINK:-1}" = 1 ]; then patience=1; else patience=10; fi
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
failed=0

step() {
    local seconds=$1 title=$2 began=$SECONDS
    shift 2
    printf '\n## %s\n\n' "$title"
    timeout --kill-after 2 $((seconds * patience)) "$polyad" "$@" --quiet 2>&1
    local status=$?
    if [ $status = 0 ]; then
        echo "($((SECONDS - began)) s)"
    else
        echo "FAILED with status $status, after $((SECONDS - began)) s"
        failed=1
    fi
}

bench() {
    step "$1" "$2" bench "${device[@]}" "${shrink[@]}" "${@:3}"
}

step 5 "Devices" devices
step 60 "The built-in cases" verify "${device[@]}"
if [ -n "$triples" ]; then
    step 25 "The main job on real triples" fit "$triples" --rank 100 "${device[@]}" -o "$folder/triples"
    step 20 "Real triples" bench "$triples" "${device[@]}" --rank 128,320 --method kl,mu,hals,als --precision f32
else
    bench 20 "300,000 triples" --workload zipf-300k --rank 100 --method kl,hals,als --precision f32
    bench 20 "50,000 triples" --workload zipf-50k --rank 128,320 --method mu,hals --precision f32
fi

bench 50 "zipf: MTTKRP is the pass of als" --workload zipf --rank 32,128 --method als
bench 70 "zipf: iterations" --workload zipf --rank 32,128 --method kl,mu,hals --precision f32
bench 50 "uniform: MTTKRP" --workload uniform --rank 32,128 --method als
bench 25 "matrix: MTTKRP" --workload matrix --rank 128,320 --method als

step 20 "Writing zipf as text" bench "${shrink[@]}" --workload zipf --write "$folder/zipf.tns"
step 15 "From that file to a saved model" fit "$folder/zipf.tns" --rank 32 --iterations 100 --tolerance 0 \
    "${device[@]}" -o "$folder/zipf"

sweep=(--precision f32 --workload)
bench 45 "Team widths" "${sweep[@]}" zipf-8m --rank 128,320 --method kl,hals --lanes 8,16,32
bench 25 "Team widths for short rows" "${sweep[@]}" zipf-8m --rank 32 --method kl,hals --lanes 2,4,8
bench 25 "Segment lengths" "${sweep[@]}" zipf-8m --rank 32,128 --method kl --segment 64,128,256,1024
bench 15 "Segment lengths for a small tensor" "${sweep[@]}" zipf-300k --rank 128 --method kl --segment 16,32,64,256

printf '\nIn all: %d s\n' $SECONDS
exit $failed
