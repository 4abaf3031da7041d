//! Frames' times: their durations, a stretch of them, and a steady rate.

use anyhow::{Result, ensure};
use gst::Fraction;

use super::{Nanos, Packet, Packets, SECOND, until_error};

/// Containers round times, Matroska to 1 ms and phones to 1/600 s. Two times this near are the same.
pub const ROUNDING: Nanos = SECOND / 500;

/// How long `count` frames or samples last.
pub fn time_of(count: i64, rate: Fraction) -> Nanos {
    (i128::from(count) * i128::from(SECOND) * i128::from(rate.denom()) / i128::from(rate.numer())) as Nanos
}

/// The nearest count of frames or samples in `time`.
pub fn count_in(time: Nanos, rate: Fraction) -> i64 {
    let second = i128::from(SECOND) * i128::from(rate.denom());
    (i128::from(time) * i128::from(rate.numer()) + second / 2).div_euclid(second) as i64
}

pub fn seconds(time: Nanos) -> String {
    format!("{:.3} s", time as f64 / SECOND as f64)
}

/// A frame lasts until the next. The last one lasts for `last_duration` of its time.
pub fn with_durations(frames: Packets, last_duration: impl Fn(Nanos) -> Nanos + Send + 'static) -> Packets {
    let mut frames = frames.peekable();
    until_error(move || {
        let Some(frame) = frames.next().transpose()? else { return Ok(None) };
        let duration = match frames.peek() {
            Some(Ok(next)) => next.time - frame.time,
            _ => last_duration(frame.time),
        };
        ensure!(duration > 0, "its time does not go forward after {}", seconds(frame.time));
        Ok(Some(Packet { duration, ..frame }))
    })
}

/// The frames that begin at `start` or later, for `duration` from the first of them.
pub fn stretch(frames: Packets, start: Option<Nanos>, duration: Option<Nanos>) -> Packets {
    let is_before = |frame: &Packet, time: Nanos| frame.time + ROUNDING.min(frame.duration / 4) < time;
    let is_early = move |frame: &Result<Packet>| frame.iter().zip(start).any(|(frame, start)| is_before(frame, start));
    let mut first = None;
    let is_within = move |frame: &Result<Packet>| {
        frame
            .iter()
            .zip(duration)
            .all(|(frame, duration)| is_before(frame, *first.get_or_insert(frame.time) + duration))
    };
    Box::new(frames.skip_while(is_early).take_while(is_within))
}

/// Each frame once, at this rate.
pub fn renumbered(frames: Packets, rate: Fraction) -> Packets {
    let mut first = None;
    Box::new(frames.zip(0..).map(move |(frame, number)| {
        let frame = frame?;
        Ok(on_grid(*first.get_or_insert(frame.time), number, rate, frame))
    }))
}

/// Repeats and skips frames, so that each place at this rate shows the frame that covers its middle.
pub fn resampled(frames: Packets, rate: Fraction) -> Packets {
    let (mut first, mut next) = (None, 0);
    Box::new(frames.flat_map(move |frame| {
        let (frame, error) = match frame {
            Ok(frame) => (Some(frame), None),
            Err(error) => (None, Some(Err(error))),
        };
        let copies = frame.map(|frame| {
            let first = *first.get_or_insert(frame.time);
            let numbers = next..count_in(frame.time + frame.duration - first, rate).max(1);
            next = next.max(numbers.end);
            numbers.map(move |number| Ok(on_grid(first, number, rate, frame.clone())))
        });
        copies.into_iter().flatten().chain(error)
    }))
}

/// Fails at the first frame that is off the rate's grid, with `refusal` behind the cause.
pub fn steady(frames: Packets, rate: Fraction, refusal: String) -> Packets {
    let mut first = None;
    Box::new(frames.zip(0..).map(move |(frame, number)| {
        let frame = frame?;
        let (time, frame) = (frame.time, on_grid(*first.get_or_insert(frame.time), number, rate, frame));
        ensure!((time - frame.time).abs() <= ROUNDING, "its frame rate varies at frame {number}, {refusal}");
        Ok(frame)
    }))
}

fn on_grid(first: Nanos, number: i64, rate: Fraction, frame: Packet) -> Packet {
    let [time, end] = [number, number + 1].map(|number| first + time_of(number, rate));
    Packet { time, duration: end - time, ..frame }
}
