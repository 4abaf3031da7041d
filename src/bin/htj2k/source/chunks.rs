//! Finds a MOV or an AVI that is cut short. Where the cut falls between packets, ffmpeg may report nothing.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;

/// Whether the file ends within one of its outermost chunks. Bytes that are no known chunk end the search.
pub fn is_cut_short(path: &Path) -> Result<bool> {
    let file = File::open(path)?;
    let (length, mut offset, mut header) = (file.metadata()?.len(), 0, [[0; 4]; 4]);
    while offset < length && file.read_at(header.as_flattened_mut(), offset)? >= 8 {
        let [first, second, high, low] = header;
        let long_size = u64::from(u32::from_be_bytes(high)) << 32 | u64::from(u32::from_be_bytes(low));
        let size = match (&first, u32::from_be_bytes(first)) {
            // An AVI that was written to a pipe has no size.
            (b"RIFF", _) if second == [0xFF; 4] => break,
            (b"RIFF", _) => u64::from(u32::from_le_bytes(second)) + 8,
            (_, 1) => long_size,
            (_, size) => size.into(),
        };
        if size > length - offset {
            return Ok(&first == b"RIFF" || [b"mdat", b"moof", b"moov"].contains(&&second));
        } else if size < 8 {
            break;
        }
        offset += size;
    }
    Ok(false)
}
