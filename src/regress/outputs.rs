//! Compares what a replay left in memory with what the captured launch did.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::capsule::{Buffer, CHUNK, Capsule, Contents, Reader, count};
use crate::finding::{Layout, Outcome};
use crate::replay::{Experiment, Replayer, UnexpectedOutcome};
use crate::trace::AllocationId;

/// What a buffer is an array of, as far as the kernel's signature says.
#[derive(Clone, Copy)]
enum Element {
    Half,
    Bfloat,
    Float,
    Double,
    Word,
}

/// A sentence for each buffer that differs.
pub fn differences(capsule: &Capsule, tolerance: f64, replayer: &Replayer) -> Result<Vec<String>> {
    let ptx = capsule.ptx()?;
    let replayed = replayer.run(capsule, &Experiment::plain(Layout::Recorded, ptx.as_deref()));
    ensure!(replayed.outcome == Outcome::Clean, UnexpectedOutcome(replayed.outcome));
    let holding = |memory: BTreeMap<AllocationId, Contents>| Capsule { memory, ..capsule.clone() };
    let mut captured = capsule.memory.clone();
    captured.extend(capsule.outputs.clone().unwrap_or_default());
    let (captured, replayed) = (holding(captured), holding(replayed.memory));
    let buffers = capsule.case.live().filter(|buffer| replayed.memory.contains_key(&buffer.id));
    buffers
        .filter_map(|buffer| compare(buffer, [&captured, &replayed], tolerance).transpose())
        .collect()
}

fn compare(buffer: &Buffer, both: [&Capsule; 2], tolerance: f64) -> Result<Option<String>> {
    let element = Element::of(both[0], buffer);
    let readers = both.map(|capsule| Reader::new(capsule, Default::default()));
    let (mut first, mut differing) = (None, 0);
    for extent in both[0].memory.get(&buffer.id).iter().flat_map(|known| &known.extents) {
        for start in extent.range().step_by(CHUNK as usize) {
            let read = |reader: &Reader| {
                let mut bytes = vec![0; (extent.range().end - start).min(CHUNK) as usize];
                reader.read(buffer.id, start, &mut bytes).context("captured memory is damaged")?;
                anyhow::Ok(bytes)
            };
            let (was, is) = (read(&readers[0])?, read(&readers[1])?);
            if was == is {
                continue;
            }
            let pairs = was.chunks(element.size()).zip(is.chunks(element.size()));
            for ((was, is), offset) in pairs.zip((start..).step_by(element.size())) {
                if was != is && !element.is_close(was, is, tolerance) {
                    differing += 1;
                    first.get_or_insert_with(|| (offset, element.show(was), element.show(is)));
                }
            }
        }
    }
    let noun = if matches!(element, Element::Word) { "word" } else { "element" };
    Ok(first.map(|(offset, was, is)| {
        format!(
            "{} differs in {}; the first, at byte {offset}, was {was} and is now {is}",
            both[0].case.buffer_name(buffer),
            count(differing, noun),
        )
    }))
}

impl Element {
    fn of(capsule: &Capsule, buffer: &Buffer) -> Self {
        let declared = capsule.case.launch().and_then(|launch| {
            let mut params = launch.spans().zip(&launch.signature.params);
            let (_, param) =
                params.find(|(span, _)| buffer.range().contains(&launch.value(*span)))?;
            param.source_type.as_deref().filter(|kind| kind.matches('*').count() == 1)
        });
        let mut words = declared.unwrap_or_default().split([' ', '*']);
        let named = |word: &str| match word.trim_end_matches(['2', '3', '4']) {
            "__half" | "half" => Some(Self::Half),
            "__nv_bfloat16" => Some(Self::Bfloat),
            "float" => Some(Self::Float),
            "double" => Some(Self::Double),
            _ => None,
        };
        words.find_map(named).unwrap_or(Self::Word)
    }

    fn size(self) -> usize {
        match self {
            Self::Half | Self::Bfloat => 2,
            Self::Float | Self::Word => 4,
            Self::Double => 8,
        }
    }

    fn number(self, bytes: &[u8]) -> Option<f64> {
        match self {
            Self::Half => Some(half::f16::from_le_bytes(bytes.try_into().ok()?).into()),
            Self::Bfloat => Some(half::bf16::from_le_bytes(bytes.try_into().ok()?).into()),
            Self::Float => Some(f32::from_le_bytes(bytes.try_into().ok()?).into()),
            Self::Double => Some(f64::from_le_bytes(bytes.try_into().ok()?)),
            Self::Word => None,
        }
    }

    fn is_close(self, was: &[u8], is: &[u8], tolerance: f64) -> bool {
        self.number(was).zip(self.number(is)).is_some_and(|(was, is)| {
            let gap = (was - is).abs();
            was.is_nan() && is.is_nan()
                || gap.is_finite() && gap <= tolerance * was.abs().max(is.abs())
        })
    }

    fn show(self, bytes: &[u8]) -> String {
        match (self, self.number(bytes)) {
            (Self::Double, Some(number)) => format!("{number:?}"),
            (_, Some(number)) => format!("{:?}", number as f32),
            (_, None) => bytes.iter().rfold("0x".into(), |text, byte| format!("{text}{byte:02x}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tolerance_covers_rounding_and_nothing_else() {
        let close = |was: f32, is: f32| {
            Element::Float.is_close(&was.to_le_bytes(), &is.to_le_bytes(), 1e-3)
        };
        assert!(close(1000.0, 1000.5) && close(0.0, -0.0) && close(f32::NAN, -f32::NAN));
        assert!(!close(1000.0, 1002.0) && !close(1.0, f32::INFINITY) && !close(1.0, f32::NAN));
        assert!(!Element::Word.is_close(&[0; 4], &[1, 0, 0, 0], 0.5));
    }
}
