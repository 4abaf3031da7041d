//! The kernel launches that a batch needs, and the shape of each, as data.

use bytemuck::Pod;

use super::abi::{self, CODER_BUFFER_BYTES, CODEWORD_TABLE_BYTES, MOST_HEADER_THREADS, WARP};
use super::driver::{Kernel, Shape};
use super::program::Program;
use super::timeline::Mark;
use crate::codec::Plan;

/// What every GPU gives a thread block without being asked.
const SHARED_BYTES: u32 = 48 << 10;
const CODER_WARPS: u32 = 4;
const GATHER_WARPS: u32 = 4;
pub const FETCH_THREADS: u32 = 256;
/// Tall strips read fewer rows twice, and short ones make more warps. This many for each multiprocessor are enough.
const WAVELET_WARPS: u32 = 16;
const STRIP_ROW_PAIRS: std::ops::RangeInclusive<u64> = 2..=32;

#[derive(PartialEq, Eq)]
pub enum Step {
    /// The kernel's first parameter is the script's `tables`, and this is its second.
    Launch(Kernel, Shape, Vec<u8>),
    Mark(Mark),
}

pub struct Script {
    pub tables: abi::Tables,
    pub steps: Vec<Step>,
}

pub struct ScriptWriter<'a> {
    pub plan: &'a Plan,
    pub program: &'a Program,
    /// Those with no blocks and no packets sit this script out.
    pub parts: &'a [abi::Part],
    pub multiprocessors: u32,
    pub script: Script,
}

impl ScriptWriter<'_> {
    fn most(&self, of: impl Fn(&abi::Part) -> u32) -> u32 {
        self.parts.iter().map(of).max().unwrap_or(0)
    }

    fn launch(&mut self, kernel: Kernel, shape: Shape, parameter: &impl Pod) {
        self.script.steps.push(Step::Launch(kernel, shape, bytemuck::bytes_of(parameter).to_vec()));
    }

    /// A grid of some items of a part by the parts.
    fn for_each(&self, items: u32, items_a_block: u32, threads: u32) -> Shape {
        Shape { grid: [items.div_ceil(items_a_block).max(1), self.parts.len() as u32, 1], threads, shared_bytes: 0 }
    }

    pub fn mark(&mut self, mark: Mark) {
        self.script.steps.push(Step::Mark(mark));
    }

    pub fn fetch_description(&mut self, copy: abi::FetchLaunch) {
        let grid = [(copy.chunks as u32).div_ceil(FETCH_THREADS), 1, 1];
        self.launch(
            self.program.kernels.fetch_from_host,
            Shape { grid, threads: FETCH_THREADS, shared_bytes: 0 },
            &copy,
        );
    }

    pub fn transform(&mut self, marks_first_level: bool) {
        for level in 0..self.program.layout.level_shapes.len() {
            self.wavelet_level(level);
            if level == 0 && marks_first_level {
                self.mark(Mark::FirstLevel);
            }
        }
        self.mark(Mark::Transformed);
    }

    fn wavelet_level(&mut self, level: usize) {
        let (shape, kernels) = (self.program.layout.level_shapes[level], &self.program.kernels);
        let components = self.plan.format.components.len() as u32;
        let across = self.most(|part| part.tiles) * shape.strips_across * components;
        let all_pairs = u64::from(across) * u64::from(shape.row_pairs) * self.parts.len() as u64;
        let wanted_pairs = all_pairs / u64::from(self.multiprocessors * WAVELET_WARPS);
        let down =
            shape.row_pairs.div_ceil(wanted_pairs.clamp(*STRIP_ROW_PAIRS.start(), *STRIP_ROW_PAIRS.end()) as u32);
        let parameter = abi::WaveletLaunch {
            level: level as u32,
            levels: self.plan.coding.levels,
            components,
            strips_across: shape.strips_across,
            strip_row_pairs: shape.row_pairs.div_ceil(down),
        };
        let kernel = if level == 0 { kernels.first_level } else { kernels.later_level };
        let grid = [across, down, self.parts.len() as u32];
        self.launch(kernel, Shape { grid, threads: WARP, shared_bytes: 0 }, &parameter);
    }

    fn warp_for_each_block(&mut self, kernel: Kernel, buffer_bytes: u32) {
        let pairs_across = self.program.layout.widest_block.div_ceil(4).next_power_of_two();
        let ring_entries = (pairs_across + WARP + 1).next_power_of_two();
        let warp_bytes = buffer_bytes + ring_entries * 4 * self.plan.precision().bytes() as u32;
        let warps = ((SHARED_BYTES - CODEWORD_TABLE_BYTES) / warp_bytes).min(CODER_WARPS);
        let shape = self.for_each(self.most(|part| part.blocks), warps, warps * WARP);
        let shared_bytes = CODEWORD_TABLE_BYTES + warps * warp_bytes;
        self.launch(kernel, Shape { shared_bytes, ..shape }, &abi::CoderLaunch { ring_entries });
    }

    /// Reports a sample of each block to the host.
    pub fn sample(&mut self) {
        self.warp_for_each_block(self.program.kernels.sample_blocks, 0);
        self.mark(Mark::Sampled);
    }

    /// Codes the blocks and the packet headers, and reports the packets' lengths to the host.
    pub fn code(&mut self, then_gathers: bool) {
        let threads_for = |items: u32| items.next_multiple_of(WARP).clamp(WARP, MOST_HEADER_THREADS);
        let (kernels, packets) = (&self.program.kernels, self.most(|part| part.packets));
        self.warp_for_each_block(kernels.code_blocks, CODER_BUFFER_BYTES);
        self.mark(Mark::Coded);
        let headers = self.for_each(packets, 1, threads_for(self.program.layout.most_blocks_in_a_packet));
        self.launch(kernels.write_packet_headers, headers, &());
        self.launch(kernels.place_packets, self.for_each(1, 1, threads_for(packets)), &());
        if then_gathers { self.gather() } else { self.mark(Mark::Packetized) }
    }

    /// This overwrites the coefficients.
    pub fn gather(&mut self) {
        let shape = self.for_each(self.most(|part| part.blocks + part.packets), GATHER_WARPS, GATHER_WARPS * WARP);
        self.launch(self.program.kernels.gather_packets, shape, &());
        self.mark(Mark::Packetized);
    }
}
