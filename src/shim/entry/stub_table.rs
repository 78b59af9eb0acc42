//! Tables of numbered entry points that all lead to one piece of assembly.

/// The length of each stub: a `mov` of six bytes and a `jmp` of five.
pub const STUB_BYTES: usize = 11;

/// Assembly for `{count}` stubs. Each puts its index times `{step}` in `r11` and jumps to whatever
/// follows the table.
macro_rules! stub_table {
    () => {
        // `mov r11d, VALUE` and `jmp 2f`, spelt out so that every stub has the same length.
        ".set .Lstub, 0
        .rept {count}
        .byte 0x41, 0xbb; .long .Lstub
        .byte 0xe9; .long 2f - . - 4
        .set .Lstub, .Lstub + {step}
        .endr
        2:"
    };
}
pub(super) use stub_table;
