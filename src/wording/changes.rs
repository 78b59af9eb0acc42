//! Says what differs from the kernel's last good launch.
//!
//! A launch that raised no error may still have overrun a buffer, so none is called correct.

use std::cmp::Reverse;

use super::names::Names;
use crate::capsule::{Case, Change, GoodLaunch, Launch, Part, Streak, count};
use crate::code::ptx::{Class, Param, ParamLoad, Space, Type};
use crate::diagnose::{Facts, address};
use crate::finding::{Atom, Factor, ThreadFault};
use crate::trace::Span;

/// How many changes the summary spells out.
const MOST_LISTED: usize = 3;

pub struct Comparison {
    /// One or more lines.
    pub summary: String,
    /// False if the good launch was in flight too, and no replay has shown that this one failed.
    pub finished: bool,
    /// The launches that were all like the good one.
    pub alike: Streak,
    /// Those that bear on the failure come first.
    pub differences: Vec<Difference>,
}

pub struct Difference {
    /// A struct's field has the width at which the kernel loads it.
    pub change: Change,
    /// The launches that had the earlier value.
    pub streak: Streak,
    /// The earlier value alone, to stand beside the present one: "was 512", "had 64 bytes".
    pub earlier: String,
    /// For a number, what it was and what it is, read as its type.
    pub values: Option<[String; 2]>,
    pub sentence: String,
}

/// `None` if the kernel had no good launch. With `facts.code`, a struct's padding is passed over.
pub fn comparison(facts: &Facts) -> Option<Comparison> {
    let (case, launch) = (facts.case, facts.case.launch()?);
    let good = launch.good.as_ref()?;
    let loads = facts.code.and_then(|code| code.ptx().param_loads(&launch.kernel.name));
    let pair = Pair { case, launch, good, loads, names: Names::new(facts) };

    let mut changes: Vec<_> = case.changes()?.into_iter().flat_map(|it| pair.fields(it)).collect();
    changes.dedup();
    let (in_address, in_conditions) = inputs(facts);
    let bearing = |change: &Change| {
        [&in_address, &in_conditions].map(|all| all.iter().any(|it| stands_for(it, change)))
    };
    // A framework's structs have room for many dimensions, and the unused ones hold whatever was on
    // the host's stack. The code has loads for them all, so only what this thread read counts.
    let all = changes.len();
    if case.is_frameworks(launch) {
        changes.retain(|it| {
            bearing(it).contains(&true) || !it.span().is_some_and(|it| pair.is_field(it))
        });
    }
    let is_whole = changes.len() == all && !facts.goes_by_memory();
    changes.sort_by_key(|change| Reverse(bearing(change)));
    let differences: Vec<_> = changes.into_iter().map(|it| pair.difference(it)).collect();

    let counts = |part: Part| match part {
        Part::Word(offset) => !pair.is_unread(Span { offset, size: Part::WORD }),
        _ => true,
    };
    let (alike, finished) =
        (good.streak_of(counts), !good.was_suspect || facts.evidence.reproduced);
    Some(Comparison {
        summary: summary(good, alike, finished, is_whole, &differences),
        finished,
        alike,
        differences,
    })
}

/// `is_whole` is false if some differences have been left out, or could not be seen.
fn summary(
    good: &GoodLaunch,
    alike: Streak,
    finished: bool,
    is_whole: bool,
    all: &[Difference],
) -> String {
    let last = good.last;
    if all.is_empty() && is_whole {
        let same = format!("{} had the same arguments, grid and buffer sizes", during(good, alike));
        return match (finished, good.targets.iter().all(|target| target.guarded)) {
            (false, _) => format!("{same}, but launch {last} may not have finished"),
            (true, true) => format!("{same}, and raised no error"),
            (true, false) => {
                format!("{same}, and raised no error; without `--guard`, an overrun may raise none")
            }
        };
    }
    let ending = if finished { "raised no error" } else { "may not have finished" };
    let mut lines = vec![format!("launch {last} of this kernel {ending}")];
    lines.extend(all.iter().take(MOST_LISTED).map(|it| it.sentence.clone()));
    if all.len() > MOST_LISTED {
        lines.push(format!("and {}", count((all.len() - MOST_LISTED) as u64, "more change")));
    }
    lines.join("\n")
}

/// As in "launches 1 to 699", or "350 launches from 1 to 699" if there were others between them.
fn during(good: &GoodLaunch, Streak { first, count }: Streak) -> String {
    let last = good.last;
    match count {
        0 | 1 => format!("launch {last}"),
        2 => format!("launches {first} and {last}"),
        _ if last.0.wrapping_sub(first.0) == count - 1 => format!("launches {first} to {last}"),
        _ => format!("{count} launches from {first} to {last}"),
    }
}

/// What the bad address was computed from, and what the conditions on the way to it were.
fn inputs<'a>(facts: &Facts<'a>) -> (Vec<&'a Factor>, Vec<&'a Factor>) {
    let in_address = match facts.fault() {
        Some(ThreadFault::Access { address, .. }) => address::sources(address),
        _ => Vec::new(),
    };
    let conditions = facts.explanation().into_iter().flat_map(|it| &it.conditions);
    let sides = conditions.flat_map(|it| [&it.left, &it.right]);
    (in_address, sides.flat_map(address::sources).collect())
}

fn stands_for(factor: &Factor, change: &Change) -> bool {
    let is_any = |names: [&str; 2], name: &str| names.iter().any(|it| name.starts_with(it));
    match (&factor.atom, change) {
        (Atom::Builtin(name), Change::Grid { .. }) => is_any(["blockIdx", "gridDim"], name),
        (Atom::Builtin(name), Change::Block { .. }) => is_any(["threadIdx", "blockDim"], name),
        (Atom::Variable { space, .. }, Change::Shared { .. }) => *space == Space::Shared,
        _ => address::span_of(factor).zip(change.span()).is_some_and(|(a, b)| a.overlaps(b)),
    }
}

/// A launch and the good one before it.
struct Pair<'a> {
    case: &'a Case,
    launch: &'a Launch,
    good: &'a GoodLaunch,
    /// `None` if the code does not say.
    loads: Option<Vec<ParamLoad>>,
    names: Names<'a>,
}

impl Pair<'_> {
    fn param(&self, span: Span) -> Option<&Param> {
        let signature = &self.launch.signature;
        signature.params.get(signature.param_at(span.offset)?)
    }

    fn load(&self, span: Span) -> Option<&ParamLoad> {
        let overlaps = |it: &&ParamLoad| span.overlaps(Span { offset: it.offset, size: it.size });
        self.loads.iter().flatten().filter(overlaps).min_by_key(|it| it.size)
    }

    fn is_field(&self, span: Span) -> bool {
        self.param(span).is_some_and(|param| param.size > span.size)
    }

    /// Padding, or a field that is as good as that. An argument that is not read may be a clue.
    fn is_unread(&self, span: Span) -> bool {
        self.is_field(span) && self.loads.is_some() && self.load(span).is_none()
    }

    /// A word of a struct as the fields that the kernel loads from it, which are none for padding.
    fn fields(&self, change: Change) -> Vec<Change> {
        let Change::Number { span, .. } = change else { return vec![change] };
        let is_whole = self.param(span).is_none_or(|param| param.size == span.size);
        let is_opaque = self.load(span).is_some_and(|it| it.size > 8 || it.kind.is_none());
        if is_whole || is_opaque || self.loads.is_none() {
            return vec![change];
        }
        let loads = self.loads.iter().flatten().filter(|it| it.size <= 8);
        let mut fields: Vec<_> =
            loads.map(|it| Span { offset: it.offset, size: it.size }).collect();
        fields.retain(|field| field.overlaps(span));
        fields.sort_by_key(|field| field.offset);
        let compared = |span| {
            let (was, is) = (self.good.value(span), self.launch.value(span));
            (was != is).then_some(Change::Number { span, was, is })
        };
        fields.into_iter().filter_map(compared).collect()
    }

    fn difference(&self, change: Change) -> Difference {
        let streak = self.good.streak(&change);
        let then = during(self.good, streak);
        let plain = |name: &str, was: String, is: String| {
            (format!("was {was}"), format!("{name} was {was} in {then}, and is {is}"))
        };
        let mut values = None;
        let (earlier, sentence) = match change {
            Change::Number { span, was, is } => {
                let [was, is] = values.insert([was, is].map(|it| self.number(span, it))).clone();
                plain(&self.name(span), was, is)
            }
            Change::Room { span, was, is, .. } => {
                let (name, was) = (self.name(span), count(was, "byte"));
                let room = format!("{name} had {was} to the end of its buffer in {then}");
                (format!("had {was}"), format!("{room}, and has {is}"))
            }
            Change::Dangling { span, is, .. } => {
                let (name, is) = (self.name(span), self.pointer(is));
                let sentence = format!("{name} pointed into a live buffer in {then}, and is {is}");
                ("was in a live buffer".into(), sentence)
            }
            Change::Grid { was, is } => plain("the grid", was.as_size(), is.as_size()),
            Change::Block { was, is } => plain("the block", was.as_size(), is.as_size()),
            Change::Shared { was, is } => {
                plain("dynamic shared memory", count(was.into(), "byte"), is.to_string())
            }
        };
        Difference { change, streak, earlier, values, sentence }
    }

    fn name(&self, span: Span) -> String {
        let name = self.names.argument(span);
        // `Names` takes any part of so small a parameter for the whole.
        match self.param(span).filter(|param| param.size <= 8 && param.size > span.size) {
            Some(param) => format!("the field at offset {} of {name}", span.offset - param.offset),
            None => name,
        }
    }

    fn pointer(&self, pointer: u64) -> String {
        let bare = || if pointer == 0 { "null".into() } else { format!("{pointer:#x}") };
        self.case.resolve(pointer).unwrap_or_else(bare)
    }

    /// PTX often declares a float as mere bits, and an `int` as unsigned, so the source comes first.
    fn number(&self, span: Span, bits: u64) -> String {
        let whole = self.param(span).filter(|param| param.size == span.size);
        let source = whole.and_then(|param| param.source_type.as_deref()).unwrap_or_default();
        let declared = whole.and_then(|it| Type::parse(it.ptx_type.as_ref()?.strip_prefix('.')?));
        let loaded = self.load(span).and_then(|load| load.kind);
        let mut kinds = [declared, loaded].into_iter().flatten().filter(|it| it.lanes == 1);
        let is_float = ["float", "double", "__half"].contains(&source)
            || kinds.any(|kind| kind.class == Class::Float && kind.size() == span.size);
        let is_pointer =
            source.contains('*') || self.case.resolve(self.launch.value(span)).is_some();
        let spare = 64 - 8 * span.size.clamp(1, 8);
        match span.size {
            2 if source == "__nv_bfloat16" => {
                format!("{:?}", half::bf16::from_bits(bits as u16).to_f32())
            }
            2 if is_float => format!("{:?}", half::f16::from_bits(bits as u16).to_f32()),
            4 if is_float => format!("{:?}", f32::from_bits(bits as u32)),
            8 if is_float => format!("{:?}", f64::from_bits(bits)),
            8 if is_pointer => self.pointer(bits),
            _ if source.starts_with('u') || source == "size_t" => bits.to_string(),
            _ => ((bits << spare) as i64 >> spare).to_string(),
        }
    }
}
