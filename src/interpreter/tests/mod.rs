//! Tests that run small kernels, and what they share.

mod assertions;
mod checked;
mod children;
mod compiled;
mod explanations;
mod groups;
mod instructions;
mod launches;
mod lifted;
mod machine_code;
mod memory_instructions;
mod textures;
mod triton;

use std::collections::HashMap;
use std::ops::Range;

use super::*;
use crate::code::{Program, ptx};
use crate::cuda::{CuResult, Dim3, Shape, TextureObject};

/// Buffers far apart, with nothing mapped between them.
#[derive(Default)]
struct Buffers {
    all: Vec<Option<Vec<u8>>>,
    /// How far the first is to count as moved from its alignment.
    shift: u64,
}

impl Buffers {
    const SPACING: u64 = 1 << 40;

    fn add(&mut self, bytes: Vec<u8>) -> u64 {
        self.all.push(Some(bytes));
        self.all.len() as u64 * Self::SPACING
    }

    fn add_words(&mut self, words: impl IntoIterator<Item = u32>) -> u64 {
        self.add(words.into_iter().flat_map(u32::to_le_bytes).collect())
    }

    fn add_uncaptured(&mut self) -> u64 {
        self.all.push(None);
        self.all.len() as u64 * Self::SPACING
    }

    fn bytes(&mut self, address: u64) -> Result<&mut [u8], Absent> {
        let buffer = self.all.get_mut(((address / Self::SPACING) as usize).wrapping_sub(1));
        let buffer = buffer.ok_or(Absent::Unmapped)?.as_mut().ok_or(Absent::Unknown)?;
        buffer.get_mut((address % Self::SPACING) as usize..).ok_or(Absent::Unmapped)
    }

    fn words(&mut self, address: u64) -> Vec<u32> {
        let bytes = self.bytes(address).unwrap().chunks_exact(4);
        bytes.map(|word| u32::from_le_bytes(word.try_into().unwrap())).collect()
    }

    fn ranges(&self) -> Vec<Range<u64>> {
        let starts = (1..).map(|number| number * Self::SPACING);
        let range = |(start, buffer): (u64, &Option<Vec<u8>>)| {
            start..start + buffer.as_ref().map_or(0, Vec::len) as u64
        };
        starts.zip(&self.all).map(range).collect()
    }
}

impl Memory for Buffers {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), Absent> {
        into.copy_from_slice(self.bytes(address)?.get(..into.len()).ok_or(Absent::Unmapped)?);
        Ok(())
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Absent> {
        self.bytes(address)?.get_mut(..bytes.len()).ok_or(Absent::Unmapped)?.copy_from_slice(bytes);
        Ok(())
    }

    fn extent(&self, address: u64) -> Option<Range<u64>> {
        self.ranges().into_iter().find(|range| range.contains(&address))
    }

    fn shift(&self, address: u64) -> u64 {
        if address / Self::SPACING == 1 { self.shift } else { 0 }
    }
}

/// A loaded module and its memory.
struct Bench {
    program: Program,
    kernel: String,
    shape: Shape,
    grouping: Grouping,
    params: Vec<u8>,
    variables: HashMap<String, u64>,
    textures: Vec<TextureObject>,
    memory: Buffers,
}

impl Bench {
    /// A kernel `k(a, b, n)` that starts with those in `%a`, `%b` and `%n`, its thread's index in
    /// `%t` and its index in the grid in `%i`. `body` starts on line 10 if `before` is one line.
    fn new(before: &str, body: &str) -> Self {
        Self::load(&Self::text(before, body), "k")
    }

    fn text(before: &str, body: &str) -> String {
        format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n{before}
            .entry k(.param .u64 a, .param .u64 b, .param .u32 n) {{
            .reg .b64 %a, %b, %d<9>; .reg .b32 %n, %t, %i, %r<9>; .reg .b16 %h<4>; .reg .pred %p<4>;
            ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; ld.param.u32 %n, [n];
            mov.u32 %t, %tid.x; mov.u32 %r0, %ctaid.x; mov.u32 %i, %ntid.x;
            mad.lo.s32 %i, %r0, %i, %t;\n{body}\n}}"
        )
    }

    fn load(text: &str, kernel: &str) -> Self {
        let one = Dim3::new(1, 1, 1);
        let mut bench = Self {
            program: Program::parse(text).unwrap(),
            kernel: kernel.to_owned(),
            shape: Shape { grid: one, block: one, shared: 0 },
            grouping: Grouping::default(),
            params: Vec::new(),
            variables: HashMap::new(),
            textures: Vec::new(),
            memory: Buffers::default(),
        };
        bench.place_variables();
        bench
    }

    fn place_variables(&mut self) {
        let in_memory =
            self.program.ptx().variables().iter().filter(|v| v.space != ptx::Space::Shared);
        for variable in in_memory.clone() {
            let add = || self.memory.add(vec![0; variable.size as usize]);
            self.variables.entry(variable.name.clone()).or_insert_with(add);
        }
        for variable in in_memory {
            let bytes = initial_bytes(self.program.ptx(), &variable.name, &self.variables).unwrap();
            self.memory.write(self.variables[&variable.name], &bytes).unwrap();
        }
    }

    fn shaped(mut self, blocks: u32, threads: u32) -> Self {
        (self.shape.grid.x, self.shape.block.x) = (blocks, threads);
        self
    }

    fn pass(&mut self, args: &[u64]) -> &mut Self {
        let signature = self.program.ptx().signature(&self.kernel).unwrap();
        self.params = vec![0; signature.size() as usize];
        for (param, arg) in signature.params.iter().zip(args) {
            let size = param.size as usize;
            self.params[param.offset as usize..][..size]
                .copy_from_slice(&arg.to_le_bytes()[..size]);
        }
        self
    }

    fn with<R>(&mut self, action: impl FnOnce(&Launch, &mut dyn Memory) -> R) -> R {
        let Self { program, kernel, shape, grouping, params, variables, textures, memory } = self;
        action(
            &Launch {
                program,
                kernel,
                shape: *shape,
                grouping: *grouping,
                params,
                variables,
                textures,
                stack_limit: 1024,
            },
            memory,
        )
    }

    fn run(&mut self) -> Result<(), Stop> {
        self.with(run)
    }
}
