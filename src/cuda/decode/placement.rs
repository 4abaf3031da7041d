//! Lays a batch out in a workspace: the mirror of its params, each picture's coefficients, and then a region with two uses.
//!
//! The block decoders keep their input there. Once they have ended, the wavelet and the packer write samples over it.

use super::abi;
use super::layout::Layout;
use super::output::{Output, plane_extents};
use super::patterns::is_stored_directly;
use super::program::Program;
use super::segments::{Described, PAGE_BYTES};
use crate::codec::decode::DecodePlan;
use crate::cuda::driver::HostRows;
use crate::cuda::transfer::{Inputs, Upload};
use crate::cuda::workspace::{Arena, WorkspaceSize};
use crate::cuda::{Result, UNIT};

/// Each picture's count of faults has a unit of its own, after the description.
const REPORT_BYTES: usize = UNIT as usize;
/// The kernels read a little past a picture's bytes, and blocks with no streams read the start of its streams.
const SLACK_BYTES: u64 = 2 * UNIT;
/// The most by which a block's streams exceed twice its bytes.
const STREAM_OVERHEAD_BYTES: u64 = 12 * UNIT;
/// Scattered bytes are staged even if they are pinned, since each copy costs the link about 4 µs.
const MAX_DIRECT_RUNS: usize = 4;
/// Staging memory starts with room for codestreams of this share of their samples' bytes, and grows by doubling.
const USUAL_COMPRESSION: usize = 4;

/// The offsets of one picture's regions.
#[derive(Clone, Copy, Default)]
pub struct Regions {
    coefficients: u64,
    bytes: u64,
    streams: u64,
    pairs: u64,
    refinements: u64,
    /// Of the components that need packing.
    components: [u64; 4],
    /// Unused for output to device memory.
    pub planes: u64,
}

/// The bytes that a picture uploads, and those of its unstuffed streams.
#[derive(Clone, Copy)]
struct CodedSize {
    bytes: u64,
    streams: u64,
}

/// Of a component's 16-bit samples that wait to be packed.
fn component_pitch(plan: &DecodePlan, index: usize) -> u64 {
    (2 * u64::from(plan.components[index].width())).next_multiple_of(UNIT)
}

/// Returns the end of the last region too.
fn place(plan: &DecodePlan, layout: &Layout, params_bytes: usize, sizes: &[CodedSize]) -> (Vec<Regions>, usize) {
    let (mut arena, mut regions) = (Arena { end: 0 }, vec![Regions::default(); sizes.len()]);
    arena.take(params_bytes as u64);
    regions.iter_mut().for_each(|own| own.coefficients = arena.take(layout.coefficient_bytes));
    let (mut samples, plane_bytes) = (arena, plane_extents(plan).1);
    // All pictures' bytes lie end to end, so that their uploads can be joined.
    let mut next = arena.take(sizes.iter().map(|size| size.bytes).sum());
    for (own, size) in regions.iter_mut().zip(sizes) {
        own.bytes = next;
        next += size.bytes;
    }
    for (own, size) in regions.iter_mut().zip(sizes) {
        own.streams = arena.take(size.streams + SLACK_BYTES);
        (own.pairs, own.refinements) = (arena.take(layout.pair_bytes), arena.take(layout.pair_bytes));
        for index in (0..plan.components.len()).filter(|&index| !is_stored_directly(plan, index)) {
            own.components[index] =
                samples.take(component_pitch(plan, index) * u64::from(plan.components[index].height()));
        }
        own.planes = samples.take(plane_bytes as u64);
    }
    (regions, arena.end.max(samples.end) as usize)
}

/// The bytes of a picture's samples at their coded depth. Coded noise is about a tenth larger.
fn raw_bytes(plan: &DecodePlan) -> usize {
    plan.samples_of(&(0..plan.tiles.len())) * plan.depth() as usize / 8
}

/// What each picture of a batch needs, unless its codestream is larger than any that noise gives.
pub fn picture_size(plan: &DecodePlan, layout: &Layout) -> WorkspaceSize {
    let blocks = plan.blocks.len();
    let tables = [
        size_of::<abi::Cycles>() + size_of::<abi::Picture>() + blocks * size_of::<abi::Segments>(),
        layout.ll_gains.len() * size_of::<abi::Scales>(),
        blocks * size_of::<u32>(),
    ];
    let params = tables.iter().map(|bytes| bytes.next_multiple_of(UNIT as usize)).sum::<usize>() + REPORT_BYTES;
    let bytes = (raw_bytes(plan) * 5 / 4 + 2 * PAGE_BYTES) as u64;
    let size = CodedSize { bytes, streams: 2 * bytes + blocks as u64 * STREAM_OVERHEAD_BYTES };
    WorkspaceSize {
        memory: place(plan, layout, params, &[size]).1,
        params,
        staging: raw_bytes(plan) / USUAL_COMPRESSION,
    }
}

/// A batch's layout, which suits any workspace.
pub struct Placement {
    pub regions: Vec<Regions>,
    pub bytes: usize,
    pub params_bytes: usize,
    /// The description has the cycle counts, an `abi::Picture` for each picture, and then the pictures' own tables.
    description_bytes: usize,
    /// For each picture, the offsets of its `Described::tables` in the description.
    tables: Vec<[usize; 3]>,
}

impl Placement {
    pub fn new(program: &Program, pictures: &[&Described]) -> Placement {
        let mut description_bytes = size_of::<abi::Cycles>() + pictures.len() * size_of::<abi::Picture>();
        let mut take = |table: &[u8]| {
            let start = description_bytes;
            description_bytes += table.len().next_multiple_of(UNIT as usize);
            start
        };
        let tables = pictures.iter().map(|own| own.tables().map(&mut take)).collect();
        let size = |own: &&Described| CodedSize {
            bytes: own.runs.iter().map(|run| (run.len() as u64).next_multiple_of(UNIT)).sum(),
            streams: own.stream_bytes,
        };
        let params_bytes = description_bytes + pictures.len() * REPORT_BYTES;
        let sizes: Vec<_> = pictures.iter().map(size).collect();
        let (regions, bytes) = place(&program.plan, &program.layout, params_bytes, &sizes);
        Placement { regions, bytes, params_bytes, description_bytes, tables }
    }

    pub fn inputs<'a>(
        &self,
        program: &Program,
        pictures: &[&'a Described],
        outputs: &[Output<'a>],
    ) -> Result<Inputs<'a>> {
        let mut inputs = Inputs::default();
        for (picture, regions) in pictures.iter().zip(&self.regions) {
            let pinned = program.channel.device.gpu.pinned_allocation(picture.bytes())?;
            let (pinned_allocation, mut offset) =
                (pinned.filter(|_| picture.runs.len() <= MAX_DIRECT_RUNS), regions.bytes);
            for run in &picture.runs {
                let (pages, rest) = picture.bytes()[run.clone()].split_at(run.len() / PAGE_BYTES * PAGE_BYTES);
                for bytes in [pages, rest].into_iter().filter(|bytes| !bytes.is_empty()) {
                    let row_bytes = bytes.len().min(PAGE_BYTES);
                    let rows = HostRows { bytes, stride: row_bytes, row_bytes, count: bytes.len() / row_bytes };
                    let pitch = row_bytes.next_multiple_of(UNIT as usize);
                    inputs.uploads.push(Upload { rows, offset, pitch, pinned_allocation, packed: None });
                    offset += (pitch * rows.count) as u64;
                }
            }
        }
        for output in outputs {
            if let Output::Device(planes) = output {
                inputs.on_device.push(*planes);
            }
        }
        Ok(inputs)
    }

    /// Writes the description into `params`, which lie at `params_address`, for a workspace at `base`. Returns its length.
    pub fn describe(
        &self,
        plan: &DecodePlan,
        (pictures, outputs): (&[&Described], &[Output]),
        (params, params_address): (&mut [u8], u64),
        base: u64,
    ) -> usize {
        let (length, extents) = (self.description_bytes, plane_extents(plan).0);
        assert!(
            length + pictures.len() * REPORT_BYTES <= params.len(),
            "a batch is no larger than its back end was told"
        );
        params[..size_of::<abi::Cycles>()].fill(0);
        for (picture, offsets) in pictures.iter().zip(&self.tables) {
            for (table, &offset) in picture.tables().into_iter().zip(offsets) {
                params[offset..][..table.len()].copy_from_slice(table);
            }
        }
        let entries = params[size_of::<abi::Cycles>()..].chunks_exact_mut(size_of::<abi::Picture>());
        for (index, (entry, regions)) in entries.zip(&self.regions).enumerate() {
            let [segments, scales, refined_blocks] = self.tables[index].map(|offset| base + offset as u64);
            let mut picture = abi::Picture {
                coefficients: base + regions.coefficients,
                bytes: base + regions.bytes,
                streams: base + regions.streams,
                pairs: base + regions.pairs,
                refinements: base + regions.refinements,
                segments,
                scales,
                refined_blocks,
                report: params_address + self.report_offset(index) as u64,
                refined_count: pictures[index].refined_blocks.len() as u32,
                ..abi::Picture::default()
            };
            for (plane, extent) in extents.iter().enumerate() {
                (picture.planes[plane], picture.plane_strides[plane]) = match &outputs[index] {
                    Output::Device(planes) => (planes.addresses()[plane], planes.strides()[plane] as u32),
                    _ => (base + regions.planes + extent.offset as u64, extent.pitch as u32),
                };
            }
            for (index, component) in plan.format.components.iter().enumerate().take(plan.components.len()) {
                (picture.components[index], picture.component_strides[index]) = match is_stored_directly(plan, index) {
                    true => (picture.planes[component.plane], picture.plane_strides[component.plane]),
                    false => (base + regions.components[index], component_pitch(plan, index) as u32),
                };
            }
            entry.copy_from_slice(bytemuck::bytes_of(&picture));
        }
        length
    }

    fn report_offset(&self, picture: usize) -> usize {
        self.description_bytes + picture * REPORT_BYTES
    }

    /// The faulty blocks that the kernels have found in a picture.
    pub fn faults(&self, params: &[u8], picture: usize) -> u32 {
        bytemuck::pod_read_unaligned(&params[self.report_offset(picture)..][..size_of::<u32>()])
    }
}
