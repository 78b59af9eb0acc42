//! The condition under which each statement of a function runs.
//!
//! A forward branch governs the statements up to the furthest label that it, or a branch among
//! them, leads to. So the arms of a `?:` at `-G` depend on its comparison as a `selp` does.

use super::graph::{Flow, Graph, Level, Node};

pub struct Control {
    /// The condition under which the function is called.
    entry: Node,
    /// The branches whose arms have not met yet, outermost first, with the statement where they do.
    open: Vec<(Node, usize)>,
}

impl Control {
    pub fn new(entry: Node) -> Self {
        Self { entry, open: Vec::new() }
    }

    /// The condition of the statement with this number. Numbers must rise from call to call.
    pub fn at(&mut self, number: usize) -> Node {
        // A condition includes those around it, so they last at least as long as it does.
        while self.open.pop_if(|&mut (_, end)| end <= number).is_some() {}
        self.open.last().map_or(self.entry, |&(condition, _)| condition)
    }

    /// The condition of an instruction with a predicate.
    pub fn narrowed(graph: &mut Graph, condition: Node, predicate: &[Node]) -> Node {
        let both = graph.node();
        for &part in predicate.iter().chain([&condition]) {
            graph.depend(both, part, Flow::Choice);
        }
        both
    }

    /// The statement `from` jumps if `condition` holds. `to` is `None` if it is not known.
    pub fn jump(&mut self, graph: &mut Graph, condition: Node, from: usize, to: Option<usize>) {
        let Some(to) = to.filter(|&to| to > from) else {
            return graph.mark(condition, Level::Guard);
        };
        let conditional = condition != self.at(from);
        match self.open.last_mut() {
            Some((_, end)) if !conditional => *end = to.max(*end),
            _ if conditional => self.open.push((condition, to)),
            _ => {}
        }
    }
}
