//! Streams, the copies on them, and the events that time and order their work.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{CUDA_MEMCPY2D, CUevent_flags, CUmemorytype, CUstream_flags};

use super::api::{self, Status, check};
use super::gpu::Current;
use super::{DeviceBuffer, Gpu, Handle, Waiter};
use crate::cuda::{Result, UNIT};

pub struct Stream(Handle);

pub struct Event(Handle);

/// Puts work on a stream, inside [`Stream::scope`]. Host memory stays borrowed for `'scope`, which outlasts the work.
/// Device memory is named by its offset in the scope's buffer.
pub struct Queue<'scope> {
    stream: &'scope Stream,
    memory: &'scope DeviceBuffer,
    _current: Current<'scope>,
    _invariant: PhantomData<&'scope mut &'scope ()>,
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

/// As [`HostRows`], to be written. The bytes between the rows can belong to someone else.
pub struct HostRowsMut<'a> {
    start: *mut u8,
    stride: usize,
    row_bytes: usize,
    count: usize,
    _borrow: PhantomData<&'a mut [u8]>,
}

impl HostRowsMut<'_> {
    /// # Safety
    /// For the result's lifetime the rows are writable, and nothing else uses them. There is at least one.
    pub unsafe fn new(start: *mut u8, stride: usize, row_bytes: usize, count: usize) -> Self {
        HostRowsMut { start, stride, row_bytes, count, _borrow: PhantomData }
    }

    pub fn bytes(&self) -> usize {
        self.row_bytes * self.count
    }
}

impl<'a> From<&'a mut [u8]> for HostRowsMut<'a> {
    fn from(row: &'a mut [u8]) -> Self {
        // SAFETY: the row is borrowed exclusively.
        unsafe { HostRowsMut::new(row.as_mut_ptr(), row.len(), row.len(), 1) }
    }
}

const EMPTY_COPY: CUDA_MEMCPY2D = CUDA_MEMCPY2D {
    srcXInBytes: 0,
    srcY: 0,
    srcMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
    srcHost: std::ptr::null(),
    srcDevice: 0,
    srcArray: std::ptr::null_mut(),
    srcPitch: 0,
    dstXInBytes: 0,
    dstY: 0,
    dstMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
    dstHost: std::ptr::null_mut(),
    dstDevice: 0,
    dstArray: std::ptr::null_mut(),
    dstPitch: 0,
    WidthInBytes: 0,
    Height: 0,
};

impl Stream {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Stream> {
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the two functions belong together.
        unsafe { Handle::new(gpu, "create a stream", |raw| api::cuStreamCreate(raw, flags), api::cuStreamDestroy_v2) }
            .map(Stream)
    }

    /// Lets `work` queue copies and kernels, and waits for all of them, after an error or a panic too.
    /// Only a hung GPU ends the wait early, and its pinned memory is then never freed.
    pub fn scope<'scope>(
        &'scope self,
        memory: &'scope DeviceBuffer,
        waiter: &mut Waiter,
        work: impl FnOnce(&Queue<'scope>, &mut Waiter) -> Result<()>,
    ) -> Result<()> {
        let queue = Queue { stream: self, memory, _current: self.0.gpu.enter()?, _invariant: PhantomData };
        let queued = work(&queue, waiter);
        queued.and(waiter.until(queue.gpu(), || queue.is_idle()).map(drop))
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            Waiter::default().until(self.gpu(), || self.is_idle()).ok();
        }
    }
}

impl<'scope> Queue<'scope> {
    pub fn gpu(&self) -> &'scope Arc<Gpu> {
        &self.stream.0.gpu
    }

    pub fn memory(&self) -> &'scope DeviceBuffer {
        self.memory
    }

    pub(super) fn raw(&self) -> usize {
        self.stream.0.raw
    }

    /// One copy for pieces that follow each other in memory.
    pub fn upload(&self, pieces: &[&'scope [u8]], offset: u64) -> Result<()> {
        assert!(pieces.is_sorted_by(|a, b| a.as_ptr_range().end == b.as_ptr()));
        let (from, bytes) = (pieces[0].as_ptr(), pieces.iter().map(|piece| piece.len()).sum());
        // SAFETY: both ranges are checked, and stay borrowed until the scope has waited.
        check("upload", unsafe {
            api::cuMemcpyHtoDAsync_v2(self.memory.address_of(offset, bytes), from, bytes, self.raw())
        })
    }

    pub fn upload_rows(&self, rows: HostRows<'scope>, offset: u64, pitch: usize) -> Result<()> {
        let bytes = &rows.bytes[..(rows.count - 1) * rows.stride + rows.row_bytes];
        if rows.stride == pitch {
            return self.upload(&[bytes], offset);
        }
        let copy = CUDA_MEMCPY2D {
            srcMemoryType: CUmemorytype::CU_MEMORYTYPE_HOST,
            srcHost: bytes.as_ptr().cast(),
            srcPitch: rows.stride,
            dstDevice: self.memory.address_of(offset, (rows.count - 1) * pitch + rows.row_bytes),
            dstPitch: pitch,
            WidthInBytes: rows.row_bytes,
            Height: rows.count,
            ..EMPTY_COPY
        };
        // SAFETY: as in `upload`.
        check("upload", unsafe { api::cuMemcpy2DAsync_v2(&copy, self.raw()) })
    }

    /// On the GPU each row starts at a multiple of `UNIT` from `offset`. Into pageable memory this blocks until the copy is done.
    pub fn download(&self, offset: u64, to: HostRowsMut<'scope>) -> Result<()> {
        let pitch = to.row_bytes.next_multiple_of(UNIT as usize);
        let from = self.memory.address_of(offset, (to.count - 1) * pitch + to.row_bytes);
        if to.count == 1 || (to.stride, pitch) == (to.row_bytes, to.row_bytes) {
            // SAFETY: as in `upload`.
            return check("download", unsafe { api::cuMemcpyDtoHAsync_v2(to.start, from, to.bytes(), self.raw()) });
        }
        let copy = CUDA_MEMCPY2D {
            srcDevice: from,
            srcPitch: pitch,
            dstMemoryType: CUmemorytype::CU_MEMORYTYPE_HOST,
            dstHost: to.start.cast(),
            dstPitch: to.stride,
            WidthInBytes: to.row_bytes,
            Height: to.count,
            ..EMPTY_COPY
        };
        // SAFETY: as in `upload`.
        check("download", unsafe { api::cuMemcpy2DAsync_v2(&copy, self.raw()) })
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        check("record an event", unsafe { api::cuEventRecord(event.raw(), self.raw()) })
    }

    /// Later work waits for the event as it was last recorded, if it ever was.
    pub fn wait_for_event(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        check("wait for another stream", unsafe { api::cuStreamWaitEvent(self.raw(), event.raw(), 0) })
    }

    fn is_idle(&self) -> Result<bool> {
        // SAFETY: the handle is live.
        is_done(unsafe { api::cuStreamQuery(self.raw()) })
    }

    pub fn has_reached(&self, event: &Event) -> Result<bool> {
        // SAFETY: the handle is live.
        is_done(unsafe { api::cuEventQuery(event.raw()) })
    }

    /// Both events have been reached.
    pub fn elapsed(&self, start: &Event, end: &Event) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: both handles are live.
        check("time its work", unsafe { api::cuEventElapsedTime(&mut milliseconds, start.raw(), end.raw()) })?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default())
    }
}

impl Gpu {
    /// Waits for what someone else's stream holds now. Returns whether that was anything.
    ///
    /// # Safety
    /// `stream` is a live `CUstream` of this context, or 0.
    pub(in crate::cuda) unsafe fn wait_for_stream(self: &Arc<Self>, stream: usize) -> Result<bool> {
        let _current = self.enter()?;
        // SAFETY: the caller's promise, and the event is live.
        unsafe {
            if is_done(api::cuStreamQuery(stream))? {
                return Ok(false);
            }
            let end = Event::new(self, false)?;
            check("record an event", api::cuEventRecord(end.raw(), stream))?;
            Waiter::default().until(self, || is_done(api::cuEventQuery(end.raw()))).map(|_| true)
        }
    }
}

fn is_done(status: Status) -> Result<bool> {
    if status == api::NOT_READY { Ok(false) } else { check("finish its work", status).map(|()| true) }
}

impl Event {
    pub fn new(gpu: &Arc<Gpu>, is_timed: bool) -> Result<Event> {
        let flags = if is_timed { CUevent_flags::CU_EVENT_DEFAULT } else { CUevent_flags::CU_EVENT_DISABLE_TIMING };
        // SAFETY: the two functions belong together.
        unsafe {
            Handle::new(gpu, "create an event", |raw| api::cuEventCreate(raw, flags as u32), api::cuEventDestroy_v2)
        }
        .map(Event)
    }

    pub(super) fn raw(&self) -> usize {
        self.0.raw
    }
}
