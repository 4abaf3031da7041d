//! A file's bytes on their way from a writer to the sink.

use bytes::Bytes;

#[derive(Debug)]
pub struct Output {
    seekable: bool,
    length: u64,
    writes: Vec<(u64, Bytes)>,
}

impl Output {
    pub fn new(seekable: bool) -> Output {
        Output { seekable, length: 0, writes: Vec::new() }
    }

    /// Whether [`overwrite`](Self::overwrite) may be used.
    pub fn is_seekable(&self) -> bool {
        self.seekable
    }

    /// The file's length, which is where the next append goes.
    pub fn position(&self) -> u64 {
        self.length
    }

    pub fn append(&mut self, bytes: impl Into<Bytes>) {
        let bytes = bytes.into();
        let offset = self.length;
        self.length += bytes.len() as u64;
        self.writes.push((offset, bytes));
    }

    /// Replaces bytes that were appended before.
    pub fn overwrite(&mut self, offset: u64, bytes: impl Into<Bytes>) {
        self.writes.push((offset, bytes.into()));
    }

    /// Removes the writes so far, in order, each with its offset in the file.
    pub fn take(&mut self) -> impl Iterator<Item = (u64, Bytes)> {
        self.writes.drain(..).filter(|(_, bytes)| !bytes.is_empty())
    }
}
