//! Maps of input memory that stay while a frame is in flight.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};

use gst::memory::{MappedMemory, Readable};

use crate::codec::MAX_COMPONENTS;

/// A memory that is mapped on the host when someone first asks, since for CUDA memory that is a download.
pub struct LazyMap {
    memory: gst::Memory,
    map: OnceLock<Option<MappedMemory<Readable>>>,
}

impl LazyMap {
    pub fn bytes(&self) -> Option<&[u8]> {
        self.map.get_or_init(|| self.memory.clone().into_mapped_memory_readable().ok()).as_deref()
    }
}

/// Lets the frames in flight that repeat a memory share one map of it. A `GstMemory` breaks past 255 maps.
#[derive(Default)]
pub struct SharedMaps {
    /// By the address of their `GstMemory`, newest first.
    recent: VecDeque<(usize, Weak<LazyMap>)>,
}

impl SharedMaps {
    /// A memory that repeats less often than this cannot be in flight 255 times, even at the greatest depth.
    const MAX_RECENT: usize = 8 * MAX_COMPONENTS;

    pub fn of(&mut self, memory: gst::Memory) -> Arc<LazyMap> {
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
