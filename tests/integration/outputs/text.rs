//! A name stays text, and one word, wherever cufault prints it.

use std::process::Command;

use super::{FAULTY, finish};
use crate::common::{Ran, Scratch, binary};

/// Clears the screen in two ways, and turns the rest of the line around.
const NAME: &str = "a\x1b[2J\u{9b}2J\u{202e}b";

#[track_caller]
fn assert_is_text(output: &str) {
    assert!(!output.contains("\x1b[2J") && !output.contains(['\u{9b}', '\u{202e}']), "{output:?}");
    assert!(output.contains("202e") || output.contains(r"\xe2\x80\xae"), "{output:?}");
}

/// As on a terminal, where nothing strips escape sequences.
fn in_colour(scratch: &Scratch, arguments: &[&str]) -> String {
    let mut command = scratch.command(arguments);
    let Ran { stdout, stderr, .. } =
        finish(command.env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1"));
    stdout + &stderr
}

#[test]
fn a_suggested_command_works_when_pasted() {
    for folder in ["a b;c", "it's $(false)", "-x", NAME, "two\nlines"] {
        let scratch = Scratch::new();
        let ran = scratch.run(&[&format!("--output={folder}")], FAULTY).exits(1);
        let next = ran.stderr.lines().find_map(|line| line.strip_prefix("  next: ")).unwrap();
        // `inspect` needs a terminal, and `report` takes the same path.
        for command in next.replace(" inspect ", " report ").split("    ").take(2) {
            let script = command.replacen("cufault", "\"$0\"", 1);
            let mut shell = Command::new("bash");
            shell.args(["-c", &script]).arg(binary()).current_dir(scratch.path(""));
            finish(&mut shell).says("error[null-pointer]");
        }
    }
}

#[test]
fn a_files_name_is_shown_as_text() {
    let scratch = Scratch::new();
    scratch.write(NAME, ".version 8.0\n.target sm_75\n");
    let option = format!("--{NAME}");
    let commands: [&[&str]; 7] = [
        &["signature", NAME],
        &["report", NAME],
        &["run", "--", NAME],
        &["explain", NAME],
        &[NAME],
        &["report", &option],
        &["report", "--format", NAME],
    ];
    commands.iter().for_each(|arguments| assert_is_text(&in_colour(&scratch, arguments)));
}

#[test]
fn a_traces_and_a_tests_name_are_shown_as_text() {
    let scratch = Scratch::new();
    scratch.run(&["-o", NAME], FAULTY).exits(1);
    for format in ["text", "json"] {
        assert_is_text(&in_colour(&scratch, &["report", NAME, "--format", format]));
    }
    scratch.manifest(&[(r"a\u001b[2J\u009b2J\u202eb", r#"printf "\342\200\256""#)]);
    assert_is_text(&in_colour(&scratch, &["test", "--device", "cpu", "--junit", "junit.xml"]));
    assert_is_text(&scratch.read("junit.xml"));
}
