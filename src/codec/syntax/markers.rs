//! The marker codes.

pub const SOC: u16 = 0xFF4F;
pub const CAP: u16 = 0xFF50;
pub const SIZ: u16 = 0xFF51;
pub const COD: u16 = 0xFF52;
pub const COC: u16 = 0xFF53;
pub const TLM: u16 = 0xFF55;
pub const PLM: u16 = 0xFF57;
pub const PLT: u16 = 0xFF58;
pub const QCD: u16 = 0xFF5C;
pub const QCC: u16 = 0xFF5D;
pub const RGN: u16 = 0xFF5E;
pub const POC: u16 = 0xFF5F;
pub const PPM: u16 = 0xFF60;
pub const PPT: u16 = 0xFF61;
pub const COM: u16 = 0xFF64;
pub const SOT: u16 = 0xFF90;
pub const SOP: u16 = 0xFF91;
pub const EPH: u16 = 0xFF92;
pub const SOD: u16 = 0xFF93;
pub const EOC: [u8; 2] = [0xFF, 0xD9];

/// What every codestream starts with.
pub const SIGNATURE: &[u8] = [SOC.to_be_bytes(), SIZ.to_be_bytes()].as_flattened();
/// The whole SOP segment, with its marker and length.
pub const SOP_BYTES: usize = 6;

pub fn starts_with_sop(bytes: &[u8]) -> bool {
    const START: &[u8] = [SOP.to_be_bytes(), [0, 4]].as_flattened();
    bytes.len() >= SOP_BYTES && bytes.starts_with(START)
}

/// The offset of the first SOC that SIZ follows.
pub fn find_signature(bytes: &[u8]) -> Option<usize> {
    bytes.windows(SIGNATURE.len()).position(|window| window == SIGNATURE)
}

/// The offset of the last EOC.
pub fn find_eoc(bytes: &[u8]) -> Option<usize> {
    bytes.windows(EOC.len()).rposition(|pair| pair == EOC)
}
