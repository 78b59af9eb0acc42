//! A map claims more than its buffer has: either the map is wrong, or the buffer is too small.

use crate::capsule::{Buffer, FoundMap, MapOrigin, MapPlace};
use crate::cuda::{DeviceAddr, TensorMap};
use crate::diagnose::mistake::{BadTensorMap, MapFlaw, MapSlip, UndersizedAllocation};
use crate::diagnose::size_clues::{filled, longer_call};
use crate::diagnose::{CallRole, Clue, Facts, Hypothesis, Standing};
use crate::finding::{Confidence, Edit, Prediction, RepairKind};
use crate::trace::{Span, StackId};

/// A map that claims more than this many times its buffer has lost its way.
const MOST_TIMES: u64 = 4096;

/// The most telling come first.
const SLIPS: [MapSlip; 5] = [
    MapSlip::ScaledStrides,
    MapSlip::Reversed,
    MapSlip::LongRows,
    MapSlip::Padded,
    MapSlip::ManyRows,
];

/// A map, and the buffer that it starts in and does not end in.
struct Claim<'a> {
    place: MapPlace,
    fields: &'a TensorMap,
    buffer: &'a Buffer,
    /// The bytes from the map's base to the buffer's end, and the size that the buffer would need.
    room: u64,
    needed: u64,
}

impl<'a> Claim<'a> {
    fn of(facts: &Facts<'a>, place: MapPlace, fields: &'a TensorMap) -> Option<Self> {
        let (buffer, extent) = (facts.case.live_at(fields.base.0)?, fields.extent()?);
        let room = buffer.range().end - fields.base.0;
        let needed = extent.checked_add(buffer.size - room)?;
        let is_valid = fields.violation().is_none();
        (is_valid && extent > room).then_some(Self { place, fields, buffer, room, needed })
    }

    /// The fields without this slip, if they then fit.
    fn without(&self, slip: MapSlip) -> Option<TensorMap> {
        let (mut map, element) = (self.fields.clone(), self.fields.plain_element()?);
        match slip {
            MapSlip::ScaledStrides => map.strides.iter_mut().for_each(|stride| *stride /= element),
            MapSlip::Reversed => map.dimensions.reverse(),
            MapSlip::LongRows => {
                map.dimensions[0] = map.dimensions[0].min(map.strides.first()? / element);
            }
            MapSlip::Padded => {
                let mut pitch = element;
                for (stride, count) in map.strides.iter_mut().zip(&map.dimensions) {
                    pitch = pitch.checked_mul(*count)?;
                    *stride = pitch;
                }
            }
            MapSlip::ManyRows => {
                let (axis, pitch) = outermost(&map)?;
                let surplus = (map.extent()? - self.room).div_ceil(pitch);
                map.dimensions[axis] = map.dimensions[axis].checked_sub(surplus)?;
            }
        }
        map.violation().is_none().then_some(())?;
        let spare = self.room.checked_sub(map.extent()?)?;
        let (row, stride) = (map.dimensions[0] * element, map.strides.first().copied());
        // Nothing but the last row's padding is left over, and that is less than a row.
        let fills = stride.is_some_and(|it| row <= it && spare <= it - row && it < 2 * row);
        match slip {
            MapSlip::ManyRows => true,
            MapSlip::Padded => spare == 0,
            _ => fills,
        }
        .then_some(map)
    }

    fn edit(&self, fields: &TensorMap) -> Edit {
        let (start, end) = (TensorMap::STRIDE_BYTES.start, TensorMap::DIMENSION_BYTES.end);
        let bytes = fields.encode()[start as usize..end as usize].to_vec();
        match self.place {
            MapPlace::Argument(offset) => Edit::Argument { offset: offset + start, bytes },
            MapPlace::Memory(at) => {
                Edit::Memory { address: DeviceAddr(at.0.wrapping_add(start.into())), bytes }
            }
        }
    }

    fn is_modest(&self) -> bool {
        self.needed / self.buffer.size.max(1) <= MOST_TIMES
    }
}

/// The dimension whose elements lie furthest apart, and how far.
fn outermost(map: &TensorMap) -> Option<(usize, u64)> {
    let axes =
        map.pitches().enumerate().filter(|&(axis, pitch)| map.dimensions[axis] > 1 && pitch > 0);
    axes.max_by_key(|&(_, pitch)| pitch)
}

/// For the map at a place, with its fields and the stack of the call that encoded it.
pub fn examine(
    facts: &Facts,
    (place, fields, encoded): (MapPlace, &TensorMap, Option<StackId>),
    maps: &[FoundMap],
    found: &mut Vec<Hypothesis>,
) -> Option<()> {
    let claim = Claim::of(facts, place, fields)?;
    // One function often encodes all of a launch's maps, or allocates all of its buffers.
    let others = maps.iter().filter(|map| map.place != place && map.refusal().is_none());
    let others = Vec::from_iter(others.filter_map(|map| Claim::of(facts, map.place, &map.fields)));
    found.push(wrong_map(facts, &claim, &others).blame(CallRole::Encoded, encoded));
    found.extend(claim.is_modest().then(|| small_buffer(facts, &claim, &others)));
    Some(())
}

/// Programs do give maps more rows than they ever use, so one counts only if nothing else is located.
pub fn untraced(facts: &Facts, maps: &[FoundMap], found: &mut Vec<Hypothesis>) -> Option<()> {
    let evidence = facts.evidence;
    facts.case.symptom.error().is_none_or(|error| error.may_be_unmapped()).then_some(())?;
    let overrun = evidence.overrun.as_ref().map(|overrun| overrun.buffer);
    let located = overrun.or(facts.strayed_from().map(|(buffer, _)| buffer.id));
    let failed_a_check = evidence.coverage.as_ref().is_some_and(|(_, it)| it.first.is_some());
    (located.is_some() || evidence.reproduced && !failed_a_check).then_some(())?;
    let map = maps.iter().filter(|map| map.refusal().is_none()).find(|map| {
        Claim::of(facts, map.place, &map.fields)
            .is_some_and(|claim| located.is_none_or(|buffer| buffer == claim.buffer.id))
    })?;
    let stack = if let MapOrigin::Call(call, _) = map.origin { call.stack } else { None };
    let mut own = Vec::new();
    examine(facts, (map.place, &map.fields, stack), maps, &mut own);
    let most = if located.is_some() { Confidence::Confirmed } else { Confidence::Likely };
    found.extend(own.into_iter().map(|hypothesis| hypothesis.at_most(most)));
    Some(())
}

fn wrong_map(facts: &Facts, claim: &Claim, others: &[Claim]) -> Hypothesis {
    let best = |claim: &Claim| SLIPS.iter().find_map(|&slip| Some((slip, claim.without(slip)?)));
    let (slip, Claim { place, buffer, room, .. }) = (best(claim), claim);
    let flaw = MapFlaw::Overreach {
        buffer: buffer.id,
        room: *room,
        fields: claim.fields.clone().into(),
        slip: slip.clone().map(|(slip, fitting)| (slip, fitting.into())),
    };
    let field = match slip {
        Some((MapSlip::ScaledStrides | MapSlip::Padded, _)) => TensorMap::STRIDE_BYTES,
        _ => TensorMap::DIMENSION_BYTES,
    };
    let hypothesis = Hypothesis::new(Standing::Fits, BadTensorMap { map: Some(*place), flaw })
        .argument(place.span().map(|span| Span { offset: span.offset + field.start, size: 8 }))
        .explaining(filled(facts, buffer));
    let Some((slip, fitting)) = slip else { return hypothesis };
    let clue = match slip {
        MapSlip::ScaledStrides | MapSlip::Reversed | MapSlip::LongRows => {
            Some(Clue::MapFillsBuffer)
        }
        MapSlip::Padded | MapSlip::ManyRows => outermost(&fitting)
            .filter(|(axis, pitch)| *axis > 0 && room.is_multiple_of(*pitch))
            .map(|(axis, stride)| Clue::RowsFit { rows: fitting.dimensions[axis], stride }),
    };
    let repaired = others.iter().filter_map(|other| Some(other.edit(&best(other)?.1)));
    let edits = Vec::from_iter(repaired.chain([claim.edit(&fitting)]));
    let kind = RepairKind::FitTensorMaps(edits.len() as u64);
    hypothesis.explaining(clue).repair(kind, edits, Prediction::Clean)
}

fn small_buffer(facts: &Facts, claim: &Claim, others: &[Claim]) -> Hypothesis {
    let &Claim { buffer, needed, fields, place, .. } = claim;
    let mut all = Vec::from_iter(others.iter().filter(|other| other.is_modest()).chain([claim]));
    // Of two maps of one buffer, the larger must have the last word.
    all.sort_by_key(|claim| claim.needed);
    let others_too = all.iter().any(|other| other.buffer.id != buffer.id);
    let edits =
        all.iter().map(|it| Edit::Resize { buffer: it.buffer.id, size: it.needed }).collect();
    // A framework works out a tensor's bytes itself.
    let count = fields.dimensions.iter().copied().fold(1, u64::saturating_mul);
    let is_count =
        buffer.tensor.is_none() && buffer.size == count && fields.element.size() > Some(1);
    Hypothesis::new(Standing::Fits, UndersizedAllocation::Mapped { buffer: buffer.id, needed })
        // That the buffer then holds whole rows follows from this slip, and speaks for no other.
        .prior(2 * i32::from(is_count))
        .argument(place.span().map(|span| Span { size: 8, ..span }))
        .blame(CallRole::Allocated, buffer.made.stack)
        .explaining(longer_call(facts, buffer, needed))
        .explaining(is_count.then_some(Clue::SizeIsCount { count, is_telling: false }))
        .repair(RepairKind::Resize { size: needed, others_too }, edits, Prediction::Clean)
}
