#!/usr/bin/env bash
# Cargo's RUSTC_WRAPPER for the fuzzer. It adds coverage to the tool and to the crates that parse
# untrusted bytes for it. Coverage of the rest, such as the drawing of a screen's cells, would take
# most of each run and steer the fuzzer nowhere.
coverage=(-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares})
case " $* " in
    *" --crate-type cdylib "*) exec "$@" ;; # the shim and the CPU driver, which are only embedded
    *" --target "*) ;;
    *) exec "$@" ;; # build scripts and macros
esac
case ${CARGO_CRATE_NAME-} in
    cufault | cufault_fuzz | cpp_demangle | gimli | goblin | lz4_flex | scroll | toml*)
        exec "$@" --cfg fuzzing "${coverage[@]}"
        ;;
    *) exec "$@" ;;
esac
