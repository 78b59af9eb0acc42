//! `ldmatrix` and `stmatrix`, which move 8x8 matrices of 16-bit elements between shared memory and
//! a warp's registers. Each group of eight lanes gives the addresses of one matrix's rows.

use super::state::{Machine, Thread, WARP};
use crate::code::ptx::{Access, AccessKind, Space};
use crate::cuda::CuResult;
use crate::interpreter::tracker::{Halt, Tracker, Value};

const ROW: u32 = 16;

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    /// Each lane has offered its row's address, and then the registers that it stores.
    pub(super) fn move_matrices(
        &mut self,
        lanes: &mut [Thread<'p, T>],
        group: &[usize],
        transposed: bool,
    ) -> Result<(), Halt> {
        let at = self.at(&lanes[group[0]], lanes[group[0]].frame.pc - 1);
        let (loads, stores) = (at.inst.dsts.len(), at.inst.srcs.len() - 1);
        let rows = if group.len() == WARP {
            let rows = lanes[..8 * loads.max(stores)].iter().map(|lane| self.row(lane));
            rows.collect::<Result<Result<Vec<_>, _>, _>>()?
        } else {
            Err(self.tracker.unsupported(at, "needs a whole warp")?)
        };
        let rows = match rows {
            Ok(rows) => rows,
            Err(origin) => {
                group.iter().for_each(|&lane| lanes[lane].poison(at.inst, &origin));
                if stores > 0 {
                    self.shared.fill(T::Byte::default());
                }
                return Ok(());
            }
        };
        for (lane, thread) in lanes.iter_mut().enumerate() {
            for (matrix, rows) in rows.chunks(8).enumerate() {
                let places = [0, 1, 2, 3].map(|byte| {
                    let (row, column) = (lane / 4, lane % 4 * 2 + byte / 2);
                    let (row, column) = if transposed { (column, row) } else { (row, column) };
                    rows[row] + 2 * column + byte % 2
                });
                let mut bytes = places.map(|place| self.shared[place].clone());
                if let Some(&dst) = at.inst.dsts.get(matrix) {
                    let Value { bits, origin } = self.tracker.join(at, &bytes, dst);
                    thread.set(dst, bits, origin);
                } else {
                    T::split(&thread.offered[1 + matrix], &mut bytes);
                    places
                        .into_iter()
                        .zip(bytes)
                        .for_each(|(place, byte)| self.shared[place] = byte);
                }
            }
        }
        Ok(())
    }

    /// Where a lane's row is, or else the origin of what cannot be loaded from it.
    fn row(&mut self, lane: &Thread<'p, T>) -> Result<Result<usize, T::Origin>, Halt> {
        let at = self.at(lane, lane.frame.pc - 1);
        let base = &lane.offered[0];
        let address = u64::from(base.bits as u32);
        let kind = if at.inst.dsts.is_empty() { AccessKind::Write } else { AccessKind::Read };
        let access = Access { kind, space: Space::Shared, address, size: ROW, element: 2 };
        let fault = match self.tracker.accessing(at, access, base)? {
            Some(origin) => return Ok(Err(origin)),
            None if !address.is_multiple_of(ROW.into()) => CuResult::MISALIGNED_ADDRESS,
            None if address + u64::from(ROW) > self.kernel.shared_size => CuResult::ILLEGAL_ADDRESS,
            None => return Ok(Ok(address as usize)),
        };
        self.tracker.refused(at, access, base, fault).map(Err)
    }
}
