//! `cufault.toml`: the tests of a project, and what each expects.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::changes::Changes;
use crate::capsule::Ignored;
use crate::finding::{Cause, Side};
use crate::record::Guard;
use crate::trace::link::CheckMode;

pub const MANIFEST: &str = "cufault.toml";
pub const VERSION: u32 = 1;
/// A larger file is something else, given by mistake.
const LARGEST: u64 = 16 << 20;

#[derive(Debug, PartialEq)]
pub struct Test {
    pub name: String,
    pub subject: Subject,
    pub expect: Expect,
}

#[derive(Debug, PartialEq)]
pub enum Subject {
    Capsule {
        path: PathBuf,
        changes: Changes,
        /// The buffers of which the launch is meant to write less than the recorded one did.
        writes_less: Vec<String>,
    },
    Command(Wrapped),
}

/// A command to run under `cufault run`.
#[derive(Debug, PartialEq)]
pub struct Wrapped {
    pub command: Vec<String>,
    pub directory: PathBuf,
    pub env: BTreeMap<String, String>,
    pub guard: Option<Side>,
    pub guard_align: Option<u32>,
    pub check: Option<CheckMode>,
    /// The file that the test is in, which says what `check` ignores.
    pub manifest: Option<PathBuf>,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expect {
    Clean,
    Cause(Cause),
    /// Whatever the capsule's own record says.
    Recorded,
}

impl fmt::Display for Expect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clean => f.write_str("clean"),
            Self::Cause(cause) => cause.fmt(f),
            Self::Recorded => f.write_str("the recorded finding"),
        }
    }
}

/// One `[[test]]` as it is written.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Entry {
    pub name: String,
    pub capsule: Option<PathBuf>,
    pub module: Option<PathBuf>,
    pub set: Option<Vec<String>>,
    pub tolerance: Option<f64>,
    pub writes_less: Option<Vec<String>>,
    pub command: Option<Vec<String>>,
    pub directory: Option<PathBuf>,
    pub env: Option<BTreeMap<String, String>>,
    pub guard: Option<Side>,
    pub guard_align: Option<u32>,
    pub check: Option<Check>,
    pub timeout: Option<f64>,
    pub expect: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged, expecting = "`check` is true, false, \"distinct\" or \"all\"")]
pub enum Check {
    Switch(bool),
    Mode(CheckMode),
}

#[derive(Debug, Default)]
pub struct Manifest {
    pub tests: Vec<Test>,
    pub ignored: Vec<Ignored>,
}

impl Manifest {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || parse(&read(path)?, path.parent().unwrap_or(path));
        let mut manifest = open().with_context(|| format!("cannot read {}", path.display()))?;
        for test in &mut manifest.tests {
            if let Subject::Command(wrapped) = &mut test.subject {
                wrapped.manifest = Some(std::path::absolute(path)?);
            }
        }
        Ok(manifest)
    }
}

/// The tests in a manifest, or else one for each capsule in a file or a folder.
pub fn tests_in(path: &Path) -> Result<Vec<Test>> {
    let mut capsules = Vec::new();
    if path.join(MANIFEST).is_file() {
        return tests_in(&path.join(MANIFEST));
    } else if path.is_dir() {
        find_capsules(path, &mut capsules)?;
    } else if is_capsule(path) {
        capsules.push(path.to_owned());
    } else {
        return Ok(Manifest::open(path)?.tests);
    }
    capsules.sort();
    let test = |file: PathBuf| {
        let name = file.strip_prefix(path).ok().filter(|_| file != path).unwrap_or(&file);
        let name = name.with_extension("").to_string_lossy().into_owned();
        let subject =
            Subject::Capsule { path: file, changes: Changes::default(), writes_less: Vec::new() };
        Test { name, subject, expect: Expect::Recorded }
    };
    Ok(capsules.into_iter().map(test).collect())
}

fn is_capsule(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "capsule")
}

/// Links to folders are not followed: `cufault-out/latest` is one.
fn find_capsules(folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            find_capsules(&entry.path(), found)?;
        } else if is_capsule(&entry.path()) {
            found.push(entry.path());
        }
    }
    Ok(())
}

pub fn read(path: &Path) -> Result<String> {
    let file = path.metadata()?;
    ensure!(file.is_file() && file.len() <= LARGEST, "it is not a text file of at most 16 MiB");
    Ok(fs::read_to_string(path)?)
}

/// The paths in `text` start from `folder`.
pub fn parse(text: &str, folder: &Path) -> Result<Manifest> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<u32>,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written {
        #[serde(rename = "version")]
        _version: u32,
        #[serde(default)]
        test: Vec<Spanned<Entry>>,
        #[serde(default)]
        ignore: Vec<Spanned<Ignored>>,
    }
    let line = |at: usize| text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1;
    let located = |error: toml::de::Error| {
        let line = line(error.span().map_or(0, |span| span.start));
        anyhow::anyhow!("line {line}: {}", error.message())
    };
    match toml::from_str::<Versioned>(text).map_err(located)?.version {
        Some(1..=VERSION) => {}
        Some(newer @ 1..) => bail!("manifest format {newer} needs a newer cufault"),
        _ => bail!("it must begin with `version = {VERSION}`"),
    }
    let mut names = HashSet::new();
    let test = |entry: Spanned<Entry>| {
        let (at, entry) = (entry.span().start, entry.into_inner());
        let name = entry.name.clone();
        let test = || {
            ensure!(names.insert(entry.name.clone()), "an earlier test has that name");
            entry.test(folder)
        };
        test().with_context(|| format!("line {}: test `{name}`", line(at)))
    };
    let rule = |rule: Spanned<Ignored>| {
        let (at, rule) = (line(rule.span().start), rule.into_inner());
        let is_empty = rule.kernel.is_none() && rule.cause.is_none() && rule.line.is_none();
        ensure!(!is_empty, "line {at}: `ignore` needs a `kernel`, a `cause` or a `line`");
        let is_place = rule.line.is_none() || rule.place().is_some();
        ensure!(is_place, "line {at}: `line` is a file and a number, as in \"solver.cu:31\"");
        Ok(rule)
    };
    let written = toml::from_str::<Written>(text).map_err(located)?;
    Ok(Manifest {
        tests: written.test.into_iter().map(test).collect::<Result<_>>()?,
        ignored: written.ignore.into_iter().map(rule).collect::<Result<_>>()?,
    })
}

impl Entry {
    fn test(self, folder: &Path) -> Result<Test> {
        ensure!(!self.name.trim().is_empty(), "its name is empty");
        let expect = match Cause::named(&self.expect) {
            Some(cause) => Expect::Cause(cause),
            None if self.expect == "clean" => Expect::Clean,
            None => {
                let causes: Vec<_> = Cause::ALL.iter().map(|cause| cause.name()).collect();
                bail!("`expect` is `{}`, not clean or one of {}", self.expect, causes.join(", "))
            }
        };
        let check = self.check.and_then(|check| match check {
            Check::Switch(is_on) => is_on.then_some(CheckMode::Distinct),
            Check::Mode(mode) => Some(mode),
        });
        let is_guarded = self.guard.is_some() || check.is_some();
        ensure!(is_guarded || self.guard_align.is_none(), "`guard-align` needs `guard`");
        ensure!(
            self.writes_less.is_none() || self.module.is_some() || self.set.is_some(),
            "`writes-less` needs `module` or `set`"
        );
        let for_capsule = self.module.is_some() || self.set.is_some() || self.tolerance.is_some();
        let for_command =
            self.directory.is_some() || self.env.is_some() || is_guarded || self.timeout.is_some();
        let subject = match (self.capsule, self.command) {
            (Some(capsule), None) => {
                ensure!(
                    !for_command,
                    "`directory`, `env`, `guard`, `check` and `timeout` are for a command"
                );
                let changes = Changes {
                    module: self.module.map(|module| folder.join(module)),
                    set: self.set.unwrap_or_default(),
                    tolerance: self.tolerance.map_or(Ok(0.0), super::changes::tolerance)?,
                };
                let writes_less = self.writes_less.unwrap_or_default();
                Subject::Capsule { path: folder.join(capsule), changes, writes_less }
            }
            (None, Some(command)) => {
                ensure!(!for_capsule, "`module`, `set` and `tolerance` are for a capsule");
                ensure!(!command.is_empty(), "its command is empty");
                let timeout = self.timeout.map(|seconds| {
                    let limit = Duration::try_from_secs_f64(seconds).ok();
                    limit.filter(|limit| !limit.is_zero()).context("`timeout` must be over 0")
                });
                Subject::Command(Wrapped {
                    command,
                    directory: folder.join(self.directory.unwrap_or(".".into())),
                    env: self.env.unwrap_or_default(),
                    guard: self.guard,
                    guard_align: self.guard_align.map(Guard::alignment).transpose()?,
                    check,
                    manifest: None,
                    timeout: timeout.transpose()?,
                })
            }
            _ => bail!("it needs either `capsule` or `command`"),
        };
        Ok(Test { name: self.name, subject, expect })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SAMPLE: &str = include_str!("../../tests/formats/cufault-1.toml");

    fn parsed(text: &str) -> Result<Vec<Test>> {
        parse(text, Path::new("/project")).map(|it| it.tests)
    }

    #[test]
    fn version_1_is_read_with_its_paths_from_its_own_folder() {
        let tests = parsed(SAMPLE).unwrap();
        let changes = Changes {
            module: Some("/project/build/größe.ptx".into()),
            set: vec!["count=1000".into()],
            tolerance: 1e-6,
        };
        let capsule = Subject::Capsule {
            path: "/project/capsules/kelvin.capsule".into(),
            changes,
            writes_less: Vec::new(),
        };
        let command = Subject::Command(Wrapped {
            check: None,
            manifest: None,
            command: vec!["./solver".into(), "two words".into()],
            directory: "/project/build".into(),
            env: [("STEPS".into(), "3".into())].into(),
            guard: Some(Side::After),
            guard_align: Some(256),
            timeout: Some(Duration::from_secs(60)),
        });
        let expected = [
            ("kelvin", capsule, Expect::Clean),
            ("solver", command, Expect::Cause(Cause::OversizedStride)),
        ];
        let test =
            |(name, subject, expect): (&str, _, _)| Test { name: name.into(), subject, expect };
        assert_eq!(tests, expected.map(test));
    }

    #[test]
    fn it_reads_the_same_however_it_was_saved() {
        let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
        let tabs = SAMPLE.replace(" = ", "\t=\t").replace('\n', " \n\t");
        for text in [&windows, &tabs, SAMPLE.trim_end()] {
            assert_eq!(parsed(text).unwrap(), parsed(SAMPLE).unwrap());
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (from, to, complaint) in [
            ("version = 1", "", "must begin with `version = 1`"),
            ("version = 1", "version = 2\nnew = 1", "format 2 needs a newer cufault"),
            ("module", "modul", "line 7: unknown field `modul`"),
            ("\"clean\"", "\"ok\"", "line 4: test `kelvin`: `expect` is `ok`, not clean or"),
            ("expect = \"clean\"", "", "missing field `expect`"),
            ("\"solver\"", "\"kelvin\"", "line 12: test `kelvin`: an earlier test has that name"),
            ("capsule =", "directory =", "either `capsule` or `command`"),
            ("directory", "module", "are for a capsule"),
            ("tolerance", "timeout", "are for a command"),
            ("timeout = 60", "writes-less = ['out']", "`writes-less` needs `module` or `set`"),
            ("tolerance = 1e-6", "writes-less = true", "line 9: invalid type: boolean"),
            ("1e-6", "nan", "tolerance"),
            ("256", "24", "an alignment is a power of two"),
            ("guard = \"after\"", "", "`guard-align` needs `guard`"),
            ("60", "-1", "`timeout` must be over 0"),
            ("[\"./solver\", \"two words\"]", "[]", "command is empty"),
            ("[\"./solver\", \"two words\"]", "\"./solver\"", "line 14: invalid type: string"),
        ] {
            let error = format!("{:#}", parsed(&SAMPLE.replace(from, to)).unwrap_err());
            assert!(error.contains(complaint), "{to}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn damage_is_refused_or_loses_no_test(
            at in 0..SAMPLE.chars().count(), cut in 0..4usize, junk in "[\\[\\]{}=\"'.,0-9eé\n\r-]{0,4}",
        ) {
            let chars = || SAMPLE.chars();
            let text: String = chars().take(at).chain(junk.chars()).chain(chars().skip(at + cut)).collect();
            match parsed(&text) {
                Ok(tests) => prop_assert_eq!(tests.len(), 2),
                Err(error) => prop_assert!(["line ", "version", "format"].iter().any(|word| error.to_string().contains(word))),
            }
        }

        #[test]
        fn an_entry_is_read_as_it_was_written(name in "\\S.*", command in prop::collection::vec("(?s).*", 1..4)) {
            let entry = Entry { name: name.clone(), command: Some(command.clone()), expect: "clean".into(), ..Entry::default() };
            let tests = parsed(&format!("version = 1\n{}", entry.text().unwrap())).unwrap();
            let [Test { name: read, subject: Subject::Command(wrapped), .. }] = &tests[..] else { panic!() };
            prop_assert_eq!((read, &wrapped.command), (&name, &command));
        }
    }
}
