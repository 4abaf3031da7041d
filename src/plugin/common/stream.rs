//! What an element has from PAUSED up: its engine, its back ends and its statistics.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use gst::ClockTime;
use gst::prelude::*;

use super::backend::Device;
use super::base_class::BaseClass;
use super::codec::Codec;
use super::cuda_memory::CudaContext;
use super::failure::Failure;
use super::output::Output;
use super::reporter::{Occasion, Reporter, UnreadMessages};
use super::reports::stats_report;
use super::settings::Settings;
use crate::clock::Clock;
use crate::engine::{Backends, Engine, Limits, Notice, Output as _, Scheduling, Setup, Task};
use crate::error::SettingError;
use crate::metrics::StatsReport;
use crate::metrics::meter::{Meter, Reading};

/// The frame duration that latency goes by where the caps have no rate, as in other codec elements.
const ASSUMED_DURATION: ClockTime = ClockTime::from_mseconds(40);

type Plan<C> = Arc<<<C as Codec>::Task as Task>::Plan>;

pub struct Stream<C: Codec> {
    /// The settings at the start. Those that can change while playing come with each frame.
    pub settings: Settings<C::Settings>,
    pub(super) engine: Engine<C::Task, Output<C>>,
    /// By the caps. It holds from the next plan.
    pub pixels_are_on_device: AtomicBool,
    /// `None` until the back ends are chosen.
    device: Mutex<Option<Device>>,
    /// The arguments of the last [`Stream::configure`] on these back ends.
    configured: Mutex<Option<(Plan<C>, bool)>>,
}

impl<C: Codec> Stream<C> {
    pub(super) fn start(
        element: &C::Element,
        settings: Settings<C::Settings>,
        unread: UnreadMessages,
    ) -> Result<Arc<Self>, Failure> {
        let this = Arc::new(OnceLock::<Weak<Self>>::new());
        let reporter = Reporter::start(element.upcast_ref(), unread, settings.stats_interval_ms, {
            let this = this.clone();
            move |occasion, post| {
                if let Some(stream) = this.get().and_then(Weak::upgrade) {
                    stream.on_timer(occasion, post);
                }
            }
        })?;
        let (placeholder, output) = (Backends::only(C::cpu_backend(1)), Output::new(element, reporter));
        let engine = C::log().scope(|| Engine::new(placeholder, output, Clock::global().clone()))?;
        let stream = Arc::new(Stream {
            settings,
            engine,
            pixels_are_on_device: false.into(),
            device: Mutex::default(),
            configured: Mutex::default(),
        });
        this.get_or_init(|| Arc::downgrade(&stream));
        // Opening a GPU is slow, so it is done here and not on the streaming thread. Borrowing a context later is quick.
        if !stream.settings.backend.expects_context(element) {
            stream.choose_backends(element)?;
        }
        Ok(stream)
    }

    pub fn output(&self) -> &Output<C> {
        self.engine.output()
    }

    pub fn device(&self) -> Device {
        self.device.lock().unwrap().clone().unwrap_or_default()
    }

    /// Moves to the pipeline's CUDA context, unless the stream already works in a shared one.
    pub fn choose_backends(&self, element: &C::Element) -> Result<(), SettingError> {
        self.use_context(element, self.device().context.or_else(|| self.settings.backend.pipeline_context(element)))
    }

    /// Moves to a context in which GStreamer can allocate, which the GPU's primary one is not. `None` without a GPU.
    pub fn share_context(&self, element: &C::Element) -> Result<Option<CudaContext>, SettingError> {
        let backend = &self.settings.backend;
        let known = self.device().context.or_else(|| backend.pipeline_context(element));
        let Some(context) = known.or_else(|| backend.new_context(element)) else { return Ok(None) };
        self.use_context(element, Some(context.clone())).map(|()| Some(context))
    }

    /// Moves to the context of a buffer in CUDA memory, which can be used in place only there.
    pub fn follow_buffer(&self, element: &C::Element, buffer: &gst::BufferRef) -> Result<(), SettingError> {
        let context = CudaContext::of(buffer).filter(|context| self.settings.backend.allows(context));
        context.map_or(Ok(()), |context| self.use_context(element, Some(context)))
    }

    fn use_context(&self, element: &C::Element, context: Option<CudaContext>) -> Result<(), SettingError> {
        if self.device.lock().unwrap().as_ref().is_some_and(|device| device.context == context) {
            return Ok(());
        }
        let device = Device { context, ..Device::default() };
        let backends = C::log().scope(|| self.settings.backend.open::<C>(device.clone()))?;
        match (backends.fallback_reason(), backends.will_retry()) {
            (Some(cause), will_retry) if will_retry || self.settings.backend.device().is_some() => {
                self.output().notify(Notice::FellBack { cause: cause.into(), will_retry });
            }
            (Some(cause), _) => {
                gst::element_info!(element, gst::ResourceError::NotFound, ("{} on the CPU: {cause}", C::ACTIVITY))
            }
            (None, _) => {}
        }
        let old_backends = self.engine.replace_backends(backends);
        *self.configured.lock().unwrap() = None;
        let old_device = self.device.lock().unwrap().replace(device);
        if let Some(old_device) = old_device {
            // Freeing waits for the GPU, which the streaming thread must not do.
            element.upcast_ref::<gst::Element>().call_async(move |_| drop((old_backends, old_device)));
        }
        Ok(())
    }

    /// Sets the plan for the pictures submitted from now on. Gives the new limits if anything has changed.
    pub fn configure(&self, plan: &Plan<C>, whole_pictures: bool) -> Result<Option<Limits>, SettingError> {
        let mut configured = self.configured.lock().unwrap();
        if configured.as_ref().is_some_and(|last| Arc::ptr_eq(&last.0, plan) && last.1 == whole_pictures) {
            return Ok(None);
        }
        let scheduling = Scheduling {
            is_live: self.is_live(),
            pixels_are_on_device: self.pixels_are_on_device.load(Relaxed),
            ..self.settings.scheduling
        };
        let setup = Setup { plan: plan.clone(), scheduling, whole_pictures };
        let limits = self.engine.configure(setup)?;
        *configured = Some((plan.clone(), whole_pictures));
        Ok(Some(limits))
    }

    fn is_live(&self) -> bool {
        let mut query = gst::query::Latency::new();
        let sink = self.output().element.upgrade().and_then(|element| element.static_pad("sink"));
        sink.is_some_and(|sink| sink.peer_query(&mut query)) && query.result().0
    }

    /// Declares the `latency` property or one frame, and the queue as the most. `frame` is a frame's duration by the caps.
    pub fn report_latency(&self, element: &C::Element, frame: Option<ClockTime>, pictures_per_frame: u64) {
        let frame = frame.unwrap_or(ASSUMED_DURATION);
        let queued_frames = self.engine.status().limits.queue_capacity() as u64 / pictures_per_frame;
        let least = u64::try_from(self.settings.latency_ms).map_or(frame, ClockTime::from_mseconds);
        self.output().meter().set_latency(least.into(), frame.into());
        element.declare_latency(least, least.max(frame.saturating_mul(queued_frames)));
    }

    pub fn stats(&self) -> gst::Structure {
        let report = self.measure(&mut self.output().meter(), |meter, now| meter.report(now));
        self.output().codec.stats_structure(report)
    }

    /// Marks the stream as ended, and posts its statistics if `post` is set.
    pub(super) fn end(&self, post: bool) {
        let mut meter = self.output().meter();
        meter.has_ended = true;
        self.publish(&mut meter, post, |meter, now| meter.report(now));
    }

    fn on_timer(&self, occasion: Occasion, post: bool) {
        let mut meter = self.output().meter();
        if occasion == Occasion::EndOfInterval {
            self.publish(&mut meter, post, Meter::end_interval);
        } else if meter.state(Instant::now(), self.engine.status().totals.busy.is_running()) != meter.posted_state {
            self.publish(&mut meter, post, |meter, now| meter.report(now));
        }
    }

    /// The meter's lock keeps the messages in the order of their readings.
    fn publish(&self, meter: &mut Meter, post: bool, read: impl FnOnce(&mut Meter, Reading) -> StatsReport) {
        let report = self.measure(meter, read);
        meter.posted_state = report.state;
        if post {
            let structure = self.output().codec.stats_structure(report);
            self.output().reporter.post(move || structure);
        }
    }

    /// The status is taken under the meter's lock, so that no reading is older than the one before it.
    fn measure(&self, meter: &mut Meter, read: impl FnOnce(&mut Meter, Reading) -> StatsReport) -> StatsReport {
        let report = stats_report(self.engine.status(), |now| read(meter, now));
        StatsReport { messages_dropped: self.output().reporter.dropped(), ..report }
    }
}
