//! Which back end works: leaving a GPU that has failed, and going back to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backend::Backend;
use super::task::Task;
use crate::error::{Error, catch_panic};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(64);
/// A fault this long after the last starts at the first pause again.
const BACKOFF_RESET: Duration = Duration::from_secs(300);

pub type OpenGpu<T> = Arc<dyn Fn() -> Result<Arc<dyn Backend<T>>, Error> + Send + Sync>;

/// A change that an operator must hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    FellBack {
        cause: String,
        will_retry: bool,
    },
    Returned,
    /// Delivering a picture panicked. The engine halts.
    Panicked(Error),
}

pub struct Backends<T: Task> {
    pub(super) active: Arc<dyn Backend<T>>,
    /// The way to the GPU, and the CPU that stands in for it.
    failover: Option<(OpenGpu<T>, Arc<dyn Backend<T>>)>,
    /// Set from a fault until the GPU has finished a batch again.
    fault: Option<String>,
    last_fault_at: Option<Instant>,
    pause: Duration,
    will_retry: bool,
}

impl<T: Task> Backends<T> {
    pub fn only(active: Arc<dyn Backend<T>>) -> Self {
        Backends { active, failover: None, fault: None, last_fault_at: None, pause: FIRST_PAUSE, will_retry: false }
    }

    /// The GPU whenever it works, and else the CPU.
    pub fn with_failover(open_gpu: OpenGpu<T>, cpu: Arc<dyn Backend<T>>) -> Self {
        let gpu = catch_panic(&*open_gpu);
        let mut backends = Backends { failover: Some((open_gpu, cpu.clone())), ..Backends::only(cpu) };
        match gpu {
            Ok(gpu) => backends.active = gpu,
            Err(error) => drop(backends.note_fault(&error)),
        }
        backends
    }

    /// Why the CPU works, if the GPU was wanted.
    pub fn fallback_reason(&self) -> Option<&str> {
        self.fault.as_deref().filter(|_| self.active.is_host())
    }

    pub fn will_retry(&self) -> bool {
        self.will_retry
    }

    /// The CPU, if a GPU is active and may fall back to it.
    pub(super) fn stand_in(&self) -> Option<&Arc<dyn Backend<T>>> {
        self.failover.as_ref().map(|(_, cpu)| cpu).filter(|_| !self.active.is_host())
    }

    /// Starts the pause after a failure in [`Backends::with_failover`], which has no clock.
    pub(super) fn started_at(self, now: Instant) -> Self {
        Backends { last_fault_at: self.fault.is_some().then_some(now), ..self }
    }

    /// Takes the CPU. A GPU that fails again before it has finished a batch gives no second notice.
    pub(super) fn fall_back(&mut self, error: &Error, now: Instant) -> Option<Notice> {
        self.active = self.failover.as_ref()?.1.clone();
        let is_new = self.last_fault_at.replace(now).is_none_or(|last| now - last > BACKOFF_RESET);
        self.pause = if is_new { FIRST_PAUSE } else { LONGEST_PAUSE.min(2 * self.pause) };
        self.note_fault(error)
    }

    fn note_fault(&mut self, error: &Error) -> Option<Notice> {
        self.will_retry = matches!(error, Error::Device { recoverable: true, .. });
        let was_working = self.fault.replace(error.to_string()).is_none();
        was_working.then(|| Notice::FellBack { cause: error.to_string(), will_retry: self.will_retry })
    }

    /// Notes that the active back end has finished a batch.
    pub(super) fn succeeded(&mut self) -> Option<Notice> {
        self.fault.take_if(|_| !self.active.is_host()).map(|_| Notice::Returned)
    }

    /// Once the pause is over, gives one caller the function that opens the GPU. That is slow, so the others go on.
    pub(super) fn begin_retry(&mut self, now: Instant) -> Option<OpenGpu<T>> {
        if !self.will_retry || now < self.last_fault_at? + self.pause {
            return None;
        }
        self.will_retry = false;
        self.failover.as_ref().map(|(open_gpu, _)| open_gpu.clone())
    }

    /// Takes the result of a retry, unless that was begun by other back ends. Says whether the GPU is active again.
    pub(super) fn end_retry(
        &mut self,
        tried: &OpenGpu<T>,
        gpu: &Result<Arc<dyn Backend<T>>, Error>,
        now: Instant,
    ) -> bool {
        if !self.failover.as_ref().is_some_and(|(own, _)| Arc::ptr_eq(own, tried)) {
            return false;
        }
        match gpu {
            Ok(gpu) => self.active = gpu.clone(),
            Err(error) => drop(self.fall_back(error, now)),
        }
        gpu.is_ok()
    }
}
