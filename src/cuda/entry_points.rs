//! Which of the driver's entry points cufault knows.

use super::harmless::{HARMLESS, OBSOLETE};
use super::hooked::hooked;
use super::plain_name;

macro_rules! names {
    ($($($name:ident)|+ ($($parameters:tt)*) => $module:ident::$hook:ident $arguments:tt;)*) => {
        const HOOKED: &[&str] = &[$($(stringify!($name)),+),*];
    };
}

hooked!(names);

pub fn is_harmless(export: &str) -> bool {
    HARMLESS.contains(&plain_name(export))
}

/// Whether this looks like the name of an entry point, and is neither hooked nor known to be harmless.
pub fn is_unlisted(export: &str) -> bool {
    matches!(export.as_bytes(), [b'c', b'u', b'A'..=b'Z', ..])
        && !is_harmless(export)
        && !HOOKED.contains(&export)
        && !OBSOLETE.contains(&export)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `scripts/entry_points.py` writes it, and CI compares it with the installed headers.
    fn declared() -> impl Iterator<Item = &'static str> {
        include_str!("entry_points.txt").lines().filter(|line| !line.starts_with('#'))
    }

    #[test]
    fn every_entry_point_in_the_headers_is_hooked_or_listed_as_harmless() {
        assert!(declared().any(|name| name == "cuLaunchKernel_ptsz"));
        assert_eq!(declared().filter(|name| is_unlisted(name)).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn no_entry_point_is_both_hooked_and_harmless() {
        let both = HOOKED.iter().filter(|name| is_harmless(name));
        assert_eq!(both.copied().collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn a_new_entry_point_and_a_new_revision_of_a_hooked_one_are_unlisted() {
        assert!(is_unlisted("cuMemScramble") && is_unlisted("cuLaunchKernel_v9"));
        assert!(!is_unlisted("cuDeviceGetName_v9") && !is_unlisted("cublasCreate"));
    }
}
