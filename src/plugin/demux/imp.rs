//! `htj2kmxfdemux`: its pads, its two scheduling modes, and seeking.

use std::sync::{LazyLock, Mutex};

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst::{ClockTime, FlowError, FlowSuccess, SeekFlags, glib};
use gst_video::gst_base::UniqueFlowCombiner;

use super::sources::{Pull, Push};
use super::streams::{AUDIO_PADS, Action, NewPad, Streams, VIDEO_PAD, clock_time};
use super::{caps, typefind};
use crate::container::mxf::read::{OpenError, Reader, Source, Unavailable};
use crate::container::{Ratio, ticks};
use crate::plugin::common::codestream_caps::{BARE, knows_fields};
use crate::plugin::common::factory::AUTHOR;

pub struct Htj2kMxfDemux {
    sink: gst::Pad,
    /// Held while upstream is read, but never while downstream is called.
    input: Mutex<Input>,
    output: Mutex<Output>,
}

#[derive(Default)]
struct Input {
    pull: Option<Pull>,
    push: Push,
    file: File,
}

#[derive(Default)]
struct File {
    reader: Option<Reader>,
    streams: Streams,
    /// The unit to go to before the next read.
    seek: Option<u64>,
}

#[derive(Default)]
struct Output {
    pads: Vec<gst::Pad>,
    flows: UniqueFlowCombiner,
    segment: gst::FormattedSegment<ClockTime>,
    /// That of the latest seek.
    seqnum: Option<gst::Seqnum>,
    timing: Option<Timing>,
}

#[derive(Clone, Copy)]
struct Timing {
    edit_rate: Ratio,
    /// A seek goes to a multiple of this.
    units_per_frame: u64,
    duration: Option<ClockTime>,
    is_seekable: bool,
}

impl Timing {
    /// The first unit of the frame that is shown at `time`.
    fn unit_at(self, time: ClockTime) -> u64 {
        let nearest = ticks(time.into(), self.edit_rate);
        let unit = nearest.saturating_sub((clock_time(nearest, self.edit_rate) > time).into());
        unit - unit % self.units_per_frame
    }
}

impl File {
    fn step(&mut self, source: &mut impl Source, output: &Mutex<Output>) -> Result<Vec<Action>, Unavailable> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            empty => {
                let mut reader = match Reader::open(source) {
                    Ok(reader) => reader,
                    Err(OpenError::Unavailable(unavailable)) => return Err(unavailable),
                    Err(error) => return Ok(vec![Action::Fail(error.to_string())]),
                };
                let is_seekable = source.size().is_some();
                let units = if is_seekable { Some(reader.count_units(source)?) } else { reader.description.duration };
                let (edit_rate, picture) = (reader.description.edit_rate, reader.description.picture.as_ref());
                let units_per_frame = picture.map_or(1, |picture| picture.scan.pictures_per_frame().into());
                let duration = units.map(|units| clock_time(units, edit_rate));
                output.lock().unwrap().timing = Some(Timing { edit_rate, units_per_frame, duration, is_seekable });
                empty.insert(reader)
            }
        };
        if let Some(unit) = self.seek {
            reader.seek(source, unit)?;
            self.seek = None;
        }
        let item = reader.next(source)?;
        Ok(self.streams.take(item, &reader.description))
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Htj2kMxfDemux {
    const NAME: &'static str = "GstHtj2kMxfDemux";
    type Type = super::Htj2kMxfDemux;
    type ParentType = gst::Element;

    fn with_class(class: &Self::Class) -> Htj2kMxfDemux {
        let failure = || Err(gst::loggable_error!(gst::CAT_RUST, "The element has panicked"));
        let sink = gst::Pad::builder_from_template(&class.pad_template("sink").expect("a sink template"))
            .activate_function(|pad, _| activate(pad))
            .activatemode_function(move |_, parent, mode, active| {
                Self::catch_panic_pad_function(parent, failure, |this| this.activate_mode(mode, active))
            })
            .chain_function(|_, parent, buffer| {
                Self::catch_panic_pad_function(parent, || Err(FlowError::Error), |this| this.chain(buffer))
            })
            .event_function(|_, parent, event| {
                Self::catch_panic_pad_function(parent, || false, |this| this.sink_event(event))
            })
            .build();
        Htj2kMxfDemux { sink, input: Mutex::default(), output: Mutex::default() }
    }
}

impl ObjectImpl for Htj2kMxfDemux {
    fn constructed(&self) {
        self.parent_constructed();
        self.obj().add_pad(&self.sink).expect("a first pad");
    }
}

impl GstObjectImpl for Htj2kMxfDemux {}

impl ElementImpl for Htj2kMxfDemux {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            let description =
                "Reads HTJ2K, PCM and captions from MXF and IMF track files, with colour, HDR and timecode";
            gst::subclass::ElementMetadata::new("HTJ2K MXF demuxer", "Codec/Demuxer", description, AUTHOR)
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 3]> = LazyLock::new(|| {
            let (source, sometimes) = (gst::PadDirection::Src, gst::PadPresence::Sometimes);
            [
                ("sink", gst::PadDirection::Sink, gst::PadPresence::Always, typefind::caps()),
                (VIDEO_PAD, source, sometimes, gst::Caps::new_empty_simple(BARE)),
                (AUDIO_PADS, source, sometimes, gst::Caps::new_empty_simple("audio/x-raw")),
            ]
            .map(|(name, direction, presence, caps)| {
                gst::PadTemplate::new(name, direction, presence, &caps).expect("a legal template")
            })
        });
        &*TEMPLATES
    }

    fn change_state(&self, change: gst::StateChange) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        let success = self.parent_change_state(change)?;
        if change == gst::StateChange::PausedToReady {
            *self.input.lock().unwrap() = Input::default();
            let output = std::mem::take(&mut *self.output.lock().unwrap());
            for pad in &output.pads {
                self.obj().remove_pad(pad).ok();
            }
        }
        Ok(success)
    }
}

fn activate(pad: &gst::Pad) -> Result<(), gst::LoggableError> {
    let mut query = gst::query::Scheduling::new();
    let can_pull = pad.peer_query(&mut query)
        && query.has_scheduling_mode_with_flags(gst::PadMode::Pull, gst::SchedulingFlags::SEEKABLE);
    Ok(pad.activate_mode(if can_pull { gst::PadMode::Pull } else { gst::PadMode::Push }, true)?)
}

impl Htj2kMxfDemux {
    fn activate_mode(&self, mode: gst::PadMode, active: bool) -> Result<(), gst::LoggableError> {
        match (mode, active) {
            (gst::PadMode::Pull, true) => Ok(self.start_task()?),
            (gst::PadMode::Pull, false) => Ok(self.sink.stop_task()?),
            _ => Ok(()),
        }
    }

    fn start_task(&self) -> Result<(), glib::BoolError> {
        let pad = self.sink.downgrade();
        self.sink.start_task(move || {
            let Some(pad) = pad.upgrade() else { return };
            let parent = pad.parent();
            if !(parent.is_some() && Self::catch_panic_pad_function(parent.as_ref(), || false, Self::pull_step)) {
                pad.pause_task().ok();
            }
        })
    }

    /// Returns whether to go on.
    fn pull_step(&self) -> bool {
        let actions = {
            let Input { pull, file, .. } = &mut *self.input.lock().unwrap();
            let source = pull.get_or_insert_with(|| Pull::new(&self.sink));
            file.step(source, &self.output).map_err(|Unavailable| source.failure)
        };
        match actions.and_then(|actions| self.run(actions)) {
            Ok(()) => return true,
            Err(FlowError::Flushing) => {}
            Err(FlowError::Eos) => self.end_segment(),
            Err(flow) => {
                gst::element_imp_error!(self, gst::StreamError::Failed, ["Streaming stopped: {flow}"]);
                self.send(gst::event::Eos::new());
            }
        }
        false
    }

    fn chain(&self, buffer: gst::Buffer) -> Result<FlowSuccess, FlowError> {
        self.input.lock().unwrap().push.append(buffer)?;
        self.push_steps().map(|()| FlowSuccess::Ok)
    }

    /// Goes on until more must be pushed.
    fn push_steps(&self) -> Result<(), FlowError> {
        loop {
            let actions = {
                let Input { push, file, .. } = &mut *self.input.lock().unwrap();
                let actions = if push.is_waiting() { Err(Unavailable) } else { file.step(push, &self.output) };
                push.discard_before(file.reader.as_ref().map_or(0, Reader::offset));
                actions
            };
            let Ok(actions) = actions else { return Ok(()) };
            self.run(actions)?;
        }
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        match event.view() {
            gst::EventView::StreamStart(_) | gst::EventView::Caps(_) | gst::EventView::Segment(_) => true,
            gst::EventView::Eos(_) => {
                self.input.lock().unwrap().push.has_ended = true;
                self.push_steps().ok();
                self.send(event)
            }
            gst::EventView::FlushStop(_) => {
                // Upstream has moved, and does not say where in time. Only the start of a file can follow.
                let mut input = self.input.lock().unwrap();
                (input.push, input.file.reader) = Default::default();
                input.file.streams.restart(None);
                drop(input);
                self.output.lock().unwrap().flows.reset();
                self.send(event)
            }
            _ => gst::Pad::event_default(&self.sink, Some(&*self.obj()), event),
        }
    }

    fn run(&self, actions: Vec<Action>) -> Result<(), FlowError> {
        for action in actions {
            match action {
                Action::AddPads(pads) => self.add_pads(pads),
                Action::Segment => {
                    let output = self.output.lock().unwrap();
                    let event = gst::event::Segment::builder(&output.segment).seqnum_if_some(output.seqnum).build();
                    drop(output);
                    self.send(event);
                }
                Action::NegotiateFields(picture) => {
                    let pad = self.output.lock().unwrap().pads[0].clone();
                    let caps = caps::picture(&picture, knows_fields(&pad.peer_query_caps(None), BARE));
                    pad.push_event(gst::event::Caps::new(&caps));
                }
                Action::Push(index, buffer) => self.push(index, buffer)?,
                Action::Warn(damage) => gst::element_imp_warning!(self, gst::StreamError::Demux, ("{damage}")),
                Action::Fail(text) => {
                    gst::element_imp_error!(self, gst::StreamError::Demux, ("{text}"));
                    return Err(FlowError::Flushing);
                }
                Action::End => return Err(FlowError::Eos),
            }
        }
        Ok(())
    }

    fn push(&self, index: usize, buffer: gst::Buffer) -> Result<(), FlowError> {
        let pad = {
            let Output { pads, segment, .. } = &mut *self.output.lock().unwrap();
            segment.set_position(buffer.pts().max(segment.position()));
            pads[index].clone()
        };
        let flow = pad.push(buffer);
        self.output.lock().unwrap().flows.update_pad_flow(&pad, flow).map(drop)
    }

    fn send(&self, event: gst::Event) -> bool {
        let pads = self.output.lock().unwrap().pads.clone();
        pads.iter().filter(|pad| pad.push_event(event.clone())).count() > 0
    }

    fn add_pads(&self, pads: Vec<NewPad>) {
        let (element, group) = (self.obj(), gst::GroupId::next());
        for NewPad { template, name, caps, language } in pads {
            let pad = gst::Pad::builder_from_template(&element.pad_template(template).expect("a source template"))
                .name(&name)
                .flags(gst::PadFlags::FIXED_CAPS)
                .event_function(|pad, parent, event| {
                    Self::catch_panic_pad_function(
                        parent,
                        || false,
                        |this| match event.view() {
                            gst::EventView::Seek(seek) => this.seek(seek).is_some(),
                            _ => gst::Pad::event_default(pad, parent, event),
                        },
                    )
                })
                .query_function(|pad, parent, query| {
                    Self::catch_panic_pad_function(
                        parent,
                        || false,
                        |this| this.answer(query).is_some() || gst::Pad::query_default(pad, parent, query),
                    )
                })
                .build();
            pad.set_active(true).ok();
            let id = pad.create_stream_id(&*element, Some(&name));
            pad.push_event(gst::event::StreamStart::builder(&id).group_id(group).build());
            pad.push_event(gst::event::Caps::new(&caps));
            if let Some(language) = language {
                let mut tags = gst::TagList::new();
                tags.make_mut().add::<gst::tags::LanguageCode>(&language.as_str(), gst::TagMergeMode::Replace);
                pad.store_sticky_event(&gst::event::Tag::new(tags)).ok();
            }
            let mut output = self.output.lock().unwrap();
            output.flows.add_pad(&pad);
            output.pads.push(pad.clone());
            drop(output);
            element.add_pad(&pad).ok();
        }
        element.no_more_pads();
    }

    /// `None` for a query that is not about time.
    fn answer(&self, query: &mut gst::QueryRef) -> Option<()> {
        let output = self.output.lock().unwrap();
        let (timing, time) = (output.timing?, gst::Format::Time);
        match query.view_mut() {
            gst::QueryViewMut::Duration(query) if query.format() == time => query.set(timing.duration?),
            gst::QueryViewMut::Position(query) if query.format() == time => query.set(output.segment.position()),
            gst::QueryViewMut::Seeking(query) if query.format() == time => {
                query.set(timing.is_seekable, ClockTime::ZERO, timing.duration);
            }
            _ => return None,
        }
        Some(())
    }

    fn end_segment(&self) {
        let output = self.output.lock().unwrap();
        let (segment, seqnum) = (output.segment.clone(), output.seqnum);
        drop(output);
        if segment.flags().contains(gst::SegmentFlags::SEGMENT) {
            let (element, end) = (self.obj(), segment.stop().or(segment.duration()));
            element
                .post_message(gst::message::SegmentDone::builder(end).src(&*element).seqnum_if_some(seqnum).build())
                .ok();
            self.send(gst::event::SegmentDone::builder(end).seqnum_if_some(seqnum).build());
        } else {
            self.send(gst::event::Eos::builder().seqnum_if_some(seqnum).build());
        }
    }

    /// `None` for a seek that is refused.
    fn seek(&self, event: &gst::event::Seek) -> Option<()> {
        let (rate, flags, start_type, start, stop_type, stop) = event.get();
        let (start, stop): (Option<ClockTime>, Option<ClockTime>) = (start.try_into().ok()?, stop.try_into().ok()?);
        let seqnum = event.seqnum();
        let apply = |output: &Output, timing: Timing| {
            let mut segment = output.segment.clone();
            segment.set_duration(timing.duration);
            segment.do_seek(rate, flags, start_type, start, stop_type, stop).map(|_| segment)
        };
        let timing = {
            let mut output = self.output.lock().unwrap();
            let timing = output.timing.filter(|timing| timing.is_seekable && rate > 0.0)?;
            apply(&output, timing).filter(|_| !flags.contains(SeekFlags::INSTANT_RATE_CHANGE))?;
            // Each sink sends the same seek.
            if output.seqnum.replace(seqnum) == Some(seqnum) {
                return Some(());
            }
            timing
        };

        let is_flushing = flags.contains(SeekFlags::FLUSH);
        if is_flushing {
            let flush = gst::event::FlushStart::builder().seqnum(seqnum).build();
            self.sink.push_event(flush.clone());
            self.send(flush);
        }
        self.sink.pause_task().ok()?;
        let _stream_lock = self.sink.stream_lock();
        if is_flushing {
            let flush = gst::event::FlushStop::builder(true).seqnum(seqnum).build();
            self.sink.push_event(flush.clone());
            self.send(flush);
        }

        let mut segment = apply(&self.output.lock().unwrap(), timing)?;
        let time = segment.position().unwrap_or_default();
        let mut unit = timing.unit_at(time);
        if flags.contains(SeekFlags::KEY_UNIT) {
            let is_between = clock_time(unit, timing.edit_rate) < time;
            let goes_after = is_between && flags & SeekFlags::SNAP_NEAREST == SeekFlags::SNAP_AFTER;
            unit = unit.saturating_add(if goes_after { timing.units_per_frame } else { 0 });
            let frame_start = clock_time(unit, timing.edit_rate).min(segment.stop().unwrap_or(ClockTime::MAX));
            segment.set_start(frame_start);
            segment.set_time(frame_start);
            segment.set_position(frame_start);
        }
        if flags.contains(SeekFlags::SEGMENT) {
            let element = self.obj();
            element
                .post_message(
                    gst::message::SegmentStart::builder(segment.position()).src(&*element).seqnum(seqnum).build(),
                )
                .ok();
        }
        {
            let file = &mut self.input.lock().unwrap().file;
            file.seek = Some(unit);
            file.streams.restart(segment.stop());
            let mut output = self.output.lock().unwrap();
            output.segment = segment;
            output.flows.reset();
        }
        self.start_task().ok()
    }
}
