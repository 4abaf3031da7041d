//! Streams, and the events that time and order their work.
//!
//! Work on a stream outlives the call that queued it. Whoever queues it keeps all memory that it
//! touches alive and unchanged until the stream is idle; `CudaSlot::encode` never returns before that.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUevent_flags, CUmemorytype, CUresult};

use super::{Current, Gpu, Launch, Shape, check};
use crate::engine::EncodeError;

pub struct Stream {
    gpu: Arc<Gpu>,
    handle: usize,
}

pub struct Event {
    gpu: Arc<Gpu>,
    handle: usize,
}

/// `count` rows of `row_bytes`, `stride` apart. `bytes` covers them.
#[derive(Clone, Copy)]
pub struct HostRows<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
    pub row_bytes: usize,
    pub count: usize,
}

impl HostRows<'_> {
    pub fn part(self, rows: Range<usize>) -> Self {
        HostRows { bytes: &self.bytes[rows.start * self.stride..], count: rows.len(), ..self }
    }
}

impl Stream {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Stream, EncodeError> {
        let _current = gpu.enter()?;
        let (mut handle, flags) = (std::ptr::null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: a context is current.
        check("create a stream", unsafe { sys::cuStreamCreate(&mut handle, flags) })?;
        Ok(Stream { gpu: gpu.clone(), handle: handle as usize })
    }

    pub(super) fn raw(&self) -> sys::CUstream {
        self.handle as sys::CUstream
    }

    /// The driver has copied `bytes` by the time this returns, unless they are pinned.
    pub fn upload(&self, current: &Current, bytes: &[u8], to: u64) -> Result<(), EncodeError> {
        self.upload_adjacent(current, &[bytes], to)
    }

    /// One copy for pieces that follow each other in memory.
    pub fn upload_adjacent(&self, _: &Current, pieces: &[&[u8]], to: u64) -> Result<(), EncodeError> {
        assert!(pieces.is_sorted_by(|a, b| a.as_ptr_range().end == b.as_ptr()));
        let (start, bytes) = (pieces[0].as_ptr(), pieces.iter().map(|piece| piece.len()).sum());
        // SAFETY: the slices cover the source, and the driver checks the destination against its allocations.
        check("upload", unsafe { sys::cuMemcpyHtoDAsync_v2(to, start.cast(), bytes, self.raw()) })
    }

    pub fn upload_rows(&self, current: &Current, rows: HostRows, to: u64, pitch: usize) -> Result<(), EncodeError> {
        let bytes = &rows.bytes[..(rows.count - 1) * rows.stride + rows.row_bytes];
        if rows.stride == pitch {
            return self.upload(current, bytes, to);
        }
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: CUmemorytype::CU_MEMORYTYPE_HOST,
            srcHost: bytes.as_ptr().cast(),
            srcDevice: 0,
            srcArray: std::ptr::null_mut(),
            srcPitch: rows.stride,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
            dstHost: std::ptr::null_mut(),
            dstDevice: to,
            dstArray: std::ptr::null_mut(),
            dstPitch: pitch,
            WidthInBytes: rows.row_bytes,
            Height: rows.count,
        };
        // SAFETY: `bytes` covers the rows, and the driver checks the destination.
        check("upload", unsafe { sys::cuMemcpy2DAsync_v2(&copy, self.raw()) })
    }

    pub fn download(&self, _: &Current, from: u64, to: &mut [u8]) -> Result<(), EncodeError> {
        // SAFETY: the destination is a slice, and the driver checks the source.
        check("download", unsafe { sys::cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), self.raw()) })
    }

    pub fn launch(&self, _: &Current, launch: Launch) -> Result<(), EncodeError> {
        let Shape { grid: [x, y, z], threads, shared_bytes } = launch.shape;
        // SAFETY: all handles are live. The driver copies the parameters, whose types in abi.rs are the kernels'.
        let status = launch.described(|node| unsafe {
            sys::cuLaunchKernel(
                node.func,
                x,
                y,
                z,
                threads,
                1,
                1,
                shared_bytes,
                self.raw(),
                node.kernelParams,
                node.extra,
            )
        });
        check("launch a kernel", status)
    }

    pub fn record(&self, current: &Current, event: &Event) -> Result<(), EncodeError> {
        event.record_on(current, self.handle)
    }

    /// Later work here waits for what another stream of this context holds now. Says whether that is anything.
    pub fn follow(&self, current: &Current, other: usize, through: &Event) -> Result<bool, EncodeError> {
        if is_idle(current, other)? {
            return Ok(false);
        }
        through.record_on(current, other)?;
        self.wait_for(current, through).map(|()| true)
    }

    /// Later work here waits for the event as it was last recorded, if it ever was.
    pub fn wait_for(&self, _: &Current, event: &Event) -> Result<(), EncodeError> {
        // SAFETY: both handles are live.
        check("wait for another stream", unsafe { sys::cuStreamWaitEvent(self.raw(), event.raw(), 0) })
    }

    pub fn is_idle(&self, current: &Current) -> Result<bool, EncodeError> {
        is_idle(current, self.handle)
    }
}

fn is_idle(_: &Current, stream: usize) -> Result<bool, EncodeError> {
    // SAFETY: the stream is live: it is ours, or that of a frame that we hold.
    is_done(unsafe { sys::cuStreamQuery(stream as sys::CUstream) })
}

fn is_done(answer: CUresult) -> Result<bool, EncodeError> {
    match answer {
        CUresult::CUDA_ERROR_NOT_READY => Ok(false),
        status => check("finish its work", status).map(|()| true),
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and the driver frees it once its work is done.
        self.gpu.release(|| unsafe { sys::cuStreamDestroy_v2(self.raw()) });
    }
}

impl Event {
    pub fn new(gpu: &Arc<Gpu>, is_timed: bool) -> Result<Event, EncodeError> {
        let _current = gpu.enter()?;
        let flags = if is_timed { CUevent_flags::CU_EVENT_DEFAULT } else { CUevent_flags::CU_EVENT_DISABLE_TIMING };
        let mut handle = std::ptr::null_mut();
        // SAFETY: a context is current.
        check("create an event", unsafe { sys::cuEventCreate(&mut handle, flags as u32) })?;
        Ok(Event { gpu: gpu.clone(), handle: handle as usize })
    }

    pub(super) fn raw(&self) -> sys::CUevent {
        self.handle as sys::CUevent
    }

    fn record_on(&self, _: &Current, stream: usize) -> Result<(), EncodeError> {
        // SAFETY: the event is live, and so is the stream: it is ours, or that of a frame that we hold.
        check("record an event", unsafe { sys::cuEventRecord(self.raw(), stream as sys::CUstream) })
    }

    pub fn has_happened(&self, _: &Current) -> Result<bool, EncodeError> {
        // SAFETY: the handle is live.
        is_done(unsafe { sys::cuEventQuery(self.raw()) })
    }

    /// Both events have happened.
    pub fn since(&self, _: &Current, earlier: &Event) -> Result<Duration, EncodeError> {
        let mut milliseconds = 0.0;
        // SAFETY: both handles are live.
        check("time its work", unsafe { sys::cuEventElapsedTime(&mut milliseconds, earlier.raw(), self.raw()) })?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is live.
        self.gpu.release(|| unsafe { sys::cuEventDestroy_v2(self.raw()) });
    }
}
