//! The kernel launches of a batch, and the shape of each.

use bytemuck::Pod;

use super::abi::{self, CODER_BUFFER_BYTES, CODEWORD_TABLE_BYTES, MOST_HEADER_THREADS, WARP};
use super::driver::{Current, Kernel, Launch, Stream};
use super::program::Program;
use crate::codec::Plan;
use crate::engine::EncodeError;

/// What every GPU gives a thread block without being asked.
const SHARED_BYTES: u32 = 48 << 10;
const MOST_CODER_WARPS: u32 = 8;
const MEL_THREADS: u32 = 128;
const GATHER_WARPS: u32 = 4;

pub fn tune(name: &str, default: u32) -> u32 {
    static ALL: std::sync::LazyLock<std::collections::HashMap<String, u32>> = std::sync::LazyLock::new(|| {
        std::env::vars().filter_map(|(k, v)| Some((k.strip_prefix("T_")?.to_string(), v.parse().ok()?))).collect()
    });
    ALL.get(name).copied().unwrap_or(default)
}

pub struct Launches<'a> {
    pub current: &'a Current,
    pub stream: &'a Stream,
    pub plan: &'a Plan,
    pub program: &'a Program,
    pub tables: abi::Tables,
    pub parts: &'a [abi::Part],
    pub multiprocessors: u32,
    pub count: u64,
}

impl Launches<'_> {
    fn most(&self, of: impl Fn(&abi::Part) -> u32) -> u32 {
        self.parts.iter().map(of).max().unwrap_or(0)
    }

    fn launch(&mut self, kernel: Kernel, shape: Launch, parameter: &impl Pod) -> Result<(), EncodeError> {
        self.count += 1;
        self.stream.launch(self.current, kernel, shape, &self.tables, parameter)
    }

    /// A launch whose grid is some items of a part by the parts.
    fn for_each(&self, items: u32, items_a_block: u32, threads: u32) -> Launch {
        Launch { grid: [items.div_ceil(items_a_block).max(1), self.parts.len() as u32, 1], threads, shared_bytes: 0 }
    }

    /// `level` counts from 0.
    pub fn wavelet_level(&mut self, level: usize) -> Result<(), EncodeError> {
        let (shape, kernels) = (self.program.layout.level_shapes[level], &self.program.kernels);
        let components = self.plan.format.components.len() as u32;
        let across = self.most(|part| part.tiles) * shape.strips_across * components;
        // Tall strips read fewer rows twice, and short ones give every multiprocessor enough warps.
        let all_pairs = u64::from(across) * u64::from(shape.row_pairs) * self.parts.len() as u64;
        let wanted_pairs = (all_pairs / u64::from(self.multiprocessors * tune("WARPS", 24)))
            .clamp(tune("MINP", 2).into(), tune("MAXP", 32).into()) as u32;
        let down = shape.row_pairs.div_ceil(wanted_pairs);
        let parameter = abi::WaveletLaunch {
            level: level as u32,
            levels: self.plan.coding.levels,
            components,
            strips_across: shape.strips_across,
            strip_row_pairs: shape.row_pairs.div_ceil(down),
        };
        let kernel = if level == 0 { kernels.first_level } else { kernels.later_level };
        let grid = [across, down, self.parts.len() as u32];
        self.launch(kernel, Launch { grid, threads: WARP, shared_bytes: 0 }, &parameter)
    }

    pub fn code_blocks(&mut self) -> Result<(), EncodeError> {
        let pairs_across = self.program.layout.widest_block.div_ceil(4).next_power_of_two();
        let ring_entries = (pairs_across + WARP + 1).next_power_of_two();
        let warp_bytes = CODER_BUFFER_BYTES + ring_entries * 4 * self.plan.precision().bytes() as u32;
        let warps = ((SHARED_BYTES - CODEWORD_TABLE_BYTES) / warp_bytes).min(tune("CW", MOST_CODER_WARPS));
        let blocks = self.most(|part| part.blocks);
        let shape = Launch {
            shared_bytes: CODEWORD_TABLE_BYTES + warps * warp_bytes,
            ..self.for_each(blocks, warps, warps * WARP)
        };
        self.launch(self.program.kernels.code_blocks, shape, &abi::CoderLaunch { ring_entries })?;
        self.launch(self.program.kernels.code_mel, self.for_each(blocks, MEL_THREADS, MEL_THREADS), &())
    }

    /// Writes the packet headers, and reports the packets' lengths to the host.
    pub fn measure_packets(&mut self) -> Result<(), EncodeError> {
        let threads_for = |items: u32| items.next_multiple_of(WARP).clamp(WARP, MOST_HEADER_THREADS);
        let (kernels, packets) = (&self.program.kernels, self.most(|part| part.packets));
        let headers = self.for_each(packets, 1, threads_for(self.program.layout.most_blocks_in_a_packet));
        self.launch(kernels.write_packet_headers, headers, &())?;
        self.launch(kernels.place_packets, self.for_each(1, 1, threads_for(packets)), &())
    }

    pub fn gather_packets(&mut self) -> Result<(), EncodeError> {
        let shape = self.for_each(self.most(|part| part.blocks + part.packets), GATHER_WARPS, GATHER_WARPS * WARP);
        self.launch(self.program.kernels.gather_packets, shape, &())
    }
}
