//! The CUDA back end against the reference: with its kernels emulated on the host, and on a real GPU.
//!
//! One process can do only one of the two. So only the tests that need a GPU have `real_gpu` in their names.

use std::sync::Arc;

use gsthtj2k::codec::MAX_COMPONENTS;
use gsthtj2k::codec::decode::DecodePlan;
use gsthtj2k::cuda::{CudaBackend, Gpu, Pinned};
use gsthtj2k::engine::Hardware;
use gsthtj2k::error::Error;
use gsthtj2k::metrics::Stage;
use gsthtj2k::task::decode::Decoded;
use gsthtj2k::task::pixels::{Destination, DevicePlanes, HostPlanes};

use crate::backend::{Decoder, Placement, assert_equals_reference, expected};
use crate::checks;
use crate::common::cases::{self, Case};
use crate::common::picture::Content;
use crate::emulator::Emulator;
use crate::refined::refined;
use crate::streams::encoded;

const MARKER: u8 = 0x5A;

/// Planes in pinned memory. Kernels reach that by its host address, so it can stand in for device memory too.
#[derive(Clone, Copy)]
struct PinnedPlanes {
    addresses: [u64; MAX_COMPONENTS],
    strides: [usize; MAX_COMPONENTS],
    is_on_device: bool,
}

#[allow(unsafe_code)]
impl Destination for PinnedPlanes {
    fn on_host(&self) -> Result<HostPlanes<'_>, Error> {
        // SAFETY: `decode_to_pinned` keeps the memory alive, and leaves it alone during the batch.
        Ok(unsafe { HostPlanes::new(self.addresses.map(|address| address as *mut u8), self.strides) })
    }

    fn on_device(&self) -> Option<DevicePlanes<'_>> {
        // SAFETY: as above.
        self.is_on_device.then(|| unsafe { DevicePlanes::new(self.addresses, self.strides, 0) })
    }
}

/// Returns the rows, and checks that nothing else was written. `gap` bytes lie before each row.
fn decode_to_pinned(decoder: &mut Decoder, codestream: &[u8], gap: usize, is_on_device: bool) -> Vec<u8> {
    let plan: &DecodePlan = &decoder.plan.clone();
    let (mut rows, mut end) = (Vec::new(), 0);
    let mut planes = PinnedPlanes { addresses: [0; _], strides: [0; _], is_on_device };
    for plane in 0..plan.format.plane_count() {
        let (row_bytes, count) = plan.format.plane_extent(plane, plan.size);
        (planes.addresses[plane], planes.strides[plane]) = ((end + gap) as u64, gap + row_bytes);
        for _ in 0..count {
            end += gap + row_bytes;
            rows.push(end - row_bytes..end);
        }
    }
    let mut memory: Pinned = Gpu::open(0).unwrap().alloc_pinned(end).unwrap();
    memory.as_mut().fill(MARKER);
    planes.addresses = planes.addresses.map(|offset| offset + memory.as_mut().as_mut_ptr() as u64);
    let (_, cost) = decoder.slot.run(&decoder.batch([(codestream.to_vec(), Box::new(planes) as _)])).unwrap();
    assert_eq!(cost.bytes_downloaded as usize, if is_on_device { 0 } else { end - gap * rows.len() });
    let bytes = memory.as_ref();
    assert!(rows.iter().flat_map(|row| &bytes[row.start - gap..row.start]).all(|&byte| byte == MARKER));
    rows.into_iter().flat_map(|row| &bytes[row]).copied().collect()
}

fn pinned_and_device_memory_get_only_their_rows(backend: &CudaBackend, _: u64) {
    for (format, width) in [("I422_10LE", 64), ("NV12", 51), ("v210", 50), ("GBR_12LE", 40)] {
        let (codestream, plan) = encoded(&Case::new(format, width, 13, Content::Natural).at(90.0), 0);
        let (wanted, mut decoder) = (expected(&plan, &codestream).1, Decoder::new(backend, &Arc::new(plan), 1));
        for (gap, is_on_device) in itertools::iproduct!([0, 3, 16], [false, true]) {
            let rows = decode_to_pinned(&mut decoder, &codestream, gap, is_on_device);
            assert!(Some(rows) == wanted, "{format} with a gap of {gap}, on the device: {is_on_device}");
        }
    }
}

fn a_refused_picture_leaves_the_rest_of_its_batch(backend: &CudaBackend, _: u64) {
    let case = Case::new("I420", 70, 40, Content::Natural);
    let ((coarse, plan), (fine, _)) = (encoded(&case.at(30.0), 0), encoded(&case.at(100.0), 0));
    let (plan, cut) = (Arc::new(plan), &fine[..20]);
    for batch in [&[cut][..], &[&coarse, cut, &fine]] {
        let outcomes = assert_equals_reference(&[backend], plan.clone(), batch, Placement::default(), &case);
        assert_eq!(outcomes.iter().filter(|outcome| matches!(outcome, Decoded::Refused(_))).count(), 1);
    }
}

fn segments_far_larger_than_their_samples_enlarge_the_workspace(backend: &CudaBackend, _: u64) {
    let case = Case::new("GRAY8", 40, 40, Content::Noise);
    let case = case.with(|settings| (settings.block_width, settings.block_height) = (Some(4), Some(4)));
    let (codestream, plan) = refined(&case, 2046);
    assert!(codestream.len() > 20 * case.size.area());
    assert_equals_reference(&[backend], plan, &[&codestream], Placement::default(), &case);
}

fn levels_that_are_left_out_stay_off_the_link(backend: &CudaBackend, _: u64) {
    let (codestream, plan) = encoded(&Case::new("GRAY16_LE", 256, 256, Content::Noise), 2);
    let (_, cost) = Decoder::new(backend, &Arc::new(plan), 1).decode(&[&codestream], Placement::default());
    assert!((1..codestream.len() as u64 / 8).contains(&cost.bytes_uploaded), "{}", cost.bytes_uploaded);
}

fn profiling_times_each_stage_and_keeps_the_pixels(backend: &CudaBackend, _: u64) {
    let (codestream, plan) = encoded(&Case::new("BGRx", 250, 90, Content::Natural).at(90.0), 0);
    let wanted = expected(&plan, &codestream).1;
    let mut decoder = Decoder { profile_stages: true, ..Decoder::new(backend, &Arc::new(plan), 1) };
    let (mut pictures, cost) = decoder.decode(&[&codestream], Placement::default());
    assert!(pictures.pop().map(|(_, rows)| rows) == wanted);
    assert!(Stage::ALL.iter().all(|&stage| !cost.stages[stage].is_zero()), "{cost:?}");
}

/// The emulator is slow, so it takes a share of the cases.
fn tiny_and_hard_pictures(backend: &CudaBackend, effort: u64) {
    if effort > 1 {
        return checks::tiny_and_hard_pictures(&[backend]);
    }
    let hard = cases::hard().into_iter().filter(|case| case.size.area() < 10_000).step_by(3);
    cases::tiny().into_iter().step_by(67).chain(hard).for_each(|case| checks::check_case(&[backend], &case, 0));
}

fn every_format(backend: &CudaBackend, effort: u64) {
    checks::deeper_formats_and_opaque_alpha_with_tiles_that_share_bytes(&[backend]);
    if effort > 1 {
        checks::every_format(&[backend]);
    }
}

fn two_fields_of_a_batch_are_woven(backend: &CudaBackend, _: u64) {
    checks::two_fields_of_a_batch_are_woven(&[backend]);
}

fn random_cases_at_every_size(backend: &CudaBackend, effort: u64) {
    checks::random_cases_at_every_size(&[backend], effort);
}

fn damaged_blocks_are_zeroed_and_counted(backend: &CudaBackend, effort: u64) {
    checks::damaged_blocks_are_zeroed_and_counted(&[backend], effort);
}

fn refinement_passes_in_blocks_of_every_shape(backend: &CudaBackend, effort: u64) {
    checks::refinement_passes_in_blocks_of_every_shape(&[backend], effort);
}

fn backend() -> CudaBackend {
    CudaBackend::new(Gpu::open(0).unwrap(), 0)
}

fn real_backend() -> CudaBackend {
    let backend = backend();
    assert_ne!(backend.device(), "Emulated GPU");
    backend
}

macro_rules! on_both {
    ($($check:ident),+ $(,)?) => {
        mod emulated {
            $(#[test]
            fn $check() {
                let _emulator = super::Emulator::take();
                super::$check(&super::backend(), 1);
            })+
        }

        mod real_gpu {
            $(#[test]
            #[ignore = "needs a GPU"]
            fn $check() {
                let effort = std::env::var("TEST_EFFORT").map_or(8, |effort| effort.parse().unwrap());
                super::$check(&super::real_backend(), effort);
            })+
        }
    };
}

on_both! {
    every_format,
    tiny_and_hard_pictures,
    random_cases_at_every_size,
    refinement_passes_in_blocks_of_every_shape,
    damaged_blocks_are_zeroed_and_counted,
    two_fields_of_a_batch_are_woven,
    pinned_and_device_memory_get_only_their_rows,
    a_refused_picture_leaves_the_rest_of_its_batch,
    segments_far_larger_than_their_samples_enlarge_the_workspace,
    levels_that_are_left_out_stay_off_the_link,
    profiling_times_each_stage_and_keeps_the_pixels,
}

#[test]
fn pageable_memory_serves_where_none_can_be_pinned() {
    let emulator = Emulator::take();
    emulator.limit_pinned(0);
    checks::two_fields_of_a_batch_are_woven(&[&backend()]);
}

#[test]
#[ignore = "needs a GPU and the conformance files"]
fn real_gpu_on_the_conformance_files() {
    checks::conformance_files(&[&real_backend()]);
}
