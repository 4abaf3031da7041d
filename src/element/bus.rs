//! Reports as bus messages, both ways, and the bound on messages that nobody reads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use gst::glib::{self, Quark};
use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;

use super::Htj2kEnc;
use crate::metrics::{Fields, FrameReport, Report, StatsReport, Value};

const MOST_UNREAD: usize = 4096;

pub struct Bus {
    /// Each message holds a clone until it is freed.
    unread: Arc<()>,
    dropped: AtomicU64,
}

/// A message's place within the bound.
pub struct Admission(Arc<()>);

impl Bus {
    pub fn new(unread: Arc<()>) -> Bus {
        Bus { unread, dropped: AtomicU64::new(0) }
    }

    /// Counts the message as dropped if too many are unread.
    pub fn admit(&self) -> Option<Admission> {
        // The element and this hold one reference each.
        let admitted = Arc::strong_count(&self.unread) - 2 < MOST_UNREAD;
        self.dropped.fetch_add(u64::from(!admitted), Relaxed);
        admitted.then(|| Admission(self.unread.clone()))
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }
}

impl Admission {
    #[allow(unsafe_code)]
    pub fn message(self, element: &Htj2kEnc, structure: gst::Structure) -> gst::Message {
        unsafe extern "C" fn freed(token: glib::ffi::gpointer, _: *mut gst::ffi::GstMiniObject) {
            // SAFETY: The token came from `Arc::into_raw`, and a message is freed once.
            drop(unsafe { Arc::from_raw(token.cast::<()>()) });
        }
        let message = gst::message::Element::builder(structure).src(element).build();
        let token = Arc::into_raw(self.0).cast_mut().cast();
        // SAFETY: A message is a mini object, and `freed` takes the token back.
        unsafe { gst::ffi::gst_mini_object_weak_ref(message.as_mut_ptr().cast(), Some(freed), token) };
        message
    }
}

macro_rules! on_the_bus {
    ($($report:ty),+) => {$(
        impl $report {
            /// `None` for any other message.
            pub fn from_message(message: &gst::MessageRef) -> Option<Self> {
                Self::from_structure(message.structure()?)
            }

            /// `None` for any other structure.
            pub fn from_structure(structure: &gst::StructureRef) -> Option<Self> {
                structure.has_name(Self::NAME).then(|| read(structure))?
            }

            pub fn to_structure(&self) -> gst::Structure {
                static NAMES: LazyLock<Vec<Quark>> = LazyLock::new(quarks::<$report>);
                write(Self::NAME, &NAMES, self)
            }
        }
    )+};
}

on_the_bus!(FrameReport, StatsReport);

impl Report {
    /// `None` for any message but `htj2k-frame` and `htj2k-stats`.
    pub fn from_message(message: &gst::MessageRef) -> Option<Report> {
        let frame = FrameReport::from_message(message).map(Report::Frame);
        frame.or_else(|| StatsReport::from_message(message).map(Report::Stats))
    }
}

fn quarks<R: Fields>() -> Vec<Quark> {
    R::NAMES.iter().map(|name| Quark::from_str(name.replace('_', "-"))).collect()
}

#[allow(deprecated, reason = "before GStreamer 1.26, any other way looks up each name under a global lock")]
fn write(name: &str, names: &[Quark], report: &impl Fields) -> gst::Structure {
    let mut structure = gst::Structure::new_empty(name);
    for (&name, value) in names.iter().zip(report.values()) {
        match value {
            Value::Count(count) => structure.set_by_quark(name, count),
            Value::Number(number) => structure.set_by_quark(name, number),
            Value::Flag(flag) => structure.set_by_quark(name, flag),
            Value::Text(text) => structure.set_by_quark(name, text),
            Value::Absent => {}
        }
    }
    structure
}

fn read<R: DeserializeOwned>(structure: &gst::StructureRef) -> Option<R> {
    let fields = structure.iter().filter_map(|(name, value)| {
        let value: serde_json::Value = match value.type_() {
            glib::Type::U64 => value.get::<u64>().ok().filter(|&count| count != u64::MAX).into(),
            glib::Type::F64 => value.get::<f64>().ok()?.into(),
            glib::Type::BOOL => value.get::<bool>().ok()?.into(),
            _ => value.get::<&str>().ok()?.into(),
        };
        Some((name.as_str(), value))
    });
    R::deserialize(MapDeserializer::<_, serde_json::Error>::new(fields)).ok()
}
