//! Notices calls to entry points that cufault does not know, such as those of a newer driver.
//!
//! The CUDA runtime looks up every entry point as it starts, so only a call says anything. The
//! signature is unknown, so the program gets a stub that keeps all argument registers, puts the
//! call on record and jumps on.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use super::dispatch;
use super::stub_table::{STUB_BYTES, stub_table};
use crate::cuda::plain_name;
use crate::shim::recording::log::Caller;
use crate::shim::session::process::Session;
use crate::shim::sys::sync::lock;

const STUBS: usize = 512;

/// For each stub in use, the function that it stands for and that function's name.
static TARGETS: [OnceLock<(usize, String)>; STUBS] = [const { OnceLock::new() }; STUBS];

/// What to give the program in place of the driver's `function`.
pub fn stub_for(function: usize, name: &str) -> usize {
    let claim = |target: &OnceLock<(usize, String)>| {
        target.get_or_init(|| (function, plain_name(name).to_owned())).0 == function
    };
    match TARGETS.iter().position(claim) {
        Some(index) => stubs as *const () as usize + STUB_BYTES * index,
        None => {
            // With no stub left to tell, it counts as called.
            on_call(plain_name(name));
            function
        }
    }
}

fn on_call(name: &str) {
    dispatch::without_hook(|session: &Session| {
        let by = Caller::without_stack();
        lock(&session.state).log.opaque(by, name);
    });
}

extern "C" fn called(index: u32) -> usize {
    let (function, name) = TARGETS[index as usize].wait();
    on_call(name);
    *function
}

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    std::arch::naked_asm!(
        stub_table!(),
        ".irp r, rdi, rsi, rdx, rcx, r8, r9, rax; push \\r; .endr",
        "sub rsp, 128",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movups [rsp + 16 * \\n], xmm\\n; .endr",
        "mov edi, r11d",
        "call {called}",
        "mov r11, rax",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movups xmm\\n, [rsp + 16 * \\n]; .endr",
        "add rsp, 128",
        ".irp r, rax, r9, r8, rcx, rdx, rsi, rdi; pop \\r; .endr",
        "jmp r11",
        count = const STUBS,
        step = const 1,
        called = sym called,
    )
}
