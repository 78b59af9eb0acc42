//! What a replay can check as a kernel runs. Each check has its instrumentation and reads its results.

pub mod bounds;
