//! Container formats, with no GStreamer.
//!
//! A [`Writer`] is opened with the [`Streams`] of a file. It takes frames and audio in order of time, and puts the
//! file's bytes in an [`Output`]. Pictures pass through as [`Bytes`], so they are never copied.

pub mod imf;
mod labels;
pub mod mov;
pub mod mxf;
mod output;

use std::time::Duration;

use bytes::Bytes;
pub use labels::{
    Audio, Colorimetry, ContentLight, FieldOrder, MasteringDisplay, Orientation, Picture, Ratio, Scan, Streams,
    Timecode,
};
pub use output::Output;

use crate::codec::syntax::MainHeader;

/// What a container cannot hold. The text is a whole sentence for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

pub struct Frame {
    /// From SOC through EOC.
    pub codestream: Bytes,
    /// Its size and components are those of [`Picture::header`].
    pub header: MainHeader,
    /// From the start of the file. Never before that of the frame before.
    pub time: Duration,
    pub duration: Option<Duration>,
    /// CEA-708 caption distribution packets.
    pub captions: Vec<Vec<u8>>,
}

/// Calls come in order of time: before a frame, each audio track has given all its samples that start earlier.
///
/// A call that is refused must leave the writer able to [`finish`](Writer::finish) a whole file.
pub trait Writer: Send {
    fn frame(&mut self, frame: Frame, out: &mut Output) -> Result<(), Refusal>;

    /// Whole sample frames, which follow the track's earlier ones with no gap. `track` indexes [`Streams::audio`].
    fn audio(&mut self, track: usize, samples: Bytes, out: &mut Output) -> Result<(), Refusal>;

    /// The track has no more samples, while others may go on.
    fn end_audio(&mut self, _track: usize) {}

    /// There are no more frames, while audio may go on.
    fn end_frames(&mut self) {}

    fn finish(self: Box<Self>, out: &mut Output) -> Result<(), Refusal>;
}

/// The nearest count of ticks in `time`, at `rate` ticks a second.
pub fn ticks(time: Duration, rate: Ratio) -> u64 {
    let second = Duration::from_secs(rate.denom.into()).as_nanos();
    ((time.as_nanos() * u128::from(rate.numer) + second / 2) / second) as u64
}

/// How long `count` ticks last at `rate` ticks a second, rounded down.
pub fn time_of(count: u64, rate: Ratio) -> Duration {
    let nanos = u128::from(count) * Duration::from_secs(rate.denom.into()).as_nanos() / u128::from(rate.numer);
    Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
}
