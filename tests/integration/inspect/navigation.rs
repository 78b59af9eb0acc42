//! Where the keys and the mouse lead.

use super::terminal::{DOWN, ENTER, ESCAPE, LEFT, RIGHT, UP};
use super::{Recorded, SMALL};

#[test]
fn each_link_leads_to_its_view_and_escape_comes_back() {
    let trace = Recorded::demo(&["oversized-stride"]);
    let mut ui = trace.open(SMALL);
    ui.selects("argument").write("g");
    for (link, there) in [
        ("error", "cuCtxSynchronize returned"),
        ("launch", "launch 1"),
        ("access", "ld.global"),
        ("address", "1 MiB"),
        ("argument", ".u32 stride"),
        ("host", "oversized_stride::run"),
        ("proof", "32768"),
    ] {
        let before = ui.selects(link).text();
        ui.press(&[ENTER]).lacks("✓ confirmed").selects(there);
        assert_eq!(ui.press(&[ESCAPE]).text(), before);
        ui.press(&[DOWN]);
    }
    ui.selects("fix").press(&[ENTER]).shows("Fix: ");
}

#[test]
fn the_cursor_reads_the_bytes_under_it_and_follows_a_pointer() {
    let trace = Recorded::sample("misaligned-argument");
    let mut ui = trace.open(SMALL);
    ui.write("3").press(&[ENTER]).shows("these bytes point to no buffer");
    ui.press(&[LEFT; 4]).shows("from 0x04").shows("→ allocation 1 + 0");
    ui.press(&[ENTER]).shows("Contents as hex").write("t").shows("Contents as f32");
    ui.press(&[ESCAPE, UP]).shows("u32 1024").press(&[RIGHT]).shows("u8 4 ");
}

#[test]
fn the_timeline_is_searched_filtered_and_jumped_through() {
    let trace = Recorded::streams(&[]);
    let mut ui = trace.open(SMALL);
    ui.write("2").selects("launch 7").write("P").selects("cuModuleGetFunction");
    ui.write("p").selects("launch 7").write(":2").press(&[ENTER]).selects("launch 2");
    ui.write(":99").press(&[ENTER]).shows("launch 99 is not on record").press(&[ESCAPE]);

    ui.write("/mems.t|alloc").selects("alloc").press(&[ENTER]).shows("3 matches");
    ui.write("nn").selects("memset").press(&[ESCAPE]).lacks("matches");
    ui.write("/(").shows("unclosed group").press(&[ESCAPE]).selects("memset");
    ui.write("/zebra").shows("nothing matches").press(&[ESCAPE]);

    ui.write("ffinished").press(&[ENTER]).shows("1 of 6").lacks("memset");
    ui.write("G").selects("launch 6").shows("2 changes since launch 5").press(&[ENTER]);
    ui.shows("✓ launch 6").write("[").shows("✓ launch 5").write("]]").shows("no launch is later");
}

#[test]
fn the_mouse_selects_follows_and_scrolls() {
    let trace = Recorded::streams(&[]);
    let mut ui = trace.open(SMALL);
    ui.mouse(0, "2 Launches").mouse(0, "launch 6").selects("launch 6");
    ui.mouse(64, "launch 6").selects("launch 3").mouse(0, "launch 3").shows("Parameter buffer");
    ui.mouse(0, "Esc back").selects("launch 3").mouse(0, "? help").shows("Everywhere");
}

#[test]
fn each_process_has_its_streams_and_its_finding() {
    let ranks = "RANK=0 \"$0\" sample bad-index; RANK=1 \"$0\" sample null-pointer";
    let binary = crate::common::binary();
    let trace = Recorded::guarded(&[], &["sh", "-c", ranks, binary.to_str().unwrap()]);
    let mut ui = trace.open(SMALL);
    ui.shows("bad-index").shows("finding 1 of 2, rank 0");
    ui.press(&[RIGHT]).shows("null-pointer").write("3").shows("rank 1, launch 1");
    ui.write("2").shows("rank 0, stream 1").shows("rank 1, stream 1").selects("rank 1");
    ui.write("frank 0").press(&[ENTER]).lacks("apply_gains").shows("look_up_prices");
    ui.write("G").selects("error").press(&[ENTER]).shows("finding 1 of 2");
}

#[test]
fn a_healthy_launch_shows_who_had_its_buffer_before() {
    let trace = Recorded::streams(&[]);
    let mut ui = trace.open((120, 30));
    ui.write(":5").press(&[ENTER]).write("4").shows("allocated").shows("memset");
    ui.shows("launch 1 (store)").shows("launch 3 (store)").lacks("launch 2 ");
    ui.press(&[RIGHT, UP, ENTER]).selects("✓ finished   launch 3");
}
