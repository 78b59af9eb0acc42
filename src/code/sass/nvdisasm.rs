//! Finds NVIDIA's disassembler and runs it. Its licence does not let cufault carry a copy.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use rustix::fs::{Access, access};

use super::Unavailable;
use super::disassembly::ARCHITECTURES;

/// Names the one nvdisasm to use.
pub const VARIABLE: &str = "CUFAULT_NVDISASM";
/// In bytes, on every architecture that is read.
pub(super) const INSTRUCTION_SIZE: usize = 16;

const NAME: &str = "nvdisasm";

#[derive(Clone, Copy)]
struct Limits {
    time: Duration,
    output: u64,
}

/// A kernel of usual size takes half a second, and prints some 60 bytes an instruction.
const LIMITS: Limits = Limits { time: Duration::from_secs(60), output: 64 << 20 };

/// Every nvdisasm on this machine, in the order in which they are tried.
fn installed() -> Vec<PathBuf> {
    search(&|name| env::var_os(name), env::current_exe().ok().as_deref())
}

fn search(variable: &dyn Fn(&str) -> Option<OsString>, own: Option<&Path>) -> Vec<PathBuf> {
    let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
    if let Some(chosen) = variable(VARIABLE) {
        return Some(PathBuf::from(chosen)).into_iter().filter(|it| is_program(it)).collect();
    }
    // A relative entry would run whatever the current folder holds under that name.
    let list = |name| {
        let value = variable(name).unwrap_or_default();
        env::split_paths(&value).filter(|it| it.is_absolute()).collect::<Vec<_>>()
    };
    let path = list("PATH");
    let on_path = |name: &str| path.iter().map(|it| it.join(name)).find(|it| is_program(it));
    let real = |program: &Path| program.canonicalize().ok();
    let prefix = |program: &Path| Some(program.parent()?.parent()?.to_owned());

    let mut toolkits = [list("CUDA_HOME"), list("CUDA_PATH")].concat();
    toolkits.extend(on_path("nvcc").and_then(|nvcc| prefix(&real(&nvcc)?)));
    toolkits.push("/usr/local/cuda".into());

    // A virtual environment's Python is a link to the one that it was made from.
    let python = on_path("python3");
    let pythons = [own.map(Path::to_owned), python.clone(), python.as_deref().and_then(real)];
    let mut prefixes: Vec<_> = pythons.iter().flatten().filter_map(|it| prefix(it)).collect();
    // pip installs here when the system's own packages are out of its reach.
    prefixes.extend(list("HOME").iter().map(|home| home.join(".local")));
    if prefixes.iter().any(|it| it == Path::new("/usr")) {
        prefixes.push("/usr/local".into());
    }
    let sites = prefixes.iter().flat_map(|it| site_packages(it)).chain(list("PYTHONPATH"));

    let folders = (path.iter().cloned())
        .chain(toolkits.iter().map(|toolkit| toolkit.join("bin")))
        .chain(sites.flat_map(|site| package_folders(&site)));
    let mut found: Vec<PathBuf> = Vec::new();
    for program in folders.map(|folder| folder.join(NAME)).filter(|it| is_program(it)) {
        if found.iter().all(|earlier| real(earlier) != real(&program)) {
            found.push(program);
        }
    }
    found
}

fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let versions = ["lib", "lib64"].into_iter().flat_map(|lib| named(&prefix.join(lib), "python3"));
    versions.flat_map(|it| ["site-packages", "dist-packages"].map(|site| it.join(site))).collect()
}

/// NVIDIA's package has a folder for each major version of CUDA. Triton carries a copy.
fn package_folders(site: &Path) -> Vec<PathBuf> {
    let packages = named(&site.join("nvidia"), "cu").into_iter();
    let triton = ["triton/backends/nvidia", "triton/third_party/cuda"].map(|it| site.join(it));
    packages.chain(triton).map(|package| package.join("bin")).collect()
}

/// What in `folder` has a name that starts so, the last by name first.
fn named(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let matching = entries.filter(|it| it.file_name().to_string_lossy().starts_with(start));
    let mut paths: Vec<_> = matching.map(|it| it.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// The instructions in `code`, one a line.
pub(super) fn instructions(code: &[u8], architecture: u32) -> Result<String, Unavailable> {
    first_answer(&installed(), code, architecture, LIMITS).map(|(_, text)| text)
}

/// The nvdisasm that reads this architecture's code, as tried on one instruction.
pub fn working(architecture: u32) -> Result<PathBuf, Unavailable> {
    const NOP: u128 = 0x000f_c000_0000_0000_0000_0000_0000_7918;
    let architecture = architecture.clamp(*ARCHITECTURES.start(), *ARCHITECTURES.end());
    first_answer(&installed(), &NOP.to_le_bytes(), architecture, LIMITS).map(|(program, _)| program)
}

/// An old toolkit's nvdisasm does not know a new architecture, so one that fails hands on to the next.
fn first_answer(
    programs: &[PathBuf],
    code: &[u8],
    architecture: u32,
    limits: Limits,
) -> Result<(PathBuf, String), Unavailable> {
    let mut failure = None;
    for program in programs {
        match run(program, code, architecture, limits) {
            Err(Unavailable::Failed(why)) => {
                failure.get_or_insert(format!("{}: {why}", program.display()));
            }
            answer => return Ok((program.clone(), answer?)),
        }
    }
    Err(failure.map_or(Unavailable::NoNvdisasm, Unavailable::Failed))
}

/// Given a whole cubin, nvdisasm reads all of it for the sake of one kernel. It cannot read a pipe.
fn run(
    program: &Path,
    code: &[u8],
    architecture: u32,
    limits: Limits,
) -> Result<String, Unavailable> {
    let private = || tempfile::Builder::new().prefix("cufault-").tempfile().map_err(failed);
    let (input, output, errors) = (private()?, private()?, private()?);
    fs::write(&input, code).map_err(failed)?;
    // From sm_90 on, `a` adds the instructions that only this very architecture has.
    let suffix = if architecture >= 90 { "a" } else { "" };
    let mut child = Command::new(program)
        .args(["-b", &format!("SM{architecture}{suffix}")])
        .arg(input.path())
        .stdin(Stdio::null())
        .stdout(output.reopen().map_err(failed)?)
        .stderr(errors.reopen().map_err(failed)?)
        .spawn()
        .map_err(failed)?;
    let status =
        wait(&mut child, [output.as_file(), errors.as_file()], limits).inspect_err(|_| {
            let _ = child.kill();
            let _ = child.wait();
        })?;
    let read = |file| fs::read(file).map(|it| String::from_utf8_lossy(&it).into_owned());
    if !status.success() {
        let errors = read(&errors).map_err(failed)?;
        let first = errors.lines().map(single_spaced).find(|line| !line.is_empty());
        let why = first.map_or(status.to_string(), |line| line.chars().take(200).collect());
        return Err(Unavailable::Failed(why));
    }
    listing(&read(&output).map_err(failed)?, code.len() / INSTRUCTION_SIZE)
}

fn wait(child: &mut Child, outputs: [&File; 2], limits: Limits) -> Result<ExitStatus, Unavailable> {
    let start = Instant::now();
    loop {
        let status = child.try_wait().map_err(failed)?;
        if outputs.iter().any(|file| file.metadata().is_ok_and(|it| it.len() > limits.output)) {
            let why = format!("it printed more than {} bytes", limits.output);
            return Err(Unavailable::Failed(why));
        }
        match status {
            Some(status) => return Ok(status),
            None if start.elapsed() > limits.time => {
                return Err(Unavailable::TimedOut(limits.time.as_secs()));
            }
            None => thread::sleep(Duration::from_millis(5)),
        }
    }
}

/// The lines that are instructions, which must be `count` in number.
fn listing(output: &str, count: usize) -> Result<String, Unavailable> {
    let (mut text, mut found) = (String::new(), 0);
    for line in output.lines() {
        if line.trim_start().starts_with(&format!("/*{:04x}*/", found * INSTRUCTION_SIZE)) {
            text += &(single_spaced(line) + "\n");
            found += 1;
        }
    }
    if found != count {
        return Err(Unavailable::Failed(format!("it printed {found} of {count} instructions")));
    }
    Ok(text)
}

fn single_spaced(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn failed(error: io::Error) -> Unavailable {
    Unavailable::Failed(error.to_string())
}

#[cfg(test)]
mod tests;
