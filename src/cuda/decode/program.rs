//! A plan made ready for the GPU: its tables in device memory, the kernels that suit it, and room for its batches.

use std::sync::{Arc, OnceLock};

use super::layout::Layout;
use super::{abi, codes, patterns, placement};
use crate::codec::decode::DecodePlan;
use crate::codec::transform::Wavelet;
use crate::cuda::device::{Device, DeviceTables, TableBytes};
use crate::cuda::driver::{Kernel, Module, Ptx};
use crate::cuda::job::CommonKernels;
use crate::cuda::{Channel, Result};
use crate::engine::Demand;

static PTX: Ptx = Ptx {
    turing: include_str!("../../../kernels/ptx/decode_75.ptx"),
    hopper: include_str!("../../../kernels/ptx/decode_90.ptx"),
};

#[derive(Clone, Copy)]
pub struct Kernels {
    pub common: CommonKernels,
    pub unstuff: Kernel,
    pub vlc: Kernel,
    pub refine: Kernel,
    pub magsgn: Kernel,
    pub inner_level: Kernel,
    pub last_level: Kernel,
    pub pack: Kernel,
}

pub struct Program {
    pub channel: Arc<Channel>,
    pub plan: Arc<DecodePlan>,
    pub layout: Layout,
    pub packed_planes: Vec<abi::PackLaunch>,
    /// `pictures` and `cycles` are left to each batch.
    pub tables: abi::Tables,
    /// The plain kernels, and those that count cycles.
    kernels: [OnceLock<Kernels>; 2],
    _table_memory: Arc<DeviceTables>,
}

impl Program {
    pub fn new(channel: Arc<Channel>, plan: Arc<DecodePlan>, demand: Demand) -> Result<Program> {
        let ((layout, entries), (packed_planes, words)) = (Layout::new(&plan), patterns::packed_planes(&plan));
        let mut bytes = TableBytes::default();
        let offsets = [
            bytes.push(&entries.blocks),
            bytes.push(&entries.levels),
            bytes.push(&[codes::codes()]),
            bytes.push(&words),
        ];
        let table_memory = channel.device.tables(bytes)?;
        let [blocks, levels, codes, words] = offsets.map(|offset| table_memory.memory.address() + offset);
        let size = placement::picture_size(&plan, &layout) * demand.batch_tiles.div_ceil(plan.tiles.len());
        let program = Program {
            channel,
            plan,
            layout,
            packed_planes,
            tables: abi::Tables { pictures: 0, blocks, levels, codes, words, cycles: 0 },
            kernels: Default::default(),
            _table_memory: table_memory,
        };
        program.kernels(false)?;
        program.channel.reserve(size, demand.slots)?;
        Ok(program)
    }

    /// Those that count cycles load on first use, since `profile-stages` can be set at any time.
    pub fn kernels(&self, counts_cycles: bool) -> Result<Kernels> {
        let cached = &self.kernels[usize::from(counts_cycles)];
        if cached.get().is_none() {
            cached.set(Kernels::new(&self.channel.device.module(&PTX, counts_cycles), &self.plan)?).ok();
        }
        Ok(*cached.wait())
    }
}

impl Kernels {
    /// Those that depend on the plan.
    fn names(plan: &DecodePlan) -> [String; 2] {
        let wavelet = if plan.wavelet == Wavelet::Reversible { "53" } else { "97" };
        let output = if plan.has_colour_transform { "rgb" } else { "samples" };
        [format!("invert_{wavelet}_to_band"), format!("invert_{wavelet}_to_{output}")]
    }

    pub fn are_compiled(device: &Device, plan: &DecodePlan) -> bool {
        let module = device.module(&PTX, false);
        Kernels::names(plan).iter().all(|name| module.is_compiled(name))
    }

    fn new(module: &Module, plan: &DecodePlan) -> Result<Kernels> {
        let [inner_level, last_level] = Kernels::names(plan);
        Ok(Kernels {
            common: CommonKernels::of(module)?,
            unstuff: module.kernel("unstuff_blocks")?,
            vlc: module.kernel("decode_vlc")?,
            refine: module.kernel("refine_blocks")?,
            magsgn: module.kernel("decode_magsgn")?,
            pack: module.kernel("pack_plane")?,
            inner_level: module.kernel(&inner_level)?,
            last_level: module.kernel(&last_level)?,
        })
    }
}
