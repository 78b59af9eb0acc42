//! Which GPUs and drivers accept a piece of code.

use std::fmt;
use std::ops::Range;

use super::apply;
use super::token::Tokens;

/// An architecture that code was compiled for. Of two that fit a GPU, the driver takes the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// 90 for `sm_90` or `compute_90`.
    pub architecture: u32,
    pub features: Features,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Features {
    /// Those that every later GPU has too.
    Portable,
    /// As in `sm_100f`.
    Family,
    /// As in `sm_90a`.
    Specific,
}

impl Target {
    /// What the `.target` line says.
    pub fn of(ptx: &str) -> Option<Self> {
        Self::find(ptx).map(|(_, target)| target)
    }

    fn find(ptx: &str) -> Option<(Range<usize>, Self)> {
        let mut tokens = Tokens::new(ptx);
        tokens.skip_past(".target").then_some(())?;
        let word = tokens.find(|word| word.starts_with("sm_") || word.starts_with("compute_"))?;
        let name = word.split_once('_')?.1;
        let (number, features) = match (name.strip_suffix('a'), name.strip_suffix('f')) {
            (Some(number), _) => (number, Features::Specific),
            (_, Some(number)) => (number, Features::Family),
            _ => (name, Features::Portable),
        };
        let span = tokens.end() - word.len()..tokens.end();
        Some((span, Self { architecture: number.parse().ok()?, features }))
    }

    /// Whether PTX for this target compiles for `sm_<gpu>`.
    pub fn compiles_for(self, gpu: u32) -> bool {
        self.runs_on(gpu) || self.features == Features::Portable && gpu >= self.architecture
    }

    /// Whether machine code for this target runs on `sm_<gpu>`.
    pub fn runs_on(self, gpu: u32) -> bool {
        match self.features {
            Features::Specific => gpu == self.architecture,
            _ => gpu >= self.architecture && gpu / 10 == self.architecture / 10,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.features {
            Features::Portable => "",
            Features::Family => "f",
            Features::Specific => "a",
        };
        write!(f, "compute_{}{suffix}", self.architecture)
    }
}

/// The same instructions on the same lines, under a `.version` that the driver (12040 for CUDA
/// 12.4) knows and a `.target` that fits `sm_<gpu>`. A driver refuses a newer label on sight, though
/// few kernels use anything that it lacks. It still refuses those that do.
pub fn relabelled(ptx: &str, driver: u32, gpu: u32) -> String {
    let (major, minor) = newest_version(driver);
    let version = version(ptx).filter(|(_, version)| *version > (major, minor));
    let version = version.map(|(span, _)| (span, format!("{major}.{minor}")));
    let target = Target::find(ptx).filter(|(_, target)| !target.compiles_for(gpu));
    let target =
        target.map(|(span, target)| (span, format!("sm_{}", target.architecture.min(gpu))));
    apply(ptx, version.into_iter().chain(target).collect())
}

fn version(ptx: &str) -> Option<(Range<usize>, (u32, u32))> {
    let mut tokens = Tokens::new(ptx);
    let word = tokens.eat(".version").then(|| tokens.next())??;
    let (major, minor) = word.split_once('.')?;
    Some((tokens.end() - word.len()..tokens.end(), (major.parse().ok()?, minor.parse().ok()?)))
}

/// CUDA 11.0 came with PTX 7.0, and each release since with the next, except for 12.6.
fn newest_version(driver: u32) -> (u32, u32) {
    let (major, minor) = (driver / 1000, driver % 1000 / 10);
    (major.saturating_sub(4), minor - u32::from(major == 12 && minor >= 6))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_label_that_would_be_refused_is_changed() {
        let text = |version, target| {
            format!("// .version 1.0\n.version {version}\n.target {target}, debug\n.entry k() {{}}")
        };
        for (target, driver, gpu, expected) in [
            ("sm_90a", 13000, 90, ("9.0", "sm_90a")),
            ("sm_75", 13020, 120, ("9.0", "sm_75")),
            ("sm_100f", 13000, 103, ("9.0", "sm_100f")),
            ("sm_75", 12040, 90, ("8.4", "sm_75")),
            ("sm_75", 12060, 90, ("8.5", "sm_75")),
            ("sm_75", 12090, 90, ("8.8", "sm_75")),
            ("sm_90a", 13000, 100, ("9.0", "sm_90")),
            ("sm_100f", 13000, 120, ("9.0", "sm_100")),
            ("sm_100", 12080, 86, ("8.7", "sm_86")),
        ] {
            assert_eq!(relabelled(&text("9.0", target), driver, gpu), text(expected.0, expected.1));
        }
    }
}
