//! Encoding on the CPU.

mod coder;
mod lifting;
mod measurements;
mod packets;
mod patch_encoder;
mod segments;
mod slot;
mod source;
mod stored_blocks;
mod transform;
mod trials;
mod unpack;

use std::sync::Arc;

use self::slot::PreparedPlan;
use self::stored_blocks::stored_bytes;
use super::backend::CpuBackend;
use super::patches::Patches;
use crate::codec::encode::EncodePlan;
use crate::engine::{Backend, Demand, Prepared};
use crate::error::Error;
use crate::task::encode::Encode;

impl Backend<Encode> for CpuBackend {
    /// The longest segments, and every level's LL band. A cap adds all coefficients, and the unused ends of their chunks.
    fn bytes_per_tile(&self, plan: &EncodePlan, capped: bool) -> u64 {
        let (samples, precision) = (plan.samples_of(&(0..1)) as u64, plan.precision());
        let stored = || plan.blocks.iter().map(|block| stored_bytes(block.area.size(), precision)).sum();
        let stored: usize = if capped { stored() } else { 0 };
        let coding =
            samples * u64::from(plan.max_bit_planes() + 6) * 2 / 15 + samples * precision.bytes() as u64 / 3 + 1;
        coding + (stored + stored / 15).div_ceil(plan.tiles.len()) as u64
    }

    fn prepare(&self, plan: &Arc<EncodePlan>, _: Demand) -> Result<Arc<dyn Prepared<Encode>>, Error> {
        Ok(Arc::new(PreparedPlan { workers: self.workers()?, patches: Patches::new(plan, plan.precision()) }))
    }
}
