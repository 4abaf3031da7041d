//! Decoding through any back end, without the engine, and holding it to the reference.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use gsthtj2k::codec::MAX_COMPONENTS;
use gsthtj2k::codec::decode::DecodePlan;
use gsthtj2k::engine::task::Part;
use gsthtj2k::engine::{Backend, Cost, Demand, Slot};
use gsthtj2k::error::Error;
use gsthtj2k::task::decode::{Batch, Decode, Decoded, Picture};
use gsthtj2k::task::pixels::{Destination, HostPlanes};

use crate::common::frame::{Frame, Layout};
use crate::reference;

/// What a buffer holds before it is written, and between its rows afterwards.
const MARKER: u8 = 0xA5;

/// Where pictures go in memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placement {
    /// Bytes before each plane.
    pub offset: usize,
    /// Bytes between a row's end and the next row.
    pub row_padding: usize,
    /// Whether the pictures of a batch take turns by rows in one buffer, as two fields do.
    pub is_woven: bool,
}

/// One picture's rows in a buffer that others may share.
#[derive(Clone)]
pub struct HostPicture {
    bytes: Arc<[AtomicU8]>,
    offsets: [usize; MAX_COMPONENTS],
    strides: [usize; MAX_COMPONENTS],
}

impl HostPicture {
    /// `count` pictures in one buffer, which ends with the last row's last byte.
    pub fn woven(plan: &DecodePlan, placement: Placement, count: usize) -> Vec<HostPicture> {
        let (mut offsets, mut pitches, mut end) = ([0; MAX_COMPONENTS], [0; MAX_COMPONENTS], 0);
        for plane in 0..plan.format.plane_count() {
            let (row_bytes, rows) = plan.format.plane_extent(plane, plan.size);
            (offsets[plane], pitches[plane]) = (end + placement.offset, row_bytes + placement.row_padding);
            end = offsets[plane] + count * rows * pitches[plane] - placement.row_padding;
        }
        let bytes: Arc<[AtomicU8]> = (0..end).map(|_| MARKER.into()).collect();
        let picture = |index: usize| HostPicture {
            bytes: bytes.clone(),
            offsets: std::array::from_fn(|plane| offsets[plane] + index * pitches[plane]),
            strides: pitches.map(|pitch| count * pitch),
        };
        (0..count).map(picture).collect()
    }

    /// Its rows with no gaps, as in a [`Frame`] of the default layout. It leaves the marker in their place.
    pub fn take_rows(&self, plan: &DecodePlan) -> Vec<u8> {
        let mut taken = Vec::new();
        for plane in 0..plan.format.plane_count() {
            let (row_bytes, rows) = plan.format.plane_extent(plane, plan.size);
            for start in (0..rows).map(|y| self.offsets[plane] + y * self.strides[plane]) {
                taken.extend(self.bytes[start..][..row_bytes].iter().map(|byte| byte.swap(MARKER, Ordering::Relaxed)));
            }
        }
        taken
    }
}

impl Destination for HostPicture {
    #[allow(unsafe_code)]
    fn on_host(&self) -> Result<HostPlanes<'_>, Error> {
        let starts = self.offsets.map(|offset| self.bytes.as_ptr().cast::<u8>().cast_mut().wrapping_add(offset));
        // SAFETY: the rows lie in atomic bytes, which may be written through a shared reference, and are read only afterwards.
        Ok(unsafe { HostPlanes::new(starts, self.strides) })
    }
}

/// A slot of a back end, for one plan.
pub struct Decoder {
    pub plan: Arc<DecodePlan>,
    pub slot: Box<dyn Slot<Decode>>,
    pub profile_stages: bool,
}

impl Decoder {
    /// For batches of up to this many pictures.
    pub fn new(backend: &dyn Backend<Decode>, plan: &Arc<DecodePlan>, pictures: usize) -> Decoder {
        let demand = Demand { slots: 1, batch_tiles: pictures * plan.tiles.len() };
        Decoder {
            plan: plan.clone(),
            slot: backend.prepare(plan, demand).unwrap().new_slot().unwrap(),
            profile_stages: false,
        }
    }

    pub fn batch(&self, pictures: impl IntoIterator<Item = (Vec<u8>, Box<dyn Destination>)>) -> Batch {
        let part = |(codestream, destination)| {
            let picture =
                Picture { codestream: Box::new(codestream), destination, profile_stages: self.profile_stages };
            Part { input: Arc::new(picture), tiles: 0..self.plan.tiles.len() }
        };
        Batch {
            plan: self.plan.clone(),
            parts: pictures.into_iter().map(part).collect(),
            profile_stages: self.profile_stages,
        }
    }

    /// Decodes one batch to host memory, and checks that nothing but the rows was written.
    pub fn decode(&mut self, codestreams: &[&[u8]], placement: Placement) -> (Vec<(Decoded, Vec<u8>)>, Cost) {
        let together = if placement.is_woven { codestreams.len() } else { 1 };
        let pictures: Vec<_> =
            codestreams.chunks(together).flat_map(|_| HostPicture::woven(&self.plan, placement, together)).collect();
        let inputs =
            codestreams.iter().zip(&pictures).map(|(bytes, picture)| (bytes.to_vec(), Box::new(picture.clone()) as _));
        let (outcomes, cost) = self.slot.run(&self.batch(inputs)).unwrap();
        let rows: Vec<_> = pictures.iter().map(|picture| picture.take_rows(&self.plan)).collect();
        let mut bytes = pictures.iter().flat_map(|picture| &*picture.bytes);
        assert!(bytes.all(|byte| byte.load(Ordering::Relaxed) == MARKER), "a byte outside the rows was written");
        (outcomes.into_iter().zip(rows).collect(), cost)
    }
}

/// What the reference makes of a codestream: the outcome, and the rows unless it is refused.
pub fn expected(plan: &DecodePlan, codestream: &[u8]) -> (Decoded, Option<Vec<u8>>) {
    match reference::decode(plan, codestream) {
        Ok((picture, faults)) => (Decoded::Written { faults }, Some(Frame::new(&picture, Layout::default()).bytes)),
        Err(error) => (Decoded::Refused(error), None),
    }
}

/// Each back end decodes the codestreams as one batch, and gives the reference's bytes and faults. Returns the outcomes.
pub fn assert_equals_reference(
    backends: &[&dyn Backend<Decode>],
    plan: impl Into<Arc<DecodePlan>>,
    codestreams: &[&[u8]],
    placement: Placement,
    name: &dyn Debug,
) -> Vec<Decoded> {
    let plan = plan.into();
    let wanted: Vec<_> = codestreams.iter().map(|codestream| expected(&plan, codestream)).collect();
    for backend in backends {
        let (got, _) = Decoder::new(*backend, &plan, codestreams.len()).decode(codestreams, placement);
        for (index, ((outcome, rows), (wanted_outcome, wanted_rows))) in got.iter().zip(&wanted).enumerate() {
            let context = || format!("picture {index} as {} on {}: {name:?}", plan.format.name, backend.device());
            assert_eq!(outcome, wanted_outcome, "{}", context());
            let wrong = wanted_rows.iter().flatten().zip(rows).position(|(wanted, got)| wanted != got);
            assert_eq!(wrong, None, "the first wrong byte of {} in {}", rows.len(), context());
        }
    }
    wanted.into_iter().map(|(outcome, _)| outcome).collect()
}
