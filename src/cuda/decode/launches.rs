//! The decoder's kernel launches, and the shape of each.

use bytemuck::Pod;

use super::abi::{self, MAGSGN_THREADS, PACK_ROWS, VLC_THREADS, WARP};
use super::patterns::is_stored_directly;
use super::program::{Kernels, Program};
use crate::codec::MAX_COMPONENTS;
use crate::codec::transform::Wavelet;
use crate::cuda::driver::{Kernel, Launch, Shape};
use crate::cuda::launch::{Command, LaunchList};
use crate::cuda::timeline::Mark;

const UNSTUFF_WARPS: u32 = 4;
const REFINE_THREADS: u32 = 64;
const PACK_THREADS: u32 = 128;
/// The columns that the VLC kernel decodes in one go, and whose significance takes it a `u16`.
const VLC_GROUP_COLUMNS: u32 = 16;
/// A pair's values in one row of the MagSgn kernel's shared memory.
const ROW_ENTRY_BYTES: u32 = 16;
/// Tall strips read fewer rows twice, and short ones make more warps. This many for each multiprocessor are enough.
const WAVELET_WARPS: u32 = 16;
const STRIP_ROW_PAIRS: std::ops::RangeInclusive<u64> = 2..=32;

pub const DECODED: Mark = Mark::kernel(0);
pub const TRANSFORMED: Mark = Mark::kernel(1);
/// Only where planes are packed.
pub const PACKED: Mark = Mark::kernel(2);

struct Launches<'a> {
    program: &'a Program,
    kernels: Kernels,
    tables: abi::Tables,
    pictures: u32,
    list: LaunchList,
}

/// All launches for a batch at `base`. None of its pictures has more than `refined_blocks` with refinement passes.
pub fn launches(program: &Program, kernels: Kernels, base: u64, pictures: usize, refined_blocks: usize) -> LaunchList {
    let tables = abi::Tables { cycles: base, pictures: base + size_of::<abi::Cycles>() as u64, ..program.tables };
    let mut launches = Launches { program, kernels, tables, pictures: pictures as u32, list: Vec::new() };
    launches.decode_blocks(refined_blocks as u32);
    launches.list.push(Command::Mark(DECODED));
    (0..program.layout.shapes.len()).rev().for_each(|level| launches.wavelet_level(level));
    launches.list.push(Command::Mark(TRANSFORMED));
    for plane in &program.packed_planes {
        let grid = [plane.row_bytes.div_ceil(4 * PACK_THREADS), plane.rows.div_ceil(PACK_ROWS), pictures as u32];
        launches.launch(kernels.pack, Shape { grid, threads: PACK_THREADS, shared_bytes: 0 }, plane);
    }
    launches.list.extend((!program.packed_planes.is_empty()).then_some(Command::Mark(PACKED)));
    launches.list
}

impl Launches<'_> {
    fn launch(&mut self, kernel: Kernel, shape: Shape, parameter: &impl Pod) {
        self.list.push(Command::Launch(Launch::new(kernel, shape, &self.tables, parameter)));
    }

    fn decode_blocks(&mut self, refined_blocks: u32) {
        let (Program { plan, layout, .. }, kernels) = (self.program, self.kernels);
        let (blocks, pairs_across) = (plan.blocks.len() as u32, layout.widest_block.div_ceil(4));
        let lanes_per_block = pairs_across.next_power_of_two().min(WARP);
        let row_entries = pairs_across.next_multiple_of(WARP) + WARP / lanes_per_block + 1;
        let is_reversible = (plan.wavelet == Wavelet::Reversible).into();
        let parameter = abi::BlockLaunch { blocks, lanes_per_block, row_entries, is_reversible };
        let mut launch = |kernel: Kernel, all_threads: u32, threads: u32, shared_bytes: u32| {
            let grid = [all_threads.div_ceil(threads), self.pictures, 1];
            self.launch(kernel, Shape { grid, threads, shared_bytes }, &parameter);
        };

        launch(kernels.unstuff, blocks * WARP, UNSTUFF_WARPS * WARP, 0);
        let significance_bytes = (layout.widest_block.div_ceil(VLC_GROUP_COLUMNS) + 1) * 2 * VLC_THREADS;
        launch(kernels.vlc, blocks, VLC_THREADS, size_of::<abi::Codes>() as u32 + significance_bytes);
        if refined_blocks > 0 {
            launch(kernels.refine, refined_blocks, REFINE_THREADS, 0);
        }
        let rows_bytes = MAGSGN_THREADS / WARP * 2 * row_entries * ROW_ENTRY_BYTES;
        launch(kernels.magsgn, blocks * lanes_per_block, MAGSGN_THREADS, rows_bytes);
    }

    /// Level 0 is the finest.
    fn wavelet_level(&mut self, level: usize) {
        let Program { plan, layout, channel, .. } = self.program;
        let (shape, format) = (&layout.shapes[level], plan.format);
        let warps = if level == 0 && plan.has_colour_transform { plan.components.len() as u32 } else { 1 };
        let wanted_pairs = shape.all_row_pairs * u64::from(self.pictures)
            / u64::from(channel.device.gpu.multiprocessors * WAVELET_WARPS);
        let down =
            shape.row_pairs.div_ceil(wanted_pairs.clamp(*STRIP_ROW_PAIRS.start(), *STRIP_ROW_PAIRS.end()) as u32);
        let (mut byte_samples, mut shifts) = (0, [(format.depth - plan.depth()) as u8; MAX_COMPONENTS]);
        for index in (0..plan.components.len()).filter(|&index| is_stored_directly(plan, index)) {
            byte_samples |= u32::from(format.word_bytes() == 1) << index;
            shifts[index] += format.components[index].fields[0].shift;
        }
        let parameter = abi::WaveletLaunch {
            first_level: shape.entries.start,
            strips_across: shape.strips_across,
            strip_row_pairs: shape.row_pairs.div_ceil(down),
            has_bands: (plan.levels > 0).into(),
            depth: plan.depth(),
            byte_samples,
            shifts,
        };
        let kernel = if level == 0 { self.kernels.last_level } else { self.kernels.inner_level };
        let grid = [shape.entries.len() as u32 / warps * shape.strips_across, down, self.pictures];
        self.launch(kernel, Shape { grid, threads: warps * WARP, shared_bytes: 0 }, &parameter);
    }
}
