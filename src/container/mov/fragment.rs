//! A movie fragment: a `moof` that lists some samples, and the `mdat` that holds them.

use bytes::Bytes;

use super::atom::{atom, version_and_flags};
use crate::container::Output;

/// One track's samples in a fragment.
pub struct Run {
    pub track_id: u32,
    /// In the track's ticks, from the start of the file.
    pub time: u64,
    /// Each sample's duration and size.
    pub samples: Vec<[u32; 2]>,
    pub data: Vec<Bytes>,
}

impl Run {
    fn bytes(&self) -> u32 {
        self.samples.iter().map(|[_, size]| size).sum()
    }

    /// `offset` is that of the data from the start of the `moof`.
    fn header(&self, offset: u32) -> Vec<u8> {
        const BASE_IS_MOOF: u32 = 0x2_0000;
        const OFFSET_DURATIONS_AND_SIZES: u32 = 0x301;
        atom!(
            b"traf",
            atom!(b"tfhd", BASE_IS_MOOF, self.track_id),
            atom!(b"tfdt", version_and_flags(true, 0), self.time),
            atom!(b"trun", [OFFSET_DURATIONS_AND_SIZES, self.samples.len() as u32, offset], self.samples),
        )
    }
}

/// Appends fragment `number`, and returns where each run's data starts in the file.
pub fn write(number: u32, runs: &[Run], out: &mut Output) -> Vec<u64> {
    let headers = |mut offset: u32| {
        let header = |run: &Run| {
            offset += run.bytes();
            run.header(offset - run.bytes())
        };
        atom!(b"moof", atom!(b"mfhd", [0, number]), runs.iter().map(header).collect::<Vec<_>>())
    };
    let mut header = headers(headers(0).len() as u32 + 8);
    header.extend((8 + runs.iter().map(Run::bytes).sum::<u32>()).to_be_bytes());
    header.extend(b"mdat");
    if out.is_seekable() {
        // ffmpeg refuses a whole file that ends inside a `moof`, so the box gets its type only once it is written.
        let kind = out.position() + 4;
        header[4..8].copy_from_slice(b"free");
        out.append(header);
        out.overwrite(kind, &b"moof"[..]);
    } else {
        out.append(header);
    }
    let append = |run: &Run| {
        let start = out.position();
        run.data.iter().for_each(|bytes| out.append(bytes.clone()));
        start
    };
    runs.iter().map(append).collect()
}
