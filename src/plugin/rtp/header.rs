//! The payload header that follows RTP's own. Comments name the RFC's fields.

pub const HEADER_BYTES: usize = 8;
/// The extended sequence number has 24 bits.
pub const SEQUENCE_MASK: u32 = (1 << 24) - 1;
/// PID has 20 bits.
pub const PRECINCT_IDS: u32 = 1 << 20;

/// A run of bits in the header, counted from the first bit sent.
#[derive(Clone, Copy)]
struct Bits {
    start: u32,
    width: u32,
}

impl Bits {
    fn get(self, header: u64) -> u32 {
        (header << self.start >> (64 - self.width)) as u32
    }

    fn put(self, value: impl Into<u64>) -> u64 {
        value.into() << (64 - self.width) >> self.start
    }
}

const fn bits(start: u32, width: u32) -> Bits {
    Bits { start, width }
}

const MH: Bits = bits(0, 2);
const TP: Bits = bits(2, 3);
const ESEQ: Bits = bits(24, 8);

const ORDH: Bits = bits(5, 3);
const XTRAC: Bits = bits(9, 3);
const R: Bits = bits(32, 1);
const S: Bits = bits(33, 1);
const C: Bits = bits(34, 1);
const RANGE: Bits = bits(39, 1);
const PRIMS: Bits = bits(40, 8);
const TRANS: Bits = bits(48, 8);
const MAT: Bits = bits(56, 8);

const RES: Bits = bits(5, 3);
const ORDB: Bits = bits(8, 1);
const QUAL: Bits = bits(9, 3);
const POS: Bits = bits(32, 12);
const PID: Bits = bits(44, 20);

/// What a codestream holds. The values are those of TP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scan {
    Progressive,
    TopFieldFirst,
    BottomFieldSecond,
    BottomFieldFirst,
    TopFieldSecond,
    TopSegment,
    BottomSegment,
}

impl Scan {
    const ALL: [Scan; 7] = [
        Self::Progressive,
        Self::TopFieldFirst,
        Self::BottomFieldSecond,
        Self::BottomFieldFirst,
        Self::TopFieldSecond,
        Self::TopSegment,
        Self::BottomSegment,
    ];

    pub fn field(top: bool, top_first: bool) -> Scan {
        match (top, top_first) {
            (true, true) => Scan::TopFieldFirst,
            (false, true) => Scan::BottomFieldSecond,
            (false, false) => Scan::BottomFieldFirst,
            (true, false) => Scan::TopFieldSecond,
        }
    }

    pub fn is_top(self) -> bool {
        matches!(self, Scan::TopFieldFirst | Scan::TopFieldSecond | Scan::TopSegment)
    }

    pub fn is_second_field(self) -> bool {
        matches!(self, Scan::BottomFieldSecond | Scan::TopFieldSecond)
    }

    pub fn has_bottom_field_first(self) -> bool {
        matches!(self, Scan::BottomFieldFirst | Scan::TopFieldSecond)
    }

    pub fn pictures_per_frame(self) -> u32 {
        if self == Scan::Progressive { 1 } else { 2 }
    }
}

/// Code points of ITU-T H.273.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColourCodes {
    pub primaries: u8,
    pub transfer: u8,
    pub matrix: u8,
    pub full_range: bool,
}

/// What all main packets of a codestream say alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MainFields {
    /// ORDH. Above 0, every precinct starts with a signalled resync point.
    pub order: u8,
    /// R: the main header serves the sender's other codestreams too.
    pub reusable: bool,
    /// C: empty code-blocks stand for those of earlier frames.
    pub caching: bool,
    pub colour: Option<ColourCodes>,
}

/// The first byte of a precinct's first packet header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resync {
    /// POS: its offset in the payload.
    pub position: u16,
    /// PID
    pub precinct: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Body {
    /// RES
    pub resolution: u8,
    /// QUAL
    pub layer: u8,
    pub resync: Option<Resync>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Main { main: MainFields, only: bool, last: bool },
    Body(Body),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub scan: Scan,
    /// ESEQ: bits 16 to 23 of the sequence number.
    pub sequence_high: u8,
    pub kind: Kind,
}

impl Header {
    /// P, PTSTAMP and XTRAC stay 0.
    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        let own = match self.kind {
            Kind::Main { main, only, last } => {
                let colour = main.colour.map_or(0, |ColourCodes { primaries, transfer, matrix, full_range }| {
                    S.put(true) | RANGE.put(full_range) | PRIMS.put(primaries) | TRANS.put(transfer) | MAT.put(matrix)
                });
                let place = MH.put(1 + u8::from(last) + u8::from(only));
                place | ORDH.put(main.order) | R.put(main.reusable) | C.put(main.caching) | colour
            }
            Kind::Body(Body { resolution, layer, resync }) => {
                let resync = resync.map_or(0, |at| ORDB.put(true) | POS.put(at.position) | PID.put(at.precinct));
                RES.put(resolution) | QUAL.put(layer) | resync
            }
        };
        (TP.put(self.scan as u8) | ESEQ.put(self.sequence_high) | own).to_be_bytes()
    }

    /// The header and the payload behind it. `None` if it is cut short or holds an extension value.
    pub fn split(packet: &[u8]) -> Option<(Header, &[u8])> {
        let (header, rest) = packet.split_first_chunk()?;
        let header = u64::from_be_bytes(*header);
        let (flag, byte) = (|field: Bits| field.get(header) == 1, |field: Bits| field.get(header) as u8);
        let (kind, extra_words) = match byte(MH) {
            0 => {
                let resync = flag(ORDB).then(|| Resync { position: POS.get(header) as u16, precinct: PID.get(header) });
                (Kind::Body(Body { resolution: byte(RES), layer: byte(QUAL), resync }), 0)
            }
            place => {
                let colour = flag(S).then(|| ColourCodes {
                    primaries: byte(PRIMS),
                    transfer: byte(TRANS),
                    matrix: byte(MAT),
                    full_range: flag(RANGE),
                });
                let main = MainFields { order: byte(ORDH), reusable: flag(R), caching: flag(C), colour };
                (Kind::Main { main, only: place == 3, last: place >= 2 }, usize::from(byte(XTRAC)))
            }
        };
        let scan = *Scan::ALL.get(usize::from(byte(TP)))?;
        Some((Header { scan, sequence_high: byte(ESEQ), kind }, rest.get(4 * extra_words..)?))
    }
}
