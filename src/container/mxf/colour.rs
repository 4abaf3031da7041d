//! Between the code points of H.273 and SMPTE's labels for colour.

use super::keys::Ul;
use crate::container::Colorimetry;

/// Where several codes share a label, it is read as the first.
pub struct Table {
    pub name: &'static str,
    rows: &'static [(&'static [u8], Ul)],
}

const fn label(version: u8, code: u16) -> Ul {
    Ul::label(version, 0x04010101_00000000 | (code as u64) << 16)
}

pub const TRANSFERS: Table = Table {
    name: "transfer function",
    rows: &[
        (&[4, 5], label(0x01, 0x0101)),   // BT.470
        (&[1, 6], label(0x01, 0x0102)),   // BT.709 and BT.601
        (&[7], label(0x01, 0x0103)),      // SMPTE 240M
        (&[12], label(0x06, 0x0105)),     // BT.1361
        (&[8], label(0x06, 0x0106)),      // Linear
        (&[17], label(0x08, 0x0107)),     // ST 428-1
        (&[11], label(0x0d, 0x0108)),     // xvYCC
        (&[14, 15], label(0x0e, 0x0109)), // BT.2020
        (&[16], label(0x0d, 0x010a)),     // PQ
        (&[18], label(0x0d, 0x010b)),     // HLG
        (&[13], label(0x0d, 0x010d)),     // sRGB
    ],
};

pub const MATRICES: Table = Table {
    name: "matrix",
    rows: &[
        (&[6, 5], label(0x01, 0x0201)), // BT.601
        (&[1], label(0x01, 0x0202)),    // BT.709
        (&[7], label(0x06, 0x0203)),    // SMPTE 240M
        (&[8], label(0x0d, 0x0204)),    // YCgCo
        (&[0], label(0x0d, 0x0205)),    // RGB
        (&[9], label(0x0d, 0x0206)),    // BT.2020
        (&[14], label(0x0d, 0x0207)),   // ICtCp
    ],
};

pub const PRIMARIES: Table = Table {
    name: "primaries",
    rows: &[
        (&[6, 7], label(0x06, 0x0301)), // 525 lines
        (&[5], label(0x06, 0x0302)),    // 625 lines
        (&[1], label(0x06, 0x0303)),    // BT.709
        (&[9], label(0x0d, 0x0304)),    // BT.2020
        (&[10], label(0x0d, 0x0305)),   // XYZ
        (&[12], label(0x0d, 0x0306)),   // P3-D65
        (&[11], label(0x0d, 0x030a)),   // DCI-P3
    ],
};

impl Table {
    pub fn label(&self, code: u8) -> Option<Ul> {
        self.rows.iter().find(|(codes, _)| codes.contains(&code)).map(|&(_, label)| label)
    }

    pub fn code(&self, label: Option<Ul>) -> u8 {
        let row = self.rows.iter().find(|(_, known)| label.is_some_and(|label| label.is(*known)));
        row.map_or(Colorimetry::UNSPECIFIED, |(codes, _)| codes[0])
    }
}

/// The code of a transfer label. Where codes share one, the standard that the primaries and depth belong to decides.
pub fn transfer_code(label: Option<Ul>, primaries: u8, depth: u32) -> u8 {
    match (TRANSFERS.code(label), primaries) {
        (1, 5 | 6) => 6,
        (4, 5) => 5,
        (14, _) if depth > 10 => 15,
        (code, _) => code,
    }
}
