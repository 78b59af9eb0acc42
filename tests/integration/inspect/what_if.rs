//! Replays from the UI.

use super::terminal::{DOWN, ENTER, ESCAPE, UP};
use super::views::snapshot;
use super::{Recorded, SMALL};

#[test]
fn an_edited_argument_is_replayed() {
    let trace = Recorded::demo(&["oversized-stride"]);
    let mut ui = trace.open(SMALL);
    ui.write("elots").press(&[ENTER]).shows("lots is not a 64-bit integer");
    ui.press(&["\x15"]).write("2048").press(&[ENTER]).until("✓ with stride = 2048: ran clean");
    snapshot("stride_repaired", &ui);
    ui.write("e4096").press(&[ENTER]).until("✗ with stride = 4096: failed");
    ui.shows("past the end").write("xr").until("with no change: failed");
}

#[test]
fn a_pointer_is_given_by_its_buffer_and_a_buffer_can_shrink() {
    let trace = Recorded::sample("use-after-free");
    let mut ui = trace.open((120, 40));
    ui.write("eout + 8").press(&[ENTER]).until("with in = out + 8: failed");
    ui.write("eout").press(&[ENTER]).until("with in = out: ran clean");
    ui.write("G").selects("size of out").write("e1 KiB").press(&[ENTER]);
    ui.until("size of out = 1 KiB: failed").shows("strays 7 KiB past the end");
}

#[test]
fn a_captured_launch_can_be_replayed_and_no_other_healthy_one() {
    let trace = Recorded::streams(&["--capture", "1"]);
    let mut ui = trace.open(SMALL);
    ui.write(":2").press(&[ENTER]).write("6").shows("--capture 2");
    ui.write("[").press(&[DOWN, DOWN, DOWN, DOWN, UP]).selects("block");
    ui.write("e17").press(&[ENTER]).until("with block = 17: failed 1 check");
    ui.write("4").shows("captured before the launch").shows("ab ab ab ab");
}

#[test]
fn a_long_replay_shows_progress_and_ends_with_escape_or_with_the_ui() {
    let trace = Recorded::sample("misaligned-argument");
    let arguments = ["inspect", "--device", "cpu", "--time-limit", "86400", "trace"];
    let mut ui = super::Terminal::open(trace.0.command(&arguments), SMALL);
    // So many blocks would take the CPU device hours.
    ui.write("6").press(&[DOWN]).selects("grid").write("e2000000000").press(&[ENTER]);
    ui.until("replaying with a check").shows("Esc cancel");
    ui.send("4").until("Buffers").send("6").until("Esc cancel");
    ui.send(ESCAPE).until("grid = 2000000000: cancelled");
    ui.send("r").until("replaying with a check").send("q").exits(0);
}

#[test]
fn a_clean_replay_of_a_shrunk_capsule_says_how_little_ran() {
    let mut ui = super::open_recorded(&super::recorded().join("word_increment.capsule"), SMALL);
    ui.write("e4194304").press(&[ENTER]).until("✓ with stride = 4194304: ran clean");
    ui.shows("only 1 block ran").shows("zeros stood in");
}
