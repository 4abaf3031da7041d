//! The encoder's own properties: quality and coding.

use gst::glib;

use super::quality::Quality;
use crate::codec::Format;
use crate::codec::encode::{self, Coding, Psnr};
use crate::codec::geometry::Size;
use crate::codec::plan::MAX_SIDE;
use crate::codec::syntax::MAX_LEVELS;
use crate::error::SettingError;
use crate::plugin::common::property::{Enumeration, PLAYING, Property, READY, field_property};
use crate::plugin::common::settings::{CodecSettings, Settings};

/// A GLib enum for one of the codec's, which knows nothing of GLib.
macro_rules! mirror_enum {
    ($name:ident, $type_name:literal: $($variant:ident $nick:literal $text:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, glib::Enum)]
        #[enum_type(name = $type_name)]
        enum $name {
            $(#[enum_value(name = $text, nick = $nick)] $variant,)+
        }

        impl From<$name> for encode::$name {
            fn from(value: $name) -> Self {
                match value { $($name::$variant => Self::$variant,)+ }
            }
        }

        impl From<encode::$name> for $name {
            fn from(value: encode::$name) -> Self {
                match value { $(encode::$name::$variant => Self::$variant,)+ }
            }
        }
    };
}

mirror_enum! { Tune, "GstHtj2kEncTune":
    Visual "visual" "Spend bytes where the eye sees errors",
    Psnr "psnr" "The least squared error, with no visual weights",
}

mirror_enum! { Preset, "GstHtj2kEncPreset":
    None "none" "No preset",
    Imf "imf" "The HTJ2K constraints of IMF Application 2E (SMPTE ST 2067-21)",
    LowLatency "low-latency" "Strips from top to bottom, for receivers that decode line by line",
}

mirror_enum! { Progression, "GstHtj2kEncProgressionOrder":
    Lrcp "lrcp" "Layer, resolution, component, position",
    Rlcp "rlcp" "Resolution, layer, component, position",
    Rpcl "rpcl" "Resolution, position, component, layer",
    Pcrl "pcrl" "Position, component, resolution, layer",
    Cprl "cprl" "Component, position, resolution, layer",
}

#[derive(Clone, Debug, Default)]
pub struct EncoderSettings {
    pub quality: Quality,
    pub coding: encode::Settings,
}

impl EncoderSettings {
    /// What the preset chooses for the coding properties that are not set.
    fn preset_coding(&self) -> Coding {
        let preset = encode::Settings { preset: self.coding.preset, ..Default::default() };
        let rgb = Format::by_name("RGB").expect("a listed format");
        preset.resolve(rgb, Size::new(64, 64)).expect("every preset takes a small RGB picture")
    }
}

/// A property that the preset chooses until it is set. It reads as that choice, so writing it back changes nothing.
macro_rules! preset_property {
    ($name:literal: $type:ty, $values:expr, $field:ident, |$preset:pat_param| $choice:expr, $blurb:literal) => {
        Property::<S>::new::<$type>(
            $name,
            READY,
            $values,
            |S { codec, .. }| {
                let $preset = codec.preset_coding();
                codec.coding.$field.unwrap_or($choice).into()
            },
            |S { codec, .. }, value| codec.coding.$field = Some(value.into()),
            $blurb,
        )
    };
}

impl CodecSettings for EncoderSettings {
    const POST_MESSAGES: bool = true;

    #[rustfmt::skip]
    fn properties() -> Vec<Property<Settings<Self>>> {
        type S = Settings<EncoderSettings>;
        vec![
            field_property!("qfactor": f64, PLAYING, 0.0..=100.0, S: codec.quality.qfactor,
                "Lossy quality from 1 to 100, as in JPEG. 0 is lossless, or left to bitrate"),
            field_property!("bitrate": u32, PLAYING, 0..=u32::MAX, S: codec.quality.bitrate,
                "A hard cap on every frame, in kbit/s. 0 is no cap"),
            field_property!("target-psnr": f64, PLAYING, 0.0..=Psnr::MAX_LOSSY, S: codec.quality.target_psnr,
                "Codes each frame to this PSNR in dB in the fewest bytes, in place of qfactor and tune. 0 is unset"),
            field_property!("tune": Tune, PLAYING, Enumeration, S: codec.quality.tune,
                "What lossy coding aims for"),
            field_property!("preset": Preset, READY, Enumeration, S: codec.coding.preset,
                "Chooses the coding properties that are not set, and codes interlaced frames as two fields"),
            preset_property!("levels": u32, 0..=MAX_LEVELS, levels, |preset| preset.levels,
                "Wavelet decompositions. More than 15 need the progression order lrcp or rlcp"),
            preset_property!("block-width": u32, 4..=1024, block_width, |preset| 1 << preset.block.x,
                "Code-block width in samples: a power of two. A block holds at most 4096 samples"),
            preset_property!("block-height": u32, 4..=1024, block_height, |preset| 1 << preset.block.y,
                "Code-block height in samples: a power of two. A block holds at most 4096 samples"),
            preset_property!("progression-order": Progression, Enumeration, progression, |preset| preset.progression,
                "The order of packets in the codestream"),
            // A preset's precincts differ by resolution, so 0 stands for them.
            Property::<S>::new("precinct-width", READY, 0..=32_768u32,
                |s| s.codec.coding.precinct_width.unwrap_or(0),
                |s, side| s.codec.coding.precinct_width = (side > 0).then_some(side),
                "Precinct width in samples: a power of two from 2. 0 is the preset's, or else the whole resolution"),
            Property::<S>::new("precinct-height", READY, 0..=32_768u32,
                |s| s.codec.coding.precinct_height.unwrap_or(0),
                |s, side| s.codec.coding.precinct_height = (side > 0).then_some(side),
                "Precinct height in samples: a power of two from 2. 0 is the preset's, or else the whole resolution"),
            field_property!("tile-width": u32, READY, 0..=MAX_SIDE, S: codec.coding.tile_width,
                "Tile width in pixels. 0 is the whole frame. A frame has at most 65535 tiles"),
            field_property!("tile-height": u32, READY, 0..=MAX_SIDE, S: codec.coding.tile_height,
                "Tile height in pixels. 0 is the whole frame. A frame has at most 65535 tiles"),
        ]
    }

    fn check(&self) -> Result<(), SettingError> {
        self.quality.mode(None)?;
        self.coding.check()
    }
}
