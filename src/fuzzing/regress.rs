//! Manifests, the reports that other programs read, shrinking and export.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::bail;

use crate::capsule::Capsule;
use crate::regress::{Seen, Tested, export, smallest, tests_in};
use crate::report::{self, Report, suite};

/// Reads a manifest, and reports its tests as if each had failed and printed the manifest.
pub fn manifest(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let Ok(tests) = tests_in(file.path()) else { return };
    let (text, time) = (String::from_utf8_lossy(bytes), Duration::ZERO);
    let failed = tests.iter().take(8).map(|test| Tested {
        covered: None,
        test,
        expected: test.expect,
        seen: Ok(Seen::Wrong(test.name.clone())),
        output: format!("{text}{}", test.name),
        time,
    });
    let all: Vec<_> = failed.collect();
    _ = (all.iter().map(suite::line).count(), suite::ending(&all, 0, time));
    let xml = suite::junit(&all, &text, time).unwrap();
    assert_eq!(xml.matches("<testcase ").count(), all.len());
    let is_forbidden =
        |c| matches!(c, '\0'..' ' | '\u{fffe}' | '\u{ffff}') && !"\t\r\n".contains(c);
    assert!(!xml.contains(is_forbidden), "XML cannot hold a character of {xml:?}");
}

pub fn pages(report: &Report) {
    assert!(!report::markdown(report).contains(|c: char| c.is_control() && c != '\n'));
    assert!(!report::sarif(report, Path::new("/")).contains('\x1b'));
}

/// Exports and shrinks a capsule. Every replay fails here, so shrinking tries each of its cuts.
pub fn reduce(capsule: &Capsule) {
    let folder = tempfile::tempdir().unwrap();
    if export(capsule, folder.path()).is_ok() {
        let header = fs::read_to_string(folder.path().join("launch.h")).unwrap();
        assert!(!header.contains(|c: char| c.is_control() && c != '\n'));
    }
    _ = smallest(capsule, Path::new("/"), |cut| {
        report::inventory(capsule, cut, folder.path(), 0);
        bail!("there is no device")
    });
}
