//! The buffers of raw video that an element proposes or fills: pinned ones where a GPU reads or writes them.

use std::sync::Arc;

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;

use super::cuda_memory::CUDA_MEMORY;
use crate::cuda::Gpu;

/// One to fill while the other is encoded.
const MIN_BUFFERS: u32 = 2;
/// Past this, as behind a long queue, further buffers stay pageable: pinned pages are taken from the whole machine.
pub const MAX_PINNED_BYTES: usize = 1 << 30;

pub fn propose(query: &mut gst::query::Allocation, gpu: Option<Arc<Gpu>>) -> Result<(), glib::BoolError> {
    let caps = query.get_owned().0.ok_or_else(|| glib::bool_error!("the query has no caps"))?;
    let size =
        u32::try_from(gst_video::VideoInfo::from_caps(&caps)?.size()).map_err(|error| glib::bool_error!("{error}"))?;
    query.add_allocation_meta::<gst_video::VideoMeta>(None);
    if caps.features(0).is_some_and(|features| features.contains(CUDA_MEMORY)) {
        // Upstream's own pool is in its context, and on its stream.
        query.add_allocation_pool(None::<&gst::BufferPool>, size, MIN_BUFFERS, 0);
        return Ok(());
    }
    let allocator = gpu.map(|gpu| PinnedAllocator::new(gpu).upcast::<gst::Allocator>());
    // The base class's alignment. A stricter one changes the strides, and libav's decoders then keep to their own pool.
    let params = gst::AllocationParams::new(gst::MemoryFlags::empty(), 15, 0, 0);
    let pool = gst_video::VideoBufferPool::new();
    let mut config = pool.config();
    config.set_params(Some(&caps), size, MIN_BUFFERS, 0);
    config.set_allocator(allocator.as_ref(), Some(&params));
    pool.set_config(config)?;
    query.add_allocation_param(allocator.as_ref(), params);
    query.add_allocation_pool(Some(&pool), size, MIN_BUFFERS, 0);
    Ok(())
}

glib::wrapper! {
    /// Gives ordinary system memory whose pages are pinned, so that the GPU reaches them with no copy on the host.
    pub struct PinnedAllocator(ObjectSubclass<imp::PinnedAllocator>) @extends gst::Allocator, gst::Object;
}

impl PinnedAllocator {
    pub fn new(gpu: Arc<Gpu>) -> PinnedAllocator {
        let allocator: PinnedAllocator = glib::Object::new();
        allocator.imp().gpu.get_or_init(|| gpu);
        allocator
    }
}

mod imp {
    use std::sync::OnceLock;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use glib::translate::IntoGlibPtr;

    use super::*;
    use crate::cuda::Pinned;
    use crate::error::catch_panic;

    #[derive(Default)]
    pub struct PinnedAllocator {
        pub(super) gpu: OnceLock<Arc<Gpu>>,
        pinned_bytes: Arc<AtomicUsize>,
    }

    struct CountedPages {
        pages: Pinned,
        total: Arc<AtomicUsize>,
    }

    impl AsMut<[u8]> for CountedPages {
        fn as_mut(&mut self) -> &mut [u8] {
            self.pages.as_mut()
        }
    }

    impl Drop for CountedPages {
        fn drop(&mut self) {
            self.total.fetch_sub(self.pages.as_ref().len(), Relaxed);
        }
    }

    impl PinnedAllocator {
        fn pinned(&self, size: usize, params: &gst::AllocationParams) -> Option<gst::Memory> {
            let gpu = self.gpu.get().filter(|_| self.pinned_bytes.load(Relaxed) < MAX_PINNED_BYTES)?;
            let pages = gpu.alloc_pinned(params.prefix() + size + params.padding()).ok()?;
            if pages.as_ref().as_ptr().addr() & params.align() != 0 {
                return None;
            }
            self.pinned_bytes.fetch_add(pages.as_ref().len(), Relaxed);
            let mut memory = gst::Memory::from_mut_slice(CountedPages { pages, total: self.pinned_bytes.clone() });
            memory.get_mut()?.resize(params.prefix()..params.prefix() + size);
            Some(memory)
        }
    }

    #[glib::object_subclass]
    impl ObjectSubclass for PinnedAllocator {
        const NAME: &'static str = "GstHtj2kPinnedAllocator";
        type Type = super::PinnedAllocator;
        type ParentType = gst::Allocator;
    }

    impl ObjectImpl for PinnedAllocator {}

    impl GstObjectImpl for PinnedAllocator {}

    // SAFETY: Each memory is whole and valid, and names another allocator, which frees it.
    #[allow(unsafe_code)]
    unsafe impl AllocatorImpl for PinnedAllocator {
        unsafe fn alloc(&self, size: usize, params: &gst::AllocationParams) -> *mut gst::ffi::GstMemory {
            let pinned = catch_panic(|| Ok(self.pinned(size, params))).ok().flatten();
            pinned.unwrap_or_else(|| gst::Memory::with_size_and_params(size, params)).into_glib_ptr()
        }
    }
}
