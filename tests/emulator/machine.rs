//! The state of the stand-in driver: its memory, its streams' queues and the faults to inject.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

pub type Status = Result<(), u32>;
pub const INVALID_VALUE: u32 = 1;
pub const NOT_READY: u32 = 600;

#[derive(Clone)]
pub enum Work {
    Run(Arc<dyn Fn() + Send + Sync>),
    Record(usize),
}

/// Work runs only when the host asks whether it is done, which is as late as a GPU could run it.
pub struct Machine {
    pub next_handle: usize,
    pub allocations: BTreeMap<usize, Allocation>,
    pub streams: BTreeMap<usize, VecDeque<Work>>,
    pub events: BTreeMap<usize, Option<Instant>>,
    /// Whether each counts cycles.
    pub modules: BTreeMap<usize, bool>,
    /// Whether built or instantiated.
    pub graphs: BTreeMap<usize, Vec<Work>>,
    pub context_references: usize,
    pub calls: u64,
    pub fault: Option<Fault>,
    /// The calls so far that have created or destroyed something.
    pub allocator_calls: u64,
    pub max_pinned_bytes: usize,
}

/// `calls` fail with `status`. NOT_READY stands for a GPU that never finishes.
pub struct Fault {
    pub calls: std::ops::Range<u64>,
    pub status: u32,
}

pub fn machine() -> MutexGuard<'static, Machine> {
    static MACHINE: Mutex<Machine> = Mutex::new(Machine {
        next_handle: 0x100,
        allocations: BTreeMap::new(),
        streams: BTreeMap::new(),
        events: BTreeMap::new(),
        modules: BTreeMap::new(),
        graphs: BTreeMap::new(),
        context_references: 0,
        calls: 0,
        fault: None,
        allocator_calls: 0,
        max_pinned_bytes: usize::MAX,
    });
    MACHINE.lock().unwrap()
}

impl Machine {
    pub fn new_handle(&mut self) -> usize {
        self.allocator_calls += 1;
        self.next_handle += 1;
        self.next_handle
    }

    pub fn allocated_bytes(&self, is_host: bool) -> usize {
        self.allocations.values().filter(|held| held.is_host == is_host).map(|held| held.bytes).sum()
    }

    pub fn injected_status(&self) -> Option<u32> {
        self.fault.as_ref().filter(|fault| fault.calls.contains(&self.calls)).map(|fault| fault.status)
    }

    pub fn allocation_at(&self, address: usize, bytes: usize) -> Option<&Allocation> {
        let (_, found) = self.allocations.range(..=address).next_back()?;
        (address + bytes <= found.start + found.bytes).then_some(found)
    }

    pub fn queue(&mut self, stream: usize, work: Work) -> Status {
        if let Work::Record(event) = work {
            self.events.insert(event, None);
        }
        self.streams.get_mut(&stream).ok_or(INVALID_VALUE)?.push_back(work);
        Ok(())
    }

    fn run_while(&mut self, stream: usize, goes_on: impl Fn(&VecDeque<Work>) -> bool) {
        while let Some(work) =
            self.streams.get_mut(&stream).filter(|queue| goes_on(queue)).and_then(VecDeque::pop_front)
        {
            match work {
                Work::Run(run) => run(),
                Work::Record(event) => _ = self.events.insert(event, Some(Instant::now())),
            }
        }
    }

    pub fn finish(&mut self, stream: usize) {
        self.run_while(stream, |_| true);
    }

    /// What follows the event stays undone.
    pub fn reach(&mut self, event: usize) {
        let records = |work: &Work| matches!(work, &Work::Record(recorded) if recorded == event);
        for stream in self.streams.keys().copied().collect::<Vec<_>>() {
            self.run_while(stream, |queue| queue.iter().any(records));
        }
    }

    pub fn finish_all(&mut self) {
        for stream in self.streams.keys().copied().collect::<Vec<_>>() {
            self.finish(stream);
        }
    }
}

/// Filled with a marker, and between pages that fault, so that stray reads and writes show.
pub struct Allocation {
    pub start: usize,
    pub bytes: usize,
    pub is_host: bool,
    mapping: std::ops::Range<usize>,
}

unsafe extern "C" {
    fn mmap(at: usize, bytes: usize, protection: i32, flags: i32, file: i32, offset: i64) -> usize;
    fn mprotect(at: usize, bytes: usize, protection: i32) -> i32;
    fn munmap(at: usize, bytes: usize) -> i32;
}

impl Allocation {
    /// The host's own memory, pinned where it lies.
    pub fn registered(start: usize, bytes: usize) -> Allocation {
        Allocation { start, bytes, is_host: true, mapping: 0..0 }
    }

    pub fn new(bytes: usize, alignment: usize) -> Allocation {
        const PAGE: usize = 64 << 10;
        const READ_WRITE: i32 = 3;
        const PRIVATE_ANONYMOUS: i32 = 0x22;
        let usable = bytes.next_multiple_of(PAGE);
        // SAFETY: a new private mapping, written only where it has been made writable.
        unsafe {
            let first = mmap(0, usable + 2 * PAGE, 0, PRIVATE_ANONYMOUS, -1, 0);
            assert_eq!(mprotect(first + PAGE, usable, READ_WRITE), 0);
            let start = first + PAGE + usable - bytes.next_multiple_of(alignment);
            (start as *mut c_void).write_bytes(0xA5, bytes);
            Allocation { start, bytes, is_host: false, mapping: first..first + usable + 2 * PAGE }
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the mapping is this one's own, or empty.
        unsafe { munmap(self.mapping.start, self.mapping.len()) };
    }
}
