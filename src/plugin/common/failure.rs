//! Why a stream cannot take a frame, and the error message for it.

use gst::prelude::*;

use crate::engine::Halted;
use crate::error::{Error, SettingError};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error(transparent)]
    Codec(#[from] Error),
    /// The data or its caps, with the whole message.
    #[error("{1}")]
    Stream(gst::StreamError, String),
    /// Goes to upstream as it is, with no message.
    #[error(transparent)]
    Flow(#[from] gst::FlowError),
}

impl From<Halted> for Failure {
    fn from(_: Halted) -> Failure {
        Failure::Flow(gst::FlowError::Flushing)
    }
}

impl Failure {
    pub fn post(&self, element: &impl IsA<gst::Element>) {
        match self {
            Failure::Setting(error) => gst::element_error!(element, gst::LibraryError::Settings, ("{error}")),
            Failure::Codec(Error::Input(cause)) => {
                gst::element_error!(element, gst::StreamError::Format, ("A frame cannot be read: {cause}"));
            }
            Failure::Codec(Error::Device { cause, .. }) => {
                gst::element_error!(element, gst::ResourceError::Failed, ("The GPU has failed: {cause}"));
            }
            Failure::Codec(error) => gst::element_error!(element, gst::LibraryError::Failed, ("Cannot go on: {error}")),
            Failure::Stream(code, text) => gst::element_error!(element, *code, ("{text}")),
            Failure::Flow(_) => {}
        }
    }
}
