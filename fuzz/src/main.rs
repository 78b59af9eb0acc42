//! Feeds libFuzzer's input to the reader that `READER` names. `scripts/fuzz.sh` builds and runs it.
#![no_main]

use std::sync::LazyLock;

use cufault::fuzzing::{FuzzTarget, TARGETS};

static READER: LazyLock<FuzzTarget> = LazyLock::new(|| {
    let wanted = std::env::var("READER").expect("READER is set");
    TARGETS.iter().find(|(name, _)| *name == wanted).expect("READER names a reader").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| READER(bytes));
