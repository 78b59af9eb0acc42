//! Runs the real binary in a scratch folder.

pub mod recorded;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

/// `CUFAULT` names the binary where the tests were built on another machine.
pub fn binary() -> PathBuf {
    std::env::var_os("CUFAULT").map_or(env!("CARGO_BIN_EXE_cufault").into(), PathBuf::from)
}

pub const CPU_DRIVER: &str = concat!(env!("OUT_DIR"), "/cpu-driver.so");

/// Builds one of `tests/programs`, once for each set of flags.
pub fn compile(name: &str, flags: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let key = format!("{:016x}", xxh3_64([&[name], flags].concat().join("\0").as_bytes()));
    let built = BUILT.lock().unwrap().entry(key.clone()).or_default().clone();
    let build = || {
        let source =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/programs/{name}.rs"));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(key);
        std::fs::create_dir_all(&folder).unwrap();
        let output = folder.join(format!("program-{name}"));
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args(["--edition=2024", "-Dwarnings"]).args(flags).arg(source).arg("-o").arg(&output);
        Ran::from(rustc.output().unwrap()).exits(0);
        output
    };
    built.get_or_init(build).clone()
}

/// Builds one that links the CPU driver.
pub fn compile_with_driver(name: &str, flags: &[&str]) -> PathBuf {
    compile(name, &[flags, &[&format!("-Clink-arg={CPU_DRIVER}")]].concat())
}

pub struct Scratch(TempDir);

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Checks that one of the two streams has `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }
}

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments).current_dir(self.0.path()).env("NO_COLOR", "1");
        command
    }

    pub fn cufault(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.path(name)).unwrap()).unwrap()
    }
}

/// What all the zstd frames in a file hold.
pub fn unpacked(file: &[u8]) -> String {
    let starts = (0..file.len()).filter(|&at| file[at..].starts_with(&[0x28, 0xb5, 0x2f, 0xfd]));
    let frame = |at: usize| {
        std::io::read_to_string(zstd::Decoder::new(&file[at..]).ok()?.single_frame()).ok()
    };
    starts.filter_map(frame).collect()
}
