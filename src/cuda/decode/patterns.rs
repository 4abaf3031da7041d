//! Describes the output format to the kernels: which components the wavelet stores itself, and how the others are packed.

use super::abi::{PackLaunch, Term, Word};
use crate::codec::decode::DecodePlan;

const WORD_BYTES: usize = 4;

/// Whether the component's samples fill a plane, in the GPU's own byte order.
pub fn is_stored_directly(plan: &DecodePlan, index: usize) -> bool {
    let (format, component) = (plan.format, plan.format.components[index]);
    index < plan.components.len() && component.group_bytes == format.word_bytes() && !format.big_endian
}

/// A launch for each plane that needs packing, and the words of their patterns.
pub fn packed_planes(plan: &DecodePlan) -> (Vec<PackLaunch>, Vec<Word>) {
    let (format, mut launches, mut words) = (plan.format, Vec::new(), Vec::new());
    for plane in 0..format.plane_count() {
        let members: Vec<usize> = (0..format.components.len())
            .filter(|&index| format.components[index].plane == plane && !is_stored_directly(plan, index))
            .collect();
        if members.is_empty() {
            continue;
        }
        let (pattern, (row_bytes, rows)) = (pattern(plan, &members), format.plane_extent(plane, plan.size));
        launches.push(PackLaunch {
            plane: plane as u32,
            row_bytes: row_bytes as u32,
            rows: rows as u32,
            first_word: words.len() as u32,
            pattern_words: pattern.len() as u32,
            byte_order: if format.big_endian { 0x0123 } else { 0x3210 },
        });
        words.extend(pattern);
    }
    (launches, words)
}

/// The shortest run of words that repeats along a row of these components' plane.
fn pattern(plan: &DecodePlan, members: &[usize]) -> Vec<Word> {
    let format = plan.format;
    let holds_groups =
        |bytes: &usize| members.iter().all(|&index| bytes.is_multiple_of(format.components[index].group_bytes));
    let bytes = (WORD_BYTES..).step_by(WORD_BYTES).find(holds_groups).expect("a common multiple exists");
    let mut words = vec![Word::default(); bytes / WORD_BYTES];
    for &index in members {
        let component = &format.components[index];
        let (samples, depth) = (bytes / component.group_bytes * component.fields.len(), format.stored_depth(component));
        for (sample, bit) in itertools::iproduct!(0..samples, 0..depth) {
            let (first_byte, shift) = component.locate(sample);
            let significance = (shift + bit) as usize / 8;
            let byte = first_byte + if format.big_endian { 1 - significance } else { significance };
            let byte_in_word = if format.big_endian { WORD_BYTES - 1 - byte % WORD_BYTES } else { byte % WORD_BYTES };
            let place = 8 * byte_in_word as u32 + (shift + bit) % 8;
            let is_own =
                |term: &&mut Term| term.mask == 0 || (term.component, term.sample) == (index as u32, sample as u32);
            let term =
                words[byte / WORD_BYTES].iter_mut().find(is_own).expect("a word has bits of at most four samples");
            *term = Term {
                component: index as u32,
                width: plan.size.div_ceil(component.subsampling).width,
                sample: sample as u32,
                samples_per_pattern: samples as u32,
                rotation: place.wrapping_sub(format.depth - depth + bit) % u32::BITS,
                mask: term.mask | 1 << place,
            };
        }
    }
    words
}
