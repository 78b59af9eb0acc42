//! The arguments of the cuBLAS call that made the launch describe memory that is not there.
//!
//! That an operand leaves its buffer is plain from the numbers. Whether its step, one of its sizes
//! or the allocation is wrong is not, so each that could be is offered. None has a repair, since the
//! library's kernel has parameters of its own.

use crate::capsule::{Buffer, BufferKind, Flaw};
use crate::diagnose::mistake::{
    BadOperand, OperandClue, OperandFlaw, OverrunBlame, StepHabit, WorkId,
};
use crate::diagnose::operand::{Named, ONE, Operand};
use crate::diagnose::placement::{Place, Placed};
use crate::diagnose::{CallRole, Clue, Facts, Hypothesis, Standing};
use crate::finding::Confidence;
use crate::trace::{Attempt, CopyEnd, Event, MemoryKind};

/// A step is some small multiple of a shorter column, or twice any column, for many good reasons.
const TELLING_COLUMN: i64 = 8;
const TELLING_ELEMENT: u64 = 4;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let all = facts.placed_operands();
    let has_bad_output = all.iter().any(|it| it.operand.is_output && it.is_bad());
    for placed in all.iter().filter(|placed| facts.may_be_to_blame(placed)) {
        let (offered, is_doubtful) = match placed.buffer() {
            Some(buffer) => (Overrun { facts, placed, buffer, all: &all }.hypotheses(), false),
            // With `alpha` at zero the inputs are not read. A bad entry may lie past the real batch.
            None => (
                bad_pointer(facts, placed),
                placed.operand.entry.is_some() || has_bad_output && !placed.operand.is_output,
            ),
        };
        let is_doubtful = is_doubtful || placed.may_be_stale;
        let most = if is_doubtful { Confidence::Likely } else { Confidence::Confirmed };
        found.extend(offered.into_iter().map(|hypothesis| hypothesis.at_most(most)));
    }
    Some(())
}

fn bad_pointer(facts: &Facts, placed: &Placed) -> Vec<Hypothesis> {
    let with =
        |standing, flaw| Hypothesis::new(standing, BadOperand { operand: placed.operand, flaw });
    match placed.place {
        Place::Null => {
            let mut failures = facts.case.failures();
            let failed = failures.rfind(|(_, it)| matches!(it.attempt, Attempt::Allocate { .. }));
            let ignored = failed.map(|(made, _)| {
                with(Standing::Fits, OperandFlaw::NeverAllocated(made.seq))
                    .blame(CallRole::Failed, made.stack)
            });
            ignored.into_iter().chain([with(Standing::Seen, OperandFlaw::Null)]).collect()
        }
        Place::Host => vec![with(Standing::Seen, OperandFlaw::Host)],
        Place::Freed(buffer) => vec![
            with(Standing::Seen, OperandFlaw::Freed(buffer.id))
                .blame(CallRole::Freed, buffer.freed.and_then(|freed| freed.stack)),
        ],
        Place::Wild => vec![with(Standing::Fits, OperandFlaw::Wild)],
        Place::Live(_) | Place::Unknown => Vec::new(),
    }
}

struct Overrun<'a> {
    facts: &'a Facts<'a>,
    placed: &'a Placed<'a>,
    buffer: &'a Buffer,
    all: &'a [Placed<'a>],
}

impl Overrun<'_> {
    fn hypotheses(&self) -> Vec<Hypothesis> {
        let Operand { rows, columns, step, batch, stride, .. } = self.placed.operand;
        let matrix = columns.value.saturating_mul(step.value);
        let steps = [(step, rows.value, columns), (stride, matrix, batch)];
        let steps = steps.into_iter().filter(|(given, _, count)| *given != ONE && count.value > 1);
        let mut offered =
            Vec::from_iter(steps.filter_map(|(given, dense, _)| self.step(given, dense)));
        offered.extend(self.placed.operand.sizes().filter_map(|size| self.size(size)));
        offered.extend(self.allocation());
        offered
    }

    fn blaming(&self, blamed: OverrunBlame) -> Hypothesis {
        let (operand, (before, after)) = (self.placed.operand, self.placed.room());
        let (start, end) = operand.reach();
        let bytes = if end > after { end - after } else { start.saturating_add(before) };
        let is_shared = self.facts.is_shared(self.placed);
        let flaw = OperandFlaw::Overrun { buffer: self.buffer.id, bytes, is_shared, blamed };
        Hypothesis::new(Standing::Apparent, BadOperand { operand, flaw })
    }

    /// `dense` is the step that leaves no gaps.
    fn step(&self, given: Named, dense: i64) -> Option<Hypothesis> {
        let operand = &self.placed.operand;
        let element = operand.element as i64;
        let in_elements =
            (element > 1 && given.value % element == 0).then(|| given.value / element);
        let in_elements = in_elements.filter(|value| *value >= dense && self.fits(given, *value));
        // One matrix may be meant for the whole batch.
        let shared = (given == operand.stride).then_some(0);
        let mut exact =
            [in_elements, Some(dense), self.largest(given, dense), shared].into_iter().flatten();
        let exact = exact.find(|value| self.ends_with(given, *value));
        let fitting = exact.or(self.fits(given, dense).then_some(dense))?;

        let habit = match in_elements {
            Some(value) if value == fitting => Some(StepHabit::InBytes),
            _ => self.habit(given, fitting),
        };
        let is_dense_in_bytes = habit == Some(StepHabit::InBytes)
            && exact == Some(dense)
            && dense >= TELLING_COLUMN
            && operand.element >= TELLING_ELEMENT
            && !self.facts.is_shared(self.placed);
        let clues = [
            exact.map(|value| OperandClue::EndsWith(Named { value, ..given })),
            habit.map(|habit| OperandClue::Habit(given, habit)),
            is_dense_in_bytes.then_some(OperandClue::DenseInBytes(given)),
        ];
        let pitch = match self.buffer.kind {
            BufferKind::Allocation(MemoryKind::Pitched { pitch, .. }) => Some(pitch),
            _ => None,
        };
        let pitch = pitch.filter(|pitch| in_elements.is_some() && *pitch == given.value as u64);
        Some(
            self.blaming(OverrunBlame::Step { given, fitting, habit })
                .prior(1)
                .explaining(clues.into_iter().flatten().map(Clue::Operand))
                .explaining(pitch.map(Clue::AllocatedPitch))
                .explaining(self.siblings(None)),
        )
    }

    fn habit(&self, given: Named, fitting: i64) -> Option<StepHabit> {
        let operand = &self.placed.operand;
        if given == operand.step && !operand.is_vector() && given.value == operand.columns.value {
            return Some(StepHabit::RowMajor);
        }
        let rounds_up = |unit: &i64| given.value % unit == 0 && given.value - fitting < *unit;
        let unit =
            (2..=8).map(|power| 1 << power).filter(|_| given.value > fitting).find(rounds_up);
        let mut steps = self.all.iter().flat_map(|it| [it.operand.step, it.operand.stride]);
        let lender =
            steps.find(|it| *it != ONE && it.name != given.name && it.value == given.value);
        lender.map(|it| StepHabit::Borrowed(it.name)).or(unit.map(StepHabit::Padded))
    }

    fn size(&self, given: Named) -> Option<Hypothesis> {
        let fitting = Named { value: self.largest(given, 1)?, ..given };
        let is_exact = self.ends_with(given, fitting.value);
        let fellows = self.others().filter(|other| {
            other.is_bad() && other.ends_with(&other.operand.with(given.name, fitting.value))
        });
        let fellows = fellows.map(|other| OperandClue::AlsoEndsWith(fitting, other.operand.name));
        let clues = is_exact.then_some(OperandClue::EndsWith(fitting)).into_iter().chain(fellows);
        Some(
            self.blaming(OverrunBlame::Size { given, fitting: fitting.value })
                .prior(if is_exact { 0 } else { -1 })
                .explaining(clues.map(Clue::Operand))
                .explaining(self.siblings(Some(given))),
        )
    }

    fn allocation(&self) -> Option<Hypothesis> {
        let (operand, (before, after)) = (&self.placed.operand, self.placed.room());
        // No larger buffer helps an operand that begins before it.
        (operand.reach().0 >= -before).then_some(())?;
        // It may have been sized without the padding, or for another size.
        let sizes = operand.sizes().filter_map(|size| Some((size, self.largest(size, 1)?)));
        let mut others = [(operand.step, operand.rows.value)].into_iter().chain(sizes);
        let sized_for = others.find(|(given, value)| self.ends_with(*given, *value));
        let sized_for =
            sized_for.map(|(given, value)| OperandClue::EndsWith(Named { value, ..given }));

        let is_count = operand.element > 1
            && operand.footprints().contains(&after.saturating_mul(operand.element.into()));
        // Each size is borne out by another operand, and there is no gap that could be the mistake.
        let is_telling = operand.sizes().all(|size| self.exact_others().any(|it| has(it, size)))
            && operand.step.value == operand.rows.value
            && (operand.batch == ONE
                || operand.stride.value
                    == operand.step.value.saturating_mul(operand.columns.value))
            && !self.facts.is_shared(self.placed);
        Some(
            self.blaming(OverrunBlame::Allocation)
                .explaining(sized_for.filter(|_| !is_count).map(Clue::Operand))
                .explaining(
                    is_count.then_some(Clue::SizeIsCount { count: after as u64, is_telling }),
                )
                .explaining(self.longer_copy())
                .explaining(self.siblings(None))
                .blame(CallRole::Allocated, self.buffer.made.stack),
        )
    }

    /// A copy that has the size that the call needs. If the operand has gaps, that size may come
    /// from the same wrong step; and a copy of the buffer's own size says that the program meant it.
    fn longer_copy(&self) -> Option<Clue> {
        let (case, operand) = (self.facts.case, &self.placed.operand);
        let is_needed = |size: u64| operand.footprints().contains(&size.into());
        let own = CopyEnd::Device(self.buffer.address);
        let copies = case.history.iter().enumerate().filter_map(|(at, it)| match &it.event {
            Event::Copy(copy) if [copy.from, copy.to].contains(&own) => Some((at, copy)),
            _ => None,
        });
        let is_meant = copies.clone().any(|(_, copy)| copy.size == self.buffer.size);
        let has_gaps = operand.step.value != operand.rows.value;
        (!is_meant && !has_gaps && self.placed.room().0 == 0).then_some(())?;
        let refused = case.bad_calls.iter().find(|bad| {
            bad.flaw == Flaw::TooLong
                && bad.operand.address == operand.pointer
                && is_needed(bad.operand.size)
        });
        let refused =
            refused.map(|it| Clue::RefusedCall { call: it.made.seq, size: it.operand.size });
        let download = copies.clone().find(|(_, copy)| copy.from == own && is_needed(copy.size));
        refused
            .or(download.map(|(at, it)| Clue::LongerDownload { copy: WorkId(at), size: it.size }))
    }

    /// The operands in other buffers.
    fn others(&self) -> impl Iterator<Item = &Placed<'_>> {
        self.all.iter().filter(|it| it.buffer().is_some_and(|other| other.id != self.buffer.id))
    }

    fn exact_others(&self) -> impl Iterator<Item = &Placed<'_>> {
        self.others().filter(|it| it.room().0 == 0 && it.ends_with(&it.operand))
    }

    /// The other buffers that are just right for their operands, and would be if `wrong` were smaller.
    fn siblings(&self, wrong: Option<Named>) -> impl Iterator<Item = Clue> {
        let unaffected =
            self.exact_others().filter(move |it| wrong.is_none_or(|size| !has(it, size)));
        unaffected.filter_map(|it| Some(Clue::Sibling(it.buffer()?.id)))
    }

    fn fits(&self, argument: Named, value: i64) -> bool {
        self.placed.holds(&self.placed.operand.with(argument.name, value))
    }

    fn ends_with(&self, argument: Named, value: i64) -> bool {
        self.placed.ends_with(&self.placed.operand.with(argument.name, value))
    }

    /// The largest value from `least` on with which the operand fits, below the one that it has.
    fn largest(&self, argument: Named, least: i64) -> Option<i64> {
        let (mut fitting, mut too_large) = (least, argument.value);
        (0 <= least && least < too_large && self.fits(argument, least)).then_some(())?;
        while too_large - fitting > 1 {
            let middle = fitting.midpoint(too_large);
            *(if self.fits(argument, middle) { &mut fitting } else { &mut too_large }) = middle;
        }
        Some(fitting)
    }
}

fn has(placed: &Placed, size: Named) -> bool {
    placed.operand.sizes().any(|own| own == size)
}
