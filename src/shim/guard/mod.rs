//! `--guard`: serves the program's allocations from slots that end at a guard page.

mod allocate;
mod free;
mod mapping;
mod margins;
mod packed;
mod padding_check;
pub mod request;
pub mod sample;
pub mod scan;
pub mod sweep;
