//! The folder that holds a trace.

mod claim;
mod rank;
mod removal;

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
pub use claim::{Claim, lock};
pub use rank::Rank;
use serde::{Deserialize, Serialize};

use super::{FileStamp, IMAGES, Image, Log, VERSION};

/// Holds the format version, and tells a trace from any other folder.
const MARKER: &str = "cufault-trace";
const RUN_EXTENSION: &str = ".run";
/// Has an empty file for each capsule that cufault saved here. Any other capsule is the user's.
const CAPSULE_LIST: &str = "cufault-capsules";
const MARKS: &str = "marks";

/// What one supervisor knows of the command that it wrapped.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub command: Vec<String>,
    /// Where it was started.
    #[serde(default)]
    pub directory: String,
    pub guard: bool,
    #[serde(default)]
    pub guard_before: bool,
    pub guard_align: Option<u32>,
    #[serde(default)]
    pub check: Option<super::link::CheckMode>,
    /// Under `--guard` and `--check`, once the program has ended.
    #[serde(default)]
    pub samples: Option<super::samples::SampleCounts>,
    /// As a shell would give it; `None` while the program runs, or if cufault was killed.
    pub status: Option<u8>,
    /// What cufault changed or could not do.
    pub notes: Vec<String>,
    /// Why some of the command's work was not checked, where no process's log could say so.
    #[serde(default)]
    pub unchecked: Vec<String>,
    /// Whether the CPU device stood in for the driver.
    #[serde(default)]
    pub cpu_device: bool,
    /// No CUDA call was seen, and no driver was installed that could have taken one.
    #[serde(default)]
    pub no_driver: bool,
    /// Whether some process got as far as giving a device work or memory.
    #[serde(default)]
    pub used_a_device: bool,
    /// It ended with no failure, no captured launch and no launch in flight.
    #[serde(default)]
    pub found_nothing: bool,
    /// Kept only in the name of its file.
    #[serde(skip)]
    pub rank: Option<Rank>,
}

#[derive(Clone, Debug)]
pub struct Trace {
    root: PathBuf,
}

impl Trace {
    /// Makes an empty trace at `root`, in place of any earlier trace there. With `join`, a trace
    /// that is there is left as it is. A supervisor goes through `Claim`, which locks it.
    pub fn create(root: &Path, join: bool) -> Result<Self> {
        let make = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
        make(root)?;
        let (trace, marker) = (Self { root: root.to_owned() }, root.join(MARKER));
        // The marker comes first, so another rank that sees any file of ours sees that one.
        if fs::read_dir(root)?.next().is_some() && !marker.exists() {
            bail!("the folder holds something other than a trace; name a new or empty one");
        }
        File::options().append(true).create(true).open(&marker)?;
        if !join {
            trace.clear()?;
            fs::write(marker, format!("{VERSION}\n"))?;
            make(&root.join(IMAGES))?;
            make(&root.join(CAPSULE_LIST))?;
        }
        Ok(trace)
    }

    pub fn open(root: &Path) -> Result<Self> {
        let marker = fs::read_to_string(root.join(MARKER));
        let version = marker.ok().and_then(|text| text.trim().parse::<u32>().ok());
        let version = version.with_context(|| format!("{} is not a trace", root.display()))?;
        ensure!(version <= VERSION, "trace format {version} needs a newer cufault");
        Ok(Self { root: root.to_owned() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The subfolder of each process that used CUDA.
    pub fn processes(&self) -> Result<Vec<PathBuf>> {
        self.entries(Log::is_in)
    }

    /// An empty file is only a claim to its name.
    pub fn capsules(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.listed_capsules()?;
        files.retain(|path| path.metadata().is_ok_and(|file| file.len() > 0));
        Ok(files)
    }

    /// In a trace that has no list, all of them.
    fn listed_capsules(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.files("capsule")?;
        files.retain(|file| self.listing(file).is_none_or(|listing| listing.exists()));
        Ok(files)
    }

    /// The file that lists `capsule`, if the trace has a list.
    fn listing(&self, capsule: &Path) -> Option<PathBuf> {
        let list = Some(self.root.join(CAPSULE_LIST)).filter(|list| list.is_dir())?;
        Some(list.join(capsule.file_stem()?))
    }

    pub fn remove_capsule(&self, capsule: &Path) -> std::io::Result<()> {
        fs::remove_file(capsule)?;
        self.listing(capsule).map_or(Ok(()), fs::remove_file)
    }

    /// Each is named for a host and a process id, unlike an installer that has the same extension.
    fn run_files(&self) -> Result<Vec<PathBuf>> {
        self.entries(|path| {
            let stem = name_of(path).strip_suffix(RUN_EXTENSION).and_then(|it| it.rsplit_once('-'));
            stem.is_some_and(|(_, pid)| is_number(pid))
        })
    }

    pub fn runs(&self) -> Result<Vec<Run>> {
        let read = |path: &Path| anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        let files = self.run_files()?;
        files.iter().map(|path| read(path).with_context(|| path.display().to_string())).collect()
    }

    /// Saves what this supervisor knows, under its host's name and its process id.
    pub fn save_run(&self, run: &Run) -> Result<()> {
        let host = rustix::system::uname().nodename().to_string_lossy().replace('/', "-");
        let tag = run.rank.map_or("-".into(), |rank| rank.tag());
        let path = self.root.join(format!("{host}{tag}{}{RUN_EXTENSION}", std::process::id()));
        let save = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.root)?;
            serde_json::to_writer_pretty(&mut file, run)?;
            anyhow::Ok(file.persist(&path)?)
        };
        save().map(drop).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Claims `NAME.capsule`, or `NAME.2.capsule` and so on if another process has.
    pub fn new_capsule(&self, name: &str) -> Result<PathBuf> {
        let names =
            std::iter::once(name.into()).chain((2..).map(|number| format!("{name}.{number}")));
        for path in names.map(|name| self.root.join(name + ".capsule")) {
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => {
                    return made
                        .and_then(|_| self.listing(&path).map(File::create).transpose())
                        .map(|_| path.clone())
                        .with_context(|| format!("cannot write {}", path.display()));
                }
            }
        }
        unreachable!("the names never run out")
    }

    pub fn image(&self, image: &Image) -> Result<Vec<u8>> {
        match image {
            Image::Stored { hash } => {
                let path = self.root.join(IMAGES).join(format!("{hash:016x}"));
                fs::read(&path).with_context(|| path.display().to_string())
            }
            Image::InFile { file, offset, size } => {
                let same = FileStamp::of(file.path.clone()).is_ok_and(|now| now == *file);
                ensure!(
                    same && file.path.is_file(),
                    "{} has changed since it ran",
                    file.path.display()
                );
                let (mut source, mut bytes) = (File::open(&file.path)?, Vec::new());
                source.seek(SeekFrom::Start(*offset))?;
                source.take(*size).read_to_end(&mut bytes)?;
                Ok(bytes)
            }
            Image::Missing => bail!("its image could not be read when it was loaded"),
        }
    }

    fn files(&self, extension: &str) -> Result<Vec<PathBuf>> {
        self.entries(|path| path.extension().is_some_and(|it| it == extension) && path.is_file())
    }

    fn entries(&self, wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
        let entries = fs::read_dir(&self.root)?.flatten().map(|entry| entry.path());
        let mut paths: Vec<_> = entries.filter(|path| wanted(path)).collect();
        paths.sort();
        Ok(paths)
    }
}

/// Empty if it is not text, as no name that cufault gives is.
fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The words that a process's marks had written when it failed or ended.
pub fn read_marks(process: &Path) -> Vec<u32> {
    let bytes = fs::read(process.join(MARKS)).unwrap_or_default();
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

pub fn save_marks(process: &Path, words: &[u32]) -> std::io::Result<()> {
    let used = words.iter().rposition(|word| *word != 0).map_or(0, |last| last + 1);
    fs::write(
        process.join(MARKS),
        words[..used].iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>(),
    )
}
