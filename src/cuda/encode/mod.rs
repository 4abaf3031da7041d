//! Encoding on a GPU. It turns a plan into tables, and the kernels in kernels/encode carry them out.

mod abi;
mod codes;
mod launches;
mod layout;
mod params;
mod placement;
mod program;
mod run;
mod sources;

use std::sync::Arc;

use layout::Layout;
use program::{Kernels, Program};

use super::{CudaBackend, Result};
use crate::codec::encode::{Body, EncodePlan};
use crate::engine::{Backend, Demand, Prepared, Slot};
use crate::metrics::cost::Cost;
use crate::task::encode::{Batch, Encode};

impl Backend<Encode> for CudaBackend {
    fn bytes_per_tile(&self, plan: &EncodePlan, _: bool) -> u64 {
        placement::tile_size(plan, &Layout::new(plan).0).memory as u64
    }

    fn must_compile(&self, plan: &EncodePlan) -> bool {
        !Kernels::are_compiled(&self.0.device, plan)
    }

    fn prepare(&self, plan: &Arc<EncodePlan>, demand: Demand) -> Result<Arc<dyn Prepared<Encode>>> {
        Ok(Arc::new(Program::new(self.0.clone(), plan.clone(), demand)?))
    }
}

impl Prepared<Encode> for Program {
    fn new_slot(self: Arc<Self>) -> Result<Box<dyn Slot<Encode>>> {
        Ok(Box::new(self))
    }
}

/// A slot owns nothing on the GPU. Each of its batches leases a workspace.
impl Slot<Encode> for Arc<Program> {
    fn run(&mut self, batch: &Batch) -> Result<(Vec<Body>, Cost)> {
        run::encode(self, batch)
    }
}
