//! A track's sample tables, which grow as its chunks are written.

use super::atom::{Wide, atom, is_wide};

/// Follows `stsc`'s table once for each run. Releases of `qtdemux` from late 2024 to early 2025, and Debian's 1.22, want
/// that much more than the table holds. Without it they give PCM wrong times, and drop it from a file of some minutes.
const SPARE: [u8; 4] = [0; 4];

#[derive(Default)]
pub struct Index {
    /// Runs of a count of samples and their duration.
    durations: Vec<[u32; 2]>,
    /// Empty where all samples have one size.
    sizes: Vec<u32>,
    /// Runs of a first chunk, the samples in each chunk, and the sample entry.
    chunk_runs: Vec<[u32; 3]>,
    offsets: Vec<u64>,
    samples: u64,
}

impl Index {
    pub fn add_chunk(&mut self, offset: u64, samples: u32, sizes: impl IntoIterator<Item = u32>) {
        self.offsets.push(offset);
        if self.chunk_runs.last().is_none_or(|&[_, each, _]| each != samples) {
            self.chunk_runs.push([self.offsets.len() as u32, samples, 1]);
        }
        self.sizes.extend(sizes);
        self.samples += u64::from(samples);
    }

    pub fn add_durations(&mut self, samples: u32, duration: u32) {
        match self.durations.last_mut() {
            Some([count, last]) if *last == duration => *count = count.saturating_add(samples),
            _ => self.durations.push([samples, duration]),
        }
    }

    pub fn samples(&self) -> u64 {
        self.samples
    }

    pub fn duration(&self) -> u64 {
        self.durations.iter().map(|&[count, duration]| u64::from(count) * u64::from(duration)).sum()
    }

    pub fn bytes(&self) -> usize {
        let Index { durations, sizes, chunk_runs, offsets, .. } = self;
        size_of_val(&durations[..])
            + size_of_val(&sizes[..])
            + (size_of::<[u32; 3]>() + SPARE.len()) * chunk_runs.len()
            + size_of_val(&offsets[..])
    }

    /// `sample_size` is 0 where each sample has its own.
    pub fn sample_table(&self, entry: &[u8], sample_size: u32) -> Vec<u8> {
        let is_wide = self.offsets.last().is_some_and(|&offset| is_wide(offset));
        let offsets: Vec<_> = self.offsets.iter().map(|&offset| Wide(is_wide, offset)).collect();
        let sample_size = if self.samples == 0 { 0 } else { sample_size };
        let spare = SPARE.repeat(if sample_size == 0 { 0 } else { self.chunk_runs.len() });
        atom!(
            b"stbl",
            atom!(b"stsd", [0u32, 1], entry),
            atom!(b"stts", [0, self.durations.len() as u32], self.durations),
            atom!(b"stsc", [0, self.chunk_runs.len() as u32], self.chunk_runs, spare),
            atom!(b"stsz", [0, sample_size, self.samples as u32], self.sizes),
            atom!(if is_wide { b"co64" } else { b"stco" }, [0, offsets.len() as u32], offsets),
        )
    }
}
