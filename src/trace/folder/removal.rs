//! Removes what cufault put in a trace's folder, and nothing that the user added.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::claim::{IN_USE, OPENING};
use super::{CAPSULE_LIST, MARKER, MARKS, Trace, is_number, name_of};
use crate::trace::{IMAGES, STOPPED_FILE, segment};

impl Trace {
    /// Leaves an empty trace.
    pub(super) fn clear(&self) -> Result<()> {
        let processes = self.processes()?;
        self.recorded_files()?.iter().try_for_each(fs::remove_file)?;
        // One that holds a file of the user's stays.
        processes.iter().for_each(|folder| _ = fs::remove_dir(folder));
        Ok(())
    }

    /// Whether every run has ended, and saw nothing that anyone would come back for.
    pub fn found_nothing(&self) -> bool {
        let all =
            |runs: Vec<super::Run>| !runs.is_empty() && runs.iter().all(|it| it.found_nothing);
        self.runs().is_ok_and(all) && self.files("capsule").is_ok_and(|files| files.is_empty())
    }

    /// Removes the whole folder, unless it is in use or the user has put something in it.
    pub fn discard(self) -> Result<()> {
        let mut own: HashSet<_> = self.recorded_files()?.into_iter().collect();
        own.extend([MARKER, OPENING, IN_USE].map(|name| self.root.join(name)));
        if holds_only(&self.root, &own) && !self.is_in_use()? {
            fs::remove_dir_all(&self.root)?;
        }
        Ok(())
    }

    fn recorded_files(&self) -> Result<Vec<PathBuf>> {
        let has_list = self.root.join(CAPSULE_LIST).is_dir();
        let mut files = self.listed_capsules()?;
        files.retain(|file| has_list || is_named_by_cufault(file));
        files.extend(files_in(&self.root.join(CAPSULE_LIST), |_| true));
        files.extend(files_in(&self.root.join(IMAGES), |name| {
            name.len() == 16 && u64::from_str_radix(name, 16).is_ok()
        }));
        for process in self.processes()? {
            files.extend(files_in(&process, is_of_a_process));
        }
        files.extend(self.run_files()?);
        Ok(files)
    }
}

/// For a trace that has no list of its capsules.
fn is_named_by_cufault(capsule: &Path) -> bool {
    let stem = name_of(capsule).trim_end_matches(".capsule");
    let (name, copy) = stem.split_once('.').unwrap_or((stem, "1"));
    let is_launch = name.strip_prefix("launch-").is_some_and(is_number);
    (is_launch || ["fault", "host-access"].contains(&name)) && is_number(copy)
}

/// A killed writer may leave an image's draft, and a killed supervisor a half-folded log.
fn is_of_a_process(name: &str) -> bool {
    let is_numbered =
        |(stem, extension)| is_number(stem) && [segment::EXTENSION, "draft"].contains(&extension);
    [MARKS, STOPPED_FILE].contains(&name)
        || name.starts_with(".tmp")
        || name.split_once('.').is_some_and(is_numbered)
}

/// None if `folder` is a link, which the user made and which leads out of the trace.
fn files_in(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).ok().filter(|_| !folder.is_symlink());
    let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| is_wanted(name_of(path)) && path.is_file()).collect()
}

fn holds_only(path: &Path, files: &HashSet<PathBuf>) -> bool {
    if path.is_symlink() || !path.is_dir() {
        return files.contains(path);
    }
    let all = |mut entries: fs::ReadDir| {
        entries.all(|entry| entry.is_ok_and(|entry| holds_only(&entry.path(), files)))
    };
    fs::read_dir(path).is_ok_and(all)
}
