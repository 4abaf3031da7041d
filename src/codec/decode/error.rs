//! Why a codestream is not decoded.

use crate::codec::plan::PlanError;
use crate::codec::syntax::SyntaxError;

/// Each message completes a sentence about the codestream, such as "Cannot decode a frame: …".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error(transparent)]
    Limit(#[from] PlanError),
    #[error("its samples do not fit the format {0}")]
    Format(&'static str),
}

impl DecodeError {
    pub(super) fn unsupported(feature: &'static str) -> DecodeError {
        SyntaxError::Unsupported(feature).into()
    }

    /// Whether the codestream may be legal, and only beyond this decoder. Otherwise it is damaged.
    pub fn is_unsupported(&self) -> bool {
        !matches!(self, DecodeError::Syntax(error) if !matches!(error, SyntaxError::Unsupported(_)))
    }
}
