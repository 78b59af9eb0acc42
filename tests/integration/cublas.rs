//! Calls to a stand-in for cuBLAS, by each way in which a program can come to it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::common::{CPU_DRIVER, Ran, Scratch};

/// Two major versions of the library, with versioned symbols as NVIDIA's have, and their users.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cublas");
    std::fs::create_dir_all(&folder).unwrap();
    let cc = |source: &str, output: &str, flags: &str| {
        let source = format!("{}/tests/programs/{source}.c", env!("CARGO_MANIFEST_DIR"));
        let mut cc = Command::new("cc");
        cc.current_dir(&folder).args(["-g", "-fPIC", "-D_GNU_SOURCE", &source, "-o", output]);
        cc.args(["-Wl,--no-as-needed,-rpath,$ORIGIN", CPU_DRIVER, "-ldl"]);
        Ran::from(cc.args(flags.split_whitespace()).output().unwrap()).exits(0);
    };
    for version in [12, 13] {
        let name = format!("libcublas.so.{version}");
        let flags = format!("-shared -DVERSION={version} -Wl,-soname,{name},--default-symver");
        cc("cublas", &name, &flags);
        cc("cublas_user", &format!("user{version}.so"), &format!("-shared {name}"));
    }
    cc("cublas_user", "linked", "libcublas.so.13");
    cc("cublas_user", "opening", "-DOPEN=\"libcublas.so.13\"");
    cc("cublas_user", "looking.so", "-shared -DLOOK_UP libcublas.so.13");
    cc("cublas_host", "host", "");
    folder
});

/// Each word that names something built stands for its path.
fn run(options: &[&str], command: &str) -> (Ran, Value) {
    let (scratch, path) = (Scratch::new(), |word| Some(BUILT.join(word)).filter(|it| it.exists()));
    let mut run = scratch.command(&["run", "--device", "cpu", "--json", "report.json"]);
    run.args(options).arg("--").args(command.split(' ').map(|it| path(it).unwrap_or(it.into())));
    (run.output().unwrap().into(), scratch.json("report.json"))
}

#[track_caller]
fn finding(command: &str, verdict: &str, summary: &str) -> (Ran, Value) {
    let (ran, mut report) = run(&["--guard"], command);
    let (ran, finding) = (ran.says(summary), report["findings"][0].take());
    let found = [&finding["confidence"], &finding["cause"]].map(|it| it.as_str().unwrap());
    assert_eq!(found.join(" "), verdict, "{command}\n{}", ran.stderr);
    println!("{}", ran.stderr);
    (ran, finding)
}

#[test]
fn too_large_a_leading_dimension_is_named_however_the_library_is_reached() {
    for command in ["linked lda", "opening lda", "host lda user13.so", "host lda looking.so"] {
        let summary = "`lda` of cublasSgemm is too large";
        let (ran, finding) = finding(command, "confirmed oversized-stride", summary);
        // The program's call, and not the one that the library makes to itself.
        ran.says("launched by cublasSgemm\n").says("lda     400\n");
        assert_eq!(finding["library_call"]["arguments"][8], json!({"name": "lda", "value": 400}));
        assert_eq!(finding["launch"], 2);
    }
}

#[test]
fn batches_are_followed_through_their_tables_and_strides() {
    finding("linked ldb", "confirmed oversized-stride", "`ldb` of cublasSgemmBatched");
    finding(
        "linked strideC",
        "confirmed oversized-stride",
        "`strideC` of cublasGemmStridedBatchedEx",
    );
}

#[test]
fn a_freed_operand_is_named() {
    finding(
        "linked freed",
        "confirmed use-after-free",
        "`A` of cublasSgemm points into allocation 1",
    );
}

#[test]
fn each_caller_gets_the_version_that_it_was_linked_with() {
    for (steps, users) in [
        ("user12.so user13.so user12.so absent", 3),
        ("global user13.so user12.so", 2),
        ("user12.so close absent user13.so user12.so close", 3),
    ] {
        let (ran, report) = run(&[], &format!("host none {steps}"));
        ran.exits(0);
        assert_eq!(report["launches"], 9 * users, "{steps}");
    }
}

#[test]
fn a_program_without_cublas_is_not_misled() {
    run(&["--allow-unchecked"], "host none absent weak").0.exits(0);
}
