//! Chooses the pool of the decoder's output buffers.

use std::sync::Arc;

use gst::glib;
use gst::prelude::*;

use crate::cuda::Gpu;
use crate::plugin::common::cuda_memory::{CUDA_MEMORY, CudaContext};
use crate::plugin::common::pool::PinnedAllocator;

/// Allocated at the start, beyond what downstream keeps. Allocating later would stall every stream on the GPU.
const BUFFERS_IN_FLIGHT: u32 = 2;

/// Edits downstream's answer, from which `configure`, the base class's method, then sets up the first pool.
pub fn decide(
    query: &mut gst::query::Allocation,
    gpu: Option<Arc<Gpu>>,
    context: Option<CudaContext>,
    configure: impl FnOnce(&mut gst::query::Allocation) -> Result<(), gst::LoggableError>,
) -> Result<(), gst::LoggableError> {
    let caps = query.get_owned().0.ok_or_else(|| glib::bool_error!("the query has no caps"))?;
    let is_cuda = caps.features(0).is_some_and(|features| features.contains(CUDA_MEMORY));
    let (offered, size, min, max) = query.allocation_pools().next().unwrap_or_default();
    let (allocator, params) = query.allocation_params().next().unwrap_or_default();
    let is_ordinary = |pool: &gst::BufferPool| {
        let is_plain =
            [gst::BufferPool::static_type(), gst_video::VideoBufferPool::static_type()].contains(&pool.type_());
        // A CUDA element proposes its own memory for system caps too, which the host could reach only by a copy.
        is_plain || pool.type_().name() == "GstCudaBufferPool"
    };
    let own: Option<gst::BufferPool> = match (context.filter(|_| is_cuda), gpu) {
        // Downstream's pool could lie in another context.
        (Some(context), _) => context.new_pool(),
        (None, Some(gpu)) if allocator.is_none() && offered.as_ref().is_none_or(is_ordinary) => {
            (0..query.allocation_params().count()).for_each(|_| query.remove_nth_allocation_param(0));
            query.add_allocation_param(Some(&PinnedAllocator::new(gpu)), params);
            Some(gst_video::VideoBufferPool::new().upcast())
        }
        _ => None,
    };
    (0..query.allocation_pools().count()).for_each(|_| query.remove_nth_allocation_pool(0));
    match own {
        Some(pool) => query.add_allocation_pool(Some(&pool), size, min + BUFFERS_IN_FLIGHT, 0),
        None => query.add_allocation_pool(offered.as_ref(), size, min, max),
    }
    configure(query)?;

    let pool = query.allocation_pools().find_map(|(pool, ..)| pool);
    if let Some(pool) = pool.filter(|_| query.find_allocation_meta::<gst_video::VideoMeta>().is_some()) {
        let mut config = pool.config();
        config.add_option(gst_video::BUFFER_POOL_OPTION_VIDEO_META);
        // A pool that is already active keeps its configuration.
        pool.set_config(config).ok();
    }
    Ok(())
}
