//! Builds the shim and the CPU driver from this same package, for the binary to embed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

/// What both libraries are built from.
const COMMON: [&str; 4] = ["Cargo.toml", "Cargo.lock", "src/lib.rs", "src/cuda"];
const SHIM: [&str; 3] = ["src/trace", "src/frameworks", "src/shim"];
const CPU_DRIVER: [&str; 4] = ["src/code", "src/finding", "src/interpreter", "src/cpu_device"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_TOOL").is_none() {
        return;
    }
    for path in COMMON.iter().chain(&SHIM).chain(&CPU_DRIVER) {
        println!("cargo::rerun-if-changed={path}");
    }
    let out = &PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    // `PROFILE` says only whether the profile descends from `release`, as `quick` does.
    let is_optimised = env::var("PROFILE").is_ok_and(|profile| profile == "release");
    let is_quick = out.ancestors().nth(3).is_some_and(|folder| folder.ends_with("quick"));
    let shim = if is_optimised { "shim" } else { "embedded-dev" };
    let cpu_driver = if is_optimised && !is_quick { "cpu-driver" } else { "embedded-dev" };
    // Each has a target folder of its own: in one, they would wait for its lock, and both would
    // write `libcufault.so`.
    thread::scope(|scope| {
        for (feature, profile) in [("shim", shim), ("cpu-driver", cpu_driver)] {
            scope.spawn(move || {
                let embedded = out.join(format!("{feature}.so"));
                fs::copy(build(feature, profile, out), embedded).expect("it was just built");
            });
        }
    });
}

fn build(feature: &str, profile: &str, out: &Path) -> PathBuf {
    let target = env::var("TARGET").expect("Cargo sets TARGET");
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
