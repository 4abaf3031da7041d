//! Declares a property once: its `ParamSpec`, its getter and its setter. The default is that of the settings.

use std::ops::RangeInclusive;

use gst::glib::translate::{FromGlib, IntoGlib};
use gst::glib::value::FromValue;
use gst::glib::{self, ParamFlags, ParamSpec, Value};
use gst::prelude::*;

/// For a property that is read when the stream starts.
pub const READY: ParamFlags = ParamFlags::READWRITE.union(gst::PARAM_FLAG_MUTABLE_READY);
/// For a property that holds from the next frame.
pub const PLAYING: ParamFlags = ParamFlags::READWRITE.union(gst::PARAM_FLAG_MUTABLE_PLAYING);

type Getter<S> = Box<dyn Fn(&S) -> Value + Send + Sync>;
type Setter<S> = Box<dyn Fn(&mut S, &Value) + Send + Sync>;

/// A property that is stored in the settings `S`.
pub struct Property<S> {
    pub spec: ParamSpec,
    pub get: Getter<S>,
    pub set: Setter<S>,
}

impl<S: Default + 'static> Property<S> {
    pub fn new<V: for<'a> FromValue<'a> + Into<Value> + 'static>(
        name: &str,
        flags: ParamFlags,
        values: impl Values<V>,
        get: fn(&S) -> V,
        set: fn(&mut S, V),
        blurb: &str,
    ) -> Property<S> {
        Property {
            spec: values.spec(name, flags, get(&S::default()), blurb),
            get: Box::new(move |settings| get(settings).into()),
            set: Box::new(move |settings, value| set(settings, value.get().expect("GObject has checked the type"))),
        }
    }
}

/// A [`Property`] that is one field of the settings, converted to and from the property's type.
macro_rules! field_property {
    ($name:literal: $type:ty, $flags:expr, $values:expr, $settings:ty: $($field:ident).+, $blurb:literal) => {
        Property::<$settings>::new::<$type>(
            $name,
            $flags,
            $values,
            |settings| settings.$($field).+.into(),
            |settings, value| settings.$($field).+ = value.into(),
            $blurb,
        )
    };
}
pub(crate) use field_property;

/// The values that a property takes: a range, [`Boolean`] or [`Enumeration`].
pub trait Values<V> {
    fn spec(self, name: &str, flags: ParamFlags, default: V, blurb: &str) -> ParamSpec;
}

macro_rules! ranges {
    ($($type:ty: $spec:ident),+) => {$(
        impl Values<$type> for RangeInclusive<$type> {
            fn spec(self, name: &str, flags: ParamFlags, default: $type, blurb: &str) -> ParamSpec {
                let range = glib::$spec::builder(name).minimum(*self.start()).maximum(*self.end());
                range.default_value(default).flags(flags).blurb(blurb).build()
            }
        }
    )+};
}
ranges!(u32: ParamSpecUInt, i32: ParamSpecInt, f64: ParamSpecDouble);

pub struct Boolean;

impl Values<bool> for Boolean {
    fn spec(self, name: &str, flags: ParamFlags, default: bool, blurb: &str) -> ParamSpec {
        glib::ParamSpecBoolean::builder(name).default_value(default).flags(flags).blurb(blurb).build()
    }
}

pub struct Enumeration;

impl<V: StaticType + FromGlib<i32> + IntoGlib<GlibType = i32>> Values<V> for Enumeration {
    fn spec(self, name: &str, flags: ParamFlags, default: V, blurb: &str) -> ParamSpec {
        glib::ParamSpecEnum::builder_with_default(name, default).flags(flags).blurb(blurb).build()
    }
}
