//! Writes a report's file, which holds argument bytes and so is as private as a trace.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};

const OWNER_ONLY: u32 = 0o600;

pub fn write(path: &Path, text: &str) -> Result<()> {
    let written = open(path).and_then(|mut file| Ok(file.write_all(text.as_bytes())?));
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn open(path: &Path) -> Result<File> {
    if let Some(stream) = own_stream(path) {
        return Ok(stream);
    }
    let mut options = File::options();
    let file = options.write(true).create(true).truncate(false).mode(OWNER_ONLY).open(path)?;
    let found = file.metadata()?;
    // A pipe or a device keeps nothing, and its mode is not ours to change.
    if found.is_file() {
        if found.mode() & 0o077 != 0 {
            let private = Permissions::from_mode(OWNER_ONLY);
            file.set_permissions(private).context("it cannot be made private")?;
        }
        file.set_len(0)?;
    }
    Ok(file)
}

/// Standard output or error, if `path` leads there. Opened anew, a log that one of them is
/// redirected to would lose what the program has printed.
fn own_stream(path: &Path) -> Option<File> {
    let identity = |file: Metadata| (file.dev(), file.ino());
    let target = identity(path.metadata().ok()?);
    let streams =
        [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let mut streams = streams.into_iter().flatten().map(File::from);
    streams.find(|stream| stream.metadata().is_ok_and(|file| identity(file) == target))
}
