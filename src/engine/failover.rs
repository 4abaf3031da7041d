//! Which back end encodes: leaving a GPU that has failed, and going back to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Backend, EncodeError, guarded};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(64);
/// A fault this long after the last is a new one, and starts at the first pause again.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(300);

pub type OpenGpu = Arc<dyn Fn() -> Result<Arc<dyn Backend>, EncodeError> + Send + Sync>;

/// A change that an operator must hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    FellBack {
        cause: String,
        will_retry: bool,
    },
    Returned,
    /// Delivering a picture panicked. The engine halts.
    Panicked(EncodeError),
}

pub struct Backends {
    pub(super) active: Arc<dyn Backend>,
    failover: Option<Failover>,
}

struct Failover {
    open_gpu: OpenGpu,
    cpu: Arc<dyn Backend>,
    on_gpu: bool,
    /// From a fault until the GPU has encoded a batch again.
    reason: Option<String>,
    last_fault: Option<Instant>,
    pause: Duration,
    retry_at: Option<Instant>,
}

impl Backends {
    pub fn only(backend: Arc<dyn Backend>) -> Backends {
        Backends { active: backend, failover: None }
    }

    /// The GPU whenever it works, and else the CPU.
    pub fn with_failover(open_gpu: OpenGpu, cpu: Arc<dyn Backend>) -> Backends {
        let opened = guarded(&*open_gpu);
        let failover = Failover {
            open_gpu,
            cpu: cpu.clone(),
            on_gpu: false,
            reason: None,
            last_fault: None,
            pause: FIRST_PAUSE,
            retry_at: None,
        };
        let mut backends = Backends { active: cpu, failover: Some(failover) };
        backends.opened(opened);
        backends
    }

    /// Why the CPU encodes, if the GPU was wanted.
    pub fn fallback_reason(&self) -> Option<&str> {
        self.failover.as_ref().filter(|failover| !failover.on_gpu)?.reason.as_deref()
    }

    pub fn will_retry(&self) -> bool {
        self.failover.as_ref().is_some_and(|failover| failover.retry_at.is_some())
    }

    pub(super) fn can_fall_back(&self) -> bool {
        self.failover.as_ref().is_some_and(|failover| failover.on_gpu)
    }

    /// Takes the CPU. A GPU that fails again before it has encoded anything is no news.
    pub(super) fn fall_back(&mut self, error: &EncodeError) -> Option<Notice> {
        let (failover, now) = (self.failover.as_mut()?, Instant::now());
        let is_new = failover.last_fault.replace(now).is_none_or(|last| now - last > FORGOTTEN_AFTER);
        failover.pause = if is_new { FIRST_PAUSE } else { LONGEST_PAUSE.min(2 * failover.pause) };
        let will_retry = matches!(error, EncodeError::Device { recoverable: true, .. });
        failover.retry_at = will_retry.then(|| now + failover.pause);
        failover.on_gpu = false;
        self.active = failover.cpu.clone();
        let was_working = failover.reason.replace(error.to_string()).is_none();
        was_working.then(|| Notice::FellBack { cause: error.to_string(), will_retry })
    }

    /// Notes that the active back end has encoded a batch.
    pub(super) fn succeeded(&mut self) -> Option<Notice> {
        let failover = self.failover.as_mut().filter(|failover| failover.on_gpu)?;
        failover.reason.take().map(|_| Notice::Returned)
    }

    pub(super) fn retry_is_due(&self) -> bool {
        self.failover.as_ref().and_then(|failover| failover.retry_at).is_some_and(|at| at <= Instant::now())
    }

    /// The caller opens the GPU, which is slow, while others go on encoding, and reports to [`Backends::opened`].
    pub(super) fn begin_retry(&mut self) -> Option<OpenGpu> {
        let failover = self.failover.as_mut()?;
        failover.retry_at.take().map(|_| failover.open_gpu.clone())
    }

    pub(super) fn opened(&mut self, gpu: Result<Arc<dyn Backend>, EncodeError>) {
        match (gpu, &mut self.failover) {
            (Ok(gpu), Some(failover)) => (self.active, failover.on_gpu) = (gpu, true),
            (Err(error), _) => drop(self.fall_back(&error)),
            (Ok(_), None) => {}
        }
    }
}
