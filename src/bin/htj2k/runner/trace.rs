//! `--trace`: Chrome trace events. An encoder is a process, and each of its slots a thread.

use std::collections::HashMap;

use anyhow::Result;
use gsthtj2k::metrics::{FrameReport, Stage};
use serde_json::{Value, json};

use super::writer::Writer;
use crate::totals::Frames;

pub struct Trace {
    writer: Writer,
    /// By process.
    batches: HashMap<usize, Batch>,
    /// When each slot's last batch was complete, by process and slot.
    free_since: HashMap<(usize, u64), u64>,
}

/// The frames seen so far of an encoder's latest batch.
struct Batch {
    first: FrameReport,
    frames: Frames,
}

impl Trace {
    pub fn new(mut writer: Writer) -> Result<Trace> {
        // Every later event brings its own comma, so the file is valid whichever are dropped.
        writer.send(format!(
            "[{}",
            json!({ "ph": "M", "pid": 0, "name": "process_name", "args": { "name": "htj2k" } })
        ))?;
        Ok(Trace { writer, batches: HashMap::new(), free_since: HashMap::new() })
    }

    pub fn frame(&mut self, encoder: usize, name: &str, frame: &FrameReport, is_decoded: bool) -> Result<()> {
        let pid = encoder + 1;
        let mut events = match self.batches.get(&pid) {
            None => vec![json!({ "ph": "M", "pid": pid, "name": "process_name", "args": { "name": name } })],
            Some(batch) if batch.first.batch_index != frame.batch_index => self.close_batch(pid),
            Some(_) => Vec::new(),
        };
        let batch =
            self.batches.entry(pid).or_insert_with(|| Batch { first: frame.clone(), frames: Frames::default() });
        batch.frames.add(frame, is_decoded);
        let args = json!({ "frame-index": frame.frame_index, "codestream-bytes": frame.codestream_bytes });
        for (phase, ns, args) in [("b", frame.queued_ns, args), ("e", frame.complete_ns, json!({}))] {
            let id = json!({ "local": frame.frame_index.to_string() });
            events.push(json!({
                "ph": phase, "pid": pid, "cat": "frame", "name": "frame", "id2": id, "ts": micros(ns), "args": args
            }));
        }
        self.writer.send(record(&events))
    }

    pub fn close(mut self) -> Result<()> {
        let open: Vec<_> = self.batches.keys().copied().collect();
        let events: Vec<_> = open.into_iter().flat_map(|pid| self.close_batch(pid)).collect();
        self.writer.close(record(&events) + "\n]\n")
    }

    fn close_batch(&mut self, pid: usize) -> Vec<Value> {
        let Some(Batch { first, frames }) = self.batches.remove(&pid) else { return Vec::new() };
        let (tid, mut events) = (first.slot + 1, Vec::new());
        let free_since = self.free_since.insert((pid, first.slot), first.complete_ns).unwrap_or_else(|| {
            let args = json!({ "name": format!("slot {}", first.slot) });
            events.push(json!({ "ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": args }));
            0
        });
        // A frame that took several batches began before its last one, but a track's slices must not cross.
        let [submit, start, end, complete] =
            [first.submit_ns, first.start_ns, first.end_ns, first.complete_ns].map(|ns| ns.max(free_since));
        let slice = |category: &str, name: &str, from: u64, to: u64| {
            json!({
                "ph": "X", "pid": pid, "tid": tid, "cat": category, "name": name,
                "ts": micros(from), "dur": micros(to.saturating_sub(from))
            })
        };
        let mut batch = slice("batch", "batch", submit, complete);
        batch["args"] =
            json!({ "batch-index": first.batch_index, "frames": first.batch_frames, "rows": first.batch_rows });
        events.extend([batch, slice("hardware", &first.backend, start, end)]);
        // The CPU's stage times are sums over workers, and have no place on a time line.
        let mut at = start;
        for (stage, time) in frames.stages().filter(|_| first.actual_gpu_timing) {
            let length = time.as_nanos() as u64;
            let from = if stage == Stage::Download { end.saturating_sub(length).max(at) } else { at };
            at = (from + length).min(end);
            events.push(slice("stage", frames.name_of(stage), from, at));
        }
        events
    }
}

fn record(events: &[Value]) -> String {
    events.iter().map(|event| format!(",\n{event}")).collect()
}

fn micros(ns: u64) -> f64 {
    ns as f64 / 1e3
}
