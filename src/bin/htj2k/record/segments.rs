//! Names a channel's segments, and starts a new one where a source's format changes.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use gst::prelude::*;
use gst::{ClockTime, glib};
use gst_video::VideoTimeCodeMeta;

pub struct Segments {
    /// The two latest: one that has failed, and one that was opened after it.
    latest: Arc<Mutex<[Option<PathBuf>; 2]>>,
}

impl Segments {
    pub fn new(splitmuxsink: &gst::Element, folder: &Path, channel: &str) -> Segments {
        let latest = Arc::<Mutex<[Option<PathBuf>; 2]>>::default();
        let (folder, channel, names) = (folder.to_owned(), channel.to_owned(), latest.clone());
        splitmuxsink.connect("format-location-full", false, move |values| {
            let (index, first) = (values[1].get().unwrap_or(0), values[2].get::<gst::Sample>().ok());
            let path = free_path(&folder, &channel, index, first.as_ref().and_then(|first| first.buffer()));
            let mut names = names.lock().unwrap();
            *names = [names[1].take(), Some(path.clone())];
            Some(path.to_value())
        });
        splitmuxsink.sink_pads().iter().for_each(split_at_new_caps);
        Segments { latest }
    }

    /// A full disk would otherwise gain empty files at each restart.
    pub fn remove_empty(self) {
        for path in self.latest.lock().unwrap().iter().flatten() {
            if fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0) {
                fs::remove_file(path).ok();
            }
        }
    }
}

fn free_path(folder: &Path, channel: &str, index: u32, first_frame: Option<&gst::BufferRef>) -> PathBuf {
    let timecode = first_frame.and_then(|frame| frame.meta::<VideoTimeCodeMeta>()).map(|meta| meta.tc().to_string());
    let timecode = timecode.map_or("unknown".into(), |timecode| timecode.replace(':', ".").replace(';', ","));
    let now = glib::DateTime::now_utc().and_then(|now| now.format("%Y%m%dT%H%M%SZ")).unwrap_or_default();
    // A name recurs if the clock is set back, or if the recorder starts twice within a second.
    let path = |repeats| folder.join(format!("{channel}_{now}_{index:06}_{timecode}{}.mxf", "+".repeat(repeats)));
    (0..usize::MAX).map(path).find(|path| !path.exists()).unwrap_or_default()
}

/// A file holds one format, and the muxer checks new caps only when a buffer follows them.
fn split_at_new_caps(pad: &gst::Pad) {
    let known = Mutex::new(None);
    pad.add_probe(gst::PadProbeType::BUFFER, move |pad, probe| {
        let caps = pad.current_caps();
        let has_changed =
            std::mem::replace(&mut *known.lock().unwrap(), caps.clone()).is_some_and(|old| Some(old) != caps);
        let time = || {
            let segment = pad.sticky_event::<gst::event::Segment>(0)?;
            segment.segment().downcast_ref::<ClockTime>()?.to_running_time(probe.buffer()?.pts()?)
        };
        if let Some((splitmuxsink, time)) = pad.parent_element().filter(|_| has_changed).zip(time()) {
            // Audio can begin part of a sample after its frame.
            splitmuxsink.emit_by_name::<()>("split-at-running-time", &[&time.saturating_sub(ClockTime::MSECOND)]);
        }
        gst::PadProbeReturn::Ok
    });
}
