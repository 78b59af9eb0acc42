//! How the UI starts and ends, and that it gives the terminal back.

use rustix::process::Signal;

use super::terminal::Terminal;
use super::{LARGE, Recorded, SMALL, STREAMS};
use crate::common::Scratch;

#[test]
fn q_ctrl_c_and_signals_restore_the_terminal() {
    let trace = Recorded::streams(&[]);
    let open = || {
        let ui = trace.open(SMALL);
        assert!(ui.is_raw() && ui.screen().alternate_screen() && ui.screen().hide_cursor());
        ui
    };
    open().send("q").exits(0);
    open().write("/q").send("\x03").exits(0);
    open().signal(Signal::TERM).exits(143);
    open().signal(Signal::INT).exits(130);
    assert_eq!(open().hang_up(), Some(129));
}

#[test]
#[cfg(debug_assertions)]
fn a_panic_restores_the_terminal_and_can_be_read() {
    let trace = Recorded::streams(&[]);
    let mut command = trace.0.command(&["inspect", "trace"]);
    command.env("CUFAULT_TEST_PANIC", "1").env("RUST_BACKTRACE", "0");
    Terminal::open(command, SMALL).send("j").exits(101).shows("a test asked for this panic");
}

#[test]
fn the_screen_is_drawn_again_after_a_resize_or_a_suspension() {
    let trace = Recorded::streams(&[]);
    let mut ui = trace.open(SMALL);
    let small = ui.text();
    assert_eq!(ui.resize(LARGE).text(), trace.open(LARGE).text());
    ui.resize((30, 5)).shows("cufault needs").resize((1, 1));
    assert_eq!(ui.resize(SMALL).text(), small);
    // With no shell to resume it, the kernel lets it run on.
    assert_eq!(ui.press(&["\x1a"]).text(), small);
    assert!(ui.is_raw() && ui.screen().alternate_screen());
    ui.send("q").exits(0);
}

#[test]
fn without_a_terminal_it_points_to_report() {
    let Recorded(scratch) = Recorded::streams(&[]);
    let ran = scratch.cufault(&["inspect", "trace"]).exits(125).says("`cufault report`");
    assert_eq!(ran.stdout, "");
    scratch.cufault(&["run", "--tui", "--", "touch", "ran"]).exits(125).says("needs a terminal");
    assert!(!scratch.path("ran").exists());
}

#[test]
fn what_cannot_be_opened_is_said_on_the_ordinary_screen() {
    let scratch = Scratch::new();
    let refused = |arguments: &[&str], why| {
        Terminal::start(scratch.command(arguments), LARGE).exits(125).shows(why);
    };
    refused(&["inspect"], "make one with `cufault run`");
    std::fs::write(scratch.path("notes"), "not a capsule").unwrap();
    refused(&["inspect", "notes"], "capsule");
    scratch.cufault(&["run", "--device", "cpu", "--", "true"]).exits(123);
    refused(&["inspect"], "no CUDA call is on record");
}

#[test]
fn run_and_demo_open_it_at_the_end_and_keep_their_status() {
    let scratch = Scratch::new();
    let demo = scratch.command(&["demo", "null-pointer", "--device", "cpu", "--tui"]);
    Terminal::open(demo, LARGE)
        .shows("1 Diagnosis")
        .send("q")
        .exits(0)
        .shows("error[null-pointer]");
    let run =
        scratch.command(&["run", "--device", "cpu", "--tui", "--", STREAMS.to_str().unwrap()]);
    Terminal::open(run, SMALL).shows("launch 7").send("q").exits(1);
    Terminal::open(scratch.command(&["inspect"]), SMALL).shows("launch 7").send("q").exits(0);
}

#[test]
fn keys_that_are_typed_while_it_starts_count() {
    let trace = Recorded::streams(&[]);
    let mut ui = Terminal::start(trace.0.command(&["inspect", "trace"]), SMALL);
    ui.send(":2\r").until("▸s2   ✓ finished   launch 2");
}
