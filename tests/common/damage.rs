//! Seeded damage to a codestream.

use fastrand::Rng;

/// A copy with a few bytes changed, in the headers or anywhere, or with a piece cut out.
pub fn damaged(codestream: &[u8], seed: u64) -> Vec<u8> {
    let (mut bytes, mut rng) = (codestream.to_vec(), Rng::with_seed(seed));
    for _ in 0..rng.usize(1..6) {
        let reach = if seed.is_multiple_of(4) { bytes.len().min(200) } else { bytes.len() };
        let at = rng.usize(..reach);
        match rng.u8(..12) {
            0 if at > 0 => drop(bytes.drain(at..rng.usize(at..=bytes.len()))),
            1 | 2 => bytes[at..].iter_mut().take(rng.usize(1..9)).for_each(|byte| *byte = 0xFF),
            3..7 => bytes[at] = rng.u8(..),
            _ => bytes[at] ^= 1 << rng.u8(..8),
        }
    }
    bytes
}
