//! A plan made ready for the GPU: its tables in device memory, and the kernels that suit it.

use std::sync::{Arc, Mutex, Weak};

use bytemuck::Pod;

use super::driver::{DeviceBuffer, Gpu, Kernel, Module, Stream};
use super::layout::Layout;
use super::wait::Waiter;
use super::{abi, codes, sources};
use crate::codec::{Plan, Precision, Wavelet};
use crate::engine::EncodeError;

/// Several tables in one run of bytes, so that one copy uploads them.
#[derive(Default)]
pub struct Blob(pub Vec<u8>);

impl Blob {
    /// Returns the table's offset.
    pub fn push<T: Pod>(&mut self, table: &[T]) -> u64 {
        self.0.resize(self.0.len().next_multiple_of(abi::UNIT as usize), 0);
        let offset = self.0.len() as u64;
        self.0.extend_from_slice(bytemuck::cast_slice(table));
        offset
    }
}

pub struct Kernels {
    pub unpack_rows: Kernel,
    pub fetch_from_host: Kernel,
    pub first_level: Kernel,
    pub later_level: Kernel,
    pub sample_blocks: Kernel,
    pub code_blocks: Kernel,
    pub write_packet_headers: Kernel,
    pub place_packets: Kernel,
    pub gather_packets: Kernel,
    pub download_output: Kernel,
    _module: Arc<Module>,
}

pub struct Program {
    pub layout: Layout,
    pub kernels: Kernels,
    /// `parts` and `cycles` are left to each batch.
    pub tables: abi::Tables,
    memory: DeviceBuffer,
}

impl Program {
    pub fn new(gpu: &Arc<Gpu>, stream: &Stream, plan: &Plan, counts_cycles: bool) -> Result<Program, EncodeError> {
        let kernels = Kernels::new(shared_module(gpu, counts_cycles)?, plan)?;
        let (layout, entries) = Layout::new(plan);
        let mut blob = Blob::default();
        let offsets = [
            blob.push(&sources::sources(plan)),
            blob.push(&entries.levels),
            blob.push(&entries.blocks),
            blob.push(&entries.grids),
            blob.push(&entries.packets),
            blob.push(&codes::codewords()),
            blob.push(&codes::residuals()),
            blob.push(&codes::mel()),
        ];
        let memory = DeviceBuffer::new(gpu, blob.0.len())?;
        let current = gpu.enter()?;
        stream.upload(&current, &blob.0, memory.address())?;
        // Other slots' streams read the tables too.
        Waiter::new(gpu, false).until_idle(&current, stream)?;
        let [sources, levels, blocks, grids, packets, codewords, residuals, mel] =
            offsets.map(|at| memory.address() + at);
        let tables =
            abi::Tables { sources, levels, blocks, grids, packets, codewords, residuals, mel, parts: 0, cycles: 0 };
        Ok(Program { layout, kernels, tables, memory })
    }

    pub fn device_bytes(&self) -> usize {
        self.memory.bytes()
    }
}

impl Kernels {
    fn new(module: Arc<Module>, plan: &Plan) -> Result<Kernels, EncodeError> {
        let wavelet = if plan.wavelet == Wavelet::Reversible { "53" } else { "97" };
        let precision = if plan.precision() == Precision::Narrow { "narrow" } else { "wide" };
        let colour = if plan.has_colour_transform() { "colour_" } else { "" };
        Ok(Kernels {
            unpack_rows: module.kernel("unpack_rows")?,
            fetch_from_host: module.kernel("fetch_from_host")?,
            first_level: module.kernel(&format!("{colour}wavelet_{wavelet}_{precision}"))?,
            later_level: module.kernel(&format!("wavelet_{wavelet}_{precision}"))?,
            sample_blocks: module.kernel(&format!("sample_blocks_{precision}"))?,
            code_blocks: module.kernel(&format!("code_blocks_{wavelet}_{precision}"))?,
            write_packet_headers: module.kernel("write_packet_headers")?,
            place_packets: module.kernel("place_packets")?,
            gather_packets: module.kernel("gather_packets")?,
            download_output: module.kernel("download_output")?,
            _module: module,
        })
    }
}

/// Encoders in one context share the kernels, which are slow to load.
fn shared_module(gpu: &Arc<Gpu>, counts_cycles: bool) -> Result<Arc<Module>, EncodeError> {
    type Key = (usize, bool);
    static LOADED: Mutex<Vec<(Key, Weak<Module>)>> = Mutex::new(Vec::new());
    let key = (gpu.context(), counts_cycles);
    let mut loaded = super::lock(&LOADED);
    loaded.retain(|(_, module)| module.strong_count() > 0);
    if let Some(module) = loaded.iter().filter(|(listed, _)| *listed == key).find_map(|(_, module)| module.upgrade()) {
        return Ok(module);
    }
    let module = Arc::new(Module::load(gpu, counts_cycles)?);
    loaded.push((key, Arc::downgrade(&module)));
    Ok(module)
}
