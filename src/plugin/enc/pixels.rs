//! A buffer's pictures, as the back ends read them.

use std::sync::{Arc, OnceLock};

use super::layout::Layout;
use crate::codec::MAX_COMPONENTS;
use crate::error::Error;
use crate::plugin::common::cuda_memory::{CudaContext, OnDevice};
use crate::plugin::common::maps::{LazyMap, SharedMaps};
use crate::plugin::common::planes::PlaneRange;
use crate::task::pixels::{DevicePlanes, Pixels, Plane};

#[derive(Default)]
pub struct Reader {
    maps: SharedMaps,
}

impl Reader {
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
            *place = Some((self.maps.of(buffer.memory_range(memories).ok_or_else(unmappable)?), start));
        }
        let is_in_context = context.is_some() && CudaContext::of(buffer).as_ref() == context;
        Ok(BufferPixels { spans, on_host, on_device: is_in_context.then(OnceLock::new), buffer: buffer.clone() })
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
            self.on_device.as_ref()?.get_or_init(|| OnDevice::for_reading(&self.buffer)).as_ref()?;
        let addresses = self.spans.each_ref().map(|span| address + span.bytes.start as u64);
        // SAFETY: `self` holds the buffer, which lies in the back end's context and was checked to cover the spans.
        Some(unsafe { DevicePlanes::new(addresses, self.spans.each_ref().map(|span| span.stride), stream) })
    }
}
