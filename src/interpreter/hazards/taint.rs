//! What the search knows of a value: which of its bits are undefined, and what it points into.

use crate::interpreter::ir::{Inst, Meaning, Op, mask};
use crate::interpreter::tracker::Value;

/// Undefined bits are set to each of these, to see which bits of a result they can change. As
/// integers and as floats of any width, they are small and large and of either sign.
const PROBES: [u64; 6] = [
    0,
    u64::MAX,
    0x5555_5555_5555_5555,
    0xaaaa_aaaa_aaaa_aaaa,
    0x7b7b_7b7b_7b7b_7b7b,
    0xfafa_fafa_fafa_fafa,
];

#[derive(Clone, Copy, Default)]
pub struct Taint {
    pub undefined: u64,
    /// Where the undefined bits came from, among the watcher's sources.
    pub source: u32,
    /// They have been computed with, and not only moved.
    pub is_used: bool,
    /// A bit for each byte that nothing wrote, until `loaded` has seen which memory it is of.
    pub unwritten: u8,
    /// The interpreter does not have the value.
    pub is_unknown: bool,
    /// It depends on global or shared memory.
    pub is_data: bool,
    pub base: Base,
}

/// The variable that an address began in.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Base {
    #[default]
    None,
    /// By its place among the watcher's variables.
    Variable(u16),
    /// As after the difference of two addresses has been added to a third.
    Mixed,
}

/// A byte of shared or local memory.
#[derive(Clone, Copy, Default)]
pub struct Byte {
    pub bits: u8,
    pub taint: Taint,
    pub is_written: bool,
}

impl Taint {
    pub const UNKNOWN: Self = Self {
        undefined: 0,
        source: 0,
        is_used: false,
        unwritten: 0,
        is_unknown: true,
        is_data: true,
        base: Base::None,
    };

    /// Adds the flags of one more input, and its source if it is the first with undefined bits.
    pub fn with(self, other: Self) -> Self {
        let first = if self.undefined == 0 { other } else { self };
        Self {
            undefined: self.undefined | other.undefined,
            source: first.source,
            is_used: self.is_used | other.is_used,
            unwritten: self.unwritten,
            is_unknown: self.is_unknown | other.is_unknown,
            is_data: self.is_data | other.is_data,
            base: self.base.with(other.base),
        }
    }

    pub fn of_result(inst: &Inst, meaning: Meaning, args: &[Value<Self>]) -> Self {
        let mut all = args.iter().fold(Self::default(), |all, arg| all.with(arg.origin));
        if all.base != Base::None {
            all.base = base_of(meaning, args, all.base);
        }
        if all.undefined != 0 {
            all.undefined = undefined_bits(inst, meaning, args) & mask(inst.dsts[0].bits);
            all.is_used = all.undefined != 0 && (all.is_used || !only_moves(inst, meaning));
        }
        all
    }
}

impl Base {
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (one, Self::None) | (Self::None, one) => one,
            (one, other) if one == other => one,
            _ => Self::Mixed,
        }
    }
}

fn base_of(meaning: Meaning, args: &[Value<Taint>], all: Base) -> Base {
    let has_base = |number: usize| args.get(number).is_some_and(|it| it.origin.base != Base::None);
    match meaning {
        Meaning::Move | Meaning::Rebase | Meaning::Convert { .. } | Meaning::Select => all,
        Meaning::Add | Meaning::Or if !(has_base(0) && has_base(1)) => all,
        Meaning::Sub if !has_base(1) => all,
        Meaning::Multiply { .. } if !has_base(0) && !has_base(1) => all,
        Meaning::Compare { .. } => Base::None,
        _ => Base::Mixed,
    }
}

fn undefined_bits(inst: &Inst, meaning: Meaning, args: &[Value<Taint>]) -> u64 {
    let (Op::Compute(eval, _), false) = (&inst.op, matches!(meaning, Meaning::Compare { .. }))
    else {
        return u64::MAX;
    };
    let result = |probe: usize| {
        let mut bits = [0; 4];
        for (number, (bits, arg)) in bits.iter_mut().zip(args).enumerate() {
            // Each operand gets another, or the difference of two would look defined.
            let probe = PROBES[(probe + number * (probe / PROBES.len())) % PROBES.len()];
            *bits = arg.bits & !arg.origin.undefined | probe & arg.origin.undefined;
        }
        eval(bits)
    };
    let first = result(0);
    (1..2 * PROBES.len()).fold(0, |changed, probe| changed | result(probe) ^ first)
}

/// Whether it only takes bytes apart or puts them together, as the copy of a struct does.
fn only_moves(inst: &Inst, meaning: Meaning) -> bool {
    match meaning {
        Meaning::Convert { from } => !from.is_float() && !inst.ty.is_float(),
        Meaning::Named(name) => ["prmt", "bfi", "bfe"].contains(&name),
        Meaning::Move | Meaning::Pack | Meaning::Part { .. } | Meaning::Select => true,
        Meaning::And | Meaning::Or | Meaning::Shl | Meaning::Shr => true,
        _ => false,
    }
}
