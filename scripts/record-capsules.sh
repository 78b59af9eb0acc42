#!/usr/bin/env bash
# Makes tests/recorded again, on a machine with a GPU and nvcc: scripts/record-capsules.sh CUFAULT
set -euo pipefail
cufault=$(realpath "${1:?name the cufault binary}")
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$work/core" tests/recorded/core
scripts/score.py --cufault "$cufault" --core --keep "$work/core"
for trace in "$work"/core/*; do
    "$cufault" shrink --device gpu "$trace" -o "tests/recorded/core/${trace##*/}.capsule"
done

nvcc -gencode arch=compute_90,code=sm_90 tests/cases/word_increment.cu -o "$work/word_increment"
"$cufault" run -o "$work/machine_code" -- "$work/word_increment" bug || true
"$cufault" shrink --device gpu "$work/machine_code" -o tests/recorded/machine_code.capsule

"$cufault" demo stream-race --device gpu -o "$work/stream_race"
"$cufault" shrink --device gpu "$work/stream_race" -o tests/recorded/stream_race.capsule
