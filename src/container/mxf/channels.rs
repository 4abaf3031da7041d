//! Between WAVE's channel mask and the labels of multichannel audio (SMPTE ST 377-4 and ST 2067-8).

use super::keys::Ul;

#[derive(Clone)]
pub struct Tag {
    pub label: Ul,
    pub symbol: String,
}

/// The labels of one track.
pub struct Soundfield {
    pub group: Tag,
    pub channels: Vec<Tag>,
}

/// The register numbers this many channels that have no position.
pub const MAX_NUMBERED: u32 = 127;

const SIDES: u32 = 0x600;
const BACKS: u32 = 0x30;

/// Each position's bit in the mask, its label and its symbol.
const POSITIONS: [(u32, u64, &str); 11] = [
    (0x001, 0x01, "L"),
    (0x002, 0x02, "R"),
    (0x004, 0x03, "C"),
    (0x008, 0x04, "LFE"),
    (0x010, 0x09, "Lrs"),
    (0x020, 0x0a, "Rrs"),
    (0x100, 0x0d, "Cs"),
    (0x200, 0x07, "Lss"),
    (0x400, 0x08, "Rss"),
    // A layout with one pair of surround channels has these, whichever pair its mask names.
    (0x210, 0x05, "Ls"),
    (0x420, 0x06, "Rs"),
];

/// Each group's mask, with a lone pair of surround channels at the back.
const GROUPS: [(u32, u64, &str); 7] = [
    (0x004, 0x05_00000000, "M"),
    (0x003, 0x20_01000000, "ST"),
    (0x007, 0x20_04000000, "30"),
    (0x107, 0x20_05000000, "40"),
    (0x037, 0x20_06000000, "50"),
    (0x03f, 0x01_00000000, "51"),
    (0x63f, 0x02_00000000, "71"),
];

fn channel_label(code: u64) -> Ul {
    Ul::label(0x0d, 0x03020100_00000000 | code << 32)
}

fn group(code: u64, symbol: &str) -> Tag {
    Tag { label: Ul::label(0x0d, 0x03020200_00000000 | code), symbol: format!("sg{symbol}") }
}

impl Soundfield {
    /// `None` for a layout that has no group.
    pub fn positioned(speakers: u32) -> Option<Soundfield> {
        let has_one_pair = speakers & SIDES == 0 || speakers & BACKS == 0;
        // In WAVE's order only the back centre lies between the two pairs, and no group has it with one of them.
        let layout = if has_one_pair { speakers & !SIDES | (speakers & SIDES) >> 5 } else { speakers };
        let &(_, code, symbol) = GROUPS.iter().find(|(mask, ..)| *mask == layout)?;
        let channel = |bit: u32| {
            let mut rows = POSITIONS.iter().filter(|(mask, ..)| mask & bit != 0);
            let &(_, code, symbol) = if has_one_pair { rows.next_back() } else { rows.next() }?;
            Some(Tag { label: channel_label(code), symbol: format!("ch{symbol}") })
        };
        let bits = (0..u32::BITS).map(|bit| 1 << bit).filter(|bit| layout & bit != 0);
        Some(Soundfield { group: group(code, symbol), channels: bits.map(channel).collect::<Option<_>>()? })
    }

    /// Discrete numbered sources. `None` above [`MAX_NUMBERED`] channels.
    pub fn numbered(channels: u32) -> Option<Soundfield> {
        let channel = |number: u32| Tag {
            label: Ul::label(0x0d, 0x03020120_08000000 | u64::from(number) << 16),
            symbol: format!("chNSC{number:03}"),
        };
        (channels <= MAX_NUMBERED)
            .then(|| Soundfield { group: group(0x20_03000000, "DNS"), channels: (1..=channels).map(channel).collect() })
    }
}

/// The bit in WAVE's mask for a channel's label.
pub fn speaker(label: Ul) -> Option<u32> {
    let &(mask, ..) = POSITIONS.iter().find(|(_, code, _)| label.is(channel_label(*code)))?;
    Some(1 << mask.trailing_zeros())
}
