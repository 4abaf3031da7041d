//! The universal labels that name KLVs, kinds of track, and ways to wrap and code essence.

/// A SMPTE universal label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ul(pub u128);

impl Ul {
    /// What every label starts with.
    pub const PREFIX: [u8; 4] = [0x06, 0x0e, 0x2b, 0x34];

    /// An entry of the register of labels, from the version of the register that first had it.
    pub const fn label(version: u8, rest: u64) -> Ul {
        Ul::new(0x040101, version, rest)
    }

    pub const fn new(register: u32, version: u8, rest: u64) -> Ul {
        Ul((u32::from_be_bytes(Ul::PREFIX) as u128) << 96
            | (register as u128) << 72
            | (version as u128) << 64
            | rest as u128)
    }

    pub fn bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    /// Whether the first `bytes` bytes are those of `other`. The version has no meaning, and is left out.
    pub fn starts_as(self, other: Ul, bytes: u32) -> bool {
        ((self.0 ^ other.0) & !(0xFF << 64)) >> (8 * (16 - bytes)) == 0
    }

    pub fn is(self, other: Ul) -> bool {
        self.starts_as(other, 16)
    }
}

/// Its kind and status follow in bytes 13 and 14.
pub const PARTITION: Ul = Ul::new(0x020501, 1, 0x0d010201_01000000);
pub const PRIMER: Ul = Ul::new(0x020501, 1, 0x0d010201_01050100);
pub const RANDOM_INDEX: Ul = Ul::new(0x020501, 1, 0x0d010201_01110100);
pub const INDEX_SEGMENT: Ul = Ul::new(0x025301, 1, 0x0d010201_01100100);
pub const FILL: Ul = Ul::new(0x010101, 2, 0x03010210_01000000);
/// Its class follows in byte 14.
pub const SET: Ul = Ul::new(0x025301, 1, 0x0d010101_01010000);
/// Its track number follows in the last four bytes.
pub const ESSENCE: Ul = Ul::new(0x010201, 1, 0x0d010301_00000000);

pub const OP1A_ONE_TRACK: Ul = Ul::label(0x01, 0x0d010201_01010100);
pub const OP1A_SEVERAL_TRACKS: Ul = Ul::label(0x01, 0x0d010201_01010900);

pub const TIMECODE_TRACK: Ul = Ul::label(0x01, 0x01030201_01000000);
pub const PICTURE_TRACK: Ul = Ul::label(0x01, 0x01030202_01000000);
pub const SOUND_TRACK: Ul = Ul::label(0x01, 0x01030202_02000000);
pub const DATA_TRACK: Ul = Ul::label(0x01, 0x01030202_03000000);

pub const SEVERAL_CONTAINERS: Ul = Ul::label(0x03, 0x0d010301_027f0100);
/// FU of ST 422: a codestream for each frame, of any scan.
pub const FRAMES: Ul = Ul::label(0x07, 0x0d010301_020c0100);
/// F1: a codestream and an edit unit for each field.
pub const FIELDS: Ul = Ul::label(0x0d, 0x0d010301_020c0500);
/// P1, which IMF demands.
pub const PROGRESSIVE_FRAMES: Ul = Ul::label(0x0d, 0x0d010301_020c0600);
pub const WAVE_BY_FRAME: Ul = Ul::label(0x01, 0x0d010301_02060100);
pub const WAVE_AS_CLIP: Ul = Ul::label(0x01, 0x0d010301_02060200);
pub const AES3_BY_FRAME: Ul = Ul::label(0x01, 0x0d010301_02060300);
pub const ANCILLARY_DATA: Ul = Ul::label(0x09, 0x0d010301_020e0000);

pub const PART_1_CODING: Ul = Ul::label(0x07, 0x04010202_03010100);
pub const HT_CODING: Ul = Ul::label(0x0d, 0x04010202_03010801);
pub const BIG_ENDIAN_SOUND: Ul = Ul::label(0x07, 0x04020201_7e000000);
pub const IMF_CHANNEL_ASSIGNMENT: Ul = Ul::label(0x0d, 0x04020210_04010000);

/// The ids of a file's one essence stream, and of its index.
pub const BODY_STREAM: u32 = 1;
pub const INDEX_STREAM: u32 = 2;
