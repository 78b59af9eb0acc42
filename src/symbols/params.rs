//! A kernel's parameters, by the debug information of the program that launched it.

use std::path::Path;

use super::stack::{Frame, is_unchanged};
use crate::code::container::{describe_by_stub, map};
use crate::code::ptx::{Signature, SourceLine};
use crate::trace::Object;

/// Fills in the names, types and fields that `signature` lacks. `frames` are those of the launch.
/// Gives the place of the kernel's definition, and the time at which it was built.
pub fn describe_params(
    signature: &mut Signature,
    frames: &[Frame],
    objects: &[Object],
) -> Option<(SourceLine, u64)> {
    objects.iter().rev().find_map(|Object { file, .. }| {
        // A frame with no file is in code that has no debug information.
        let inside =
            frames.iter().filter(|it| it.file.is_some() && Path::new(&it.object) == file.path);
        let addresses: Vec<_> = inside.map(|frame| frame.offset).collect();
        let bytes =
            (!addresses.is_empty() && is_unchanged(file)).then(|| map(&file.path).ok())??;
        Some((describe_by_stub(signature, &bytes, &addresses)?, file.modified))
    })
}
