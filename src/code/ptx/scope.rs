//! Finds what a name means at a point in a function, whose `{ }` blocks nest.

use std::collections::HashMap;

use super::{Declaration, Function, Kind, Module, Statement, Type};

pub struct Scopes<'a> {
    body: &'a [Statement],
    /// Outermost first.
    levels: Vec<Level<'a>>,
}

#[derive(Default)]
struct Level<'a> {
    names: HashMap<&'a str, &'a Declaration>,
    /// The stems of numbered registers: `%r` for `%r<8>`.
    stems: HashMap<&'a str, &'a Declaration>,
    labels: HashMap<&'a str, usize>,
}

impl<'a> Scopes<'a> {
    pub fn new(module: &'a Module, function: &'a Function) -> Self {
        let mut scopes = Self { body: module.body(function), levels: vec![Level::default()] };
        scopes.declare(&function.header.returns);
        scopes.declare(&function.header.params);
        scopes
    }

    /// Moves on to the body's statement with this number. Each must be visited in turn.
    pub fn visit(&mut self, number: usize) {
        match &self.body[number].kind {
            Kind::Open => {
                self.levels.push(Level { labels: self.labels_after(number), ..Level::default() });
            }
            Kind::Close => _ = self.levels.pop(),
            Kind::Declarations(declarations) => self.declare(declarations),
            _ => {}
        }
    }

    fn declare(&mut self, declarations: &'a [Declaration]) {
        let Some(level) = self.levels.last_mut() else { return };
        for declaration in declarations {
            let numbered = matches!(declaration, Declaration::Register { count: Some(_), .. });
            let table = if numbered { &mut level.stems } else { &mut level.names };
            table.insert(declaration.name(), declaration);
        }
    }

    fn labels_after(&self, open: usize) -> HashMap<&'a str, usize> {
        let mut labels = HashMap::new();
        let mut depth = 0;
        for (number, statement) in self.body.iter().enumerate().skip(open + 1) {
            match &statement.kind {
                Kind::Open => depth += 1,
                Kind::Close if depth == 0 => break,
                Kind::Close => depth -= 1,
                Kind::Label(name) if depth == 0 => _ = labels.insert(name.as_str(), number),
                _ => {}
            }
        }
        labels
    }

    /// The declaration in this function of `name`, and its number if it is a numbered register.
    pub fn find(&self, name: &str) -> Option<(&'a Declaration, u32)> {
        let letters = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        // A register's number has 32 bits, so ten digits at most.
        let letters = letters.max(name.len().saturating_sub(10));
        self.levels.iter().rev().find_map(|level| {
            level.names.get(name).map(|&declaration| (declaration, 0)).or_else(|| {
                (letters..name.len()).find_map(|split| {
                    let declaration = *level.stems.get(&name[..split])?;
                    let Declaration::Register { count, .. } = declaration else { return None };
                    let number = name[split..].parse().ok()?;
                    (number < (*count)?).then_some((declaration, number))
                })
            })
        })
    }

    /// A register's type, and how many elements it has. `name` may be an element, as in `v.x`.
    pub fn register(&self, name: &str) -> Option<(Type, u32)> {
        let (whole, element) = name.split_once('.').map_or((name, false), |(v, _)| (v, true));
        match *self.find(whole)?.0 {
            Declaration::Register { ty, vector, .. } => {
                Some((ty, if element { 1 } else { vector }))
            }
            Declaration::Variable(_) => None,
        }
    }

    /// The number of a label's statement in the body.
    pub fn label(&self, name: &str) -> Option<usize> {
        self.levels.iter().rev().find_map(|level| level.labels.get(name).copied())
    }
}
