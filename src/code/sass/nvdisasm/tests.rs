//! Tests with shell scripts in the place of nvdisasm.

use super::*;

const BRIEF: Limits = Limits { time: Duration::from_secs(30), output: 4096 };
const TWO_INSTRUCTIONS: [u8; 32] = [7; 32];

/// Written by a child, since a file that any process has open for writing cannot be run.
fn script(path: PathBuf, body: &str) -> PathBuf {
    let write = r#"mkdir -p "${0%/*}" && printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#;
    assert!(
        Command::new("sh").args(["-c", write]).arg(&path).arg(body).status().unwrap().success()
    );
    path
}

fn answer(bodies: &[&str], limits: Limits) -> Result<String, Unavailable> {
    let folder = tempfile::tempdir().unwrap();
    let place =
        |(number, body): (usize, &&str)| script(folder.path().join(number.to_string()), body);
    let programs: Vec<_> = bodies.iter().enumerate().map(place).collect();
    Ok(first_answer(&programs, &TWO_INSTRUCTIONS, 90, limits)?.1)
}

#[test]
fn looks_in_each_place_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let at = |path: &str| folder.path().join(path);
    let expected = [
        "tools/nvdisasm",
        "cuda/bin/nvdisasm",
        "toolkit/bin/nvdisasm",
        "own/lib/python3.12/site-packages/nvidia/cu13/bin/nvdisasm",
        "venv/lib/python3.11/site-packages/triton/backends/nvidia/bin/nvdisasm",
        "home/.local/lib/python3.11/site-packages/nvidia/cu13/bin/nvdisasm",
    ]
    .map(|path| script(at(path), ""));
    script(at("venv/bin/python3"), "");
    std::os::unix::fs::symlink(script(at("toolkit/bin/nvcc"), ""), at("tools/nvcc")).unwrap();
    fs::write(at("venv/bin/nvdisasm"), "not a program").unwrap();

    let found = |chosen: Option<PathBuf>| {
        let variable = |name: &str| match name {
            VARIABLE => chosen.clone().map(Into::into),
            "PATH" => env::join_paths([at("tools"), at("venv/bin"), at("tools")]).ok(),
            "CUDA_HOME" => Some(at("cuda").into()),
            "HOME" => Some(at("home").into()),
            _ => None,
        };
        let mut found = search(&variable, Some(&at("own/bin/cufault")));
        found.retain(|it| !it.starts_with("/usr/local/cuda"));
        found
    };
    assert_eq!(found(None), expected);
    assert_eq!(found(Some(expected[3].clone())), expected[3..4]);
    assert!(found(Some(at("absent"))).is_empty());
}

#[test]
fn hands_over_a_private_file_and_keeps_only_instructions() {
    let body = r#"echo .headerflags; echo "  /*0000*/   $1  $2 ;"; echo "/*0010*/ $(stat -c '%s %a' "$3") ;""#;
    let expected = "/*0000*/ -b SM90a ;\n/*0010*/ 32 600 ;\n";
    assert_eq!(answer(&[body], BRIEF).unwrap(), expected);
    assert_eq!(answer(&["exit 1", body], BRIEF).unwrap(), expected);
}

#[test]
fn each_failure_has_its_note() {
    let note = |bodies| answer(bodies, BRIEF).unwrap_err().to_string();
    assert!(note(&[]).contains("`pip install nvidia-cuda-nvdisasm`"));
    assert!(
        note(&["echo 'fatal :  no such SM' >&2; exit 1", "exit 2"]).contains("fatal : no such SM")
    );
    assert!(note(&["exit 3"]).contains("exit status: 3"));
    assert!(note(&["echo '/*0000*/ NOP;'"]).contains("1 of 2 instructions"));
    assert!(note(&["while :; do echo more; done"]).contains("more than 4096 bytes"));
}

#[test]
fn one_that_hangs_is_stopped() {
    let start = Instant::now();
    let limits = Limits { time: Duration::from_secs(1), ..BRIEF };
    assert_eq!(answer(&["exec sleep 100"], limits), Err(Unavailable::TimedOut(1)));
    assert!(start.elapsed() < Duration::from_secs(50));
}
