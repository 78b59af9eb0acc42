//! Where branches, calls and returns can go.

use std::collections::{BTreeMap, BTreeSet};

use crate::code::sass::disassembly::Disassembly;
use crate::code::sass::parse::Instruction;

pub const INSTRUCTION_SIZE: u32 = 16;

pub struct Flow {
    targets: BTreeSet<u32>,
    /// The places that each function returns to, by its start.
    return_sites: BTreeMap<u32, Vec<u32>>,
    /// Whether recursion or a call through a pointer kept the compiler from counting the stack.
    pub is_open_ended: bool,
    /// Whether the kernel makes generic addresses of shared memory in the way of sm_90.
    pub reads_shared_window: bool,
}

impl Flow {
    pub fn new(kernel: &Disassembly, code: &[Instruction]) -> Self {
        let with = |opcode: &'static str| code.iter().filter(move |i| i.opcode == opcode);
        let moved: BTreeSet<_> = with("MOV").filter_map(last_offset).collect();
        let mut targets: BTreeSet<_> = with("BRA").filter_map(last_offset).collect();
        targets.extend(kernel.branch_targets.values().flatten());
        let mut return_sites: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for call in with("CALL").filter(|call| call.has("REL") && call.operands.len() == 1) {
            let Some(target) = last_offset(call) else { continue };
            let site = call.offset.saturating_add(INSTRUCTION_SIZE);
            targets.insert(target);
            // The compiler also leaves loops by a call, for which it notes no place to return to.
            if moved.contains(&site) || kernel.functions.contains_key(&target) {
                targets.insert(site);
                return_sites.entry(target).or_default().push(site);
            }
        }
        let indirect = with("CALL").filter(|call| call.has("REL") && call.operands.len() == 2);
        let sites: Vec<_> =
            indirect.map(|call| call.offset.saturating_add(INSTRUCTION_SIZE)).collect();
        for &function in kernel.functions.keys().filter(|_| !sites.is_empty()) {
            targets.extend(sites.iter().chain([&function]));
            return_sites.entry(function).or_default().extend(&sites);
        }
        let is_open_ended = !sites.is_empty() || has_cycle(&return_sites);
        targets.retain(|target| code.binary_search_by_key(target, |i| i.offset).is_ok());
        let mut operands = code.iter().flat_map(|i| &i.operands);
        let reads_shared_window = operands.any(|found| found.name() == Some("SR_SWINHI"));
        Self { targets, reads_shared_window, is_open_ended, return_sites }
    }

    pub fn is_target(&self, offset: u32) -> bool {
        self.targets.contains(&offset)
    }

    /// The label of an instruction that is branched to.
    pub fn label(&self, offset: u32) -> Option<String> {
        self.is_target(offset).then(|| label(offset))
    }

    /// Where the function that holds an instruction may return to.
    pub fn return_sites(&self, offset: u32) -> &[u32] {
        self.return_sites.range(..=offset).next_back().map_or(&[], |(_, sites)| sites)
    }
}

pub fn label(offset: u32) -> String {
    format!("$L_{offset:04x}")
}

pub fn last_offset(i: &Instruction) -> Option<u32> {
    u32::try_from(i.operands.last()?.integer()?).ok()
}

/// Strikes out the functions that no remaining one calls. Only a cycle can be left.
fn has_cycle(return_sites: &BTreeMap<u32, Vec<u32>>) -> bool {
    let caller = |site: &u32| return_sites.range(..site).next_back().map(|(&start, _)| start);
    let mut left: BTreeSet<u32> = return_sites.keys().copied().collect();
    loop {
        let is_called = |start: &u32| {
            return_sites[start].iter().filter_map(caller).any(|caller| left.contains(&caller))
        };
        let called: BTreeSet<_> = left.iter().copied().filter(is_called).collect();
        if called.len() == left.len() {
            return !left.is_empty();
        }
        left = called;
    }
}
