//! Follows `docs/tutorial.md` on the CPU device, and checks that it prints what the page shows.
//!
//! A `cuda` block is saved as the program, a `diff` block edits it, and each `$` line of a `console`
//! block is run. `INSTA_UPDATE=always` writes the new output into the page.

use std::fs;
use std::process::Command;

use crate::common::{CPU_DRIVER, Ran, Scratch, binary};
use regex::Regex;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tutorial.md");
const RUNTIME: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/cudart.c");
const PROGRAM: &str = "scale.cu";

/// Sends the page's commands to the CPU device, and links the stand-in for the runtime.
const PRELUDE: &str = r#"
exec 2>&1
nvcc() { command nvcc "$@" --compress-mode=none -cudart none cudart.o -Xlinker "$CPU_DRIVER"; }
cufault() {
    case $1 in
    run) shift; "$CUFAULT" run --device cpu "$@" ;;
    *) "$CUFAULT" "$@" --device cpu ;;
    esac
}
"#;

/// What differs between runs, or between versions of nvcc: times, a pointer's bytes, and sizes of code.
const VARYING: &str = r"finished in \S+|0x00    (\w\w ){8}|takes \d+ bytes|uses \(\d+ bytes\)";

#[test]
#[ignore = "needs nvcc"]
fn the_tutorial_builds_with_nvcc_and_prints_what_it_shows() {
    let (scratch, page) = (Scratch::new(), fs::read_to_string(PAGE).unwrap());
    let mut nvcc = Command::new("nvcc");
    nvcc.args(["-c", RUNTIME, "-o"]).arg(scratch.path("cudart.o"));
    Ran::from(nvcc.output().unwrap()).exits(0);

    let blocks = Regex::new(r"(?s)```(\w+)\n(.*?)```").unwrap();
    let followed = blocks.replace_all(&page, |block: &regex::Captures| {
        format!("```{}\n{}```", &block[1], follow(&scratch, &block[1], &block[2]))
    });
    assert!(scratch.path("cufault.toml").exists(), "the page stops short of a test:\n{followed}");

    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        return fs::write(PAGE, &*followed).unwrap();
    }
    let varying = Regex::new(VARYING).unwrap();
    let (shown, printed) = (varying.replace_all(&page, "…"), varying.replace_all(&followed, "…"));
    for (number, (shown, printed)) in (1..).zip(shown.lines().zip(printed.lines())) {
        assert_eq!(shown, printed, "docs/tutorial.md:{number}");
    }
}

/// Does what a block tells the reader to, and gives the block as it should then read.
fn follow(scratch: &Scratch, language: &str, block: &str) -> String {
    let program = scratch.path(PROGRAM);
    let marked = |mark| block.lines().filter_map(move |line| line.strip_prefix(mark));
    match language {
        "cuda" => fs::write(program, block).unwrap(),
        "diff" => {
            let [old, new] = ["-", "+"].map(|mark| Vec::from_iter(marked(mark)).join("\n"));
            let source = fs::read_to_string(&program).unwrap();
            assert!(source.contains(&old), "{PROGRAM} has no {old:?}");
            fs::write(program, source.replace(&old, &new)).unwrap();
        }
        "console" => return marked("$ ").map(|line| transcript(scratch, line)).collect(),
        _ => {}
    }
    block.into()
}

fn transcript(scratch: &Scratch, line: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{PRELUDE}{line}")]).current_dir(scratch.path(""));
    shell.env("CUFAULT", binary()).env("CPU_DRIVER", CPU_DRIVER).env("NO_COLOR", "1");
    format!("$ {line}\n{}", Ran::from(shell.output().unwrap()).stdout)
}
