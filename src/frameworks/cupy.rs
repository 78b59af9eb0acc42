//! CuPy.

use super::Pool;

/// No variable turns it off, so `sitecustomize.py` does.
pub const POOL: Pool = Pool { framework: "CuPy", native_code: &["cupy_backends"], settings: &[] };
