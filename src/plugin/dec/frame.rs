//! An output buffer while the back ends write it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use gst_video::prelude::*;
use gst_video::video_frame::{VideoFrame, Writable};

use super::negotiation::OutputFormat;
use crate::codec::MAX_COMPONENTS;
use crate::error::Error;
use crate::plugin::common::cuda_memory::{CudaContext, OnDevice};
use crate::plugin::common::planes::{PlaneRange, plane_ranges};
use crate::task::pixels::{Destination, DevicePlanes, HostPlanes};
use crate::workers::lock;

pub struct OutputFrame {
    pub format: Arc<OutputFormat>,
    /// `None` once it has been taken.
    storage: Mutex<Option<Storage>>,
    was_on_device: AtomicBool,
    was_replaced: AtomicBool,
}

enum Storage {
    Unmapped(gst::Buffer),
    /// With the address of each plane.
    Mapped(Box<VideoFrame<Writable>>, [usize; MAX_COMPONENTS]),
}

impl OutputFrame {
    /// Takes ordinary memory where the pool has no usable buffer, as after a fault of the GPU.
    pub fn new(format: Arc<OutputFormat>, pooled: Option<gst::Buffer>) -> Result<OutputFrame, Error> {
        let last_field = format.has_fields.then_some(1);
        let usable = |buffer: &gst::Buffer| buffer.is_writable() && ranges(&format, buffer, last_field).is_ok();
        let buffer = pooled.filter(usable).map_or_else(|| plain_buffer(&format), Ok)?;
        let storage = Mutex::new(Some(Storage::Unmapped(buffer)));
        Ok(OutputFrame { format, storage, was_on_device: false.into(), was_replaced: false.into() })
    }

    /// Whether a finished field may have stayed behind in the memory of a GPU that has failed.
    pub fn may_lack_a_field(&self) -> bool {
        self.format.has_fields && self.was_on_device.load(Relaxed) && self.was_replaced.load(Relaxed)
    }

    /// # Safety
    /// The engine has delivered each of the frame's pictures, so no back end writes to it any more.
    #[allow(unsafe_code)]
    pub unsafe fn take(&self) -> Option<gst::Buffer> {
        Some(match lock(&self.storage).take()? {
            Storage::Unmapped(buffer) => buffer,
            Storage::Mapped(frame, _) => frame.into_buffer(),
        })
    }

    fn map(&self, buffer: gst::Buffer) -> Result<Storage, Error> {
        let map = |buffer| VideoFrame::from_buffer_writable(buffer, &self.format.info).ok();
        // CUDA memory cannot be mapped once its GPU has failed.
        let frame = map(buffer).or_else(|| {
            self.was_replaced.store(true, Relaxed);
            map(plain_buffer(&self.format).ok()?)
        });
        let mut frame = frame.ok_or_else(|| Error::Resources("an output buffer cannot be mapped".into()))?;
        let starts = std::array::from_fn(|plane| {
            frame.plane_data_mut(plane as u32).map_or(0, |bytes| bytes.as_mut_ptr().expose_provenance())
        });
        Ok(Storage::Mapped(Box::new(frame), starts))
    }
}

fn ranges(
    format: &OutputFormat,
    buffer: &gst::BufferRef,
    field: Option<usize>,
) -> Result<[PlaneRange; MAX_COMPONENTS], String> {
    plane_ranges(buffer, &format.info, format.plan.format, format.plan.size, field)
}

fn plain_buffer(format: &OutputFormat) -> Result<gst::Buffer, Error> {
    let buffer = gst::Buffer::with_size(format.info.size()).map_err(|error| Error::Resources(error.to_string()))?;
    ranges(format, &buffer, format.has_fields.then_some(1)).map(|_| buffer).map_err(Error::Input)
}

/// The lines of a frame that one picture fills. A frame has one of these for each field.
pub struct Lines {
    pub frame: Arc<OutputFrame>,
    /// A field's first line.
    pub field: Option<usize>,
}

#[allow(unsafe_code)]
impl Destination for Lines {
    fn on_host(&self) -> Result<HostPlanes<'_>, Error> {
        let mut storage = lock(&self.frame.storage);
        *storage = match storage.take() {
            Some(Storage::Unmapped(buffer)) => Some(self.frame.map(buffer)?),
            other => other,
        };
        let Some(Storage::Mapped(frame, starts)) = &*storage else {
            return Err(Error::Resources("an output buffer is gone".into()));
        };
        let stride = |plane: usize| frame.plane_stride().get(plane).map_or(0, |&stride| stride as usize);
        let start = |plane: usize| starts[plane] + self.field.unwrap_or(0) * stride(plane);
        let starts = std::array::from_fn(|plane| std::ptr::with_exposed_provenance_mut(start(plane)));
        let strides = std::array::from_fn(|plane| stride(plane) << usize::from(self.field.is_some()));
        // SAFETY: The buffer was checked to hold these rows, the other field has other rows, and the map stays until
        // `OutputFrame::take`.
        Ok(unsafe { HostPlanes::new(starts, strides) })
    }

    fn on_device(&self) -> Option<DevicePlanes<'_>> {
        let (format, mut storage) = (&self.frame.format, lock(&self.frame.storage));
        // Once the host has mapped the buffer, its copy is the one that counts.
        let Some(Storage::Unmapped(buffer)) = &mut *storage else { return None };
        CudaContext::of(buffer).filter(|context| Some(context) == format.cuda.as_ref())?;
        let spans = ranges(format, buffer, self.field).ok()?;
        let OnDevice { address, stream } = OnDevice::for_writing(buffer.get_mut()?)?;
        self.frame.was_on_device.store(true, Relaxed);
        let addresses = spans.each_ref().map(|span| address + span.bytes.start as u64);
        // SAFETY: The frame holds the buffer, which lies in the back end's context and covers the spans.
        Some(unsafe { DevicePlanes::new(addresses, spans.map(|span| span.stride), stream) })
    }
}
