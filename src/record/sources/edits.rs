//! Tells whether a source file is still the text that the program was built from, or ran.
//!
//! Line numbers are those of that text, so a line quoted from a later one may be any other line.

use std::time::UNIX_EPOCH;

use crate::capsule::Case;
use crate::trace::FileStamp;

/// What is known of that text.
#[derive(Clone, Copy)]
pub enum Original {
    /// It was written by this time, in nanoseconds since the Unix epoch; 0 if that is not known.
    Before(u64),
    /// It had this size too.
    Stamped { size: u64, before: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileState {
    Unchanged,
    /// Written again with the same size, as by a fresh checkout.
    Rewritten,
    Edited,
}

impl Original {
    /// A size of 0 is one that is not known.
    pub fn of(stamp: &FileStamp) -> Self {
        match stamp.size {
            0 => Self::Before(stamp.modified),
            size => Self::Stamped { size, before: stamp.modified },
        }
    }

    pub fn judge(self, path: &str) -> FileState {
        let Ok(file) = FileStamp::of(path.into()) else { return FileState::Unchanged };
        // A time in the future comes from another machine's clock, and says nothing.
        let now = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64);
        let is_after = |time| time != 0 && time < file.modified && file.modified <= now;
        match self {
            Self::Before(time) if is_after(time) => FileState::Edited,
            Self::Stamped { size, .. } if size != file.size => FileState::Edited,
            Self::Stamped { before, .. } if is_after(before) => FileState::Rewritten,
            _ => FileState::Unchanged,
        }
    }
}

impl FileState {
    pub fn note(self, file: &str) -> Option<String> {
        let since = if file.ends_with(".py") { "the program began" } else { "the build" };
        match self {
            Self::Unchanged => None,
            Self::Rewritten => Some(format!(
                "{file} has been written since {since}; it is quoted because its size is the same"
            )),
            Self::Edited => Some(format!(
                "{file} has changed since {since}, so it is not quoted: line numbers are those of \
                 its earlier text"
            )),
        }
    }

    pub fn add_note(self, case: &mut Case, file: &str) {
        let note = self.note(file).filter(|note| !case.gaps.contains(note));
        case.gaps.extend(note);
    }
}
