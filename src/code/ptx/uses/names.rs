//! The words that the names in one copy of a function stand for.

use std::collections::HashMap;
use std::ops::Range;
use std::ptr::from_ref;

use super::answer::WORD;
use super::graph::{Graph, Node, Region};
use super::webs::{Register, Webs};
use crate::code::ptx::{Declaration, Function, Module, Operand, Scopes, Space, Variable};

pub struct Names<'a> {
    module: &'a Module,
    pub scopes: Scopes<'a>,
    registers: HashMap<Register, Range<Node>>,
    /// For lifted code, in place of `registers`.
    pub webs: Option<Webs>,
    regions: HashMap<*const Variable, Region<'a>>,
    /// Special registers, labels and whatever else has no declaration that could be read.
    undeclared: HashMap<String, Node>,
}

impl<'a> Names<'a> {
    pub fn new(module: &'a Module, function: &'a Function) -> Self {
        let mut regions = HashMap::new();
        if function.header.is_kernel {
            let variables = function.header.params.iter().filter_map(Declaration::variable);
            for (variable, param) in variables.zip(function.signature().params) {
                let region = Region::Argument { start: param.offset, size: param.size };
                regions.insert(from_ref(variable), region);
            }
        }
        let scopes = Scopes::new(module, function);
        let (registers, undeclared) = Default::default();
        let webs = module.is_lifted().then(Webs::default);
        Self { module, scopes, registers, webs, regions, undeclared }
    }

    /// The words of these operands in order, with one for a literal and none for an address.
    pub fn all(&mut self, graph: &mut Graph<'a>, operands: &[Operand]) -> Vec<Node> {
        let mut words = Vec::new();
        for operand in operands.iter().flat_map(Operand::members) {
            match *operand {
                Operand::Name(name, offset) => words.extend(self.value(graph, name, offset)),
                Operand::Not(name) => words.extend(self.value(graph, name, 0)),
                Operand::Literal(_) => words.push(graph.node()),
                _ => {}
            }
        }
        words
    }

    /// As `all`, for an instruction's results. Its other operands must have been read by then.
    pub fn written(&mut self, graph: &mut Graph<'a>, operands: &[Operand]) -> Vec<Node> {
        let mut words = Vec::new();
        for operand in operands.iter().flat_map(Operand::members) {
            match (operand.name().and_then(|name| self.register(name)), &mut self.webs) {
                (Some(register), Some(webs)) => words.extend(webs.write(graph, register)),
                _ => words.extend(self.all(graph, std::slice::from_ref(operand))),
            }
        }
        words
    }

    fn register(&self, name: &str) -> Option<Register> {
        let (declaration, number) = self.scopes.find(name)?;
        let Declaration::Register { ty, .. } = declaration else { return None };
        Some(Register { declaration, number, words: u64::from(ty.size()).div_ceil(WORD) })
    }

    /// The words of a register, or of the address `offset` bytes into a variable. Never empty.
    pub fn value(&mut self, graph: &mut Graph<'a>, name: &str, offset: i64) -> Vec<Node> {
        // All the elements of a vector register, such as `v.x`, count as one.
        let whole = name.split('.').next().unwrap_or(name);
        if let Some(register) = self.register(whole) {
            let fresh = || graph.nodes(register.words);
            let words = match &mut self.webs {
                Some(webs) => webs.read(graph, register),
                None => self.registers.entry(register).or_insert_with(fresh).clone(),
            };
            if offset != 0 {
                graph.leak(words.start);
            }
            return words.collect();
        }
        let variable = match self.scopes.find(whole) {
            Some((declaration, _)) => declaration.variable(),
            None => self.module.variable(name),
        };
        let Some(variable) = variable else {
            return vec![*self.undeclared.entry(whole.to_owned()).or_insert_with(|| graph.node())];
        };
        let address = graph.nodes(if self.module.address_size() == 64 { 2 } else { 1 });
        match self.region(graph, variable) {
            Region::Elsewhere => graph.point_elsewhere(address.start),
            region => graph.point(address.start, (region, offset)),
        }
        address.collect()
    }

    /// The words that a call passes by this name. `None` if they are too many.
    pub fn contents(&mut self, graph: &mut Graph<'a>, name: &str) -> Option<Vec<Node>> {
        let Some((Declaration::Variable(variable), _)) = self.scopes.find(name) else {
            return Some(self.value(graph, name, 0));
        };
        let region = self.region(graph, variable);
        let count = variable.size.div_ceil(WORD);
        graph.spend(count.try_into().ok()?)?;
        if count == 0 {
            // An array of no stated length, which holds the arguments of a variadic function.
            graph.give_up(region);
        }
        Some((0..count).map(|word| graph.cell(region, (word * WORD) as i64)).collect())
    }

    fn region(&mut self, graph: &mut Graph<'a>, variable: &'a Variable) -> Region<'a> {
        *self.regions.entry(from_ref(variable)).or_insert_with(|| match variable.space {
            Space::Global | Space::Const => Region::Variable(&variable.name),
            // Other threads write there. A local variable of the module outlives this copy.
            Space::Shared => Region::Elsewhere,
            _ if self.scopes.find(&variable.name).is_none() => Region::Elsewhere,
            Space::Local | Space::Param => Region::Private(graph.node()),
        })
    }
}
