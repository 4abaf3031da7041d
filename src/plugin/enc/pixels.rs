//! A buffer's pictures, as the back ends read them.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};

use gst::memory::{MappedMemory, Readable};

use super::layout::{Layout, PlaneRange};
use crate::codec::MAX_COMPONENTS;
use crate::error::Error;
use crate::plugin::common::cuda_memory::{CudaContext, OnDevice};
use crate::task::pixels::{DevicePlanes, Pixels, Plane};

/// A memory that is mapped on the host when someone first asks, since for CUDA memory that is a download.
struct LazyMap {
    memory: gst::Memory,
    map: OnceLock<Option<MappedMemory<Readable>>>,
}

impl LazyMap {
    fn bytes(&self) -> Option<&[u8]> {
        self.map.get_or_init(|| self.memory.clone().into_mapped_memory_readable().ok()).as_deref()
    }
}

/// Lets the frames in flight that repeat a memory share one map of it. A `GstMemory` breaks past 255 maps.
#[derive(Default)]
pub struct Reader {
    /// By the address of their `GstMemory`, newest first.
    recent: VecDeque<(usize, Weak<LazyMap>)>,
}

impl Reader {
    /// A memory that repeats less often than this cannot be in flight 255 times, even at the greatest depth.
    const MAX_RECENT: usize = 8 * MAX_COMPONENTS;

    /// `context` is the one that the GPU back end works in. `first_line` picks a field of a split frame.
    pub fn picture(
        &mut self,
        buffer: &gst::Buffer,
        layout: &Layout,
        first_line: usize,
        context: Option<&CudaContext>,
    ) -> Result<BufferPixels, Error> {
        let spans = layout.planes(buffer, first_line).map_err(Error::Input)?;
        let mut on_host: [_; MAX_COMPONENTS] = Default::default();
        for (span, place) in spans.iter().zip(&mut on_host).take(layout.format.plane_count()) {
            let (memories, start) = buffer.find_memory(span.bytes.clone()).ok_or_else(unmappable)?;
            *place = Some((self.map_of(buffer.memory_range(memories).ok_or_else(unmappable)?), start));
        }
        let is_in_context = context.is_some() && CudaContext::of(buffer).as_ref() == context;
        Ok(BufferPixels { spans, on_host, on_device: is_in_context.then(OnceLock::new), buffer: buffer.clone() })
    }

    fn map_of(&mut self, memory: gst::Memory) -> Arc<LazyMap> {
        let address = memory.as_ptr().addr();
        let known = self.recent.iter().find(|(known, _)| *known == address);
        known.and_then(|(_, map)| map.upgrade()).unwrap_or_else(|| {
            let map = Arc::new(LazyMap { memory, map: OnceLock::new() });
            self.recent.truncate(Self::MAX_RECENT - 1);
            self.recent.push_front((address, Arc::downgrade(&map)));
            map
        })
    }
}

fn unmappable() -> Error {
    Error::Input("the buffer cannot be mapped for reading".into())
}

/// One picture of a buffer.
pub struct BufferPixels {
    spans: [PlaneRange; MAX_COMPONENTS],
    /// For each plane, its memory and where it starts in that.
    on_host: [Option<(Arc<LazyMap>, usize)>; MAX_COMPONENTS],
    /// `None` unless the buffer lies in the back end's context. An engine thread fills it, since that can upload.
    on_device: Option<OnceLock<Option<OnDevice>>>,
    /// Keeps upstream from writing to it, and goes back to its pool only after the maps are gone.
    buffer: gst::Buffer,
}

impl Pixels for BufferPixels {
    fn on_host(&self) -> Result<[Plane<'_>; MAX_COMPONENTS], Error> {
        let unreadable = || match self.on_device {
            Some(_) => Error::Device { cause: "the frame was only in the GPU's memory".into(), recoverable: false },
            None => unmappable(),
        };
        let mut planes = [Plane::default(); MAX_COMPONENTS];
        for ((plane, span), (map, start)) in planes.iter_mut().zip(&self.spans).zip(self.on_host.iter().flatten()) {
            let bytes = map.bytes().and_then(|all| all.get(*start..start + span.bytes.len())).ok_or_else(unreadable)?;
            *plane = Plane { bytes, stride: span.stride };
        }
        Ok(planes)
    }

    #[allow(unsafe_code)]
    fn on_device(&self) -> Option<DevicePlanes<'_>> {
        let &OnDevice { address, stream } =
            self.on_device.as_ref()?.get_or_init(|| OnDevice::find(&self.buffer)).as_ref()?;
        let addresses = self.spans.each_ref().map(|span| address + span.bytes.start as u64);
        // SAFETY: `self` holds the buffer, which lies in the back end's context and was checked to cover the spans.
        Some(unsafe { DevicePlanes::new(addresses, self.spans.each_ref().map(|span| span.stride), stream) })
    }
}
