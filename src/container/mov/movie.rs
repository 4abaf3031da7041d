//! The `moov` box: the tracks, with their tables in a finished file and without them before fragments.

use std::time::Duration;

use super::atom::{Wide, atom, is_wide, version_and_flags};
use super::index::Index;
use super::{Variant, entries};
use crate::container::{Audio, Orientation, Picture, Ratio, Timecode, ticks};

const ONE: i32 = 1 << 16;
/// The movie's ticks a second where a track starts late: enough to place it to the sample.
const FINE_TIMESCALE: u32 = 1_000_000;

pub enum Media {
    Picture(Box<Picture>),
    Audio(Audio),
    Timecode(Timecode),
}

pub struct Track {
    /// Counts from 1.
    pub id: u32,
    pub media: Media,
    /// Ticks a second.
    pub timescale: u32,
    pub start: Duration,
    pub index: Index,
}

/// `tracks` start with the picture's.
pub struct Movie {
    pub variant: Variant,
    pub tracks: Vec<Track>,
}

impl Movie {
    /// The header of a fragmented file, whose fragments give each track's start.
    pub fn header(&self) -> Vec<u8> {
        let defaults: Vec<_> = self.tracks.iter().map(|track| atom!(b"trex", [0, track.id, 1, 0, 0, 0])).collect();
        let tracks = self.tracks.iter().map(|track| self.track(track, [0, 0]));
        atom!(b"moov", self.movie_header(0), tracks.collect::<Vec<_>>(), atom!(b"mvex", defaults))
    }

    pub fn with_index(&self) -> Vec<u8> {
        let timescale = self.timescale();
        let span = |track: &Track| {
            let length = (u128::from(track.index.duration()) * u128::from(timescale)).div_ceil(track.timescale.into());
            [ticks(track.start, Ratio::new(timescale, 1)), length as u64]
        };
        let duration = self.tracks.iter().map(|track| span(track).iter().sum()).max().unwrap_or(0);
        let tracks = self.tracks.iter().map(|track| self.track(track, span(track)));
        atom!(b"moov", self.movie_header(duration), tracks.collect::<Vec<_>>())
    }

    fn timescale(&self) -> u32 {
        if self.tracks.iter().all(|track| track.start.is_zero()) { self.tracks[0].timescale } else { FINE_TIMESCALE }
    }

    /// Its times of creation are zero, so that equal input gives equal files.
    fn movie_header(&self, duration: u64) -> Vec<u8> {
        let wide = is_wide(duration);
        atom!(
            b"mvhd",
            version_and_flags(wide, 0),
            [Wide(wide, 0); 2],
            self.timescale(),
            Wide(wide, duration),
            [ONE, 1 << 24, 0, 0],
            matrix(Orientation::default(), [0, 0]),
            [0u32; 6],
            self.tracks.len() as u32 + 1,
        )
    }

    /// `start` and `length` are in the movie's ticks.
    fn track(&self, track: &Track, [start, length]: [u64; 2]) -> Vec<u8> {
        const ENABLED_IN_MOVIE: u32 = 3;
        let (size, orientation, volume) = match &track.media {
            Media::Picture(picture) => (display_size(picture), picture.orientation, 0u16),
            Media::Audio(_) => ([0, 0], Orientation::default(), 1 << 8),
            Media::Timecode(_) => ([0, 0], Orientation::default(), 0),
        };
        let wide = is_wide(start + length);
        let header = atom!(
            b"tkhd",
            version_and_flags(wide, ENABLED_IN_MOVIE),
            [Wide(wide, 0); 2],
            [track.id, 0],
            Wide(wide, start + length),
            [0u32; 3],
            [volume, 0],
            matrix(orientation, size),
            size,
        );
        let edits = (start > 0).then(|| {
            let (empty, media) = ([Wide(wide, start), Wide(wide, u64::MAX)], [Wide(wide, length), Wide(wide, 0)]);
            atom!(b"edts", atom!(b"elst", version_and_flags(wide, 0), 2u32, empty, ONE, media, ONE))
        });
        let timecode = self.tracks.iter().find(|other| track.id == 1 && matches!(other.media, Media::Timecode(_)));
        let references = timecode.map(|timecode| atom!(b"tref", atom!(b"tmcd", timecode.id)));
        atom!(b"trak", header, edits, references, self.media(track))
    }

    fn media(&self, track: &Track) -> Vec<u8> {
        let is_quicktime = self.variant == Variant::Mov;
        let (handler, header, entry, sample_size, language) = match &track.media {
            Media::Picture(picture) => (b"vide", atom!(b"vmhd", [1u32, 0, 0]), entries::picture(picture), 0, None),
            Media::Audio(audio) => {
                let (size, language) = (audio.frame_bytes() as u32, audio.language.as_deref());
                (b"soun", atom!(b"smhd", [0u32; 2]), entries::audio(audio), size, language)
            }
            Media::Timecode(timecode) => {
                let header = if is_quicktime { timecode_header() } else { atom!(b"nmhd", 0u32) };
                (b"tmcd", header, entries::timecode(timecode), 4, None)
            }
        };
        let duration = track.index.duration();
        let wide = is_wide(duration);
        let times = [Wide(wide, 0); 2];
        let language = [packed_language(language), 0];
        let handler_box = |role: &[u8; 4], kind: &[u8; 4]| atom!(b"hdlr", 0u32, role, kind, [0u8; 13]);
        atom!(
            b"mdia",
            atom!(b"mdhd", version_and_flags(wide, 0), times, track.timescale, Wide(wide, duration), language),
            handler_box(if is_quicktime { b"mhlr" } else { &[0; 4] }, handler),
            atom!(
                b"minf",
                header,
                is_quicktime.then(|| handler_box(b"dhlr", b"url ")),
                atom!(b"dinf", atom!(b"dref", [0u32, 1], atom!(b"url ", 1u32))),
                track.index.sample_table(&entry, sample_size),
            ),
        )
    }
}

/// In 16.16 fixed point.
fn display_size(picture: &Picture) -> [u32; 2] {
    let (size, aspect) = (picture.header.image.area.size(), picture.pixel_aspect);
    let width = u64::from(size.width << 16) * u64::from(aspect.numer) / u64::from(aspect.denom);
    [width.try_into().unwrap_or(size.width << 16), size.height << 16]
}

/// Maps a picture of this size so that it lies right of and below the origin.
fn matrix(Orientation { mirrored, quarter_turns }: Orientation, size: [u32; 2]) -> [i32; 9] {
    let [a, b, c, d] = [[1, 0, 0, 1], [0, 1, -1, 0], [-1, 0, 0, -1], [0, -1, 1, 0]][usize::from(quarter_turns % 4)];
    let (a, b) = if mirrored { (-a, -b) } else { (a, b) };
    let [width, height] = size.map(|side| side as i32);
    let shift = |across: i32, down: i32| if across < 0 { width } else { i32::from(down < 0) * height };
    [a * ONE, b * ONE, 0, c * ONE, d * ONE, 0, shift(a, c), shift(b, d), 1 << 30]
}

/// QuickTime's media header for timecode: how to draw it, in black on white at 12 points.
fn timecode_header() -> Vec<u8> {
    const DITHER_COPY: u16 = 0x40;
    let text = atom!(b"tcmi", 0u32, [0u16, 0, 12, 0], [0u16; 3], [u16::MAX; 3], 0u8);
    atom!(b"gmhd", atom!(b"gmin", 0u32, DITHER_COPY, [0x8000u16; 3], 0u32), atom!(b"tmcd", text))
}

/// Five bits for each of three letters.
fn packed_language(code: Option<&str>) -> u16 {
    let code = code.filter(|code| code.len() == 3 && code.bytes().all(|letter| letter.is_ascii_lowercase()));
    code.unwrap_or("und").bytes().fold(0, |packed, letter| packed << 5 | u16::from(letter - 0x60))
}
