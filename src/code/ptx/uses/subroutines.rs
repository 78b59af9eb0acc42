//! The functions within lifted code, which are called and left by plain branches.
//!
//! Each call gets a copy of its own, as with the functions of PTX.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use super::graph::{Graph, Node};
use super::webs::{Block, Webs};
use crate::code::ptx::{Kind, Module, Operand, Statement};

/// Past this many statements in copies, calls share one.
const MOST_COPIED: usize = 1 << 17;

#[derive(Default)]
pub struct Subroutines {
    /// By their numbers, the statements at which one starts, and the end of the code.
    starts: BTreeSet<usize>,
    /// For each branch that is a call, the labels that it goes to and comes back to.
    calls: HashMap<usize, (usize, usize)>,
    /// The branches and traps that a return is made of.
    returns: HashSet<usize>,
    /// The first is the kernel's own code.
    copies: Vec<Copy>,
    copied: usize,
}

struct Copy {
    statements: Range<usize>,
    caller: Option<usize>,
    condition: Node,
    /// The blocks that it returns from, and those that it returns to.
    exits: Vec<Block>,
    sites: Vec<Block>,
}

impl Subroutines {
    /// `text` gives the machine instruction that a statement was lifted from, if it was.
    pub fn new<'a>(
        module: &Module,
        body: &[Statement],
        text: &dyn Fn(&Statement) -> Option<&'a str>,
        condition: Node,
    ) -> Self {
        let found = module.is_lifted().then(|| Self::find(module, body, text)).flatten();
        let mut all = found.unwrap_or_default();
        all.starts.insert(body.len());
        all.add_copy(0, None, condition);
        all
    }

    /// `None` if some other branch goes from one function to another.
    fn find<'a>(
        module: &Module,
        body: &[Statement],
        text: &dyn Fn(&Statement) -> Option<&'a str>,
    ) -> Option<Self> {
        let mut labels = HashMap::new();
        for (number, statement) in body.iter().enumerate() {
            if let Kind::Label(name) = &statement.kind {
                labels.insert(name.as_str(), number);
            }
        }
        let (mut all, mut branches, mut sites) = (Self::default(), Vec::new(), HashSet::new());
        for (number, statement) in body.iter().enumerate() {
            let Some(i) = module.instruction(statement) else { continue };
            let to = i.operands.first().and_then(Operand::name).and_then(|it| labels.get(it));
            let is = |opcode: &str| text(statement).is_some_and(|text| text.contains(opcode));
            match (i.opcode(), to) {
                ("bra" | "trap", _) if is("RET.") => {
                    all.returns.insert(number);
                    sites.extend(to.copied());
                }
                ("bra", Some(&to)) => branches.push((number, to, is("CALL."))),
                _ => {}
            }
        }
        let places: BTreeSet<_> = labels.into_values().collect();
        branches.retain(|&(number, to, is_call)| {
            let site = places.range(number..).next().filter(|it| is_call && sites.contains(*it));
            all.calls.extend(site.map(|&site| (number, (to, site))));
            site.is_none()
        });
        all.starts = all.calls.values().map(|&(to, _)| to).collect();
        let owner = |number: usize| all.starts.range(..=number).next_back();
        branches.iter().all(|&(from, to, _)| owner(from) == owner(to)).then_some(all)
    }

    fn add_copy(&mut self, start: usize, caller: Option<usize>, condition: Node) -> usize {
        let statements = start..self.starts.range(start + 1..).next().map_or(start, |&end| end);
        self.copied += statements.len();
        let (exits, sites) = Default::default();
        self.copies.push(Copy { statements, caller, condition, exits, sites });
        self.copies.len() - 1
    }

    /// The statements of a copy, and the condition under which it is called.
    pub fn copy(&self, number: usize) -> Option<(Range<usize>, Node)> {
        self.copies.get(number).map(|copy| (copy.statements.clone(), copy.condition))
    }

    /// If the statement is a call: leads the current block to the callee, and gives its condition.
    pub fn call(&mut self, graph: &mut Graph, webs: &mut Webs, statement: usize) -> Option<Node> {
        let &(start, site) = self.calls.get(&statement)?;
        let (caller, _) = webs.block();
        graph.spend(self.copies.len());
        let is_it = |&copy: &usize| self.copies[copy].statements.start == start;
        let mut callers = std::iter::successors(Some(caller), |&copy| self.copies[copy].caller);
        let latest = || (0..self.copies.len()).rfind(is_it).filter(|_| self.copied > MOST_COPIED);
        let shared = callers.find(is_it).or_else(latest);
        let callee = shared.unwrap_or_else(|| self.add_copy(start, Some(caller), graph.node()));
        webs.join_blocks(webs.block(), (callee, start));
        self.copies[callee].sites.push((caller, site));
        Some(self.copies[callee].condition)
    }

    /// Says whether the statement is part of a return, and notes the block if it is.
    pub fn leave(&mut self, webs: &Webs, statement: usize) -> bool {
        let returns = self.returns.contains(&statement);
        self.copies[webs.block().0].exits.extend(returns.then(|| webs.block()));
        returns
    }

    /// Leads each return to the places that its copy was called from.
    pub fn close(&self, graph: &mut Graph, webs: &mut Webs) -> Option<()> {
        for Copy { exits, sites, .. } in &self.copies {
            graph.spend(exits.len() * sites.len())?;
            for &exit in exits {
                sites.iter().for_each(|&site| webs.join_blocks(exit, site));
            }
        }
        Some(())
    }
}
