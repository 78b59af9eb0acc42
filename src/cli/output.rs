//! What every command writes with, and the statuses that it may exit with.

use std::io::{self, Write};

use crate::regress::Mismatch;
use crate::report::printable;

/// cufault's own failure, as for `env` and `timeout`.
pub const OWN_FAILURE: u8 = 125;
/// Nothing was found, but some of the work was not checked. `timeout` has 124.
pub const UNCHECKED: u8 = 123;

/// Writes one of cufault's own errors to standard error.
pub fn complain(error: &anyhow::Error) {
    tell(&format!("cufault: {}\n", printable(&format!("{error:#}"))));
    if let Some(Mismatch(diff)) = error.downcast_ref() {
        tell(&diff.iter().map(|line| printable(line) + "\n").collect::<String>());
    }
}

/// Writes to standard error in one piece, since the program may be writing there too.
pub fn tell(styled: &str) {
    let stream = anstream::AutoStream::auto(io::stderr().lock());
    let plain = stream.current_choice() == anstream::ColorChoice::Never;
    let text = if plain { anstream::adapter::strip_str(styled).to_string() } else { styled.into() };
    _ = stream.into_inner().write_all(text.as_bytes());
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(styled: &str) -> io::Result<()> {
    match anstream::stdout().write_all(styled.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
