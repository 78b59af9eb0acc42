//! Sums and their carries.
//!
//! A 64-bit sum is two instructions, which may be far apart, with the carry in a predicate. The low
//! half is always a 32-bit sum. Where the carry is sure to come from one instruction, the high half is
//! taken from a 64-bit sum of both instructions' operands; elsewhere the carry is added as a number.

use super::emitter::{Emitter, LowHalf, Term, Value, Width};
use super::operands::leading_predicates;
use crate::code::sass::parse::{Instruction, Operand, Register};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let count = match i.family() {
        "IADD3" => 3,
        "IADD" | "VIADD" => 2,
        "LEA" => return shift_and_add(e, i),
        _ => return None,
    };
    let (to, rest) = i.operands.split_first()?;
    let (carries_out, rest) = leading_predicates(rest);
    let (operands, carries_in) = rest.split_at_checked(count)?;
    if i.has("64") {
        i.only(&["64", "X"])?;
        return match (live(carries_out).is_empty() && !i.has("X"), carries_in) {
            (true, []) => add64(e, to, operands),
            _ => add64_with_carry(e, i, operands, [carries_out, carries_in]),
        };
    }
    i.only(&["X"])?;
    let terms = operands.iter().map(|found| term(e, found, i.has("X"))).collect::<Option<_>>()?;
    Sum { to, terms, carries_out, carries_in, extended: i.has("X"), shifted: None }.emit(e)
}

pub struct Sum<'o> {
    pub to: &'o Operand<'o>,
    pub terms: Vec<Term>,
    pub carries_out: &'o [Operand<'o>],
    pub carries_in: &'o [Operand<'o>],
    /// Whether it is a high half, as `.X` says.
    pub extended: bool,
    pub shifted: Option<Shifted>,
}

/// The first term is a half of a register's value shifted left.
pub struct Shifted {
    register: Register,
    amount: u32,
    /// All 64 bits, if the term is the high half.
    whole: Option<Value>,
}

pub fn term(e: &mut Emitter, operand: &Operand, extended: bool) -> Option<Term> {
    Some(Term { subtracted: is_subtracted(operand, extended)?, value: e.bits(operand)? })
}

fn is_subtracted(operand: &Operand, extended: bool) -> Option<bool> {
    let is_other = if extended { operand.negated } else { operand.inverted };
    (!is_other && !operand.absolute && operand.suffixes.is_empty())
        .then_some(operand.negated || operand.inverted)
}

/// The predicates that are not `PT` or `!PT`.
fn live<'o>(carries: &'o [Operand<'o>]) -> Vec<&'o Operand<'o>> {
    carries.iter().filter(|carry| carry.truth().is_none()).collect()
}

fn counts(term: &&Term) -> bool {
    term.subtracted || term.value != Value::ZERO
}

impl Sum<'_> {
    pub fn emit(self, e: &mut Emitter) -> Option<()> {
        self.to.register()?;
        (self.extended != self.carries_in.is_empty() && self.carries_out.len() <= 2)
            .then_some(())?;
        if self.extended { self.high_half(e) } else { self.low_half(e) }
    }

    fn low_half(self, e: &mut Emitter) -> Option<()> {
        let mut half = None;
        if !live(self.carries_out).is_empty() {
            half = self.as_low_half(e);
            self.set_carries(e, &self.terms)?;
        }
        // It is noted first, so that writing the shifted register is seen.
        if let Some(half) = half {
            for carry in live(self.carries_out) {
                e.remember(carry.predicate()?, half.clone());
            }
        }
        let total = total(e, Width::B32, &self.terms);
        e.assign(self.to, &total)
    }

    /// Fails if the sum can carry more than its predicates hold.
    fn as_low_half(&self, e: &mut Emitter) -> Option<LowHalf> {
        let carries: Vec<_> = live(self.carries_out).iter().filter_map(|c| c.predicate()).collect();
        let subtracted = self.terms.iter().filter(|term| term.subtracted).count();
        let count = self.terms.iter().filter(counts).count();
        let fits = match carries[..] {
            [_] => self.carries_out[0].truth().is_none() && count <= 2 && subtracted <= 1,
            [first, second] => first != second && subtracted <= 2,
            _ => false,
        };
        fits.then_some(())?;
        let keep = |term: &Term| Term { value: e.keep(&term.value), ..*term };
        let terms = self.terms.iter().map(keep).collect();
        let shifted = self.shifted.as_ref().filter(|shifted| shifted.whole.is_none());
        let shifted = shifted.map(|shifted| (shifted.register, shifted.amount));
        Some(LowHalf::Sum { terms, carries, shifted })
    }

    /// The first predicate is set by a carry of at least one, and the second by one of two.
    fn set_carries(&self, e: &mut Emitter, terms: &[Term]) -> Option<()> {
        let mut terms: Vec<_> = terms.iter().filter(counts).collect();
        terms.sort_by_key(|term| term.subtracted);
        if let ([a, b], [carry]) = (&terms[..], &live(self.carries_out)[..])
            && !a.subtracted
            && self.carries_out[0].truth().is_none()
        {
            let (opcode, limit) = match b.subtracted {
                true => ("setp.ge.u32", b.value.clone()),
                false => ("setp.gt.u32", e.not(Width::B32, &b.value)),
            };
            let carried = e.compute(Width::Pred, opcode, &[&a.value, &limit]);
            return e.assign(carry, &carried);
        }
        let subtracted = terms.iter().filter(|term| term.subtracted).count() as i64;
        let widen = |term: &&Term| Term { value: e.pack(&term.value, &Value::ZERO), ..**term };
        let mut wide: Vec<_> = terms.iter().map(widen).collect();
        wide.insert(0, Term { value: Value::Number(subtracted << 32), subtracted: false });
        let sum = total(e, Width::B64, &wide);
        for (carry, least) in self.carries_out.iter().zip([1i64 << 32, 2 << 32]) {
            let carried = e.compute(Width::Pred, "setp.ge.u64", &[&sum, &least]);
            e.assign(carry, &carried)?;
        }
        Some(())
    }

    fn high_half(self, e: &mut Emitter) -> Option<()> {
        if live(self.carries_out).is_empty()
            && let Some(whole) = self.whole(e)
        {
            let [_, high] = e.unpack(&whole);
            return e.assign(self.to, &high);
        }
        let mut values = Vec::new();
        for Term { value, subtracted } in &self.terms {
            values.push(if *subtracted { e.not(Width::B32, value) } else { value.clone() });
        }
        for carry in self.carries_in {
            let carry = e.condition(carry)?;
            values.push(e.select(Width::B32, &carry, &Value::Number(1), &Value::ZERO));
        }
        let terms: Vec<_> =
            values.into_iter().map(|value| Term { value, subtracted: false }).collect();
        if !live(self.carries_out).is_empty() {
            self.set_carries(e, &terms)?;
        }
        let total = total(e, Width::B32, &terms);
        e.assign(self.to, &total)
    }

    /// The 64-bit sum of which this is the high half. It is the same whichever halves are put together,
    /// as long as both or neither are subtracted.
    fn whole(&self, e: &mut Emitter) -> Option<Value> {
        self.carries_in.iter().all(|carry| carry.truth() != Some(true)).then_some(())?;
        let taken: Vec<_> =
            live(self.carries_in).iter().map(|c| c.predicate()).collect::<Option<_>>()?;
        let half = e.recall(*taken.first()?)?;
        let LowHalf::Sum { terms: mut lows, carries, shifted } = half.clone() else { return None };
        let is_taken = |carry| taken.contains(carry) && e.recall(*carry).as_ref() == Some(&half);
        (taken.len() == carries.len() && carries.iter().all(is_taken)).then_some(())?;

        let mut highs = self.terms.clone();
        let mut terms = Vec::new();
        if let Some(Shifted { register, amount, whole: Some(whole) }) = &self.shifted
            && shifted == Some((*register, *amount))
            && lows[0].subtracted == highs[0].subtracted
        {
            highs.remove(0);
            terms.push(Term { value: whole.clone(), ..lows.remove(0) });
        }
        let count = lows.len().max(highs.len());
        for halves in [&mut lows, &mut highs] {
            halves.resize(count, Term { value: Value::ZERO, subtracted: false });
        }
        for low in lows {
            let high = highs.remove(highs.iter().position(|h| h.subtracted == low.subtracted)?);
            terms.push(Term { value: e.pack(&low.value, &high.value), ..low });
        }
        Some(total(e, Width::B64, &terms))
    }
}

pub fn total(e: &mut Emitter, width: Width, terms: &[Term]) -> Value {
    let mut terms: Vec<_> = terms.iter().filter(|term| term.value != Value::ZERO).collect();
    terms.sort_by_key(|term| term.subtracted);
    let ty = if width == Width::B64 { "s64" } else { "s32" };
    terms.into_iter().fold(Value::ZERO, |sum, Term { value, subtracted }| {
        match (sum == Value::ZERO, subtracted) {
            (true, false) => value.clone(),
            (true, true) => e.compute(width, &format!("neg.{ty}"), &[value]),
            (false, false) => e.compute(width, &format!("add.{ty}"), &[&sum, value]),
            (false, true) => e.compute(width, &format!("sub.{ty}"), &[&sum, value]),
        }
    })
}

fn add64(e: &mut Emitter, to: &Operand, operands: &[Operand]) -> Option<()> {
    let (mut lows, mut wholes) = (Vec::new(), Vec::new());
    for operand in operands {
        let (subtracted, [low, high]) = (is_subtracted(operand, false)?, e.halves(operand)?);
        wholes.push(Term { value: e.pack(&low, &high), subtracted });
        lows.push(Term { value: low, subtracted });
    }
    let whole = total(e, Width::B64, &wholes);
    let [_, high] = e.unpack(&whole);
    let low = total(e, Width::B32, &lows);
    e.assign_halves(to, &[low, high])
}

/// One half of a 128-bit sum. A negated operand is its inverse, and a carry of one.
fn add64_with_carry(
    e: &mut Emitter,
    i: &Instruction,
    operands: &[Operand],
    [carries_out, carries_in]: [&[Operand]; 2],
) -> Option<()> {
    let [a, b] = operands else { return None };
    let carry = match (i.has("X"), carries_in) {
        (true, [carry]) => e.condition(carry)?,
        (false, []) if !(a.negated && b.negated) => Value::Number((a.negated || b.negated).into()),
        _ => return None,
    };
    let mut addend = |operand| {
        let (subtracted, value) = (is_subtracted(operand, i.has("X"))?, e.bits64(operand)?);
        Some(if subtracted { e.not(Width::B64, &value) } else { value })
    };
    let (a, b) = (addend(a)?, addend(b)?);
    let one = e.select(Width::B64, &carry, &Value::Number(1), &Value::ZERO);
    let partial = e.compute(Width::B64, "add.s64", &[&a, &b]);
    let sum = e.compute(Width::B64, "add.s64", &[&partial, &one]);
    let carried = e.compute(Width::Pred, "setp.lt.u64", &[&partial, &a]);
    let carried = e.compute(Width::Pred, "setp.lt.or.u64", &[&sum, &partial, &carried]);
    match carries_out {
        [] => {}
        [carry] => e.assign(carry, &carried)?,
        _ => return None,
    }
    e.assign64(i.operands.first()?, &sum)
}

/// `LEA` adds to a value shifted left. With `.HI` it is the high half of a shifted pair.
fn shift_and_add(e: &mut Emitter, i: &Instruction) -> Option<()> {
    i.only(&["HI", "X", "SX32"])?;
    let extended = i.has("X");
    let (to, rest) = i.operands.split_first()?;
    let (carries_out, rest) = leading_predicates(rest);
    let (operands, carries_in) = rest.split_at(rest.len().checked_sub(extended.into())?);
    let [a, b, upper @ .., amount] = operands else { return None };
    let amount = u32::try_from(amount.integer()?).ok().filter(|&amount| amount < 32)?;
    let Term { value: low, subtracted } = term(e, a, extended)?;
    let whole = match (i.has("HI"), i.has("SX32"), upper) {
        (false, false, []) => None,
        (true, true, []) => Some(e.compute(Width::B64, "cvt.s64.s32", &[&low])),
        (true, false, [upper]) => Some(match e.source(upper)? {
            Value::Number(0) => e.compute(Width::B64, "cvt.u64.u32", &[&low]),
            upper => e.pack(&low, &upper),
        }),
        _ => return None,
    };
    let whole = whole.map(|whole| e.compute(Width::B64, "shl.b64", &[&whole, &amount]));
    // With nothing but a sign above it, the high half is the register shifted right.
    let is_unsigned = |upper: &Operand| upper.register().is_some_and(|r| r.number.is_none());
    let value = match (&whole, upper) {
        (None, _) => e.shifted_left(&low, amount),
        (_, []) => e.word("shr.s32", &[&low, &(32 - amount)]),
        (_, [upper]) if is_unsigned(upper) => e.word("shr.u32", &[&low, &(32 - amount)]),
        (Some(whole), _) => e.unpack(whole)[1].clone(),
    };
    let terms = vec![Term { value, subtracted }, term(e, b, extended)?];
    let shifted = a.register().map(|register| Shifted { register, amount, whole });
    Sum { to, terms, carries_out, carries_in, extended, shifted }.emit(e)
}
