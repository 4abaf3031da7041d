//! Holds what the payloaders really send against the session: it refuses a difference, or writes the SDP.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst::{PadProbeReturn, PadProbeType};

use super::elements::pad;
use super::sdp::{FRAME_RATE, Session, VIDEO_PARAMETERS, frame_rate};
use crate::output::cannot_write;

pub enum Description {
    /// The user's, which receivers go by.
    Given,
    Written {
        path: PathBuf,
        may_overwrite: bool,
    },
}

pub struct Sending {
    session: Session,
    description: Description,
    /// The streams whose format is not known yet.
    unknown: Vec<u32>,
}

impl Sending {
    pub fn watch(session: &Session, description: Description, payloaders: &[gst::Element]) {
        let unknown = session.streams().map(|(index, _)| index).collect();
        let sending = Arc::new(Mutex::new(Sending { session: session.clone(), description, unknown }));
        for (index, payloader) in (0..).zip(payloaders) {
            let sending = sending.clone();
            pad(payloader, "src").add_probe(PadProbeType::EVENT_DOWNSTREAM, move |pad, info| {
                let Some(gst::EventView::Caps(caps)) = info.event().map(|event| event.view()) else {
                    return PadProbeReturn::Ok;
                };
                let noted =
                    caps.caps().structure(0).map(|caps| sending.lock().expect("no probe panics").note(index, caps));
                if let (Some(Err(error)), Some(payloader)) = (noted, pad.parent_element()) {
                    pad.add_probe(PadProbeType::BUFFER | PadProbeType::BUFFER_LIST, |_, _| PadProbeReturn::Handled);
                    gst::element_error!(payloader, gst::StreamError::Format, ("{error:#}"));
                }
                PadProbeReturn::Ok
            });
        }
    }

    fn note(&mut self, index: u32, caps: &gst::StructureRef) -> Result<()> {
        match (index, &mut self.session.audio) {
            (1, Some(audio)) => audio.channels = caps.get::<i32>("channels").map_or(audio.channels, i32::cast_unsigned),
            // The parameters come with the first frame.
            _ if !caps.has_field("width") => return Ok(()),
            _ => self.note_video(caps)?,
        }
        self.unknown.retain(|&other| other != index);
        let (Description::Written { path, may_overwrite }, true) = (&mut self.description, self.unknown.is_empty())
        else {
            return Ok(());
        };
        let text = self.session.to_text();
        let is_free = std::fs::read(&path).map_or(true, |old| old.is_empty() || old == text.as_bytes());
        ensure!(
            is_free || *may_overwrite,
            "{} describes another session; add --overwrite to replace it",
            path.display()
        );
        // The file is ours from here on, and follows a change of format.
        *may_overwrite = true;
        std::fs::write(&path, text).with_context(|| cannot_write(path))
    }

    fn note_video(&mut self, caps: &gst::StructureRef) -> Result<()> {
        let parameters = &mut self.session.video.parameters;
        if let Description::Written { .. } = self.description {
            *parameters =
                VIDEO_PARAMETERS.iter().filter_map(|&name| Some((name.into(), caps.get(name).ok()?))).collect();
            return Ok(());
        }
        for (name, given) in VIDEO_PARAMETERS.iter().filter_map(|&name| Some((name, parameters.get(name)?))) {
            let sent = caps.get::<&str>(name).ok();
            let is_same = match name {
                // Decimals with two places must match the rates over 1001.
                FRAME_RATE => {
                    sent.and_then(frame_rate).zip(frame_rate(given)).is_some_and(|(a, b)| (a - b).abs() < 0.005)
                }
                _ => sent == Some(given),
            };
            let (name, sent) = (name.trim_start_matches("a-"), sent.unwrap_or("none that RFC 9828 can name"));
            ensure!(
                is_same,
                "The source differs from the SDP file: that has {name}={given}, and the source has {sent}"
            );
        }
        Ok(())
    }
}
