//! A plan made ready for the GPU: its tables in device memory, the kernels that suit it, and room for its batches.

use std::sync::{Arc, OnceLock};

use super::layout::Layout;
use super::{abi, codes, placement, sources};
use crate::codec::encode::{EncodePlan, Precision};
use crate::codec::transform::Wavelet;
use crate::cuda::device::{Device, DeviceTables, TableBytes};
use crate::cuda::driver::{Kernel, Module, Ptx};
use crate::cuda::job::CommonKernels;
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
    /// The plain kernels, and those that count cycles.
    kernels: [OnceLock<Kernels>; 2],
    _table_memory: Arc<DeviceTables>,
}

impl Program {
    pub fn new(channel: Arc<Channel>, plan: Arc<EncodePlan>, demand: Demand) -> Result<Program> {
        let (device, (layout, entries)) = (&channel.device, Layout::new(&plan));
        let kernels = Kernels::new(&device.module(&PTX, false), &plan)?;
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
        channel.reserve(placement::tile_size(&plan, &layout) * demand.batch_tiles, demand.slots)?;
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
        let kernels = Kernels::new(&self.channel.device.module(&PTX, counts_cycles), &self.plan)?;
        Ok(loaded.get_or_init(|| kernels))
    }
}

impl Kernels {
    /// Those that depend on the plan.
    fn names(plan: &EncodePlan) -> [String; 5] {
        let wavelet = if plan.wavelet == Wavelet::Reversible { "53" } else { "97" };
        let precision = if plan.precision() == Precision::Narrow { "narrow" } else { "wide" };
        let colour = if plan.has_colour_transform() { "colour_" } else { "" };
        [
            format!("report_sums_{precision}"),
            format!("{colour}wavelet_{wavelet}_{precision}"),
            format!("wavelet_{wavelet}_{precision}"),
            format!("sample_blocks_{precision}"),
            format!("code_blocks_{wavelet}_{precision}"),
        ]
    }

    pub fn are_compiled(device: &Device, plan: &EncodePlan) -> bool {
        let module = device.module(&PTX, false);
        Kernels::names(plan).iter().all(|name| module.is_compiled(name))
    }

    fn new(module: &Module, plan: &EncodePlan) -> Result<Kernels> {
        let [report_sums, first_level, later_level, sample_blocks, code_blocks] = Kernels::names(plan);
        Ok(Kernels {
            common: CommonKernels::of(module)?,
            write_packet_headers: module.kernel("write_packet_headers")?,
            place_packets: module.kernel("place_packets")?,
            gather_packets: module.kernel("gather_packets")?,
            report_sums: module.kernel(&report_sums)?,
            first_level: module.kernel(&first_level)?,
            later_level: module.kernel(&later_level)?,
            sample_blocks: module.kernel(&sample_blocks)?,
            code_blocks: module.kernel(&code_blocks)?,
        })
    }
}
