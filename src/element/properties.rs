//! What the user asks for: the element's properties, as `gst-inspect-1.0` shows them.

use gst::glib::{self, ParamFlags, ParamSpec, Value};
use gst::prelude::*;

use super::quality::Quality;
use crate::codec::{self, SettingError, Settings};
use crate::engine::Scheduling;

const MAX_DEPTH: u32 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHtj2kEncBackend")]
pub enum BackendKind {
    #[default]
    #[enum_value(name = "The GPU whenever it works, and else the CPU", nick = "auto")]
    Auto,
    #[enum_value(name = "The GPU, or an error", nick = "cuda")]
    Cuda,
    #[enum_value(name = "The CPU", nick = "cpu")]
    Cpu,
}

/// A GLib enum for one of the codec's, which knows nothing of GLib.
macro_rules! mirror_enum {
    ($name:ident, $type_name:literal: $($variant:ident $nick:literal $text:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, glib::Enum)]
        #[enum_type(name = $type_name)]
        enum $name {
            $(#[enum_value(name = $text, nick = $nick)] $variant,)+
        }

        impl From<$name> for codec::$name {
            fn from(value: $name) -> Self {
                match value { $($name::$variant => Self::$variant,)+ }
            }
        }

        impl From<codec::$name> for $name {
            fn from(value: codec::$name) -> Self {
                match value { $(codec::$name::$variant => Self::$variant,)+ }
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

#[derive(Clone, Debug)]
pub struct Properties {
    pub backend: BackendKind,
    pub cuda_device: Option<u32>,
    pub threads: u32,
    pub coding: Settings,
    pub scheduling: Scheduling,
    pub live: Live,
    pub stats_interval_ms: u32,
}

/// The properties that are read for each frame.
#[derive(Clone, Copy, Debug)]
pub struct Live {
    pub quality: Quality,
    pub post_messages: bool,
    pub profile_stages: bool,
}

impl Default for Properties {
    fn default() -> Properties {
        Properties {
            backend: BackendKind::default(),
            cuda_device: None,
            threads: 0,
            coding: Settings::default(),
            scheduling: Scheduling::default(),
            live: Live { quality: Quality::default(), post_messages: true, profile_stages: false },
            stats_interval_ms: 1000,
        }
    }
}

impl Properties {
    /// The checks that need no picture.
    pub fn check(&self) -> Result<(), SettingError> {
        self.live.quality.mode()?;
        if !(1..=MAX_DEPTH).contains(&self.scheduling.depth) {
            return Err(SettingError::new(
                format!("pipeline-depth={}", self.scheduling.depth),
                format!("it runs from 1 to {MAX_DEPTH}"),
            ));
        }
        self.coding.check()
    }

    pub fn set(&mut self, name: &str, value: &Value) {
        fn checked<'a, T: glib::value::FromValue<'a>>(value: &'a Value) -> T {
            value.get().expect("GObject has checked the type")
        }
        let Properties { coding, scheduling, live, .. } = self;
        match name {
            "backend" => self.backend = checked(value),
            "cuda-device-id" => self.cuda_device = checked::<i32>(value).try_into().ok(),
            "threads" => self.threads = checked(value),
            "qfactor" => live.quality.qfactor = checked(value),
            "bitrate" => live.quality.bitrate = checked(value),
            "tune" => live.quality.tune = checked::<Tune>(value).into(),
            "preset" => coding.preset = checked::<Preset>(value).into(),
            "levels" => coding.levels = Some(checked(value)),
            "block-width" => coding.block_width = Some(checked(value)),
            "block-height" => coding.block_height = Some(checked(value)),
            "precinct-width" => coding.precinct_width = Some(checked(value)).filter(|&side| side != 0),
            "precinct-height" => coding.precinct_height = Some(checked(value)).filter(|&side| side != 0),
            "progression-order" => coding.progression = Some(checked::<Progression>(value).into()),
            "tile-width" => coding.tile_width = checked(value),
            "tile-height" => coding.tile_height = checked(value),
            "pipeline-depth" => scheduling.depth = checked(value),
            "row-batch-target-tiles" => scheduling.target_tiles = checked(value),
            "row-batch-rows-max" => scheduling.rows_max = checked(value),
            "inflight-tiles" => scheduling.inflight_tiles = checked(value),
            "memory-budget" => scheduling.memory_mib = checked(value),
            "post-messages" => live.post_messages = checked(value),
            "stats-interval" => self.stats_interval_ms = checked(value),
            "profile-stages" => live.profile_stages = checked(value),
            _ => unreachable!("GObject has checked the name"),
        }
    }

    /// A property that is left to the preset reads as the preset's choice, so that writing it back changes nothing.
    pub fn get(&self, name: &str) -> Value {
        let Properties { coding, scheduling, live, .. } = self;
        let preset = Settings { preset: coding.preset, ..Settings::default() };
        let rgb = codec::Format::by_name("RGB").expect("a listed format");
        let chosen = preset.resolve(rgb, codec::geometry::Size::new(64, 64)).expect("every preset takes small RGB");
        match name {
            "backend" => self.backend.into(),
            "cuda-device-id" => self.cuda_device.map_or(-1, |device| device as i32).into(),
            "threads" => self.threads.into(),
            "qfactor" => live.quality.qfactor.into(),
            "bitrate" => live.quality.bitrate.into(),
            "tune" => Tune::from(live.quality.tune).into(),
            "preset" => Preset::from(coding.preset).into(),
            "levels" => coding.levels.unwrap_or(chosen.levels).into(),
            "block-width" => coding.block_width.unwrap_or(1 << chosen.block.x).into(),
            "block-height" => coding.block_height.unwrap_or(1 << chosen.block.y).into(),
            "precinct-width" => coding.precinct_width.unwrap_or(0).into(),
            "precinct-height" => coding.precinct_height.unwrap_or(0).into(),
            "progression-order" => Progression::from(coding.progression.unwrap_or(chosen.progression)).into(),
            "tile-width" => coding.tile_width.into(),
            "tile-height" => coding.tile_height.into(),
            "pipeline-depth" => scheduling.depth.into(),
            "row-batch-target-tiles" => scheduling.target_tiles.into(),
            "row-batch-rows-max" => scheduling.rows_max.into(),
            "inflight-tiles" => scheduling.inflight_tiles.into(),
            "memory-budget" => scheduling.memory_mib.into(),
            "post-messages" => live.post_messages.into(),
            "stats-interval" => self.stats_interval_ms.into(),
            "profile-stages" => live.profile_stages.into(),
            _ => unreachable!("GObject has checked the name"),
        }
    }
}

#[rustfmt::skip]
pub fn specs() -> Vec<ParamSpec> {
    const READY: ParamFlags = ParamFlags::READWRITE.union(gst::PARAM_FLAG_MUTABLE_READY);
    const PLAYING: ParamFlags = ParamFlags::READWRITE.union(gst::PARAM_FLAG_MUTABLE_PLAYING);
    macro_rules! spec {
        ($builder:expr, $flags:expr, $blurb:literal $(, $range:expr, $default:expr)?) => {
            $builder.flags($flags).blurb($blurb)$(.minimum(*$range.start()).maximum(*$range.end()).default_value($default))?.build()
        };
    }
    let (count, flag, defaults) = (glib::ParamSpecUInt::builder, glib::ParamSpecBoolean::builder, Properties::default());
    // GLib only warns of a value outside a declared range, and goes on with the default. `check` makes it an error.
    let any = 0..=u32::MAX;
    vec![
        spec!(glib::ParamSpecEnum::builder::<BackendKind>("backend"), READY,
            "What encodes. Every choice writes the same bytes"),
        spec!(glib::ParamSpecInt::builder("cuda-device-id"), READY,
            "The GPU. -1 is that of upstream's CUDA context, or else the first", -1..=i32::MAX, -1),
        spec!(count("threads"), READY,
            "Most workers that this encoder keeps busy in the process's pool. 0 is one for each core", any, 0),
        spec!(glib::ParamSpecDouble::builder("qfactor"), PLAYING,
            "Lossy quality from 1 to 100, as in JPEG. 0 is lossless, or left to bitrate. A change holds from the next frame", f64::from(i32::MIN)..=f64::from(i32::MAX), 0.0),
        spec!(count("bitrate"), PLAYING,
            "A hard cap on every frame, in kbit/s. 0 is no cap. A change holds from the next frame", any, 0),
        spec!(glib::ParamSpecEnum::builder_with_default("tune", Tune::Visual), PLAYING,
            "What lossy coding aims for"),
        spec!(glib::ParamSpecEnum::builder_with_default("preset", Preset::None), READY,
            "Chooses the coding properties that are not set, and codes interlaced frames as two fields"),
        spec!(count("levels"), READY,
            "Wavelet decompositions, from 0 to 32", any, 5),
        spec!(count("block-width"), READY,
            "Code-block width in samples: a power of two from 4 to 1024. A block holds at most 4096 samples", any, 64),
        spec!(count("block-height"), READY,
            "Code-block height in samples: a power of two from 4 to 1024. A block holds at most 4096 samples", any, 64),
        spec!(count("precinct-width"), READY,
            "Precinct width in samples: a power of two from 2 to 32768. 0 is the preset's, or else the whole resolution", any, 0),
        spec!(count("precinct-height"), READY,
            "Precinct height in samples: a power of two from 2 to 32768. 0 is the preset's, or else the whole resolution", any, 0),
        spec!(glib::ParamSpecEnum::builder_with_default("progression-order", Progression::Rpcl), READY,
            "The order of packets in the codestream"),
        spec!(count("tile-width"), READY,
            "Tile width in pixels. 0 is the whole frame. A frame has at most 65535 tiles", any, 0),
        spec!(count("tile-height"), READY,
            "Tile height in pixels. 0 is the whole frame. A frame has at most 65535 tiles", any, 0),
        spec!(count("pipeline-depth"), READY,
            "Most batches in flight at once, from 1 to 32. 1 is no overlap", any, defaults.scheduling.depth),
        spec!(count("row-batch-target-tiles"), READY,
            "Tiles wanted in a batch, rounded up to whole tile rows. 0 is enough to fill the hardware", any, 0),
        spec!(count("row-batch-rows-max"), READY,
            "Most tile rows in a batch. 0 is no limit", any, 0),
        spec!(count("inflight-tiles"), READY,
            "Most tiles in flight. 0 derives it from memory-budget", any, 0),
        spec!(count("memory-budget"), READY,
            "Working memory in MiB. 0 derives it, and always admits a whole frame", any, 0),
        spec!(flag("post-messages").default_value(defaults.live.post_messages), PLAYING,
            "Post an htj2k-frame element message for each frame"),
        spec!(count("stats-interval"), PLAYING,
            "Milliseconds between htj2k-stats element messages. 0 posts none", any, defaults.stats_interval_ms),
        spec!(glib::ParamSpecBoxed::builder::<gst::Structure>("stats"), ParamFlags::READABLE,
            "The htj2k-stats structure, as of now"),
        spec!(flag("profile-stages"), PLAYING,
            "Time fused stages apart, at some cost in speed. The bytes stay the same"),
    ]
}
