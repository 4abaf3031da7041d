//! What the two reports share: one definition of each gives its JSON and its bus structure.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{FrameReport, StatsReport};

/// Either bus message. It serialises as its fields, and its name under `message`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "message")]
#[non_exhaustive]
pub enum Report {
    #[serde(rename = "htj2k-frame")]
    Frame(FrameReport),
    #[serde(rename = "htj2k-stats")]
    Stats(StatsReport),
}

/// What took longest in a frame, or what limited the rate of a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bottleneck {
    /// The stream keeps real time.
    #[default]
    None,
    Upload,
    Compute,
    Download,
    Host,
    Upstream,
    Downstream,
}

impl Bottleneck {
    pub fn name(self) -> &'static str {
        match self {
            Bottleneck::None => "none",
            Bottleneck::Upload => "upload",
            Bottleneck::Compute => "compute",
            Bottleneck::Download => "download",
            Bottleneck::Host => "host",
            Bottleneck::Upstream => "upstream",
            Bottleneck::Downstream => "downstream",
        }
    }

    /// The longest of the encoder's own parts, from the times of upload, compute, download and host.
    pub(crate) fn longest(times: [Duration; 4]) -> Bottleneck {
        let parts = [Self::Upload, Self::Compute, Self::Download, Self::Host].into_iter().zip(times);
        parts.max_by_key(|&(_, time)| time).map_or(Self::Compute, |(part, _)| part)
    }
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

pub(crate) fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

pub(super) fn from_micros(micros: f64) -> Duration {
    Duration::from_nanos((micros * 1e3).round() as u64)
}

/// A field's value, as the bus carries it.
pub(crate) enum Value<'a> {
    Count(u64),
    Number(f64),
    Flag(bool),
    Text(&'a str),
    Absent,
}

macro_rules! value_from {
    ($($type:ty: $field:ident => $value:expr;)+) => {$(
        impl<'a> From<&'a $type> for Value<'a> {
            fn from($field: &'a $type) -> Value<'a> {
                $value
            }
        }
    )+};
}

value_from! {
    u64: count => Value::Count(*count);
    // GStreamer's own mark for a missing time.
    Option<u64>: time => Value::Count(time.unwrap_or(u64::MAX));
    f64: number => Value::Number(*number);
    bool: flag => Value::Flag(*flag);
    Cow<'static, str>: text => Value::Text(text);
    Option<String>: text => text.as_deref().map_or(Value::Absent, Value::Text);
    Bottleneck: part => Value::Text(part.name());
}

/// A report's fields in order. A structure is built from these for every frame, so they come
/// without the allocations of a detour through `serde_json::Value`.
pub(crate) trait Fields {
    /// With underscores, where the bus and the JSON have hyphens.
    const NAMES: &'static [&'static str];

    fn values(&self) -> impl Iterator<Item = Value<'_>>;
}

macro_rules! report {
    ($(#[$doc:meta])* pub struct $name:ident { $($(#[$attribute:meta])* pub $field:ident: $type:ty,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "kebab-case", default)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$attribute])* pub $field: $type,)+
        }

        impl $crate::metrics::Fields for $name {
            const NAMES: &'static [&'static str] = &[$(stringify!($field)),+];

            fn values(&self) -> impl Iterator<Item = $crate::metrics::Value<'_>> {
                [$((&self.$field).into()),+].into_iter()
            }
        }
    };
}

pub(super) use report;
