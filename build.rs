//! Builds the shim and the CPU driver from this same package, for the binary to embed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Each embedded library: its feature, and the folders under `src` that it is built from.
const LIBRARIES: [(&str, &[&str]); 2] = [
    ("shim", &["cuda", "trace", "frameworks", "shim"]),
    (
        "cpu-driver",
        &["cuda", "code/ptx", "code/location.rs", "finding", "interpreter", "cpu_device"],
    ),
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_TOOL").is_none() {
        return;
    }
    println!("cargo::rerun-if-changed=Cargo.lock");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    for (feature, folders) in LIBRARIES {
        for folder in folders {
            println!("cargo::rerun-if-changed=src/{folder}");
        }
        let library = build(feature, &out);
        fs::copy(library, out.join(format!("{feature}.so"))).expect("the library was just built");
    }
}

fn build(feature: &str, out: &Path) -> PathBuf {
    let target = env::var("TARGET").expect("Cargo sets TARGET");
    let release = env::var("PROFILE").is_ok_and(|profile| profile == "release");
    let profile = if release { "embedded" } else { "embedded-dev" };
    // OUT_DIR is `<profile>/build/<package>-<hash>/out`. Building beside it, not in it, lets
    // `check`, `clippy` and `test`, whose hashes differ, share one nested build.
    let folder = out.ancestors().nth(2).unwrap_or(out).join(format!("cufault-{feature}"));

    let mut cargo = Command::new(env::var_os("CARGO").expect("Cargo sets CARGO"));
    cargo
        .args(["rustc", "--lib", "--crate-type=cdylib", "--locked", "--no-default-features"])
        .args(["--features", feature, "--profile", profile, "--target", &target])
        .arg("--target-dir")
        .arg(&folder)
        // Both libraries export the driver's names, and each must reach its own definitions.
        .args(["--", "-Clink-arg=-Wl,-Bsymbolic"]);
    if feature == "cpu-driver" {
        cargo.arg("-Clink-arg=-Wl,-soname,libcuda.so.1");
    }
    // Left in place, the feature variables make this script recurse, and the wrapper runs Clippy.
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("CARGO_FEATURE_") {
            cargo.env_remove(name);
        }
    }
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");

    let status = cargo.status().expect("Cargo can start Cargo");
    assert!(status.success(), "building the {feature} library failed");
    folder.join(target).join(profile).join("libcufault.so")
}
