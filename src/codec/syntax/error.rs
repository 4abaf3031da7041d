//! Why a codestream cannot be read.

/// Each message completes a sentence about the codestream, such as "Dropped a frame: …".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("it does not start with SOC and SIZ")]
    Start,
    #[error("a header is cut short or holds something that is no marker")]
    Header,
    #[error("its main header has no {0}")]
    Missing(&'static str),
    #[error("its {0} is too short for its fields")]
    TooShort(&'static str),
    #[error("its {marker} gives {value} as {field}, where {min} to {max} is allowed")]
    OutOfRange { marker: &'static str, field: &'static str, value: u64, min: u64, max: u64 },
    #[error("it uses {0}, which is not supported")]
    Unsupported(&'static str),
    #[error("its tile-parts do not lead to EOC")]
    End,
    #[error("another codestream follows its EOC")]
    Surplus,
    #[error("a packet header {0}")]
    PacketHeader(&'static str),
}
