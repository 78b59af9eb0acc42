//! Where cufault keeps the files that other processes find through their environment.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, path};

use anyhow::{Context, Result};
use rustix::fs::{Access, StatVfsMountFlags, access, statvfs};
use tempfile::TempDir;

use crate::trace::link::FIRST_PREFIX;

/// A socket's address has 107 bytes, of which cufault's own names take 22.
const LONGEST: usize = 85;

/// The loader splits its lists at these or expands them, and has no way to quote them.
const SPECIAL: &[u8] = b" :;$";

/// TMPDIR, or the first of the usual folders if the loader or a socket could not use that.
pub fn root() -> Result<PathBuf> {
    let named = ["TMPDIR", "XDG_RUNTIME_DIR"].map(env::var_os);
    let [chosen, runtime] = named.map(|folder| path::absolute(folder?).ok());
    let usual = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from);
    chosen.into_iter().chain(usual).chain(runtime).find(|folder| is_usable(folder)).context(
        "no temporary folder can hold a library: set TMPDIR to a short, plain path that is \
         writable and not mounted noexec",
    )
}

fn is_usable(folder: &Path) -> bool {
    let name = folder.as_os_str().as_bytes();
    name.len() <= LONGEST
        && !name.iter().any(|byte| SPECIAL.contains(byte))
        && folder.is_dir()
        && access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok()
        && statvfs(folder).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// A new folder that only this user can enter.
pub fn private_folder() -> Result<TempDir> {
    let (root, mut folder) = (root()?, tempfile::Builder::new());
    folder.prefix("cufault-").permissions(Permissions::from_mode(0o700));
    folder.tempdir_in(&root).with_context(|| format!("cannot make a folder in {}", root.display()))
}

/// Puts `item` first in a colon-separated variable of `command`, and has the shim keep it there in
/// the command's children.
pub fn prepend(command: &mut Command, variable: &str, item: impl AsRef<OsStr>) {
    let set = command.get_envs().find(|(name, _)| *name == variable);
    let rest = set.map_or_else(|| env::var_os(variable), |(_, value)| value.map(OsStr::to_owned));
    let mut value = item.as_ref().to_owned();
    if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
        value.extend([":".as_ref(), rest.as_os_str()]);
    }
    command.env(variable, value).env(format!("{FIRST_PREFIX}{variable}"), item);
}
