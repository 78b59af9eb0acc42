//! Which words are made from which. Pointers go forwards through the graph, to join each load to
//! the stores and inputs that it can read. Then uses go backwards, to the inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::answer::{InputPlace, Use, Uses, WORD};
use crate::code::CodeLoc;

/// The most nodes, edges and moves of a pointer. A kernel takes about ten for an instruction.
const MOST_STEPS: usize = 4_000_000;
/// A word that can hold more pointers than this is most likely stepping through an array.
const MOST_POINTERS: usize = 8;

/// A word of a register or of memory, or the condition under which some instructions run.
pub type Node = usize;

/// `Use`, with the two ways of steering apart, since only one survives floating point.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Level {
    #[default]
    Never,
    Data,
    Guard,
    Address,
}

/// How a word depends on another.
#[derive(Clone, Copy)]
pub enum Flow {
    Value,
    Float,
    /// The other decides which value it gets.
    Choice,
}

/// What an instruction does to a pointer that it passes on.
#[derive(Clone, Copy)]
pub enum Shift {
    Add(i64),
    /// How compilers add to an address in a frame, whose alignment they know.
    Or(i64),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Region<'a> {
    /// A frame or a device function's parameter, by a number of its own.
    Private(usize),
    /// One of the kernel's parameters.
    Argument {
        start: u32,
        size: u32,
    },
    Behind(u32),
    Variable(&'a str),
    /// Any memory that is not followed.
    Elsewhere,
}

type Pointer<'a> = (Region<'a>, i64);

const ELSEWHERE: Pointer = (Region::Elsewhere, 0);

/// The load or store of one word.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub offset: i64,
    pub value: Node,
    pub stores: bool,
    pub condition: Node,
}

/// In lifted code, the sum or the difference of two low words. Either may be a window.
pub struct Sum {
    pub to: Node,
    pub terms: [Node; 2],
    pub subtracts: bool,
}

#[derive(Default)]
struct Word<'a> {
    level: Level,
    sources: Vec<(Node, Flow)>,
    pointers: Vec<Pointer<'a>>,
    copies: Vec<(Node, Shift)>,
    /// Those of which it is the address.
    transfers: Vec<Transfer>,
    /// Its pointers go where they cannot be followed.
    leaks: bool,
}

#[derive(Default)]
pub struct Graph<'a> {
    pointer_size: u64,
    words: Vec<Word<'a>>,
    /// The words of memory, by their offsets.
    cells: BTreeMap<Pointer<'a>, Node>,
    loads: Vec<(CodeLoc, Node)>,
    windows: Vec<Node>,
    sums: Vec<Sum>,
    untracked: BTreeSet<Region<'a>>,
    /// Pointers that have come to a word and are yet to be passed on, and regions yet to be given up.
    arrived: Vec<(Node, Pointer<'a>)>,
    leaked: Vec<Region<'a>>,
    steps: usize,
}

impl<'a> Graph<'a> {
    pub fn new(pointer_size: u64) -> Self {
        Self { pointer_size, ..Self::default() }
    }

    /// `None` once the work is past its bound.
    pub fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps = self.steps.saturating_add(steps);
        (self.steps <= MOST_STEPS).then_some(())
    }

    pub fn node(&mut self) -> Node {
        self.spend(1);
        self.words.push(Word::default());
        self.words.len() - 1
    }

    /// Never empty.
    pub fn nodes(&mut self, count: u64) -> Range<Node> {
        let first = self.node();
        first..(1..count).fold(first, |_, _| self.node()) + 1
    }

    pub fn depend(&mut self, to: Node, from: Node, flow: Flow) {
        self.spend(1);
        self.words[to].sources.push((from, flow));
    }

    /// As `depend`, and pointers stay pointers.
    pub fn copy(&mut self, to: Node, from: Node, shift: Shift) {
        self.depend(to, from, Flow::Value);
        self.words[from].copies.push((to, shift));
        for pointer in self.words[from].pointers.clone() {
            self.pass(to, pointer, shift);
        }
    }

    pub fn mark(&mut self, node: Node, level: Level) {
        if level > self.words[node].level {
            self.words[node].level = level;
        }
    }

    /// Gives up on whatever the word points to.
    pub fn leak(&mut self, node: Node) {
        let word = &mut self.words[node];
        if !std::mem::replace(&mut word.leaks, true) {
            self.leaked.extend(word.pointers.iter().map(|&(region, _)| region));
        }
    }

    /// The word goes where it cannot be followed.
    pub fn escape(&mut self, node: Node) {
        self.mark(node, Level::Data);
        self.leak(node);
    }

    pub fn give_up(&mut self, region: Region<'a>) {
        self.leaked.push(region);
    }

    pub fn point(&mut self, node: Node, pointer: Pointer<'a>) {
        self.spend(1);
        let word = &mut self.words[node];
        if word.pointers.contains(&pointer) {
            return;
        }
        if word.pointers.len() >= MOST_POINTERS && pointer != ELSEWHERE {
            self.leaked.push(pointer.0);
            return self.point_elsewhere(node);
        }
        self.leaked.extend(word.leaks.then_some(pointer.0));
        word.pointers.push(pointer);
        self.arrived.push((node, pointer));
    }

    pub fn point_elsewhere(&mut self, node: Node) {
        self.point(node, ELSEWHERE);
    }

    pub fn transfer(&mut self, address: Node, transfer: Transfer) {
        self.spend(1);
        self.words[address].transfers.push(transfer);
    }

    pub fn loaded(&mut self, at: CodeLoc, node: Node) {
        self.loads.push((at, node));
    }

    /// The word is where local memory starts among generic addresses. Machine code adds that to a
    /// pointer, or takes it off, where PTX has `cvta`.
    pub fn window(&mut self, node: Node) {
        self.windows.push(node);
    }

    pub fn sum(&mut self, sum: Sum) {
        self.sums.push(sum);
    }

    /// A pointer stays one past a window, and is an indexed one past anything else.
    fn settle_sums(&mut self) {
        let mut windows = BTreeSet::new();
        while let Some(node) = self.windows.pop() {
            if windows.insert(node) {
                self.windows.extend(self.words[node].copies.iter().map(|&(to, _)| to));
            }
        }
        for Sum { to, terms: [a, b], subtracts } in std::mem::take(&mut self.sums) {
            match [a, b].map(|term| windows.contains(&term)) {
                [false, true] => self.copy(to, a, Shift::Add(0)),
                [true, false] if !subtracts => self.copy(to, b, Shift::Add(0)),
                _ => {
                    for term in [a, b] {
                        self.depend(to, term, Flow::Value);
                        self.leak(term);
                    }
                    self.point_elsewhere(to);
                }
            }
        }
    }

    /// The word of memory that holds this byte.
    pub fn cell(&mut self, region: Region<'a>, offset: i64) -> Node {
        let offset = offset & -(WORD as i64);
        if let Some(&node) = self.cells.get(&(region, offset)) {
            return node;
        }
        let node = self.node();
        self.cells.insert((region, offset), node);
        match region.place(offset) {
            Some(InputPlace::Argument { offset }) if u64::from(offset) % self.pointer_size == 0 => {
                self.point(node, (Region::Behind(offset), 0));
            }
            Some(_) => self.point_elsewhere(node),
            None => {}
        }
        if self.untracked.contains(&region) {
            self.expose(node);
        }
        node
    }

    /// The word of memory may be read and written unseen.
    fn expose(&mut self, cell: Node) {
        self.escape(cell);
        self.point_elsewhere(cell);
    }

    fn pass(&mut self, to: Node, (region, offset): Pointer<'a>, shift: Shift) {
        match (region, shift) {
            (Region::Elsewhere, _) => self.point_elsewhere(to),
            (_, Shift::Add(more)) => self.point(to, (region, offset.wrapping_add(more))),
            (Region::Private(_), Shift::Or(bits)) => self.point(to, (region, offset | bits)),
            (_, Shift::Or(_)) => {
                self.give_up(region);
                self.point_elsewhere(to);
            }
        }
    }

    fn access(&mut self, (region, base): Pointer<'a>, transfer: Transfer) {
        let Transfer { offset, value, stores, condition } = transfer;
        let private = matches!(region, Region::Private(_) | Region::Argument { .. });
        // An optimiser would be free to read a variable before the branch.
        if !private && (stores || !matches!(region, Region::Variable(_))) {
            self.mark(condition, Level::Guard);
        }
        if stores && !private {
            self.escape(value);
        } else if region == Region::Elsewhere {
            self.point_elsewhere(value);
        } else {
            let cell = self.cell(region, base.wrapping_add(offset));
            let (to, from) = if stores { (cell, value) } else { (value, cell) };
            self.copy(to, from, Shift::Add(0));
            self.depend(to, condition, Flow::Choice);
        }
    }

    fn untrack(&mut self, region: Region<'a>) -> Option<()> {
        if !self.untracked.insert(region) {
            return Some(());
        }
        let cells = self.cells.range((region, i64::MIN)..=(region, i64::MAX));
        for cell in cells.map(|(_, &cell)| cell).collect::<Vec<_>>() {
            self.expose(cell);
        }
        if let Region::Argument { size, .. } = region {
            for offset in 0..size {
                self.spend(1)?;
                self.cell(region, offset.into());
            }
        }
        Some(())
    }

    fn follow_pointers(&mut self) -> Option<()> {
        loop {
            self.spend(1)?;
            if let Some(region) = self.leaked.pop() {
                self.untrack(region)?;
                continue;
            }
            let Some((node, pointer)) = self.arrived.pop() else { return Some(()) };
            for (to, shift) in self.words[node].copies.clone() {
                self.pass(to, pointer, shift);
            }
            for transfer in self.words[node].transfers.clone() {
                self.access(pointer, transfer);
            }
        }
    }

    fn spread_levels(&mut self) {
        let mut pending: Vec<Node> = (0..self.words.len()).collect();
        while let Some(node) = pending.pop() {
            for number in 0..self.words[node].sources.len() {
                let (source, flow) = self.words[node].sources[number];
                let level = match (self.words[node].level, flow) {
                    (Level::Address, Flow::Choice) => Level::Guard,
                    (Level::Guard, Flow::Float) => Level::Data,
                    (level, _) => level,
                };
                if level > self.words[source].level {
                    self.words[source].level = level;
                    pending.push(source);
                }
            }
        }
    }

    pub fn solve(mut self) -> Option<Uses> {
        self.settle_sums();
        self.follow_pointers()?;
        // An address that came from no known pointer still leads somewhere.
        for node in 0..self.words.len() {
            if self.words[node].pointers.is_empty() && !self.words[node].transfers.is_empty() {
                self.point_elsewhere(node);
            }
        }
        self.follow_pointers()?;
        self.spread_levels();

        let cells = self.cells.iter();
        let inputs = cells.filter_map(|(&(region, at), &node)| Some((region.place(at)?, node)));
        let loads = self.loads.iter().map(|&(at, node)| (InputPlace::Loaded(at), node));
        let used = inputs.chain(loads).filter_map(|(place, node)| match self.words[node].level {
            Level::Never => None,
            Level::Data => Some((place, Use::Data)),
            Level::Guard | Level::Address => Some((place, Use::Steers)),
        });
        // The words of a parameter are listed one by one, since its size is known.
        let whole = self.untracked.iter().filter(|it| !matches!(it, Region::Argument { .. }));
        Some(used.collect::<Uses>().with_untracked(whole.filter_map(|it| it.place(0)).collect()))
    }
}

impl Region<'_> {
    fn place(self, offset: i64) -> Option<InputPlace> {
        let offset = offset as u64;
        Some(match self {
            Self::Argument { start, .. } => {
                InputPlace::Argument { offset: start.wrapping_add(offset as u32) }
            }
            Self::Behind(pointer) => InputPlace::Behind { pointer, offset },
            Self::Variable(name) => InputPlace::Variable { name: name.to_owned(), offset },
            Self::Private(_) | Self::Elsewhere => return None,
        })
    }
}
