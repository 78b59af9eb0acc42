//! Special registers.

use super::cluster;
use super::decoder::Decoder;
use crate::code::ptx::Space;
use crate::interpreter::ir::{Scope, Special, Src};
use crate::interpreter::layout;

pub fn decode(d: &mut Decoder, name: &str) -> Option<Src> {
    if let Some((vector, axis)) = name.split_once('.') {
        let axis = ["x", "y", "z"].iter().position(|&found| found == axis)? as u8;
        return Some(Src::Special(match vector {
            "%tid" => Special::ThreadIdx(axis),
            "%ntid" => Special::BlockDim(axis),
            "%ctaid" => Special::BlockIdx(axis),
            "%nctaid" => Special::GridDim(axis),
            _ => return cluster::special(d, vector, axis),
        }));
    }
    Some(match name {
        "%laneid" => Src::Special(Special::Lane),
        "%warpid" => Src::Special(Special::Warp),
        "%lanemask_lt" => Src::Special(Special::LaneMask([true, false, false])),
        "%lanemask_le" => Src::Special(Special::LaneMask([true, true, false])),
        "%lanemask_eq" => Src::Special(Special::LaneMask([false, true, false])),
        "%lanemask_ge" => Src::Special(Special::LaneMask([false, true, true])),
        "%lanemask_gt" => Src::Special(Special::LaneMask([false, false, true])),
        "%globaltimer" | "%globaltimer_lo" | "%clock" | "%clock64" => {
            Src::Special(Special::Timer(0))
        }
        "%globaltimer_hi" | "%clock_hi" => Src::Special(Special::Timer(32)),
        "%cluster_ctarank" => cluster::rank(d),
        "%cluster_nctarank" => Src::Constant(d.statics.cluster.count()),
        "%is_explicit_cluster" => Src::Constant(d.statics.is_clustered.into()),
        // Cooperative groups find the grid's barrier through these two, and trap if they are null.
        "%envreg1" | "%envreg2" if !d.launch.grouping.cooperative => Src::Constant(0),
        "%envreg1" => {
            d.widen(Scope::Grid);
            Src::Constant(layout::window(Space::Shared) >> 32)
        }
        "%envreg2" => Src::Constant(layout::GRID_WORKSPACE),
        "WARP_SZ" => Src::Constant(32),
        "%dynamic_smem_size" => Src::Constant(d.launch.shape.shared.into()),
        "%total_smem_size" => Src::Constant(d.statics.shared_size - d.statics.reserved),
        "%reserved_smem_offset_1" => Src::Constant(0),
        // The interpreter is a device with one multiprocessor.
        "%smid" => Src::Constant(0),
        "%nsmid" => Src::Constant(1),
        "%nwarpid" => Src::Constant(32),
        _ => return None,
    })
}
