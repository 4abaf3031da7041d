//! A file that a thread of its own writes, so that a slow reader holds up nothing else.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, TrySendError, bounded};

use crate::text;

/// About 16 MB of frame reports.
const MOST_WAITING: usize = 16_384;

pub struct Outlet {
    path: PathBuf,
    queue: Sender<String>,
    writer: Option<JoinHandle<io::Result<()>>>,
    dropped: u64,
}

impl Outlet {
    pub fn create(path: &Path) -> Result<Outlet> {
        let (file, (queue, records)) = (text::create(path)?, bounded(MOST_WAITING));
        let writer = Some(thread::spawn(move || write_all(file, &records)));
        Ok(Outlet { path: path.into(), queue, writer, dropped: 0 })
    }

    /// Drops the record, whole, if too many wait.
    pub fn send(&mut self, record: String) -> Result<()> {
        match self.queue.try_send(record) {
            Ok(()) => {}
            Err(TrySendError::Full(_)) => self.dropped += 1,
            Err(TrySendError::Disconnected(_)) => outcome(self.writer.take(), &self.path)?,
        }
        Ok(())
    }

    /// Writes `ending`, whatever was dropped, and waits until the reader has taken it.
    pub fn close(self, ending: String) -> Result<()> {
        let Outlet { path, queue, writer, dropped } = self;
        // If the writer is gone, its outcome says why.
        queue.send(ending).ok();
        drop(queue);
        outcome(writer, &path)?;
        if dropped > 0 {
            crate::complain(&anyhow::anyhow!(
                "{} fast enough: {dropped} records are missing",
                text::cannot_write(&path)
            ));
        }
        Ok(())
    }
}

fn outcome(writer: Option<JoinHandle<io::Result<()>>>, path: &Path) -> Result<()> {
    let written = writer.map_or(Ok(()), |writer| writer.join().expect("writing does not panic"));
    written.with_context(|| text::cannot_write(path))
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
