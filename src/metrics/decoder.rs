//! The `htj2k-dec-frame` and `htj2k-dec-stats` messages.
//!
//! They have the encoder's fields where those mean the same, the decoder's names for the stages, and a few of their own.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::fields;
use super::frame::FrameReport;
use super::stage::Stage;
use super::stats::StatsReport;

const ENCODER_ONLY: &[&str] = &[
    "input-bytes",
    "target-bytes",
    "base-step",
    "rate-control-us",
    "capped",
    "estimated-psnr",
    "estimated-luma-psnr",
    "mean-level",
    "peak-level",
    "picture-change",
    "capped-frames",
    "mean-psnr",
    "min-psnr",
];

/// Defines a decoder's report as the encoder's and some more counts. Its JSON is derived from its bus structure.
macro_rules! decoder_report {
    ($(#[$doc:meta])* pub struct $name:ident = $message:literal: $common:ty { $($(#[$meaning:meta])* pub $field:ident,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(into = "Map<String, Value>", try_from = "Map<String, Value>")]
        #[non_exhaustive]
        pub struct $name {
            /// The fields that the encoder has too. Each [`Stage`] stands for its inverse.
            pub common: $common,
            $($(#[$meaning])* pub $field: u64,)+
        }

        impl $name {
            /// The name of the message's structure.
            pub const NAME: &str = $message;

            /// `None` for any other message.
            pub fn from_message(message: &gst::MessageRef) -> Option<Self> {
                Self::from_structure(message.structure()?)
            }

            /// `None` for any other structure.
            pub fn from_structure(structure: &gst::StructureRef) -> Option<Self> {
                structure.has_name(Self::NAME).then(|| fields::read(structure))?
            }

            pub fn to_structure(&self) -> gst::Structure {
                let mut structure = for_decoder(self.common.to_structure(), Self::NAME);
                $(structure.set(stringify!($field).replace('_', "-"), self.$field);)+
                structure
            }
        }

        impl From<$common> for $name {
            fn from(common: $common) -> Self {
                Self { common, ..Self::default() }
            }
        }

        impl From<$name> for Map<String, Value> {
            fn from(report: $name) -> Self {
                fields::read(&report.to_structure()).unwrap_or_default()
            }
        }

        impl TryFrom<Map<String, Value>> for $name {
            type Error = serde_json::Error;

            fn try_from(mut map: Map<String, Value>) -> Result<Self, Self::Error> {
                $(let $field = map.remove(&stringify!($field).replace('_', "-")).map_or(Ok(0), u64::deserialize)?;)+
                for (encoders, decoders) in renamed_fields() {
                    map.remove(&decoders).map(|time| map.insert(encoders, time));
                }
                Ok(Self { common: <$common>::deserialize(map)?, $($field),+ })
            }
        }
    };
}

decoder_report! {
    /// What decoding one codestream cost: that of a frame, or of a field where fields are coded apart.
    pub struct DecFrameReport = "htj2k-dec-frame": FrameReport {
        /// The picture's share of the output buffer.
        pub output_bytes,
        /// The finest levels that were left out.
        pub reduce,
        /// The code-blocks and tiles that were damaged.
        pub faults,
    }
}

decoder_report! {
    /// The state of a decoder's stream.
    pub struct DecStatsReport = "htj2k-dec-stats": StatsReport {
        /// Codestreams that came out flagged as corrupted, or were dropped since their headers cannot be read.
        pub frames_damaged,
        /// Codestreams that were not decoded, since they would have come too late.
        pub frames_skipped,
    }
}

impl std::borrow::Borrow<FrameReport> for DecFrameReport {
    fn borrow(&self) -> &FrameReport {
        &self.common
    }
}

impl std::borrow::BorrowMut<FrameReport> for DecFrameReport {
    fn borrow_mut(&mut self) -> &mut FrameReport {
        &mut self.common
    }
}

/// The encoder's and the decoder's name of each stage's field, where they differ.
fn renamed_fields() -> impl Iterator<Item = (String, String)> {
    let renamed = Stage::ALL.into_iter().filter(|stage| stage.name() != stage.inverse_name());
    renamed.map(|stage| (format!("{}-us", stage.name()), format!("{}-us", stage.inverse_name())))
}

fn for_decoder(mut structure: gst::Structure, name: &str) -> gst::Structure {
    structure.set_name(name);
    structure.remove_fields(ENCODER_ONLY.iter().copied());
    for (encoders, decoders) in renamed_fields() {
        if let Ok(time) = structure.get::<f64>(&encoders) {
            structure.remove_field(encoders);
            structure.set(decoders, time);
        }
    }
    structure
}
