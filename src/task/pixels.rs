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
