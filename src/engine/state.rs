//! All that the engine's lock guards, and the decisions made under it.

use std::sync::Arc;
use std::time::Instant;

use super::batch::{Ending, Job};
use super::queue::Queue;
use super::seats::{Retired, Seat, Seats};
use super::{Backend, Backends, EncodeError, Limits, Notice, Placement, Setup, Totals};

pub(super) struct State<Tag> {
    pub backends: Backends,
    /// Counts the changes of `backends` as a whole.
    pub backends_serial: u64,
    /// That of the pictures to come.
    pub setup: Option<Arc<Setup>>,
    /// The one that the slots and `limits` serve. It follows `setup` through the queue.
    serving: Option<Arc<Setup>>,
    pub limits: Limits,
    pub queue: Queue<Tag>,
    pub totals: Totals,
    seats: Seats,
    /// Counts the changes of plan and back end. A slot serves within one.
    epoch: u64,
    batches_formed: u64,
    batches_in_flight: usize,
    tiles_in_flight: usize,

    pub delivering: bool,
    /// The threads that are passing on a notice.
    pub announcing: usize,
    pub halted: bool,
    pub closed: bool,
}

/// What [`State::end_batch`] needs to know of a batch's start.
pub(super) struct Ticket {
    epoch: u64,
    seat: Seat,
    tiles: usize,
}

impl<Tag> State<Tag> {
    pub fn new(backends: Backends) -> State<Tag> {
        State {
            backends,
            backends_serial: 0,
            setup: None,
            serving: None,
            limits: Limits::default(),
            queue: Queue::starting_at(0),
            totals: Totals::default(),
            seats: Seats::default(),
            epoch: 0,
            batches_formed: 0,
            batches_in_flight: 0,
            tiles_in_flight: 0,
            delivering: false,
            announcing: 0,
            halted: false,
            closed: false,
        }
    }

    /// Follows a change of the plan or of the active back end.
    pub fn start_epoch(&mut self) -> Retired {
        self.epoch += 1;
        if let Some(setup) = &self.serving {
            self.limits = Limits::new(setup, &*self.backends.active);
        }
        self.seats.retire_all()
    }

    /// The slots stay if they suit it.
    pub fn serve(&mut self, setup: Arc<Setup>) -> Retired {
        let suits = |last: Arc<Setup>| Arc::ptr_eq(&last.plan, &setup.plan);
        let has_same_limits = Limits::new(&setup, &*self.backends.active) == self.limits;
        if self.serving.replace(setup.clone()).is_some_and(suits) && has_same_limits {
            return Retired::new();
        }
        self.start_epoch()
    }

    /// Those of the pictures to come.
    pub fn latest_limits(&self) -> Limits {
        let pending = self.setup.as_ref().filter(|setup| !self.serves(setup));
        pending.map_or(self.limits, |setup| Limits::new(setup, &*self.backends.active))
    }

    fn serves(&self, setup: &Arc<Setup>) -> bool {
        self.serving.as_ref().is_some_and(|serving| Arc::ptr_eq(serving, setup))
    }

    /// Batches of two setups never run at once, which keeps them within the budget.
    pub fn can_encode(&self) -> bool {
        let slots = |setup| if self.serves(setup) { self.limits.slots } else { 1 };
        self.queue.next_setup().is_some_and(|setup| self.batches_in_flight < slots(setup))
    }

    /// Whether a batch would have the GPU to itself, so that only a thread's wake-up would delay it.
    pub fn gpu_is_idle(&self) -> bool {
        self.batches_in_flight == 0 && !self.backends.active.is_host()
    }

    pub fn can_deliver(&self) -> bool {
        !self.delivering && self.queue.has_finished()
    }

    pub fn is_at_rest(&self) -> bool {
        self.queue.is_empty() && !self.delivering && self.announcing == 0
    }

    pub fn begin_batch(&mut self) -> Option<(Job, Ticket)> {
        let setup = self.queue.next_setup().filter(|_| self.can_encode())?.clone();
        let plan = setup.plan.clone();
        let retired = if self.serves(&setup) { Retired::new() } else { self.serve(setup) };
        let (pieces, backend, formed) =
            (self.queue.take_batch(&self.limits), self.backends.active.clone(), Instant::now());
        let mut seat = self.seats.take(formed);
        let slot = seat.slot.take();
        let placement = Placement {
            backend: backend.name(),
            slot: seat.number,
            index: self.batches_formed,
            pictures: pieces.chunk_by(|a, b| a.of.number == b.of.number).count(),
            rows: pieces.iter().map(|piece| self.limits.rows_of(&piece.tiles)).sum(),
        };
        let ticket = Ticket { epoch: self.epoch, seat, tiles: pieces.iter().map(|piece| piece.tiles.len()).sum() };
        let (alone, can_fall_back) = (self.batches_in_flight == 0, self.backends.can_fall_back());
        self.batches_formed += 1;
        self.batches_in_flight += 1;
        self.tiles_in_flight += ticket.tiles;
        self.totals.most_inflight_tiles = self.totals.most_inflight_tiles.max(self.tiles_in_flight);
        self.totals.busy.start(formed);
        let started = Ok(());
        Some((Job { backend, plan, pieces, slot, retired, placement, alone, can_fall_back, formed, started }, ticket))
    }

    pub fn end_batch(&mut self, job: &mut Job, ticket: Ticket, ending: Ending) -> (Option<Notice>, Retired) {
        let (now, is_current) = (Instant::now(), ticket.epoch == self.epoch);
        self.batches_in_flight -= 1;
        self.tiles_in_flight -= ticket.tiles;
        if self.batches_in_flight == 0 {
            self.totals.busy.stop(now);
        }
        let mut seat = ticket.seat;
        seat.slot = job.slot.take_if(|_| is_current);
        self.seats.give_back(seat, ticket.tiles, now);
        let mut retired = self.seats.retire_unneeded(now);
        retired.extend(job.slot.take());

        match ending {
            Ending::Encoded(measured) => {
                self.totals.add(&measured, job.formed..now);
                (is_current.then(|| self.backends.succeeded()).flatten(), retired)
            }
            Ending::Interrupted(error) => {
                self.queue.put_back(&mut job.pieces);
                if !is_current {
                    return (None, retired);
                }
                self.totals.gpu_faults += 1;
                let notice = self.backends.fall_back(&error);
                retired.extend(self.start_epoch());
                (notice, retired)
            }
            Ending::Failed(error) => {
                self.totals.gpu_faults += u64::from(matches!(error, EncodeError::Device { .. }));
                (None, retired)
            }
        }
    }

    /// Takes the result of a retry, unless the back ends have been replaced since it began.
    pub fn end_retry(&mut self, serial: u64, gpu: Result<Arc<dyn Backend>, EncodeError>) -> Retired {
        if serial != self.backends_serial {
            return Retired::new();
        }
        self.backends.opened(gpu);
        if self.backends.can_fall_back() { self.start_epoch() } else { Retired::new() }
    }
}
