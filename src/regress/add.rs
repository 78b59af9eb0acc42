//! Turns a finding into a test that expects it to be gone.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::manifest::{self, Check, Entry, VERSION};
use super::rebuilt::with_module;
use crate::capsule::Capsule;
use crate::code::ptx::Space;
use crate::finding::{Cause, Side, ThreadFault};
use crate::record::Guard;
use crate::trace::Run;

/// Where capsules are copied to, beside the manifest.
const CAPSULES: &str = "capsules";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// Replays the launch with the kernel from today's build; shows a fix in the kernel
    Capsule,
    /// Runs the whole command again; shows a fix anywhere
    Command,
}

pub struct Addition<'a> {
    pub capsule: &'a Capsule,
    /// The run that made it, if its trace is at hand.
    pub run: Option<&'a Run>,
    pub name: Option<String>,
    pub kind: Option<Kind>,
    pub module: Option<PathBuf>,
}

pub struct Added {
    /// As it was appended.
    pub text: String,
    /// Why it is of that kind.
    pub reason: &'static str,
    /// The copy of the capsule, if the test has one.
    pub copy: Option<(PathBuf, Capsule)>,
}

impl Entry {
    pub fn text(&self) -> Result<String> {
        Ok(format!("[[test]]\n{}", toml::to_string(self)?))
    }
}

impl Addition<'_> {
    /// Appends to the manifest, which it makes if need be. What is there stays as it is.
    /// `reduce` makes the copy of the capsule that the test keeps.
    pub fn write(
        self,
        path: &Path,
        reduce: impl FnOnce(&Capsule) -> Result<Capsule>,
    ) -> Result<Added> {
        let absolute = std::path::absolute(path)?;
        let folder = absolute.parent().context("the manifest must be a file")?;
        let read = || {
            let old = if path.exists() { manifest::read(path)? } else { String::new() };
            let head = if old.is_empty() { format!("version = {VERSION}\n") } else { "".into() };
            anyhow::Ok((manifest::parse(&(old.clone() + &head), folder)?.tests, old, head))
        };
        let (tests, old, head) =
            read().with_context(|| format!("cannot read {}", path.display()))?;
        let copy_of = |name: &str| Path::new(CAPSULES).join(file_name(name) + ".capsule");
        let is_free = |name: &String| {
            tests.iter().all(|test| test.name != *name)
                && folder.join(copy_of(name)).symlink_metadata().is_err()
        };
        let name = self.name.clone().unwrap_or_else(|| {
            let stem = self.default_name();
            let numbered = (2..).map(|number| format!("{stem}-{number}"));
            [stem.clone()].into_iter().chain(numbered).find(is_free).expect("numbers never end")
        });
        ensure!(is_free(&name), "there is already a test or a capsule named `{name}`");

        let (module, reason) = self.choose()?;
        let mut entry = Entry { name, expect: "clean".into(), ..Entry::default() };
        if let Some(module) = module {
            entry.module = Some(relative(&std::path::absolute(module)?, folder));
            entry.capsule = Some(copy_of(&entry.name));
        } else {
            let run = self.run.context(
                "a test of the command needs the trace: add from there, or with --module FILE test the kernel alone",
            )?;
            entry.command = Some(run.command.clone());
            entry.directory =
                Some(relative(&std::path::absolute(Path::new(".").join(&run.directory))?, folder))
                    .filter(|directory| !directory.as_os_str().is_empty());
            entry.guard =
                run.guard.then_some(if run.guard_before { Side::Before } else { Side::After });
            entry.check = run.check.map(Check::Mode);
            entry.guard_align = run.guard_align.filter(|bytes| *bytes != Guard::ALIGNMENT);
        }
        let text = entry.text()?;
        let gap = if old.is_empty() || old.ends_with('\n') { "\n" } else { "\n\n" };
        let mut more = format!("{head}{gap}{text}");
        if old.contains("\r\n") {
            more = more.replace('\n', "\r\n");
        }
        manifest::parse(&(old.clone() + &more), folder).context("the test cannot be appended")?;

        let keep = |file: PathBuf| {
            let (file, copy) = (path.with_file_name(file), reduce(self.capsule)?);
            // Shrinking takes long enough for another `test add` to have taken the name.
            ensure!(
                read()?.1 == old,
                "{} has changed meanwhile: add the test again",
                path.display()
            );
            fs::create_dir_all(folder.join(CAPSULES))?;
            File::create_new(&file).with_context(|| format!("cannot write {}", file.display()))?;
            copy.save(&file).map(|()| (file, copy))
        };
        let copy = entry.capsule.map(keep).transpose()?;
        fs::create_dir_all(folder)?;
        let append = || OpenOptions::new().append(true).create(true).open(path);
        let appended = append().and_then(|mut file| file.write_all(more.as_bytes()));
        appended.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Added { text, reason, copy })
    }

    fn default_name(&self) -> String {
        let kernel = self.capsule.case.launch().map(|launch| launch.signature.name.as_str());
        let kernel = kernel.and_then(|name| name.split('<').next()?.rsplit("::").next());
        let parts = [kernel.filter(|name| !name.is_empty()), self.capsule.cause().map(Cause::name)];
        file_name(&parts.into_iter().flatten().collect::<Vec<_>>().join("-"))
    }

    /// The module for a test of a capsule, or `None` for a test of the command; and why.
    fn choose(&self) -> Result<(Option<PathBuf>, &'static str)> {
        let asked = self.kind.or(self.module.as_ref().map(|_| Kind::Capsule));
        match (asked, Fix::of(self.capsule)) {
            (Some(Kind::Capsule), _) | (None, Fix::Kernel) => {}
            (_, Fix::Host) => {
                let reason =
                    "the test runs the command, since a capsule cannot show a fix in host code";
                return Ok((None, reason));
            }
            _ => {
                let reason = "the test runs the command, which shows a fix wherever it is made; \
                              for one in the kernel, --kind capsule would replay just the launch";
                return Ok((None, reason));
            }
        }
        let reason = "the test replays the launch with the kernel from `module`, so it shows a fix \
                      in the kernel and none in host code";
        if let Some(module) = &self.module {
            with_module(self.capsule, module)?;
            return Ok((Some(module.clone()), reason));
        }
        let found = self.home();
        let needed = asked.is_some() || self.capsule.outputs.is_some();
        ensure!(found.is_some() || !needed, "name the file that has the kernel with --module");
        let instead = "the test runs the command, since no file with the kernel is known; \
                       with --module FILE it would replay just the launch";
        Ok(found.map_or((None, instead), |module| (Some(module), reason)))
    }

    /// A file that has the kernel: the code that launched it, or a word of the command.
    fn home(&self) -> Option<PathBuf> {
        let case = &self.capsule.case;
        let frames = case.stacks.get(&case.launch()?.made.stack?).into_iter().flatten();
        let directory = Path::new(self.run.map_or("", |run| &run.directory));
        let objects = frames.filter(|frame| frame.user).map(|frame| &frame.object);
        let mut files: Vec<_> =
            objects.chain(&case.process.command).map(|file| directory.join(file)).collect();
        files.dedup();
        files.into_iter().find(|file| with_module(self.capsule, file).is_ok())
    }
}

/// Where a mistake is put right.
#[derive(Debug, PartialEq)]
enum Fix {
    Kernel,
    Host,
    /// As with a tile that is too small for its block: either of the two may be what is wrong.
    Either,
}

impl Fix {
    fn of(capsule: &Capsule) -> Self {
        let fault = capsule.explanation().map(|explanation| &explanation.fault);
        let overruns_local = matches!(fault, Some(ThreadFault::Access { access, .. }) if access.space == Space::Local);
        match capsule.cause() {
            _ if capsule.outputs.is_some() => Self::Kernel,
            _ if capsule.case.launch().is_none() || !capsule.case.symptom.ran() => Self::Host,
            Some(
                Cause::MissingBoundsCheck
                | Cause::IndexOverflow
                | Cause::DataRace
                | Cause::BarrierMisuse,
            ) => Self::Kernel,
            Some(Cause::OutOfBounds) if overruns_local => Self::Kernel,
            Some(
                Cause::MisalignedArgument
                | Cause::ArgumentSize
                | Cause::ArgumentMismatch
                | Cause::HostPointer
                | Cause::NullPointer
                | Cause::IgnoredError
                | Cause::UndersizedAllocation
                | Cause::UseAfterFree
                | Cause::StreamRace,
            ) => Self::Host,
            _ => Self::Either,
        }
    }
}

pub fn file_name(name: &str) -> String {
    let safe = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().take(60).map(safe).collect()
}

/// The way from `folder` to `path`, both absolute; or `path` if they have only the root in common.
fn relative(path: &Path, folder: &Path) -> PathBuf {
    let real = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
    // The file's own name stays, since `libfoo.so` may lead to another version tomorrow.
    let path = match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if path.is_file() => real(parent).join(name),
        _ => real(path),
    };
    let folder = real(folder);
    let shared = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    if shared <= 1 && folder.parent().is_some() {
        return path;
    }
    let up = folder.components().skip(shared).map(|_| std::path::Component::ParentDir);
    up.chain(path.components().skip(shared)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_written_from_the_manifest() {
        let from = |path: &str| relative(Path::new(path), Path::new("/no/repo/tests"));
        assert_eq!(from("/no/repo/tests/a.ptx"), Path::new("a.ptx"));
        assert_eq!(from("/no/repo/build/app"), Path::new("../build/app"));
        assert_eq!(from("/elsewhere/app"), Path::new("/elsewhere/app"));
    }

    #[test]
    fn a_name_cannot_lead_out_of_the_folder() {
        assert_eq!(file_name("../größe/a b"), "___größe_a_b");
    }
}
