//! A module's code, parsed, with the map from each instruction to its source.

use anyhow::Result;

use super::CodeLoc;
use super::ptx::{Module, SourceLine, Type};

pub struct Program {
    ptx: Module,
}

impl Program {
    pub fn parse(ptx: &str) -> Result<Self> {
        Ok(Self { ptx: Module::parse(ptx)? })
    }

    pub fn ptx(&self) -> &Module {
        &self.ptx
    }

    /// Where an instruction came from, innermost first.
    pub fn source(&self, at: CodeLoc) -> Vec<SourceLine> {
        at.ptx_line().map(|line| self.ptx.source_line(line)).unwrap_or_default()
    }

    /// The code at this place, to be shown.
    pub fn text(&self, at: CodeLoc) -> Option<&str> {
        self.ptx.text().lines().nth((at.ptx_line()? as usize).checked_sub(1)?)
    }

    /// The type of the value that the instruction gives.
    pub fn value_type(&self, at: CodeLoc) -> Option<Type> {
        let line = at.ptx_line()?;
        let on_line = self.ptx.statements().iter().filter(|statement| statement.line == line);
        on_line
            .filter_map(|statement| self.ptx.instruction(statement))
            .find_map(|it| it.types().next())
    }
}
