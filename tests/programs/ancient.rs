//! A driver that lacks every entry point but the first.

#[unsafe(no_mangle)]
extern "C" fn cuInit(_: u32) -> u32 {
    0
}
