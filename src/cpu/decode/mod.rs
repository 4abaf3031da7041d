//! Decoding on the CPU.

mod blocks;
mod extension;
mod filter;
mod lifting;
mod output;
mod pack;
mod rows;
mod slot;
mod stripe;
mod synthesis;

use std::sync::Arc;

use self::blocks::record_bytes;
use self::slot::PreparedPlan;
use super::backend::CpuBackend;
use crate::codec::decode::DecodePlan;
use crate::engine::{Backend, Demand, Prepared};
use crate::error::Error;
use crate::task::decode::Decode;

impl Backend<Decode> for CpuBackend {
    /// The records of all quads, with refinement.
    fn bytes_per_tile(&self, plan: &DecodePlan, _: bool) -> u64 {
        plan.blocks.iter().map(|block| record_bytes(block.area.size())).sum::<usize>().div_ceil(plan.tiles.len()) as u64
    }

    fn prepare(&self, plan: &Arc<DecodePlan>, _: Demand) -> Result<Arc<dyn Prepared<Decode>>, Error> {
        Ok(Arc::new(PreparedPlan::new(self.workers()?, plan)))
    }
}
