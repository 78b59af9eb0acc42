//! Which writes of a register each read can see, for code that reuses its registers.
//!
//! A compiler's PTX has a register for each value, so the order of its instructions can be ignored.
//! Lifted machine code does not. There each write gets words of its own, and a read is joined to the
//! writes that reach it.

use std::collections::HashMap;
use std::ops::Range;

use super::graph::{Graph, Node, Shift};
use crate::code::ptx::Declaration;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Register {
    /// Each call's block declares a `param0` of its own.
    pub declaration: *const Declaration,
    pub number: u32,
    pub words: u64,
}

/// An instruction's predicate, by the word of its value, and whether that is negated.
pub type Guard = (Node, bool);

/// Statements that run one after another, by their copy of a subroutine and the number of the first.
pub type Block = (usize, usize);

#[derive(Default)]
pub struct Webs {
    /// Of the instruction being lowered.
    pub guard: Option<Guard>,
    block: Block,
    predecessors: HashMap<Block, Vec<Block>>,
    writes: HashMap<(Block, Register), Vec<Write>>,
    /// What a register holds as a block is entered.
    entries: HashMap<(Block, Register), Range<Node>>,
    /// The entries that are yet to be joined to the blocks before them.
    unjoined: Vec<(Block, Register)>,
}

struct Write {
    words: Range<Node>,
    guard: Option<Guard>,
}

impl Webs {
    /// The current block may go on at the statement with this number.
    pub fn lead_to(&mut self, statement: usize) {
        self.join_blocks(self.block, (self.block.0, statement));
    }

    pub fn join_blocks(&mut self, from: Block, to: Block) {
        self.predecessors.entry(to).or_default().push(from);
    }

    pub fn block(&self) -> Block {
        self.block
    }

    pub fn start_block(&mut self, block: Block) {
        self.block = block;
    }

    pub fn write(&mut self, graph: &mut Graph, register: Register) -> Range<Node> {
        let words = graph.nodes(register.words);
        let write = Write { words: words.clone(), guard: self.guard };
        self.writes.entry((self.block, register)).or_default().push(write);
        words
    }

    pub fn read(&mut self, graph: &mut Graph, register: Register) -> Range<Node> {
        let seen = self.seen(graph, (self.block, register), self.guard);
        if let [only] = &seen[..] {
            return only.clone();
        }
        let words = graph.nodes(register.words);
        join(graph, &words, seen);
        words
    }

    /// Joins the blocks, once all are known. `None` if that is too much work.
    pub fn close(&mut self, graph: &mut Graph) -> Option<()> {
        while let Some((block, register)) = self.unjoined.pop() {
            let words = self.entries[&(block, register)].clone();
            for before in self.predecessors.get(&block).cloned().unwrap_or_default() {
                graph.spend(1)?;
                let seen = self.seen(graph, (before, register), None);
                join(graph, &words, seen);
            }
        }
        Some(())
    }

    /// The values that an instruction under `guard` can find after the block's writes so far.
    fn seen(
        &mut self,
        graph: &mut Graph,
        place: (Block, Register),
        guard: Option<Guard>,
    ) -> Vec<Range<Node>> {
        let opposite = |(word, negated): Guard| (word, !negated);
        // A write under one of these did not run, or a later one undid it.
        let mut hidden = Vec::from_iter(guard.map(opposite));
        let mut seen = Vec::new();
        for write in self.writes.get(&place).into_iter().flatten().rev() {
            if graph.spend(1 + hidden.len()).is_none() {
                break;
            }
            if write.guard.is_some_and(|own| hidden.contains(&own)) {
                continue;
            }
            seen.push(write.words.clone());
            match write.guard {
                Some(own) if !hidden.contains(&opposite(own)) => hidden.push(own),
                _ => return seen,
            }
        }
        let entry = self.entries.entry(place).or_insert_with(|| {
            self.unjoined.push(place);
            graph.nodes(place.1.words)
        });
        seen.push(entry.clone());
        seen
    }
}

fn join(graph: &mut Graph, words: &Range<Node>, values: Vec<Range<Node>>) {
    for (to, from) in values.into_iter().flat_map(|value| words.clone().zip(value)) {
        graph.copy(to, from, Shift::Add(0));
    }
}
