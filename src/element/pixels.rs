//! A buffer's pictures, as the back ends read them.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};

use gst::memory::{MappedMemory, Readable};

use super::cuda_memory::{CudaContext, OnDevice};
use super::layout::{Layout, Span};
use crate::codec::MAX_COMPONENTS;
use crate::engine::{DevicePlanes, EncodeError, Pixels, Plane};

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
    /// Enough that a memory which comes round less often cannot fill the deepest pipeline 255 times.
    const REMEMBERED: usize = 8 * MAX_COMPONENTS;

    /// `context` is the one that the GPU back end works in. `first_line` picks a field of a split frame.
    pub fn picture(
        &mut self,
        buffer: &gst::Buffer,
        layout: &Layout,
        first_line: usize,
        context: Option<&CudaContext>,
    ) -> Result<BufferPixels, EncodeError> {
        let spans = layout.planes(buffer, first_line).map_err(EncodeError::Input)?;
        let mut on_host: [_; MAX_COMPONENTS] = Default::default();
        for (span, place) in spans.iter().zip(&mut on_host).take(layout.format.plane_count()) {
            let (memories, start) = buffer.find_memory(span.bytes.clone()).ok_or_else(unmappable)?;
            *place = Some((self.map_of(buffer.memory_range(memories).ok_or_else(unmappable)?), start));
        }
        let on_device = context.and_then(|context| OnDevice::find(buffer, context));
        Ok(BufferPixels { spans, on_host, on_device, _buffer: buffer.clone() })
    }

    fn map_of(&mut self, memory: gst::Memory) -> Arc<LazyMap> {
        let address = memory.as_ptr().addr();
        let known = self.recent.iter().find(|(known, _)| *known == address);
        known.and_then(|(_, map)| map.upgrade()).unwrap_or_else(|| {
            let map = Arc::new(LazyMap { memory, map: OnceLock::new() });
            self.recent.truncate(Self::REMEMBERED - 1);
            self.recent.push_front((address, Arc::downgrade(&map)));
            map
        })
    }
}

fn unmappable() -> EncodeError {
    EncodeError::Input("the buffer cannot be mapped for reading".into())
}

/// One picture of a buffer.
pub struct BufferPixels {
    spans: [Span; MAX_COMPONENTS],
    /// For each plane, its memory and where it starts in that.
    on_host: [Option<(Arc<LazyMap>, usize)>; MAX_COMPONENTS],
    on_device: Option<OnDevice>,
    /// Keeps upstream from writing to it, and goes back to its pool only after the maps are gone.
    _buffer: gst::Buffer,
}

impl Pixels for BufferPixels {
    fn on_host(&self) -> Result<[Plane<'_>; MAX_COMPONENTS], EncodeError> {
        let unreadable = || match self.on_device {
            Some(_) => {
                EncodeError::Device { cause: "the frame was only in the GPU's memory".into(), recoverable: false }
            }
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
        let &OnDevice { address, stream } = self.on_device.as_ref()?;
        let addresses = self.spans.each_ref().map(|span| address + span.bytes.start as u64);
        // SAFETY: `self` holds the buffer, which lies in the back end's context and was checked to cover the spans.
        Some(unsafe { DevicePlanes::new(addresses, self.spans.each_ref().map(|span| span.stride), stream) })
    }
}
