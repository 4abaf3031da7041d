//! What crosses the PCIe link, and that each way across it gives the same bytes.

use std::sync::Arc;

use gsthtj2k::codec::MAX_COMPONENTS;
use gsthtj2k::cuda::Gpu;
use gsthtj2k::engine::Backend;
use gsthtj2k::error::Error;
use gsthtj2k::task::encode::Encode;
use gsthtj2k::task::pixels::{Pixels, Plane};

use crate::common::cases::Case;
use crate::common::encode::Job;
use crate::common::frame::{Frame, Layout};
use crate::common::picture::Content;
use crate::equal_bytes::check_batch;

/// The luma planes here take several slices, and each format's last group of rows is short.
pub fn unused_bits_stay_off_the_link(backend: &dyn Backend<Encode>, _effort: u32) {
    let layout = Layout { offset: 1, row_padding: 7, stray_bits: true };
    for (format, row_bytes, rows) in
        [("I422_10LE", 2560, 234), ("Y210", 2560, 234), ("I422_12LE", 2560, 264), ("UYVY", 1280, 350)]
    {
        let job = Case { layout, ..Case::new(format, 640, 350, Content::Natural) }.at(20.0).job();
        assert_eq!(check_batch(backend, &[&job]).bytes_uploaded, row_bytes * rows, "{format}");
    }
}

struct PinnedFrame<Memory>(Frame, Memory);

impl<Memory: AsRef<[u8]> + Send + Sync> Pixels for PinnedFrame<Memory> {
    fn on_host(&self) -> Result<[Plane<'_>; MAX_COMPONENTS], Error> {
        Ok(self.0.planes_in(self.1.as_ref()))
    }
}

/// Every case is written over the one before, as in a pool, so a stale cache on the GPU would show.
pub fn pinned_frames_need_no_staging(backend: &dyn Backend<Encode>, effort: u32) {
    let mut memory = Gpu::open(0).unwrap().alloc_pinned(4 << 20).unwrap();
    let laid_out = |format, offset, row_padding| Case {
        layout: Layout { offset, row_padding, stray_bits: false },
        ..Case::new(format, 320, 120, Content::Natural)
    };
    // Each with its count of frames.
    let chosen = [
        (laid_out("I422_10LE", 0, 0), 1),
        (laid_out("I420", 0, 0), 4),
        (laid_out("BGRA", 16, 0), 4),
        (laid_out("BGRA", 4, 0), 2),
        (laid_out("NV12", 0, 16), 2),
    ];
    let random = (0..u64::from(20 * effort)).map(|seed| {
        let case = Case::random(seed, 100);
        let whole_chunks = Case::new(case.format, 96 * (1 + seed as u32 % 3), 3 + seed as u32, Content::Noise);
        (if seed % 2 == 0 { case } else { whole_chunks }, 1 + seed as usize % 9)
    });
    for (case, frames) in chosen.into_iter().chain(random) {
        let frame = Frame::new(&case.picture(), case.layout);
        memory.as_mut()[..frame.bytes.len()].copy_from_slice(&frame.bytes);
        let pixels = Arc::new(PinnedFrame(frame, memory));
        let job = Job { pixels: pixels.clone(), ..case.job() };
        assert!(check_batch(backend, &vec![&job; frames]).host.staging.is_zero(), "{case:?}");
        drop(job);
        memory = Arc::into_inner(pixels).unwrap().1;
    }
}

#[test]
#[ignore = "needs a GPU"]
#[allow(unsafe_code)]
fn gpu_uploads_memory_that_another_context_pinned() {
    use cudarc::driver::sys;
    let (backend, case) = (crate::backend(), Case::new("BGRA", 512, 300, Content::Natural));
    let frame = Frame::new(&case.picture(), case.layout);
    let bytes = frame.bytes.len();
    // SAFETY: each call gets live arguments of its types, and no memory is ever freed.
    let pinned: [&'static mut [u8]; 3] = unsafe {
        let mut context = std::ptr::null_mut();
        sys::cuCtxCreate_v2(&mut context, 0, 0).result().unwrap();
        let allocate = |flags| {
            let mut start = std::ptr::null_mut();
            sys::cuMemHostAlloc(&mut start, bytes, flags).result().unwrap();
            std::slice::from_raw_parts_mut(start.cast(), bytes)
        };
        let registered = vec![0u8; bytes].leak();
        sys::cuMemHostRegister_v2(registered.as_mut_ptr().cast(), bytes, 0).result().unwrap();
        [allocate(0), allocate(sys::CU_MEMHOSTALLOC_WRITECOMBINED), registered]
    };
    for memory in pinned {
        memory.copy_from_slice(&frame.bytes);
        let job = Job { pixels: Arc::new(PinnedFrame(frame.clone(), &*memory)), ..case.job() };
        let measured = check_batch(&backend, &[&job]);
        assert!(measured.host.staging.is_zero());
    }
}
