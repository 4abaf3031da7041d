//! Makes an encoder's batches take turns on one direction of the PCIe link.
//!
//! Left alone, their copies interleave and all end together. The batches then move in step, and the
//! link idles while they all compute.

use std::sync::{Arc, Mutex};

use super::driver::{Current, Event, Gpu, Stream};
use super::lock;
use crate::engine::EncodeError;

/// Holds the end of the latest turn.
#[derive(Default)]
pub struct Link(Mutex<Option<Event>>);

impl Link {
    /// What `queue` puts on the stream runs after all earlier turns.
    pub fn take_turn(
        &self,
        gpu: &Arc<Gpu>,
        current: &Current,
        stream: &Stream,
        queue: impl FnOnce() -> Result<(), EncodeError>,
    ) -> Result<(), EncodeError> {
        let mut latest = lock(&self.0);
        let end = latest.take().map_or_else(|| Event::new(gpu, false), Ok)?;
        let end = latest.insert(end);
        stream.wait_for(current, end)?;
        queue()?;
        stream.record(current, end)
    }
}
