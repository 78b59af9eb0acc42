//! Questions that the rules ask of a formula.

use crate::finding::{Atom, Condition, Factor, Formula, Relation, Term, gcd};
use crate::trace::Span;

/// Bounds the work on a product of many sums.
const MOST_TERMS: usize = 1024;

/// Every factor of a formula, with those that its operations were computed from. What a load's
/// own address was computed from is left out, and so is a texture's handle, which is no number.
pub fn factors(formula: &Formula) -> Vec<&Factor> {
    let mut all = Vec::new();
    for factor in formula.terms.iter().flat_map(|term| &term.factors) {
        all.push(factor);
        match &factor.atom {
            _ if factor.texture().is_some() => {}
            Atom::Op { operands, .. } => all.extend(operands.iter().flat_map(factors)),
            Atom::Wrapped(wrap) => all.extend(factors(&wrap.exact)),
            _ => {}
        }
    }
    all
}

/// As `factors`, and through loads too: all that the value depends on.
pub fn sources(formula: &Formula) -> Vec<&Factor> {
    let mut all = factors(formula);
    for index in 0..all.len() {
        if let Atom::Load(load) = &all[index].atom {
            all.extend(sources(&load.address));
        }
    }
    all
}

pub fn span_of(factor: &Factor) -> Option<Span> {
    match factor.atom {
        Atom::Param { offset, size } => Some(Span { offset, size }),
        _ => None,
    }
}

/// The factor of a term that is nothing but that factor.
pub fn lone(term: &Term) -> Option<&Factor> {
    match &term.factors[..] {
        [factor] if term.coefficient == 1 => Some(factor),
        _ => None,
    }
}

/// Whether it differs between threads, or between the rounds of a loop.
pub fn varies(factor: &Factor) -> bool {
    let any = |formula: &Formula| formula.terms.iter().flat_map(|term| &term.factors).any(varies);
    match &factor.atom {
        Atom::Builtin(name) => !name.contains("Dim."),
        Atom::Iteration | Atom::Opaque => true,
        Atom::Load(load) => any(&load.address),
        Atom::Op { name, operands } => name == Atom::COMPUTED || operands.iter().any(any),
        Atom::Wrapped(wrap) => any(&wrap.exact),
        Atom::Param { .. } | Atom::Variable { .. } => false,
    }
}

/// The formula as it would be had nothing wrapped.
pub fn unwrapped(formula: &Formula) -> Formula {
    let times = |terms: Vec<Term>, factor: &Factor| {
        let by = match &factor.atom {
            Atom::Wrapped(wrap) => unwrapped(&wrap.exact).terms,
            _ => vec![Term { coefficient: 1, factors: vec![factor.clone()] }],
        };
        let product = |a: &Term, b: &Term| Term {
            coefficient: a.coefficient.wrapping_mul(b.coefficient),
            factors: [&a.factors[..], &b.factors[..]].concat(),
        };
        terms.iter().flat_map(|a| by.iter().map(|b| product(a, b))).take(MOST_TERMS).collect()
    };
    let expand = |term: &Term| {
        let constant = Term { coefficient: term.coefficient, factors: Vec::new() };
        term.factors.iter().fold(vec![constant], times)
    };
    Formula { terms: formula.terms.iter().flat_map(expand).map(unshifted).collect() }
}

/// Code that moves halves in pairs counts its stride in pairs: `4*(stride >> 1)` is `2*stride`.
fn unshifted(mut term: Term) -> Term {
    for factor in &mut term.factors {
        if let Atom::Op { name, operands } = &factor.atom
            && let (">>", [shifted, by]) = (name.as_str(), &operands[..])
            && let [only] = &shifted.terms[..]
            && let Some(whole) = lone(only)
                .filter(|it| matches!(it.atom, Atom::Param { .. } | Atom::Load(_)) && !varies(it))
            && by.terms.iter().all(|it| it.factors.is_empty())
            && let Some(divisor) = (1..8).contains(&by.value()).then(|| 1 << by.value())
            && term.coefficient % divisor == 0
            && whole.value % divisor == 0
        {
            (term.coefficient, *factor) = (term.coefficient / divisor, whole.clone());
        }
    }
    term
}

/// How far the address moves when this factor of one of its terms goes up by one.
pub fn step(formula: &Formula, is_it: impl Fn(&Factor) -> bool) -> i64 {
    let others = |term: &Term| {
        let at = term.factors.iter().position(&is_it)?;
        let rest = term.factors.iter().enumerate().filter(|(index, _)| *index != at);
        Some(rest.fold(term.coefficient, |product, (_, other)| product.wrapping_mul(other.value)))
    };
    formula.terms.iter().filter_map(others).fold(0, i64::wrapping_add)
}

/// The size of what the address indexes: the largest number that divides each varying term's
/// coefficient. For an array of structs it is the struct's size.
pub fn unit(formula: &Formula) -> Option<u64> {
    let varying = formula.terms.iter().filter(|term| term.factors.iter().any(varies));
    varying.map(|term| term.coefficient).reduce(gcd).map(i64::unsigned_abs).filter(|unit| *unit > 0)
}

/// The blocks along an axis and how many values of `index` each has, if the index is a thread's
/// place on that axis, or that of its warp or another group of threads.
pub fn indexes_of_grid(index: &Formula, axis: (char, u64, u64)) -> Option<(u64, u64)> {
    let (name, blocks, threads) = axis;
    let along = |builtin| step(index, |factor| factor.is_builtin(builtin, name));
    if along("threadIdx") == 1 {
        return (blocks == 1 || along("blockIdx") == threads as i64).then_some((blocks, threads));
    }
    let Atom::Op { name: operation, operands } = &lone(index.terms.first()?)?.atom else {
        return None;
    };
    let [place, by] = &operands[..] else { return None };
    let group = match (operation.as_str(), u32::try_from(by.value()).ok()?) {
        (">>", bits) => 1u64.checked_shl(bits)?,
        ("/", divisor) => divisor.into(),
        _ => return None,
    };
    let (_, threads) = indexes_of_grid(place, axis).filter(|_| index.terms.len() == 1)?;
    (!factors(by).into_iter().any(varies) && group > 0 && threads.is_multiple_of(group))
        .then(|| (blocks, threads / group))
}

/// A test that keeps an index below something that is the same for all threads.
pub struct Bound<'a> {
    pub index: &'a Formula,
    pub limit: &'a Formula,
    pub inclusive: bool,
}

impl<'a> Bound<'a> {
    pub fn of(condition: &'a Condition) -> Option<Self> {
        let Condition { left, relation, right, .. } = condition;
        let moves = |formula: &Formula| factors(formula).into_iter().any(varies);
        let ordered = matches!(relation, Relation::Less | Relation::LessOrEqual);
        let inclusive = *relation == Relation::LessOrEqual;
        (ordered && moves(left) && !moves(right)).then_some(Self {
            index: left,
            limit: right,
            inclusive,
        })
    }
}
