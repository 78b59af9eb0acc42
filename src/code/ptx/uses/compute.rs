//! What the result of an instruction that accesses no memory is made from.

use super::graph::{Flow, Graph, Level, Node, Shift, Sum};
use super::names::Names;
use crate::code::ptx::{Instruction, Literal, Operand, Type};

/// Instructions whose first operand is read, and is no address.
const NO_RESULT: [&str; 5] = ["bar", "barrier", "nanosleep", "stackrestore", "tcgen05"];

impl<'a> Graph<'a> {
    pub fn compute(
        &mut self,
        names: &mut Names<'a>,
        carry: &mut Node,
        i: &Instruction,
        condition: Node,
    ) {
        let (opcode, is_lifted) = (i.opcode(), names.webs.is_some());
        if NO_RESULT.contains(&opcode) && !i.has("red") {
            self.mark(condition, Level::Data);
            return names.all(self, &i.operands).into_iter().for_each(|word| self.escape(word));
        }
        let Some((result, rest)) = i.operands.split_at_checked(1) else { return };
        let mut sources: Vec<_> = rest.chunks(1).map(|it| names.all(self, it)).collect();
        let (sets_carry, reads_carry) = (i.has("cc"), matches!(opcode, "addc" | "subc" | "madc"));
        sources.extend(reads_carry.then(|| vec![*carry]));
        // Lifted code sets the flag just before it reads it.
        if sets_carry && is_lifted {
            *carry = self.node();
        }
        let to = &mut names.written(self, result);
        to.extend(sets_carry.then_some(*carry));
        to.iter().for_each(|&word| self.depend(word, condition, Flow::Choice));
        let constant = match i.operands[..] {
            [_, _, Operand::Literal(Literal::Integer(value))] if !sets_carry => Some(value as i64),
            _ => None,
        };
        let float = i.types().any(Type::is_float);
        match (opcode, &to[..], &*sources, constant) {
            // Lifted code keeps the address of its stack in one word.
            ("mov", [_], [from], _) if is_lifted && rest[0].name().is_some() => {
                self.assign(to, &from[..1])
            }
            ("mov" | "cvta", _, [from], _) => {
                self.assign(to, from);
                if opcode == "cvta" && i.has("local") && is_lifted {
                    to.iter().take(1).for_each(|&low| self.window(low));
                }
            }
            ("selp", _, [first, second, predicate], _) => {
                self.assign(to, first);
                self.assign(to, second);
                self.mix(to, predicate, Flow::Choice);
            }
            // Comparing a pointer does not give it away.
            ("setp" | "set" | "isspacep", ..) => {
                let compares_floats = i.types().last().is_some_and(Type::is_float);
                let choice = [self.node()];
                self.mix(to, &choice, Flow::Choice);
                let flow = if compares_floats { Flow::Float } else { Flow::Value };
                let (compared, combined) = sources.split_at(sources.len().min(2));
                self.mix(&choice, &compared.concat(), flow);
                self.mix(&choice, &combined.concat(), Flow::Value);
            }
            _ if float => self.arithmetic(to, &sources.concat(), Flow::Float),
            ("add", _, [from, _], Some(more)) => self.shift(to, from, Shift::Add(more)),
            ("sub", _, [from, _], Some(less)) => {
                self.shift(to, from, Shift::Add(less.wrapping_neg()))
            }
            ("add" | "sub", [low, high @ ..], [a, b], None)
                if is_lifted && !sets_carry && !a.is_empty() && !b.is_empty() =>
            {
                self.mix(high, &sources.concat(), Flow::Value);
                self.sum(Sum { to: *low, terms: [a[0], b[0]], subtracts: opcode == "sub" });
            }
            ("or", _, [from, _], Some(bits)) => self.shift(to, from, Shift::Or(bits)),
            // The ways in which two numbers are put into a 64-bit register and taken out.
            ("cvt", [_], [from], _) if from.len() == 2 && !i.has("sat") => {
                self.assign(to, &from[..1])
            }
            ("cvt", [_, _], [from], _) if from.len() == 2 => self.assign(to, from),
            ("shr", [_, _], [from, _], Some(32..)) if from.len() == 2 => {
                self.arithmetic(to, &from[1..], Flow::Value);
            }
            ("shl", [_, _], [from, _], Some(32..)) if from.len() == 2 => {
                self.arithmetic(&to[1..], &from[..1], Flow::Value);
            }
            _ => self.arithmetic(to, &sources.concat(), Flow::Value),
        }
    }

    /// Word by word if the sizes agree.
    pub fn assign(&mut self, to: &[Node], from: &[Node]) {
        if to.len() != from.len() {
            return self.arithmetic(to, from, Flow::Value);
        }
        for (&to, &from) in to.iter().zip(from) {
            self.copy(to, from, Shift::Add(0));
        }
    }

    /// A pointer is kept in its low word.
    fn shift(&mut self, to: &[Node], from: &[Node], shift: Shift) {
        if let (Some(&low), Some(&from_low)) = (to.first(), from.first()) {
            self.copy(low, from_low, shift);
            self.mix(&to[1..], from, Flow::Value);
        }
    }

    /// A pointer that goes into this is an indexed one from then on.
    fn arithmetic(&mut self, to: &[Node], from: &[Node], flow: Flow) {
        self.mix(to, from, flow);
        from.iter().for_each(|&word| self.leak(word));
        to.iter().take(1).for_each(|&low| self.point_elsewhere(low));
    }

    /// Makes each word depend on all the others, with no more edges than words.
    fn mix(&mut self, to: &[Node], from: &[Node], flow: Flow) {
        let hub = match *to {
            [] => return,
            [only] => only,
            _ => {
                let hub = self.node();
                to.iter().for_each(|&word| self.depend(word, hub, Flow::Value));
                hub
            }
        };
        from.iter().for_each(|&word| self.depend(hub, word, flow));
    }
}
