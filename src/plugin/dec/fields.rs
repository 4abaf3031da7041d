//! Pairs fields that were coded apart, so that they are decoded into one woven frame.

use gst::ClockTime;
use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoDecoder};

use super::coded::CodedFrame;
use crate::plugin::common::codestream_caps::is_one_field;
use crate::plugin::common::raw_caps::frame_duration;

const TOP: usize = 0;
const BOTTOM: usize = 1;

#[derive(Default)]
pub struct FieldPairs {
    /// A first field, until its second comes.
    held: Option<CodedFrame>,
    /// The line of the first field seen, which gives the order where the caps do not.
    first_seen: Option<usize>,
}

impl FieldPairs {
    /// Gives the frames that are complete with this buffer, in order.
    pub fn add(
        &mut self,
        element: &VideoDecoder,
        labels: &gst::StructureRef,
        mut coded: CodedFrame,
    ) -> Vec<CodedFrame> {
        let order = match labels.get::<&str>("field-order") {
            Ok("top-field-first") => Some(TOP),
            Ok("bottom-field-first") => Some(BOTTOM),
            _ => None,
        };
        if coded.has_fields() {
            return self.take_unpaired().into_iter().chain([woven(coded, order.unwrap_or(TOP))]).collect();
        }
        if !is_one_field(labels, coded.parameters.size(0).height) {
            return self.take_unpaired().into_iter().chain([coded]).collect();
        }
        let flagged = match coded.flags & VideoBufferFlags::TOP_FIELD {
            VideoBufferFlags::TOP_FIELD => Some(TOP),
            VideoBufferFlags::BOTTOM_FIELD => Some(BOTTOM),
            _ => None,
        };
        let first_line = order.unwrap_or(*self.first_seen.get_or_insert(flagged.unwrap_or(TOP)));
        let is_first = flagged.map_or(self.held.is_none(), |line| line == first_line);
        let period = labels.get("framerate").ok().and_then(frame_duration);
        coded.pictures[0].field = Some(if is_first { first_line } else { 1 - first_line });

        if let Some(mut first) = self.held.take_if(|first| !is_first && belong_together(first, &coded, period)) {
            element.frame(first.number as i32).into_iter().for_each(|frame| element.release_frame(frame));
            first.pictures.append(&mut coded.pictures);
            let (duration, is_damaged) =
                (first.duration.opt_saturating_add(coded.duration), first.is_damaged || coded.is_damaged);
            return vec![woven(CodedFrame { number: coded.number, duration, is_damaged, ..first }, first_line)];
        }
        let mut frames = Vec::from_iter(self.take_unpaired());
        if is_first {
            self.held = Some(coded);
        } else {
            coded.pts =
                coded.pts.map(|pts| pts.saturating_sub(coded.duration.or(period.opt_div(2)).unwrap_or_default()));
            frames.push(doubled(coded, first_line));
        }
        frames
    }

    /// The frame of a first field whose second will not come.
    pub fn take_unpaired(&mut self) -> Option<CodedFrame> {
        let field = self.held.take()?;
        let first_line = field.pictures[0].field.unwrap_or(TOP);
        Some(doubled(field, first_line))
    }
}

/// After a loss, the next second field can be another frame's.
fn belong_together(first: &CodedFrame, second: &CodedFrame, period: Option<ClockTime>) -> bool {
    let period = period.or(first.duration.opt_saturating_mul(2));
    first.parameters == second.parameters && second.pts.opt_saturating_sub(first.pts).opt_gt(period) != Some(true)
}

/// A field stands in for its lost partner.
fn doubled(mut field: CodedFrame, first_line: usize) -> CodedFrame {
    field.pictures.push(field.pictures[0].clone());
    woven(CodedFrame { is_damaged: true, duration: field.duration.opt_saturating_mul(2), ..field }, first_line)
}

fn woven(mut frame: CodedFrame, first_line: usize) -> CodedFrame {
    frame.flags = VideoBufferFlags::INTERLACED;
    frame.flags.set(VideoBufferFlags::TFF, first_line == TOP);
    for (picture, line) in frame.pictures.iter_mut().zip([first_line, 1 - first_line]) {
        picture.field = Some(line);
        picture.info.duration = frame.duration.opt_div(2);
    }
    frame
}
