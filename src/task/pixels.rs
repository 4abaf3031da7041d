//! A raw picture, in host or GPU memory.

use std::marker::PhantomData;

use crate::codec::MAX_COMPONENTS;
use crate::error::Error;

/// A plane in host memory. `bytes` starts at its first row and covers `Format::plane_extent`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plane<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
}

/// A picture's planes in GPU memory, borrowed from their owner.
#[derive(Clone, Copy, Debug)]
pub struct DevicePlanes<'a> {
    addresses: [u64; MAX_COMPONENTS],
    strides: [usize; MAX_COMPONENTS],
    stream: usize,
    owner: PhantomData<&'a ()>,
}

impl DevicePlanes<'_> {
    /// `stream` is the `CUstream` that may still be writing the planes, where 0 is the default stream.
    ///
    /// # Safety
    /// For the result's lifetime, the planes and the stream are live in the CUDA context of the back end that gets
    /// them, and each plane covers `Format::plane_extent` of that back end's plan.
    #[allow(unsafe_code)]
    pub unsafe fn new(addresses: [u64; MAX_COMPONENTS], strides: [usize; MAX_COMPONENTS], stream: usize) -> Self {
        DevicePlanes { addresses, strides, stream, owner: PhantomData }
    }

    pub fn addresses(&self) -> [u64; MAX_COMPONENTS] {
        self.addresses
    }

    pub fn strides(&self) -> [usize; MAX_COMPONENTS] {
        self.strides
    }

    pub fn stream(&self) -> usize {
        self.stream
    }
}

/// A picture's samples, which stay unchanged for as long as this lives.
pub trait Pixels: Send + Sync {
    /// Downloads the picture first if it lies on a GPU.
    fn on_host(&self) -> Result<[Plane<'_>; MAX_COMPONENTS], Error>;

    fn on_device(&self) -> Option<DevicePlanes<'_>> {
        None
    }
}

/// A picture's planes in host memory, to be written. They are pointers, since two fields' rows can alternate in one buffer.
#[derive(Clone, Copy, Debug)]
pub struct HostPlanes<'a> {
    starts: [*mut u8; MAX_COMPONENTS],
    strides: [usize; MAX_COMPONENTS],
    owner: PhantomData<&'a ()>,
}

// SAFETY: it only carries addresses, and whoever writes through them must see to it that no two write the same bytes.
#[allow(unsafe_code)]
unsafe impl Send for HostPlanes<'_> {}
// SAFETY: as for `Send`.
#[allow(unsafe_code)]
unsafe impl Sync for HostPlanes<'_> {}

impl HostPlanes<'_> {
    /// # Safety
    /// For the result's lifetime, the rows that `Format::plane_extent` gives for the plan of the back end that gets them
    /// are writable, and nothing but that back end reads or writes them. The bytes between the rows are not its own.
    #[allow(unsafe_code)]
    pub unsafe fn new(starts: [*mut u8; MAX_COMPONENTS], strides: [usize; MAX_COMPONENTS]) -> Self {
        HostPlanes { starts, strides, owner: PhantomData }
    }

    /// The first byte of a row of a plane.
    pub fn row(&self, plane: usize, y: usize) -> *mut u8 {
        self.starts[plane].wrapping_add(y * self.strides[plane])
    }

    pub fn stride(&self, plane: usize) -> usize {
        self.strides[plane]
    }
}

/// Where a decoded picture goes. After a GPU has failed, the CPU writes the picture again.
pub trait Destination: Send + Sync {
    /// Maps the picture on the host first if it lies on a GPU.
    fn on_host(&self) -> Result<HostPlanes<'_>, Error>;

    /// The planes are writable, and their stream may still be using them.
    fn on_device(&self) -> Option<DevicePlanes<'_>> {
        None
    }
}
