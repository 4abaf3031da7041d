//! A file that a thread of its own writes, so that a slow reader holds up nothing else.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, TrySendError, bounded};

use crate::output;

/// About 16 MB of frame reports.
pub const MAX_QUEUED: usize = 16_384;

pub struct Writer {
    path: PathBuf,
    queue: Sender<String>,
    writer: Option<JoinHandle<io::Result<()>>>,
    dropped: u64,
}

impl Writer {
    pub fn new(path: &Path, file: Box<dyn Write + Send>) -> Writer {
        let (queue, records) = bounded(MAX_QUEUED);
        let writer = Some(thread::spawn(move || write_all(file, &records)));
        Writer { path: path.into(), queue, writer, dropped: 0 }
    }

    /// Drops the whole record if the queue is full. A write error is returned once.
    pub fn send(&mut self, record: String) -> Result<()> {
        match self.queue.try_send(record) {
            Ok(()) => {}
            Err(TrySendError::Full(_)) => self.dropped += 1,
            Err(TrySendError::Disconnected(_)) => join(self.writer.take(), &self.path)?,
        }
        Ok(())
    }

    /// Writes `ending`, whatever was dropped, and waits until the reader has taken it.
    pub fn close(self, ending: String) -> Result<()> {
        let Writer { path, queue, writer, dropped } = self;
        // If the writer is gone, joining it gives the error.
        queue.send(ending).ok();
        drop(queue);
        join(writer, &path)?;
        if dropped > 0 {
            crate::print_error(&anyhow::anyhow!(
                "{} fast enough: {dropped} records are missing",
                output::cannot_write(&path)
            ));
        }
        Ok(())
    }
}

fn join(writer: Option<JoinHandle<io::Result<()>>>, path: &Path) -> Result<()> {
    let written = writer.map_or(Ok(()), |writer| writer.join().expect("writing does not panic"));
    written.with_context(|| output::cannot_write(path))
}

fn write_all(file: impl Write, records: &Receiver<String>) -> io::Result<()> {
    let mut file = BufWriter::new(file);
    for record in records {
        file.write_all(record.as_bytes())?;
        if records.is_empty() {
            file.flush()?;
        }
    }
    Ok(())
}
