//! `cufault signature`, through the real binary.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

fn signature(file: impl AsRef<Path>, flags: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cufault"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).arg("signature").arg(file.as_ref());
    command.args(flags).output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

#[test]
fn shows_offsets_types_names_and_padding() {
    let output = signature("tests/fixtures/layout.ptx", &[]);
    assert!(output.status.success());
    assert_eq!(
        text(&output.stdout),
        "\
audio::scale<float>: 32 bytes
  symbol _ZN5audio5scaleIfEEvcPT_6Window
  #  offset  size  PTX        type    name
  0  0x00    1     .u8        char    shift
     0x01    7     (padding)
  1  0x08    8     .u64       float*  out
  2  0x10    16    .b8[16]    Window  window

fill: 16 bytes
  #  offset  size  PTX        type     name
  0  0x00    4     .u32       int      index
     0x04    4     (padding)
  1  0x08    8     .u64       double*  values
"
    );
}

#[test]
fn reads_every_kind_of_container() {
    for file in ["plain.fatbin", "lz4.fatbin", "zstd.fatbin", "lineinfo.cubin"] {
        let output = signature(format!("tests/fixtures/{file}"), &["--json", "--kernel", "^fill$"]);
        let kernels: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(kernels.len(), 1, "{file}");
        assert_eq!(kernels[0]["params"][1]["offset"], 8, "{file}");
    }
}

#[test]
fn finds_the_fatbins_of_a_host_library() {
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (folder.path().join("host.s"), folder.path().join("libhost.so"));
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    let include = |file| format!(".balign 64\n.incbin \"{fixtures}/{file}.fatbin\"\n");
    fs::write(
        &source,
        format!(".section .nv_fatbin, \"a\"\n{}{}", include("lz4"), include("zstd")),
    )
    .unwrap();
    let built = Command::new("cc").arg("-shared").arg(&source).arg("-o").arg(&library).output();
    assert!(built.unwrap().status.success());

    let output = signature(&library, &["--json", "--kernel", "fill"]);
    let kernels: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    let types: Vec<_> = kernels.iter().map(|it| it["params"][0]["ptx_type"].as_str()).collect();
    assert_eq!(types, [None, Some(".u32")]);
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let mut cubin = include_bytes!("../fixtures/lineinfo.cubin").to_vec();
    while let Some(at) = cubin.windows(5).position(|bytes| bytes == b"fill\0") {
        cubin[at..at + 4].copy_from_slice(b"\x1b[2J");
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, cubin).unwrap();
    let output = signature(&file, &[]);
    assert!(text(&output.stdout).starts_with("\\u{1b}[2J: 16 bytes"));
    assert!(!output.stdout.contains(&0x1b));
}

#[test]
fn says_why_there_is_nothing_to_show() {
    for (file, flags, status, reason) in [
        ("Cargo.toml", &[][..], 125, "not a cubin, a fatbin, or PTX"),
        ("tests", &[], 125, "not a regular file"),
        ("tests/fixtures/layout.ptx", &["--kernel", "absent"], 1, "no kernel in"),
    ] {
        let output = signature(file, flags);
        assert_eq!(output.status.code(), Some(status), "{file}");
        assert!(text(&output.stderr).contains(reason), "{}", text(&output.stderr));
    }
}
