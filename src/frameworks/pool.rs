//! A framework's memory pool, which would put many tensors behind one guard page.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub struct Pool {
    pub framework: &'static str,
    /// How a part of the path of the framework's native code starts.
    pub native_code: &'static [&'static str],
    /// The environment variables that turn the pool off.
    pub settings: &'static [(&'static str, &'static str)],
}

impl Pool {
    /// Whether this library is a part of the framework.
    pub fn is_in(&self, library: &Path) -> bool {
        let starts =
            |part: &[u8]| self.native_code.iter().any(|it| part.starts_with(it.as_bytes()));
        library.iter().any(|part| starts(part.as_bytes()))
    }
}
