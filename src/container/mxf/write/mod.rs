//! Writing: [`Sequencer`] makes edit units of frames and audio, [`Op1a`] checks and wraps them, and [`FileWriter`]
//! lays them out in partitions.

mod file;
mod header;
mod op1a;
mod picture;
mod sequencer;
mod set;
mod sound;

pub use file::FileWriter;
pub use op1a::{Captions, Op1a};
pub use sequencer::{Notify, Sequencer, Unit, UnitWriter, start_timecode};
pub use set::{Set, Value};
pub use sound::imf_sound;
