#!/usr/bin/env bash
# Rebuilds the committed PTX and the container fixtures from their CUDA sources.
# Needs nvcc 13 on PATH or in $NVCC, nvdisasm, and no GPU.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."
nvcc=${NVCC:-nvcc}
toolkit=$(dirname "$(dirname "$(command -v "$nvcc")")")

# Writes PTX whose paths are the same on every machine. Its version is lowered to that of
# CUDA 12.4, so that drivers from then on load it; ptxas checks that nothing newer is used.
build_ptx() {
    local source=$1 ptx=$2
    shift 2
    "$nvcc" -ptx -arch=sm_75 -lineinfo "$@" "$source" -o "$ptx"
    sed -i -E -e "/^\s*\.file/{s|\"$toolkit/(bin/+\.\./+)?|\"/usr/local/cuda/|; s|\"$PWD/|\"|}" \
        -e 's/^\.version .*/.version 8.4/' "$ptx"
    "$toolkit/bin/ptxas" -c -arch=sm_90a "$ptx" -o /dev/null
}

# Prints the disassembly of each kernel in some PTX, for each of the architectures that follow.
disassemble() {
    local ptx=$1 cubin
    shift
    cubin=$(mktemp)
    for architecture in "$@"; do
        "$toolkit/bin/ptxas" -arch="sm_$architecture" "$ptx" -o "$cubin"
        ${CUFAULT:-cargo run --quiet --} lift --json "$cubin"
    done
    rm "$cubin"
}

for source in tests/programs/*.cu sample_kernels/*.cu tests/kernels/*.cu; do
    newer=()
    if grep -q cp.async.bulk "$source"; then newer=(-arch=sm_90); fi
    if grep -q tensormap.replace "$source"; then newer=(-arch=sm_90a); fi
    if grep -q rdc=true "$source"; then newer=(-rdc=true); fi
    build_ptx "$source" "${source%.cu}.ptx" "${newer[@]}"
done

fixtures=tests/fixtures
"$nvcc" -ptx -arch=sm_75 -O3 $fixtures/uses/kernels.cu -o $fixtures/uses/optimised.ptx
build_ptx $fixtures/uses/kernels.cu $fixtures/uses/debug.ptx -G
disassemble $fixtures/uses/optimised.ptx 90 >$fixtures/uses/machine.jsonl
"$nvcc" -ptx -arch=sm_75 $fixtures/idioms/kernels.cu -o $fixtures/idioms/kernels.ptx
disassemble $fixtures/idioms/kernels.ptx 80 90 120 >$fixtures/idioms/machine.jsonl
"$nvcc" -ptx -arch=sm_75 $fixtures/assertions/kernels.cu -o $fixtures/assertions/optimised.ptx
build_ptx $fixtures/assertions/kernels.cu $fixtures/assertions/debug.ptx -G
disassemble $fixtures/assertions/optimised.ptx 80 90 120 >$fixtures/assertions/machine.jsonl
"$nvcc" -ptx -arch=sm_90 $fixtures/groups.cu -o $fixtures/groups.ptx
build_ptx $fixtures/layout.cu $fixtures/layout.ptx
"$toolkit/bin/ptxas" -arch=sm_90 -lineinfo $fixtures/layout.ptx -o $fixtures/lineinfo.cubin
"$nvcc" -fatbin -arch=compute_75 --compress-mode=none $fixtures/layout.cu -o $fixtures/plain.fatbin
"$nvcc" -fatbin -gencode=arch=compute_80,code=sm_80 -Xfatbin=-compress-all --compress-mode=speed \
    $fixtures/layout.cu -o $fixtures/lz4.fatbin
"$nvcc" -fatbin -gencode=arch=compute_75,code=compute_75 -gencode=arch=compute_90a,code=compute_90a \
    --compress-mode=size $fixtures/layout.cu -o $fixtures/zstd.fatbin

# One line of JSON a kernel, for an architecture with each layout of constant bank 0.
build_ptx $fixtures/sass/kernels.cu $fixtures/sass/kernels.ptx
cubin=$(mktemp)
trap 'rm "$cubin"' EXIT
for arch in sm_75 sm_90 sm_120; do
    "$toolkit/bin/ptxas" -arch=$arch -lineinfo $fixtures/sass/kernels.ptx -o "$cubin"
    ${CUFAULT:-cargo run --quiet --} lift --json "$cubin" >$fixtures/sass/$arch.disassembly
done
