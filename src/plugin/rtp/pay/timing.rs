//! When a picture is shown, and when its packets leave.

use gst::ClockTime;
use gst::prelude::MulDiv;

use crate::plugin::rtp::caps::{CLOCK_RATE, InputCaps, picture_duration};
use crate::plugin::rtp::header::Scan;

/// Past this, a still picture would trickle out.
const MAX_SPREAD: ClockTime = ClockTime::from_mseconds(100);
/// A frame can seem later than it is: just after a seek, or behind a sink's `ts-offset`, where each delay adds to the next.
const MAX_DELAY: ClockTime = ClockTime::from_mseconds(200);

#[derive(Clone, Copy)]
pub struct PictureTiming {
    pub scan: Scan,
    pub pts: Option<ClockTime>,
    pub duration: Option<ClockTime>,
}

/// Gives each buffer its place in the scan, and a time where upstream has left that out.
#[derive(Default)]
pub struct Timeline {
    last: Option<PictureTiming>,
    /// The last time that upstream gave, and the count of pictures since.
    anchor: (ClockTime, u64),
    /// The running time of a picture, in RTP's ticks, from which later ones lie whole periods apart.
    grid_origin: Option<u64>,
}

impl Timeline {
    pub fn place(&mut self, buffer: &gst::BufferRef, source: &InputCaps) -> PictureTiming {
        let scan = self.scan(buffer, source);
        let repeats_first_field = scan.is_second_field() && self.last.is_some_and(|last| last.pts == buffer.pts());
        if let Some(pts) = buffer.pts().filter(|_| !repeats_first_field) {
            self.anchor = (pts, 0);
        }
        let (period, (origin, pictures)) = (picture_duration(source.framerate, scan), self.anchor);
        self.anchor.1 += 1;
        let elapsed = period.or(buffer.duration()).map(|period| period.saturating_mul(pictures));
        let pts = elapsed.map(|elapsed| origin.saturating_add(elapsed)).or(buffer.pts());
        let since_last = || pts?.checked_sub(self.last?.pts?);
        let duration = [buffer.duration(), period].into_iter().flatten().min().or_else(since_last);
        *self.last.insert(PictureTiming { scan, pts, duration })
    }

    /// Moves the picture onto the frame rate's grid, so that timestamps step evenly though upstream's are rounded or jitter.
    ///
    /// One that is over a quarter of a period off starts a new grid. The time is rounded up, as the base class rounds down.
    pub fn align(
        &mut self,
        picture: &mut PictureTiming,
        source: &InputCaps,
        segment: &gst::FormattedSegment<ClockTime>,
    ) {
        let Some(time) = segment.to_running_time(picture.pts) else { return };
        let second = ClockTime::SECOND.nseconds();
        let ticks = time.nseconds().mul_div_round(CLOCK_RATE.into(), second).unwrap_or(0);
        let on_grid = self.grid_origin.zip(source.framerate).and_then(|(origin, rate)| {
            let (pictures, span) = (
                rate.numer() as u64 * u64::from(picture.scan.pictures_per_frame()),
                rate.denom() as u64 * u64::from(CLOCK_RATE),
            );
            let nearest =
                origin + ticks.checked_sub(origin)?.mul_div_round(pictures, span)?.mul_div_floor(span, pictures)?;
            (nearest.abs_diff(ticks) <= span / pictures / 4).then_some(nearest)
        });
        let ticks = on_grid.unwrap_or_else(|| *self.grid_origin.insert(ticks));
        let aligned = ticks
            .mul_div_ceil(second, CLOCK_RATE.into())
            .and_then(|ns| segment.position_from_running_time(ClockTime::from_nseconds(ns)));
        picture.pts = aligned.or(picture.pts);
    }

    fn scan(&self, buffer: &gst::BufferRef, source: &InputCaps) -> Scan {
        use gst_video::VideoBufferFlags as Flags;
        if !source.has_fields {
            return Scan::Progressive;
        }
        let flags = gst_video::prelude::VideoBufferExt::video_flags(buffer);
        let flagged_top = flags.contains(Flags::ONEFIELD).then(|| flags.contains(Flags::TFF));
        let last = self.last.map(|last| last.scan).filter(|&scan| scan != Scan::Progressive);
        let top = flagged_top.or(last.map(|last| !last.is_top())).or(source.top_first).unwrap_or(true);
        let top_first = source.top_first.or(last.map(|last| !last.has_bottom_field_first())).unwrap_or(top);
        Scan::field(top, top_first)
    }
}

/// Spreads a picture's bursts of packets over a part of its duration.
///
/// The times go out as DTS. A sink that follows the clock waits for them, and any other is not slowed.
pub struct Pacer<'a> {
    segment: &'a gst::FormattedSegment<ClockTime>,
    /// In running time.
    start: ClockTime,
    spread: ClockTime,
}

impl<'a> Pacer<'a> {
    /// `due_now` is in running time.
    pub fn new(
        segment: &'a gst::FormattedSegment<ClockTime>,
        picture: PictureTiming,
        share: f64,
        due_now: Option<ClockTime>,
    ) -> Option<Pacer<'a>> {
        let spread = ClockTime::from_nseconds((picture.duration?.min(MAX_SPREAD).nseconds() as f64 * share) as u64);
        // A late picture starts from now, or all its packets would be overdue and leave at once.
        let on_time = segment.to_running_time(picture.pts?)?;
        let start = due_now.unwrap_or_default().clamp(on_time, on_time.saturating_add(MAX_DELAY));
        (!spread.is_zero()).then_some(Pacer { segment, start, spread })
    }

    pub fn dts(&self, burst: usize, bursts: usize) -> Option<ClockTime> {
        let time = self.start.checked_add(self.spread * burst as u64 / bursts as u64)?;
        // A sink drops what lies at or past the end of the segment.
        self.segment.position_from_running_time(time).filter(|&dts| self.segment.stop().is_none_or(|stop| dts < stop))
    }
}
