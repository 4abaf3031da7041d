//! The encoder's kernel launches, and the shape of each.

use bytemuck::Pod;

use super::abi::{self, CODER_BUFFER_BYTES, CODEWORD_TABLE_BYTES, MAX_HEADER_THREADS, WARP};
use super::program::{Kernels, Program};
use crate::cuda::driver::{Kernel, Launch, Shape};
use crate::cuda::launch::{Command, LaunchList};
use crate::cuda::timeline::Mark;

/// What every GPU gives a thread block without being asked.
const SHARED_BYTES: u32 = 48 << 10;
const CODER_WARPS: u32 = 8;
const GATHER_WARPS: u32 = 4;
const REPORT_THREADS: u32 = 256;
/// Tall strips read fewer rows twice, and short ones make more warps. A batch alone on the GPU needs this many for
/// each multiprocessor, and one among others fewer.
const WAVELET_WARPS_ALONE: u32 = 16;
const WAVELET_WARPS: u32 = 6;
const STRIP_ROW_PAIRS: std::ops::RangeInclusive<u64> = 2..=64;

/// Only with `profile-stages`.
pub const FIRST_LEVEL: Mark = Mark::kernel(0);
pub const TRANSFORMED: Mark = Mark::kernel(1);
pub const SAMPLED: Mark = Mark::kernel(2);
pub const CODED: Mark = Mark::kernel(3);
pub const PACKETIZED: Mark = Mark::kernel(4);

/// Builds the launch list of one round.
pub struct Launches<'a> {
    pub program: &'a Program,
    pub kernels: &'a Kernels,
    pub is_alone: bool,
    /// Every kernel's first parameter.
    pub tables: abi::Tables,
    /// Those with no blocks and no packets have no work in this round.
    pub parts: &'a [abi::Part],
    pub list: LaunchList,
}

impl Launches<'_> {
    fn mark(&mut self, mark: Mark) {
        self.list.push(Command::Mark(mark));
    }

    fn max_over_parts(&self, of: impl Fn(&abi::Part) -> u32) -> u32 {
        self.parts.iter().map(of).max().unwrap_or(0)
    }

    fn launch(&mut self, kernel: Kernel, shape: Shape, parameter: &impl Pod) {
        self.list.push(Command::Launch(Launch::new(kernel, shape, &self.tables, parameter)));
    }

    /// A grid whose x covers a part's items, and whose y is the part.
    fn grid_over(&self, items: u32, items_per_block: u32, threads: u32) -> Shape {
        Shape { grid: [items.div_ceil(items_per_block).max(1), self.parts.len() as u32, 1], threads, shared_bytes: 0 }
    }

    pub fn transform(&mut self, marks_first_level: bool) {
        for level in 0..self.program.layout.level_shapes.len() {
            self.wavelet_level(level);
            if level == 0 && marks_first_level {
                self.mark(FIRST_LEVEL);
            }
        }
        self.mark(TRANSFORMED);
    }

    fn wavelet_level(&mut self, level: usize) {
        let (shape, kernels) = (self.program.layout.level_shapes[level], self.kernels);
        let components = self.program.plan.format.components.len() as u32;
        let across = self.max_over_parts(|part| part.tiles) * shape.strips_across * components;
        let all_pairs = u64::from(across) * u64::from(shape.row_pairs) * self.parts.len() as u64;
        let warps = if self.is_alone { WAVELET_WARPS_ALONE } else { WAVELET_WARPS };
        let wanted_pairs = all_pairs / u64::from(self.program.channel.device.gpu.multiprocessors * warps);
        let down =
            shape.row_pairs.div_ceil(wanted_pairs.clamp(*STRIP_ROW_PAIRS.start(), *STRIP_ROW_PAIRS.end()) as u32);
        let parameter = abi::WaveletLaunch {
            level: level as u32,
            levels: self.program.plan.coding.levels,
            components,
            strips_across: shape.strips_across,
            strip_row_pairs: shape.row_pairs.div_ceil(down),
        };
        let kernel = if level == 0 { kernels.first_level } else { kernels.later_level };
        let grid = [across, down, self.parts.len() as u32];
        self.launch(kernel, Shape { grid, threads: WARP, shared_bytes: 0 }, &parameter);
    }

    fn warp_per_block(&mut self, kernel: Kernel, buffer_bytes: u32) {
        let pairs_across = self.program.layout.widest_block.div_ceil(4).next_power_of_two();
        let ring_entries = (pairs_across + WARP + 1).next_power_of_two();
        let warp_bytes = buffer_bytes + ring_entries * 4 * self.program.plan.precision().bytes() as u32;
        let warps = ((SHARED_BYTES - CODEWORD_TABLE_BYTES) / warp_bytes).min(CODER_WARPS);
        let shape = self.grid_over(self.max_over_parts(|part| part.blocks), warps, warps * WARP);
        let shared_bytes = CODEWORD_TABLE_BYTES + warps * warp_bytes;
        self.launch(kernel, Shape { shared_bytes, ..shape }, &abi::CoderLaunch { ring_entries });
    }

    /// Copies the round's sums to the host, and the thumbnail.
    fn report(&mut self) {
        let shape = self.grid_over(self.max_over_parts(|part| part.points), REPORT_THREADS, REPORT_THREADS);
        self.launch(self.kernels.report_sums, shape, &());
    }

    /// Reports the size or the errors of a sample of the blocks' quads to the host.
    pub fn sample(&mut self) {
        self.warp_per_block(self.kernels.sample_blocks, 0);
        self.report();
        self.mark(SAMPLED);
    }

    /// Codes the blocks and the packet headers, and reports the errors and the packets' lengths to the host.
    pub fn code(&mut self, then_gathers: bool) {
        let threads_for = |items: u32| items.next_multiple_of(WARP).clamp(WARP, MAX_HEADER_THREADS);
        let (kernels, packets) = (self.kernels, self.max_over_parts(|part| part.packets));
        self.warp_per_block(kernels.code_blocks, CODER_BUFFER_BYTES);
        self.report();
        self.mark(CODED);
        let headers = self.grid_over(packets, 1, threads_for(self.program.layout.max_blocks_per_packet));
        self.launch(kernels.write_packet_headers, headers, &());
        self.launch(kernels.place_packets, self.grid_over(1, 1, threads_for(packets)), &());
        if then_gathers { self.gather() } else { self.mark(PACKETIZED) }
    }

    /// This overwrites the coefficients.
    pub fn gather(&mut self) {
        let shape =
            self.grid_over(self.max_over_parts(|part| part.blocks + part.packets), GATHER_WARPS, GATHER_WARPS * WARP);
        self.launch(self.kernels.gather_packets, shape, &());
        self.mark(PACKETIZED);
    }
}
