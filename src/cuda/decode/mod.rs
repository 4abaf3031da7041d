//! Decoding on a GPU, with the kernels in kernels/decode. docs/contributing/gpu-decode.md explains the design.

mod abi;
mod codes;
mod launches;
mod layout;
mod output;
mod patterns;
mod placement;
mod program;
mod run;
mod segments;

use std::sync::Arc;

use layout::Layout;
use program::{Kernels, Program};

use super::{CudaBackend, Result};
use crate::codec::decode::DecodePlan;
use crate::engine::{Backend, Demand, Prepared, Slot};
use crate::metrics::cost::Cost;
use crate::task::decode::{Batch, Decode, Decoded};

impl Backend<Decode> for CudaBackend {
    fn bytes_per_tile(&self, plan: &DecodePlan, _: bool) -> u64 {
        placement::picture_size(plan, &Layout::new(plan).0).memory.div_ceil(plan.tiles.len()) as u64
    }

    fn must_compile(&self, plan: &DecodePlan) -> bool {
        !Kernels::are_compiled(&self.0.device, plan)
    }

    fn prepare(&self, plan: &Arc<DecodePlan>, demand: Demand) -> Result<Arc<dyn Prepared<Decode>>> {
        Ok(Arc::new(Program::new(self.0.clone(), plan.clone(), demand)?))
    }
}

impl Prepared<Decode> for Program {
    fn new_slot(self: Arc<Self>) -> Result<Box<dyn Slot<Decode>>> {
        Ok(Box::new(self))
    }
}

impl Slot<Decode> for Arc<Program> {
    fn run(&mut self, batch: &Batch) -> Result<(Vec<Decoded>, Cost)> {
        run::decode(self, batch)
    }
}
