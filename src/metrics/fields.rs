//! Defines a report once, for its JSON and its bus structure.

use std::borrow::Cow;
use std::time::Duration;

use gst::glib::{self, Quark};
use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;

use super::bottleneck::Bottleneck;
use super::state::State;

pub(crate) fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

pub(super) fn from_micros(micros: f64) -> Duration {
    Duration::from_nanos((micros * 1e3).round() as u64)
}

/// A field's type, as the bus carries it. A structure is built for every frame, so this avoids `serde_json::Value`.
pub(super) trait Field {
    fn write(&self, structure: &mut gst::StructureRef, name: Quark);
}

macro_rules! fields {
    ($($type:ty: $field:ident => $value:expr;)+) => {$(
        #[allow(deprecated, reason = "before GStreamer 1.26, any other way looks up each name under a global lock")]
        impl Field for $type {
            fn write(&self, structure: &mut gst::StructureRef, name: Quark) {
                let $field = self;
                $value.into_iter().for_each(|value| structure.set_by_quark(name, value));
            }
        }
    )+};
}

fields! {
    u64: count => [*count];
    // GStreamer's own mark for a missing time.
    Option<u64>: time => [time.unwrap_or(u64::MAX)];
    f64: number => [*number];
    bool: flag => [*flag];
    Cow<'static, str>: text => [&**text];
    Option<String>: text => text.as_deref();
    Bottleneck: part => [part.name()];
    State: state => [state.name()];
}

pub(super) fn read<R: DeserializeOwned>(structure: &gst::StructureRef) -> Option<R> {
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

/// Defines a report, which must have a constant `NAME`. The bus and the JSON have hyphens for the fields' underscores.
macro_rules! report {
    ($(#[$doc:meta])* pub struct $name:ident { $($(#[$attribute:meta])* pub $field:ident: $type:ty,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "kebab-case", default)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$attribute])* pub $field: $type,)+
        }

        impl $name {
            /// `None` for any other message.
            pub fn from_message(message: &gst::MessageRef) -> Option<Self> {
                Self::from_structure(message.structure()?)
            }

            /// `None` for any other structure.
            pub fn from_structure(structure: &gst::StructureRef) -> Option<Self> {
                structure.has_name(Self::NAME).then(|| $crate::metrics::fields::read(structure))?
            }

            pub fn to_structure(&self) -> gst::Structure {
                use gst::glib::Quark;
                static NAMES: std::sync::LazyLock<Vec<Quark>> = std::sync::LazyLock::new(|| {
                    [$(stringify!($field)),+].map(|name| Quark::from_str(name.replace('_', "-"))).into()
                });
                let fields = [$(&self.$field as &dyn $crate::metrics::fields::Field),+];
                let mut structure = gst::Structure::new_empty(Self::NAME);
                fields.iter().zip(&*NAMES).for_each(|(field, &name)| field.write(&mut structure, name));
                structure
            }
        }
    };
}

pub(super) use report;
