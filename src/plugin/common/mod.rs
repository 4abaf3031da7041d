//! What several elements share.

pub mod codestream_caps;
