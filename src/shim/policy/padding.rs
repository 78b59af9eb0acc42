//! The pattern that padding holds, when to look at it, and how to find damage with few reads.

use std::collections::BTreeSet;
use std::ops::Range;

use super::cells::Cell;
use crate::cuda::DeviceAddr;

/// Each aligned word of padding. As a float it is a NaN, and none of its bytes is a common one.
pub const PATTERN: u32 = 0x7fa5_c3e1;

/// Reading this much that is not needed costs less than a second read.
const BRIDGED: u64 = 64 << 10;

/// Which cells to check. A launch's arguments lead to few, and those are checked once it has
/// finished. It may reach any other through pointers in memory, so all are checked now and then:
/// once in as many launches as there are cells, which keeps the cost in step with the work.
#[derive(Default)]
pub struct CheckSchedule {
    /// By their starts: the cells that launches have named since the last batch was closed.
    named: BTreeSet<DeviceAddr>,
    launches: usize,
    /// With the last work that it waits for.
    batch: Option<(u64, DueChecks)>,
}

#[derive(Debug, Default, PartialEq)]
pub struct DueChecks {
    pub named: BTreeSet<DeviceAddr>,
    pub all: bool,
}

impl CheckSchedule {
    pub fn launch(&mut self, named: impl IntoIterator<Item = DeviceAddr>) {
        self.named.extend(named);
        self.launches += 1;
    }

    /// What to check of so many `cells`, when work is on record up to `last` and has finished up
    /// to `horizon`.
    pub fn due(&mut self, cells: usize, last: u64, horizon: u64) -> DueChecks {
        let mut due = DueChecks::default();
        for _ in 0..2 {
            if let Some((_, mut batch)) = self.batch.take_if(|(after, _)| *after <= horizon) {
                due.named.append(&mut batch.named);
                due.all |= batch.all;
            }
            let all = self.launches >= cells.max(1);
            if self.batch.is_none() && (all || !self.named.is_empty()) {
                self.launches = if all { 0 } else { self.launches };
                self.batch =
                    Some((last, DueChecks { named: std::mem::take(&mut self.named), all }));
            }
        }
        due
    }

    /// All that is left, when there will be no later chance.
    pub fn rest(&mut self) -> DueChecks {
        let mut due = self.batch.take().map(|(_, batch)| batch).unwrap_or_default();
        due.named.append(&mut self.named);
        self.launches = 0;
        DueChecks { all: true, ..due }
    }
}

/// The changed byte nearest a buffer, on one side of it.
#[derive(Debug, PartialEq)]
pub struct Damage {
    /// Among the cells that were checked.
    pub index: usize,
    pub address: DeviceAddr,
    /// How many intact bytes lie between it and the buffer.
    pub distance: u64,
}

/// Checks `cells`, which are in order of address. `read` fills its last argument from a device.
pub fn check<E>(
    cells: &[&Cell],
    mut read: impl FnMut(u32, DeviceAddr, &mut [u8]) -> Result<(), E>,
) -> Result<Vec<Damage>, E> {
    let sides: Vec<(usize, Range<DeviceAddr>)> = (cells.iter().enumerate())
        .flat_map(|(index, cell)| cell.padding().map(|side| (index, side)))
        .collect();
    let are_near = |(one, before): &(usize, Range<DeviceAddr>),
                    (other, after): &(usize, Range<DeviceAddr>)| {
        cells[*one].pack == cells[*other].pack && after.start - before.end <= BRIDGED
    };
    let (mut found, mut bytes) = (Vec::new(), Vec::new());
    for run in sides.chunk_by(are_near) {
        let (start, end) = (run[0].1.start, run[run.len() - 1].1.end);
        bytes.resize((end - start) as usize, 0);
        read(cells[run[0].0].device, start, &mut bytes)?;
        for (index, side) in run.iter().cloned() {
            let is_changed = |&address: &DeviceAddr| {
                bytes[(address - start) as usize] != PATTERN.to_le_bytes()[(address.0 % 4) as usize]
            };
            let mut addresses = (side.start.0..side.end.0).map(DeviceAddr);
            let nearest = if side.start == cells[index].buffer.end {
                addresses.find(is_changed).map(|address| (address, address - side.start))
            } else {
                addresses.rfind(is_changed).map(|address| (address, side.end - address - 1))
            };
            found.extend(nearest.map(|(address, distance)| Damage { index, address, distance }));
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::super::cells::{Packs, SizeClass};
    use super::*;

    /// The damage to a pack of `count` buffers if these bytes are zero, and the reads it took.
    fn checked(
        size: u64,
        count: usize,
        zeroed: impl Fn(&[Cell]) -> Vec<u64>,
    ) -> (Vec<(usize, u64)>, u32) {
        let (mut packs, class) = (Packs::default(), SizeClass::of(size).unwrap());
        packs.add(0, class, DeviceAddr(1 << 30), class.room(2 << 20));
        let cells: Vec<_> = (0..count).map(|_| packs.take(0, class, size).unwrap()).collect();
        let (zeroed, mut reads) = (zeroed(&cells), 0);
        let read = |_, start: DeviceAddr, bytes: &mut [u8]| {
            reads += 1;
            for (byte, address) in bytes.iter_mut().zip(start.0..) {
                let pattern = PATTERN.to_le_bytes()[(address % 4) as usize];
                *byte = if zeroed.contains(&address) { 0 } else { pattern };
            }
            Ok::<_, ()>(())
        };
        let found = check(&Vec::from_iter(&cells), read).unwrap();
        (found.iter().map(|damage| (damage.index, damage.distance)).collect(), reads)
    }

    #[test]
    fn one_read_of_a_pack_finds_the_nearest_changed_byte_on_each_side() {
        let zeroed = |cells: &[Cell]| {
            let (end, start) = (cells[7].buffer.end.0, cells[900].buffer.start.0);
            vec![end - 1, end, end + 9, start, start - 3, start - 40]
        };
        assert_eq!(checked(13, 1000, zeroed), (vec![(7, 0), (900, 2)], 1));
    }

    #[test]
    fn a_large_buffer_is_not_read() {
        assert_eq!(
            checked(500_000, 2, |cells| vec![cells[1].range.start.0]),
            (vec![(1, 49_151)], 3)
        );
    }

    #[test]
    fn a_named_cell_is_checked_once_its_launch_has_finished() {
        let mut schedule = CheckSchedule::default();
        schedule.launch([10].map(DeviceAddr));
        assert_eq!(schedule.due(100, 5, 4), DueChecks::default());
        schedule.launch([20].map(DeviceAddr));
        assert_eq!(
            schedule.due(100, 7, 5),
            DueChecks { named: [10].map(DeviceAddr).into(), all: false }
        );
        schedule.launch([30].map(DeviceAddr));
        assert_eq!(
            schedule.due(100, 9, 9),
            DueChecks { named: [20, 30].map(DeviceAddr).into(), all: false }
        );
        assert_eq!(schedule.due(100, 10, 10), DueChecks::default());
        schedule.launch([40].map(DeviceAddr));
        assert_eq!(schedule.rest(), DueChecks { named: [40].map(DeviceAddr).into(), all: true });
    }

    #[test]
    fn checks_grow_no_faster_than_launches() {
        const CELLS: usize = 5000;
        let mut schedule = CheckSchedule::default();
        let checks = (0..3 * CELLS as u64).map(|work| {
            schedule.launch([DeviceAddr(work % CELLS as u64)]);
            let due = schedule.due(CELLS, work, work);
            if due.all { CELLS } else { due.named.len() }
        });
        assert_eq!(checks.sum::<usize>(), 6 * CELLS - 3);
    }
}
