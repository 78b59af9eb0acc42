//! Is linked statically, so that nothing can be preloaded into it.

fn main() {}
