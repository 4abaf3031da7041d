//! What the engine counts, from the start of a stream.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::metrics::Stage;
use crate::metrics::cost::{Cost, HostTimes};

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub batches: u64,
    pub most_inflight_tiles: usize,
    pub gpu_faults: u64,
    /// While at least one batch was in flight.
    pub busy: Stopwatch,
    /// While the caller waited for room, or for a drain.
    pub blocked: Stopwatch,
    pub hardware: Duration,
    pub dispatch_overhead: Duration,
    pub host: HostTimes,
    /// Upload, compute, download and host.
    parts: [Union; 4],
}

impl Totals {
    /// `on_host` runs from the forming of the batch to its results.
    pub(super) fn add(&mut self, cost: &Cost, on_host: Range<Instant>) {
        let Cost { submit, start, end, stages, host, share_of_batch, .. } = cost;
        self.batches += 1;
        self.hardware += *end - *start;
        self.dispatch_overhead += (on_host.end - *submit).saturating_sub(*end - *start);
        self.host += *host;

        let whole = |share: Duration| share.div_f64(*share_of_batch);
        let uploaded = (*start + whole(stages[Stage::Upload])).min(*end);
        let computed = *end - whole(stages[Stage::Download]).min(*end - uploaded);
        let [upload, compute, download, on_cpu] = &mut self.parts;
        upload.add(*start..uploaded);
        compute.add(uploaded..computed);
        download.add(computed..*end);
        on_cpu.add(*submit..*submit + whole(host.preparation()));
        on_cpu.add(*end..on_host.end);
    }

    /// For upload, compute, download and host: the time during which some batch was at it.
    pub fn part_times(&self) -> [Duration; 4] {
        self.parts.each_ref().map(|part| part.length)
    }
}

/// Adds up spans of time, with the one that is still open.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stopwatch {
    closed: Duration,
    since: Option<Instant>,
}

impl Stopwatch {
    pub fn start(&mut self, now: Instant) {
        self.since.get_or_insert(now);
    }

    pub fn stop(&mut self, now: Instant) {
        *self = Stopwatch { closed: self.read(now), since: None };
    }

    pub fn is_running(&self) -> bool {
        self.since.is_some()
    }

    pub fn read(&self, now: Instant) -> Duration {
        self.closed + self.since.map_or(Duration::ZERO, |since| now - since)
    }
}

/// The length of a union of spans that arrive roughly in order.
#[derive(Clone, Debug, Default)]
struct Union {
    length: Duration,
    /// Disjoint and sorted. Older ones are too far back for a batch in flight to touch.
    recent: VecDeque<Range<Instant>>,
}

impl Union {
    const MAX_SPANS: usize = 64;

    fn add(&mut self, mut span: Range<Instant>) {
        if span.is_empty() {
            return;
        }
        let first = self.recent.partition_point(|known| known.end < span.start);
        let last = self.recent.partition_point(|known| known.start <= span.end);
        for known in self.recent.drain(first..last) {
            self.length -= known.end - known.start;
            span = span.start.min(known.start)..span.end.max(known.end);
        }
        self.length += span.end - span.start;
        self.recent.insert(first, span);
        if self.recent.len() > Self::MAX_SPANS {
            self.recent.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_counts_overlap_once_in_any_order() {
        let (origin, mut union) = (Instant::now(), Union::default());
        for (from, to) in [(10, 20), (40, 50), (0, 5), (15, 45), (18, 19), (60, 60)] {
            union.add(origin + Duration::from_secs(from)..origin + Duration::from_secs(to));
        }
        assert_eq!(union.length, Duration::from_secs(45));
    }
}
