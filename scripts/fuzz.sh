#!/usr/bin/env bash
# Fuzzes one reader of src/fuzzing: scripts/fuzz.sh READER [SECONDS]. Needs a C++ compiler.
# An input that breaks it is left in target/fuzz/READER.
set -euo pipefail
cd "$(dirname "$0")/.."
reader=${1:?name a reader: ptx, sass, container, log, capsule, story, shrink, manifest or keys}
work=target/fuzz/$reader
longest=16384
options=()

case $reader in
    ptx) seeds=(sample_kernels/*.ptx tests/fixtures/*.ptx tests/kernels/sm_90/*.ptx tests/kernels/library.ptx) ;;
    sass) seeds=(tests/fixtures/sass/*.disassembly) longest=65536 ;;
    container) seeds=(tests/fixtures/*.fatbin tests/fixtures/*.cubin) ;;
    log) seeds=(tests/formats/*/*/*/*.events) ;;
    capsule) seeds=(tests/recorded/*.capsule tests/recorded/*/*.capsule) ;;
    manifest) seeds=(tests/formats/*.toml) ;;
    # A choice of use and of capsule, and eight changes to it. Each run reaches so much code that
    # weighing the inputs by it would take a large part of its time.
    story) seeds=() longest=34 options=(-entropic=0) ;;
    *) seeds=() longest=33 ;;
esac
mkdir -p "$work/corpus"
for seed in "${seeds[@]}"; do
    cp "$seed" "$work/corpus/${seed//\//-}"
done

target=x86_64-unknown-linux-gnu
cp Cargo.lock fuzz/
RUSTC_WRAPPER=$PWD/fuzz/instrument.sh cargo build --quiet --profile fuzz --target $target \
    --manifest-path fuzz/Cargo.toml --target-dir target/fuzz
READER=$reader target/fuzz/$target/fuzz/cufault-fuzz "$work/corpus" -artifact_prefix="$work/" \
    -max_total_time="${2:-600}" -max_len=$longest -len_control=0 -timeout=10 -rss_limit_mb=3072 -print_final_stats=1 \
    "${options[@]}"
