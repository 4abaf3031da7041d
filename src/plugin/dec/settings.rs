//! The decoder's own property.

use crate::codec::syntax::MAX_LEVELS;
use crate::error::SettingError;
use crate::plugin::common::property::{PLAYING, Property, field_property};
use crate::plugin::common::settings::{CodecSettings, Settings};

#[derive(Clone, Debug, Default)]
pub struct DecoderSettings {
    pub reduce: u32,
}

impl CodecSettings for DecoderSettings {
    /// Players plug the decoder in unasked.
    const POST_MESSAGES: bool = false;

    #[rustfmt::skip]
    fn properties() -> Vec<Property<Settings<Self>>> {
        vec![field_property!("reduce": u32, PLAYING, 0..=MAX_LEVELS, Settings<DecoderSettings>: codec.reduce,
            "The finest levels to leave out, as far as the stream has them. Each halves the width and the height")]
    }

    fn check(&self) -> Result<(), SettingError> {
        Ok(())
    }
}
