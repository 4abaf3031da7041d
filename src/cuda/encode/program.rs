//! A plan made ready for the GPU: its tables in device memory, the kernels that suit it, and room for its batches.

use std::sync::{Arc, OnceLock};

use super::layout::Layout;
use super::{abi, codes, placement, sources};
use crate::codec::encode::{EncodePlan, Precision};
use crate::codec::transform::Wavelet;
use crate::cuda::device::{DeviceTables, TableBytes};
use crate::cuda::driver::{Kernel, Module, Ptx};
use crate::cuda::job::CommonKernels;
use crate::cuda::workspace::WorkspaceSize;
use crate::cuda::{Channel, Result};
use crate::engine::Demand;

static PTX: Ptx = Ptx {
    turing: include_str!("../../../kernels/ptx/encode_75.ptx"),
    hopper: include_str!("../../../kernels/ptx/encode_90.ptx"),
};

#[derive(Clone, Copy)]
pub struct Kernels {
    pub common: CommonKernels,
    pub first_level: Kernel,
    pub later_level: Kernel,
    pub sample_blocks: Kernel,
    pub code_blocks: Kernel,
    pub write_packet_headers: Kernel,
    pub place_packets: Kernel,
    pub gather_packets: Kernel,
    pub report_sums: Kernel,
}

pub struct Program {
    pub channel: Arc<Channel>,
    pub plan: Arc<EncodePlan>,
    pub layout: Layout,
    /// `parts` and `cycles` are left to each batch.
    pub tables: abi::Tables,
    pub max_batch_tiles: usize,
    /// The plain kernels, and those that count cycles.
    kernels: [OnceLock<Kernels>; 2],
    _table_memory: Arc<DeviceTables>,
}

impl Program {
    pub fn new(channel: Arc<Channel>, plan: Arc<EncodePlan>, demand: Demand) -> Result<Program> {
        let (device, (layout, entries)) = (&channel.device, Layout::new(&plan));
        let kernels = Kernels::new(&*device.module(&PTX, false)?, &plan)?;
        let mut bytes = TableBytes::default();
        let offsets = [
            bytes.push(&sources::sources(&plan)),
            bytes.push(&entries.levels),
            bytes.push(&entries.blocks),
            bytes.push(&entries.grids),
            bytes.push(&entries.packets),
            bytes.push(&codes::codewords()),
            bytes.push(&codes::residuals()),
            bytes.push(&codes::mel()),
            bytes.push(&entries.thumbnail),
        ];
        let table_memory = device.tables(bytes)?;
        let [sources, levels, blocks, grids, packets, codewords, residuals, mel, thumbnail] =
            offsets.map(|offset| table_memory.memory.address() + offset);
        let (tile, tiles) = (placement::tile_size(&plan, &layout), demand.batch_tiles);
        let size = WorkspaceSize { memory: tile.memory * tiles, params: tile.params * tiles };
        channel.reserve(size, demand.slots)?;
        Ok(Program {
            _table_memory: table_memory,
            tables: abi::Tables {
                sources,
                levels,
                blocks,
                grids,
                packets,
                codewords,
                residuals,
                mel,
                thumbnail,
                parts: 0,
                cycles: 0,
            },
            max_batch_tiles: tiles,
            kernels: [kernels.into(), OnceLock::new()],
            channel,
            plan,
            layout,
        })
    }

    /// Those that count cycles load on first use, since `profile-stages` can be set at any time.
    pub fn kernels(&self, counts_cycles: bool) -> Result<&Kernels> {
        let loaded = &self.kernels[usize::from(counts_cycles)];
        if let Some(kernels) = loaded.get() {
            return Ok(kernels);
        }
        let kernels = Kernels::new(&*self.channel.device.module(&PTX, counts_cycles)?, &self.plan)?;
        Ok(loaded.get_or_init(|| kernels))
    }
}

impl Kernels {
    fn new(module: &Module, plan: &EncodePlan) -> Result<Kernels> {
        let wavelet = if plan.wavelet == Wavelet::Reversible { "53" } else { "97" };
        let precision = if plan.precision() == Precision::Narrow { "narrow" } else { "wide" };
        let colour = if plan.has_colour_transform() { "colour_" } else { "" };
        Ok(Kernels {
            common: CommonKernels::of(module)?,
            first_level: module.kernel(&format!("{colour}wavelet_{wavelet}_{precision}"))?,
            later_level: module.kernel(&format!("wavelet_{wavelet}_{precision}"))?,
            sample_blocks: module.kernel(&format!("sample_blocks_{precision}"))?,
            code_blocks: module.kernel(&format!("code_blocks_{wavelet}_{precision}"))?,
            write_packet_headers: module.kernel("write_packet_headers")?,
            place_packets: module.kernel("place_packets")?,
            gather_packets: module.kernel("gather_packets")?,
            report_sums: module.kernel(&format!("report_sums_{precision}"))?,
        })
    }
}
